#include "client/cli/text.h"

#include "client/cli/command.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

void *allocated(void *memory) {
    if (!memory) {
        fputs("tensorctl: out of memory\n", stderr);
        exit(EXIT_FAILED);
    }
    return memory;
}

void *allocate(size_t size) {
    return allocated(malloc(size ? size : 1));
}

void builder_start(builder *out_builder) {
    out_builder->file = allocated(open_memstream(&out_builder->text, &out_builder->size));
}

char *builder_finish(builder *built) {
    bool whole = !ferror(built->file);
    whole &= fclose(built->file) == 0;
    return allocated(whole ? built->text : NULL);
}

char *formatted(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

/* These count as printable, but make a terminal reorder the text around them. */
static bool changes_direction(wchar_t character) {
    return character == 0x061c || character == 0x200e || character == 0x200f ||
           (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the printable character that the text starts with, or 0. */
static size_t printable_length(const char *text, size_t size, wchar_t *out_character) {
    size_t length = mbrtowc(out_character, text, size, &(mbstate_t){0});
    bool printable =
        length <= size && iswprint(*out_character) && !changes_direction(*out_character);
    return printable ? length : 0;
}

char *escaped(const char *text, size_t size, bool quoted) {
    char *result = allocated(reallocarray(NULL, size + 1, sizeof "\\xNN" - 1)), *out = result;
    out = stpcpy(out, quoted ? "\"" : "");
    for (size_t at = 0, length; at < size; at += length ? length : 1) {
        wchar_t character;
        length = printable_length(text + at, size - at, &character);
        if (length == 0) {
            out += sprintf(out, "\\x%02x", (unsigned char)text[at]);
            continue;
        }
        if (quoted && (character == '"' || character == '\\')) {
            *out++ = '\\';
        }
        out = mempcpy(out, text + at, length);
    }
    stpcpy(out, quoted ? "\"" : "");
    return result;
}

size_t display_width(const char *text) {
    size_t width = 0;
    for (size_t size = strlen(text), at = 0, length; at < size; at += length ? length : 1) {
        wchar_t character;
        length = printable_length(text + at, size - at, &character);
        width += length ? wcwidth(character) : 1;
    }
    return width;
}

char *size_text(uint64_t bytes) {
    if (bytes < 1024) {
        return formatted("%" PRIu64 " B", bytes);
    }
    const char *prefix = "KMGTPE";
    double amount = (double)bytes / 1024;
    while (amount >= 1023.95) { /* what would round up to 1024.0 */
        amount /= 1024;
        prefix++;
    }
    return formatted("%.1f %ciB", amount, *prefix);
}

char *duration_text(double seconds) {
    static const struct {
        double seconds;
        char letter;
    } units[] = {{24 * 60 * 60, 'd'}, {60 * 60, 'h'}, {60, 'm'}, {1, 's'}};
    int unit = 0;
    /* A unit starts at two of it, since "1h" would stand for anything up to twice as long. */
    while (units[unit].seconds > 1 && seconds < 2 * units[unit].seconds) {
        unit++;
    }
    return formatted("%" PRIu64 "%c", (uint64_t)(seconds / units[unit].seconds),
                     units[unit].letter);
}

char *shape_text(int rank, const int64_t *shape) {
    builder text;
    builder_start(&text);
    fputc('[', text.file);
    for (int i = 0; i < rank; i++) {
        fputs(i ? "," : "", text.file);
        if (shape[i] < 0) {
            fputc('?', text.file);
        } else {
            fprintf(text.file, "%" PRId64, shape[i]);
        }
    }
    fputc(']', text.file);
    return builder_finish(&text);
}

const char *short_device(const char *name) {
    const char *mark = strstr(name, "/device:");
    return mark ? mark + strlen("/device:") : name;
}
