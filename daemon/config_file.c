#include "daemon/config_file.h"

#include "proto/base/error.h"

#include <limits.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FILE_SIZE = 1 << 20 };

static const char byte_order_mark[] = "\xef\xbb\xbf";

const char *td_config_file_type_name(const json_t *value) {
    return json_is_string(value)    ? "a string"
           : json_is_number(value)  ? "a number"
           : json_is_boolean(value) ? "a boolean"
           : json_is_array(value)   ? "a list"
           : json_is_object(value)  ? "an object"
                                    : "null";
}

json_t *td_config_file_spell(const json_t *value) {
    return json_is_boolean(value) ? json_string(json_is_true(value) ? "true" : "false")
           : json_is_integer(value)
               ? json_sprintf("%" JSON_INTEGER_FORMAT, json_integer_value(value))
               : json_sprintf("%.15g", json_real_value(value));
}

static td_status parse(const char *text, size_t size, json_t **out_settings) {
    if (size > MAX_FILE_SIZE) {
        return td_invalid("it is over the limit of 1 MiB");
    }
    if (memchr(text, '\0', size)) {
        return td_invalid("it has zero bytes, as UTF-16 does: save it as UTF-8");
    }
    size_t mark = strlen(byte_order_mark);
    size_t skip = size >= mark && memcmp(text, byte_order_mark, mark) == 0 ? mark : 0;
    json_error_t error;
    json_t *settings =
        json_loadb(text + skip, size - skip, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!settings) {
        return td_invalid("bad JSON at line %d, column %d: %s", error.line, error.column,
                          error.text);
    }
    if (!json_is_object(settings)) {
        td_status status = td_invalid("it holds %s, not an object such as {\"threads\": 4}",
                                      td_config_file_type_name(settings));
        json_decref(settings);
        return status;
    }
    *out_settings = settings;
    return TD_OK;
}

td_status td_config_file_read(const char *path, json_t **out_settings) {
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return td_fail_errno(TD_NOT_FOUND, "cannot open it");
    }
    char *text = malloc(MAX_FILE_SIZE + 1);
    size_t size = text ? fread(text, 1, MAX_FILE_SIZE + 1, file) : 0;
    td_status status = !text          ? td_out_of_memory()
                       : ferror(file) ? td_fail_errno(TD_INVALID_ARGUMENT, "cannot read it")
                                      : parse(text, size, out_settings);
    free(text);
    fclose(file);
    return status;
}

td_status td_config_file_anchor(const char *path, json_t *value) {
    const char *text = json_string_value(value), *slash = strrchr(path, '/');
    if (!slash || text[0] == '/' || text[0] == '\0') {
        return TD_OK;
    }
    char joined[PATH_MAX];
    if (snprintf(joined, sizeof joined, "%.*s/%s", (int)(slash - path), path, text) >= PATH_MAX) {
        return td_invalid("the path is longer than the system's limit of %d bytes", PATH_MAX - 1);
    }
    /* A folder's name need not be UTF-8. */
    return json_string_set_nocheck(value, joined) == 0 ? TD_OK : td_out_of_memory();
}
