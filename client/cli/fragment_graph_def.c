/* Protobuf's JSON for a GraphDef, as json_format.MessageToJson writes it. The tables follow
 * proto/graph.proto. Other fields are skipped, as they are in the binary form. */
#include "client/cli/command.h"
#include "client/cli/fragment.h"
#include "client/cli/literal.h"
#include "client/cli/wire.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef enum field_type { TEXT, BYTES, INTEGER, FLOAT, DOUBLE, DTYPE, MESSAGE, MAP } field_type;

typedef struct field {
    const char *name;
    int number;
    field_type type;
    const struct field *fields; /* of a message; of a map, the field of an entry's value */
} field;

static const field dim[] = {{"size", 1, INTEGER}, {0}};
static const field shape[] = {{"dim", 2, MESSAGE, dim}, {"unknown_rank", 3, INTEGER}, {0}};
static const field tensor[] = {{"dtype", 1, DTYPE},          {"tensor_shape", 2, MESSAGE, shape},
                               {"tensor_content", 4, BYTES}, {"float_val", 5, FLOAT},
                               {"double_val", 6, DOUBLE},    {"int_val", 7, INTEGER},
                               {"string_val", 8, BYTES},     {"scomplex_val", 9, FLOAT},
                               {"int64_val", 10, INTEGER},   {"bool_val", 11, INTEGER},
                               {"dcomplex_val", 12, DOUBLE}, {"half_val", 13, INTEGER},
                               {"uint32_val", 16, INTEGER},  {"uint64_val", 17, INTEGER},
                               {"float8_val", 18, BYTES},    {0}};
static const field function_name[] = {{"name", 1, TEXT}, {0}};
static const field attr_list[] = {{"s", 2, BYTES},
                                  {"i", 3, INTEGER},
                                  {"f", 4, FLOAT},
                                  {"b", 5, INTEGER},
                                  {"type", 6, DTYPE},
                                  {"shape", 7, MESSAGE, shape},
                                  {"func", 9, MESSAGE, function_name},
                                  {0}};
static const field attr[] = {{"list", 1, MESSAGE, attr_list},
                             {"s", 2, BYTES},
                             {"i", 3, INTEGER},
                             {"f", 4, FLOAT},
                             {"b", 5, INTEGER},
                             {"type", 6, DTYPE},
                             {"shape", 7, MESSAGE, shape},
                             {"tensor", 8, MESSAGE, tensor},
                             {"func", 10, MESSAGE, function_name},
                             {0}};
static const field attr_value = {"value", 2, MESSAGE, attr}, text_value = {"value", 2, TEXT};
static const field node[] = {{"name", 1, TEXT},
                             {"op", 2, TEXT},
                             {"input", 3, TEXT},
                             {"device", 4, TEXT},
                             {"attr", 5, MAP, &attr_value},
                             {0}};
static const field argument[] = {{"name", 1, TEXT}, {"type", 3, DTYPE}, {0}};
static const field signature[] = {{"name", 1, TEXT},
                                  {"input_arg", 2, MESSAGE, argument},
                                  {"output_arg", 3, MESSAGE, argument},
                                  {0}};
static const field function[] = {
    {"signature", 1, MESSAGE, signature}, {"node_def", 3, MESSAGE, node},
    {"ret", 4, MAP, &text_value},         {"attr", 5, MAP, &attr_value},
    {"control_ret", 6, MAP, &text_value}, {0}};
static const field library[] = {{"function", 1, MESSAGE, function}, {0}};
static const field graph[] = {{"node", 1, MESSAGE, node}, {"library", 2, MESSAGE, library}, {0}};

/* In the order of their numbers, from 0. */
static const char *const dtype_names[] = {
    "INVALID",  "FLOAT",     "DOUBLE",  "INT32",       "UINT8",        "INT16",  "INT8",
    "STRING",   "COMPLEX64", "INT64",   "BOOL",        "QINT8",        "QUINT8", "QINT32",
    "BFLOAT16", "QINT16",    "QUINT16", "UINT16",      "COMPLEX128",   "HALF",   "RESOURCE",
    "VARIANT",  "UINT32",    "UINT64",  "FLOAT8_E5M2", "FLOAT8_E4M3FN"};

