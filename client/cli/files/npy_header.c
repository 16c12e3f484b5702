#include "client/cli/files/npy_header.h"

#include "client/cli/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Only a structured dtype needs more than a few hundred bytes, and it should be told as one. */
enum { LONGEST_HEADER = 1 << 20, LONGEST_WORD = 31 };

/* ---- The few Python literals that a header has. `at` moves through text that ends in a zero. */

static void skip_space(const char **at) {
    *at += strspn(*at, " \t\r\n");
}

static bool take(const char **at, const char *token) {
    skip_space(at);
    bool is_there = strncmp(*at, token, strlen(token)) == 0;
    *at += is_there ? strlen(token) : 0;
    return is_there;
}

static td_status unexpected(const char *at, const char *wanted) {
    return DAMAGED("its header is damaged: expected %s at \"%.20s\"", wanted, at);
}

static td_status expect(const char **at, const char *token) {
    return take(at, token) ? TD_OK : unexpected(*at, token);
}

static td_status take_word(const char **at, char out_word[LONGEST_WORD + 1]) {
    take(at, "u"); /* Python 2 */
    const char *end = **at == '\'' || **at == '"' ? strchr(*at + 1, **at) : NULL;
    if (!end || end - *at - 1 > LONGEST_WORD) {
        return unexpected(*at, "a short string");
    }
    *(char *)mempcpy(out_word, *at + 1, end - *at - 1) = '\0';
    *at = end + 1;
    return TD_OK;
}

static td_status take_size(const char **at, int64_t *out_size) {
    skip_space(at);
    char *end;
    errno = 0;
    *out_size = strtoll(*at, &end, 10);
    if (!isdigit((unsigned char)**at) || errno) {
        return unexpected(*at, "a size from 0 to 2^63");
    }
    *at = end + (*end == 'L'); /* Python 2 */
    return TD_OK;
}

/* ---- The three fields ---- */

static td_status take_shape(const char **at, npy_header *header) {
    TD_TRY(expect(at, "("));
    while (!take(at, ")")) {
        int64_t size;
        TD_TRY(take_size(at, &size));
        TD_TRY(layout_add_dimension(&header->layout, size));
        if (!take(at, ",")) {
            return expect(at, ")");
        }
    }
    return TD_OK;
}

static td_status take_order(const char **at, npy_header *header) {
    header->is_fortran_order = take(at, "True");
    return header->is_fortran_order || take(at, "False") ? TD_OK : unexpected(*at, "True or False");
}

static td_status refuse_dtype(const char *word, char kind) {
    switch (kind) {
    case 'O':
        return REFUSE("it holds pickled Python objects, which are never read since that can run "
                      "any code: save it with a dtype of numbers, bytes or str");
    case 'V':
        return REFUSE("its dtype '%s' is raw bytes of no stated type. NumPy saves bfloat16 and "
                      "float8 so: keep those in .safetensors",
                      word);
    case 'M':
    case 'm':
        return REFUSE("its dtype '%s' is a date or a duration: save it as int64", word);
    default:
        return REFUSE("its dtype '%s' is not one that tensord has", word);
    }
}

static td_status describe_strings(const char *code, npy_header *header) {
    const char *digits = code + 1;
    int64_t length;
    TD_TRY(take_size(&digits, &length));
    if (*digits || length > INT32_MAX) {
        return refuse_dtype(code, *code);
    }
    header->layout.dtype = TD_STRING;
    header->is_unicode = *code == 'U';
    header->item_size = (size_t)length * (header->is_unicode ? sizeof(uint32_t) : 1);
    return TD_OK;
}

static td_status take_dtype(const char **at, npy_header *header) {
    if (take(at, "[") || take(at, "(")) {
        return REFUSE("its dtype is structured: save each field as an array of its own");
    }
    char word[LONGEST_WORD + 1] = "";
    TD_TRY(take_word(at, word));
    const char *code = word + (*word && strchr("<>|=", *word));
    header->is_big_endian = *word == '>';
    if (*code == 'S' || *code == 'U') {
        return describe_strings(code, header);
    }
    header->layout.dtype = dtype_of_code(FORMAT_NPY, code);
    header->item_size = td_dtype_size(header->layout.dtype);
    return header->layout.dtype ? TD_OK : refuse_dtype(word, *code);
}

static const struct {
    const char *key;
    td_status (*take)(const char **at, npy_header *header);
} fields[] = {{"descr", take_dtype}, {"fortran_order", take_order}, {"shape", take_shape}};

enum { FIELD_COUNT = sizeof fields / sizeof *fields };

static td_status take_field(const char **at, bool seen[FIELD_COUNT], npy_header *header) {
    char key[LONGEST_WORD + 1];
    TD_TRY(take_word(at, key));
    TD_TRY(expect(at, ":"));
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (!seen[i] && strcmp(key, fields[i].key) == 0) {
            seen[i] = true;
            return fields[i].take(at, header);
        }
    }
    return DAMAGED("its header is damaged: the key '%s' is unknown or repeated", key);
}

static td_status parse(const char *at, const char *end, npy_header *header) {
    bool seen[FIELD_COUNT] = {0};
    TD_TRY(expect(&at, "{"));
    while (!take(&at, "}")) {
        TD_TRY(take_field(&at, seen, header));
        if (!take(&at, ",")) {
            TD_TRY(expect(&at, "}"));
            break;
        }
    }
    skip_space(&at);
    if (at != end) {
        return unexpected(at, "its end");
    }
    for (int i = 0; i < FIELD_COUNT; i++) {
        if (!seen[i]) {
            return DAMAGED("its header is damaged: it lacks '%s'", fields[i].key);
        }
    }
    return layout_finish(&header->layout, header->item_size);
}

/* Version 2 has a longer length than 1. Version 3 differs from 2 only in the names of fields. */
static td_status read_length(source *from, uint32_t *out_length) {
    struct {
        char magic[sizeof NPY_MAGIC - 1];
        uint8_t major, minor;
    } start;
    size_t found;
    TD_TRY(source_read_some(from, start.magic, sizeof start.magic, &found));
    if (found < sizeof start.magic || memcmp(start.magic, NPY_MAGIC, found) != 0) {
        return REFUSE("it is not a .npy array");
    }
    TD_TRY(source_read(from, &start.major, 1));
    TD_TRY(source_read(from, &start.minor, 1));
    if (start.major < 1 || start.major > 3 || start.minor != 0) {
        return REFUSE("it has .npy version %d.%d, and only 1.0, 2.0 and 3.0 are known", start.major,
                      start.minor);
    }
    *out_length = 0;
    TD_TRY(source_read(from, out_length, start.major == 1 ? sizeof(uint16_t) : sizeof(uint32_t)));
    if (*out_length > LONGEST_HEADER) {
        return REFUSE("its header claims %" PRIu32 " bytes, and the limit is %d", *out_length,
                      LONGEST_HEADER);
    }
    return source_require(from, *out_length);
}

td_status npy_header_read(source *from, npy_header *out_header) {
    uint32_t length;
    TD_TRY(read_length(from, &length));
    *out_header = (npy_header){0};
    char *text = allocate(length + 1);
    text[length] = '\0';
    td_status status = source_read(from, text, length);
    if (status == TD_OK) {
        status = parse(text, text + length, out_header);
    }
    free(text);
    return status;
}
