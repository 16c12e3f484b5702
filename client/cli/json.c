#include "client/cli/json.h"

#include "client/cli/command.h"

#include <stdlib.h>
#include <string.h>

enum { LONGEST_CHARACTER = 4, REAL_DIGITS = 15 };

/* The length of the UTF-8 character that the text starts with, or 0, by jansson's own rules. */
static size_t character_length(const char *text) {
    for (size_t length = 1; length <= LONGEST_CHARACTER && text[length - 1]; length++) {
        json_t *character = json_stringn(text, length);
        if (character) {
            json_decref(character);
            return length;
        }
    }
    return 0;
}

json_t *text_json(const char *text) {
    json_t *string = json_string(text);
    if (string) {
        return string;
    }
    builder mended;
    builder_start(&mended);
    for (size_t length; *text; text += length ? length : 1) {
        length = character_length(text);
        if (length) {
            fwrite(text, 1, length, mended.file);
        } else {
            fputs("\ufffd", mended.file);
        }
    }
    char *valid = builder_finish(&mended);
    string = json_string(valid);
    free(valid);
    return string;
}

json_t *optional_text_json(const char *text) {
    return text && *text ? text_json(text) : json_null();
}

json_t *bytes_json(const char *bytes, size_t size) {
    json_t *value = json_stringn(size ? bytes : "", size);
    if (value) {
        return value;
    }
    char *digits = allocate(2 * size + 1);
    for (size_t i = 0; i < size; i++) {
        sprintf(digits + 2 * i, "%02x", (unsigned char)bytes[i]);
    }
    value = json_pack("{s:s}", "hex", digits);
    free(digits);
    return value;
}

json_t *count_json(uint64_t count) {
    return json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count);
}

json_t *shape_json(int rank, const int64_t *shape) {
    json_t *sizes = json_array();
    for (int i = 0; i < rank; i++) {
        json_array_append_new(sizes, json_integer(shape[i]));
    }
    return sizes;
}

json_t *error_json(td_status status) {
    json_t *message = text_json(failure_message());
    return json_pack("{s:s, s:o}", "status", td_status_name(status), "message", message);
}

void write_json(FILE *file, json_t *value, size_t flags) {
    flags |= JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(REAL_DIGITS);
    json_dumpf(allocated(value), file, flags); /* a failed write stays in the file's error flag */
    json_decref(value);
}

void print_json(json_t *document) {
    write_json(stdout, document, 0);
    putchar('\n');
}

void record_list_init(record_list *list, const char *key) {
    list->count = 0;
    builder_start(&list->text);
    fprintf(list->text.file, "{\"%s\": [", key);
}

void record_list_add(record_list *list, json_t *record) {
    fputs(list->count++ ? ",\n  " : "\n  ", list->text.file);
    write_json(list->text.file, record, 0);
}

void record_list_finish(record_list *list, bool print) {
    fputs(list->count ? "\n]}" : "]}", list->text.file);
    char *document = builder_finish(&list->text);
    if (print) {
        puts(document);
    }
    free(document);
}