static td_status put_dtype(FILE *message, int number, const json_t *value) {
    enum { REF_OFFSET = 100 };
    const char *text = json_string_value(value);
    for (size_t i = 0; strncmp(text, "DT_", 3) == 0 && i < sizeof dtype_names / sizeof(char *);
         i++) {
        size_t length = strlen(dtype_names[i]);
        if (strncmp(text + 3, dtype_names[i], length) == 0 &&
            (!text[3 + length] || strcmp(text + 3 + length, "_REF") == 0)) {
            put_integer(message, number, (int64_t)i + (text[3 + length] ? REF_OFFSET : 0));
            return TD_OK;
        }
    }
    return unexpected(value, "a dtype such as \"DT_FLOAT\"");
}

/* Those of 64 bits come as strings. */
static td_status put_whole(FILE *message, int number, const json_t *value) {
    if (json_is_integer(value) || json_is_boolean(value)) {
        put_integer(message, number, json_is_true(value) ? 1 : json_integer_value(value));
        return TD_OK;
    }
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    char *end;
    errno = 0;
    int64_t whole = *text == '-' ? strtoll(text, &end, 10) : (int64_t)strtoull(text, &end, 10);
    if (errno || end == text || *end) {
        return unexpected(value, "a whole number");
    }
    put_integer(message, number, whole);
    return TD_OK;
}

static td_status put_base64(FILE *message, int number, const json_t *value) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const char *text = json_string_value(value);
    size_t count = text ? strspn(text, digits) : 0;
    if (!text || text[count + strspn(text + count, "=")]) {
        return unexpected(value, "base64");
    }
    builder bytes;
    builder_start(&bytes);
    for (size_t i = 0, bits = 0, bit_count = 0; i < count; i++) {
        bits = bits << 6 | (strchr(digits, text[i]) - digits);
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            fputc((int)(bits >> bit_count & 0xff), bytes.file);
        }
    }
    put_message(message, number, &bytes);
    return TD_OK;
}

static td_status put_fields(FILE *message, const field *fields, const json_t *object);
static td_status put_value(FILE *message, const field *declared, const json_t *value);

static td_status put_map(FILE *message, const field *declared, const json_t *object) {
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        builder entry;
        builder_start(&entry);
        put_text(entry.file, 1, key);
        td_status status = put_value(entry.file, declared->fields, value);
        put_message(message, declared->number, &entry);
        if (status != TD_OK) {
            return failure(status, "%s: %s", key, failure_message());
        }
    }
    return json_is_object(object) ? TD_OK : unexpected(object, "an object");
}

static td_status put_value(FILE *message, const field *declared, const json_t *value) {
    double real;
    builder inner;
    td_status status;
    switch (declared->type) {
    case TEXT:
        put_bytes(message, declared->number, json_string_value(value), json_string_length(value));
        return json_is_string(value) ? TD_OK : unexpected(value, "a string");
    case BYTES:
        return put_base64(message, declared->number, value);
    case DTYPE:
        return (json_is_string(value) ? put_dtype : put_whole)(message, declared->number, value);
    case INTEGER:
        return put_whole(message, declared->number, value);
    case MAP:
        return put_map(message, declared, value);
    case MESSAGE:
        builder_start(&inner);
        status = put_fields(inner.file, declared->fields, value);
        put_message(message, declared->number, &inner);
        return status;
    default:
        if (!read_real(value, &real)) {
            return unexpected(value, "a number");
        }
        if (declared->type == FLOAT) {
            put_float(message, declared->number, (float)real);
        } else {
            put_double(message, declared->number, real);
        }
        return TD_OK;
    }
}

/* A field goes by its own name, or by that in camel case. */
static const json_t *member_of(const json_t *object, const char *name) {
    char camel[32], *out = camel;
    for (const char *at = name; *at; at++) {
        *out++ = (char)(*at == '_' ? *++at - 'a' + 'A' : *at);
    }
    *out = '\0';
    return json_object_get(object, json_object_get(object, name) ? name : camel);
}

static td_status put_fields(FILE *message, const field *fields, const json_t *object) {
    if (!json_is_object(object)) {
        return unexpected(object, "an object");
    }
    for (const field *declared = fields; declared->name; declared++) {
        const json_t *value = member_of(object, declared->name);
        bool is_list = json_is_array(value);
        size_t count = is_list ? json_array_size(value) : value && !json_is_null(value);
        for (size_t i = 0; i < count; i++) {
            td_status status =
                put_value(message, declared, is_list ? json_array_get(value, i) : value);
            if (status != TD_OK) {
                return is_list
                           ? failure(status, "%s[%zu]: %s", declared->name, i, failure_message())
                           : failure(status, "%s: %s", declared->name, failure_message());
            }
        }
    }
    return TD_OK;
}

td_status encode_graph_def(const json_t *document, FILE *graph_def) {
    return put_fields(graph_def, graph, document);
}
