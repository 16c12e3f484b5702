/* tensorctl's own JSON for nodes. An attribute is plain JSON, and its op says of what kind. */
#include "client/cli/command.h"
#include "client/cli/fragment.h"
#include "client/cli/literal.h"
#include "client/cli/wire.h"

#include <stdlib.h>
#include <string.h>

/* The fields of proto/graph.proto. An AttrList numbers its kinds as an AttrValue does, but for
 * functions. */
enum { GRAPH_NODE = 1 };
enum { NODE_NAME = 1, NODE_OP, NODE_INPUT, NODE_DEVICE, NODE_ATTR };
enum { ENTRY_KEY = 1, ENTRY_VALUE };
enum {
    ATTR_LIST = 1,
    ATTR_STRING,
    ATTR_INT,
    ATTR_FLOAT,
    ATTR_BOOL,
    ATTR_TYPE,
    ATTR_SHAPE,
    ATTR_TENSOR
};
enum { SHAPE_DIM = 2, SHAPE_UNKNOWN_RANK, DIM_SIZE = 1 };
enum { TENSOR_DTYPE = 1, TENSOR_SHAPE, TENSOR_CONTENT = 4, TENSOR_STRING = 8 };

typedef struct encoder {
    td_session *session;
    json_t *signatures; /* for each op's name, its attributes as docs/ops.md writes them */
    json_t *feeds;
} encoder;

/* ---- Attributes ---- */

static td_status put_shape(FILE *message, int field, const json_t *sizes) {
    bool is_valid = json_is_null(sizes) || json_is_array(sizes);
    builder shape, dim;
    builder_start(&shape);
    put_integer(shape.file, SHAPE_UNKNOWN_RANK, json_is_null(sizes));
    for (size_t i = 0; i < json_array_size(sizes); i++) {
        const json_t *size = json_array_get(sizes, i);
        is_valid &= json_is_null(size) || json_is_integer(size);
        builder_start(&dim);
        put_integer(dim.file, DIM_SIZE, json_is_null(size) ? -1 : json_integer_value(size));
        put_message(shape.file, SHAPE_DIM, &dim);
    }
    put_message(message, field, &shape);
    return is_valid ? TD_OK : unexpected(sizes, "a shape such as [null, 784]");
}

static td_status put_tensor(FILE *message, td_tensor *tensor) {
    td_view view;
    TD_TRY(td_tensor_map(tensor, &view));
    builder proto;
    builder_start(&proto);
    put_integer(proto.file, TENSOR_DTYPE, view.dtype);
    json_t *sizes = shape_json(view.rank, view.shape);
    td_status status = put_shape(proto.file, TENSOR_SHAPE, sizes);
    json_decref(sizes);
    if (view.dtype != TD_STRING) {
        put_bytes(proto.file, TENSOR_CONTENT, view.data, view.count * td_dtype_size(view.dtype));
    }
    for (size_t i = 0; view.dtype == TD_STRING && i < view.count; i++) {
        td_string string = ((const td_string *)view.data)[i];
        put_bytes(proto.file, TENSOR_STRING, string.data, string.size);
    }
    put_message(message, ATTR_TENSOR, &proto);
    td_view_unmap(&view);
    return status;
}

static bool starts_with_kind(const char *kind, const char *word) {
    size_t length = strlen(word);
    return strncmp(kind, word, length) == 0 && strchr(" ,", kind[length]);
}

static td_status put_item(FILE *message, const char *kind, const json_t *value) {
    if (starts_with_kind(kind, "bool")) {
        put_integer(message, ATTR_BOOL, json_is_true(value));
        return json_is_boolean(value) ? TD_OK : unexpected(value, "true or false");
    }
    if (starts_with_kind(kind, "int")) {
        put_integer(message, ATTR_INT, json_integer_value(value));
        return json_is_integer(value) ? TD_OK : unexpected(value, "a whole number");
    }
    if (starts_with_kind(kind, "float")) {
        double real;
        bool is_real = read_real(value, &real);
        put_float(message, ATTR_FLOAT, (float)real);
        return is_real ? TD_OK : unexpected(value, "a number");
    }
    if (starts_with_kind(kind, "string")) {
        put_bytes(message, ATTR_STRING, json_string_value(value), json_string_length(value));
        return json_is_string(value) ? TD_OK : unexpected(value, "a string");
    }
    if (starts_with_kind(kind, "shape")) {
        return put_shape(message, ATTR_SHAPE, value);
    }
    if (starts_with_kind(kind, "function")) {
        return failure(TD_INVALID_ARGUMENT, "only a GraphDef can have functions");
    }
    td_dtype dtype;
    TD_TRY(read_dtype(value, &dtype));
    put_integer(message, ATTR_TYPE, dtype);
    return TD_OK;
}

static td_status put_list(FILE *message, const char *kind, const json_t *items) {
    td_status status = json_is_array(items) ? TD_OK : unexpected(items, "a list");
    builder list;
    builder_start(&list);
    for (size_t i = 0; status == TD_OK && i < json_array_size(items); i++) {
        status = put_item(list.file, kind, json_array_get(items, i));
    }
    put_message(message, ATTR_LIST, &list);
    return status;
}

/* Finishes the builder of its value. */
static void put_attribute(FILE *node, const char *key, builder *value) {
    builder entry;
    builder_start(&entry);
    put_text(entry.file, ENTRY_KEY, key);
    put_message(entry.file, ENTRY_VALUE, value);
    put_message(node, NODE_ATTR, &entry);
}

static void put_dtype_attribute(FILE *node, td_dtype dtype) {
    builder value;
    builder_start(&value);
    put_integer(value.file, ATTR_TYPE, dtype);
    put_attribute(node, "dtype", &value);
}

/* What follows "KEY: " in a signature, or NULL. */
static const char *kind_of(const char *signature, const char *key) {
    size_t length = strlen(key);
    for (const char *at = signature; at; at = strstr(at, ", "), at = at ? at + 2 : NULL) {
        if (strncmp(at, key, length) == 0 && strncmp(at + length, ": ", 2) == 0) {
            return at + length + 2;
        }
    }
    return NULL;
}

/* The daemon ignores an attribute that an op does not have, which here would hide a typing slip. */
static td_status put_attributes(FILE *node, const char *signature, const json_t *attributes) {
    static const char list_of[] = "list of ";
    const char *key;
    const json_t *value;
    if (attributes && !json_is_object(attributes)) {
        return unexpected(attributes, "an object for \"attributes\"");
    }
    json_object_foreach ((json_t *)attributes, key, value) {
        const char *kind = kind_of(signature, key);
        if (!kind) {
            return failure(TD_INVALID_ARGUMENT, "its op has no attribute \"%s\"; it has: %s", key,
                           *signature ? signature : "none");
        }
        builder encoded;
        builder_start(&encoded);
        td_status status = strncmp(kind, list_of, strlen(list_of)) == 0
                               ? put_list(encoded.file, kind + strlen(list_of), value)
                               : put_item(encoded.file, kind, value);
        put_attribute(node, key, &encoded);
        if (status != TD_OK) {
            return failure(status, "attribute \"%s\": %s", key, failure_message());
        }
    }
    return TD_OK;
}

/* ---- Nodes ---- */

static td_status put_string(FILE *node, int field, const json_t *value, const char *expected) {
    if (!json_is_string(value) || strlen(json_string_value(value)) != json_string_length(value)) {
        return unexpected(value, expected);
    }
    put_text(node, field, json_string_value(value));
    return TD_OK;
}

static td_status put_operation(const encoder *state, FILE *node, const json_t *object) {
    const json_t *op = json_object_get(object, "op"), *inputs = json_object_get(object, "inputs");
    TD_TRY(check_keys(object, "name op inputs attributes device"));
    TD_TRY(put_string(node, NODE_OP, op, "an \"op\", a \"value\" or a \"tensor\""));
    const json_t *signature = json_object_get(state->signatures, json_string_value(op));
    if (!signature || strcmp(json_string_value(op), "Const") == 0) {
        return signature
                   ? failure(TD_INVALID_ARGUMENT, "give a constant a \"value\", and no op")
                   : failure(TD_INVALID_ARGUMENT, "no op is called \"%s\"; see 'tensorctl ops'",
                             json_string_value(op));
    }
    if (inputs && !json_is_array(inputs)) {
        return unexpected(inputs, "a list for \"inputs\"");
    }
    for (size_t i = 0; i < json_array_size(inputs); i++) {
        TD_TRY(put_string(node, NODE_INPUT, json_array_get(inputs, i), "the name of an input"));
    }
    return put_attributes(node, json_string_value(signature),
                          json_object_get(object, "attributes"));
}

static td_status put_constant(const encoder *state, FILE *node, const json_t *object) {
    td_tensor *tensor;
    TD_TRY(check_keys(object, "name value dtype device"));
    TD_TRY(literal_tensor(state->session, object, TD_NO_DTYPE, &tensor));
    builder value;
    builder_start(&value);
    td_status status = put_tensor(value.file, tensor);
    put_text(node, NODE_OP, "Const");
    put_attribute(node, "value", &value);
    put_dtype_attribute(node, td_tensor_dtype(tensor));
    td_tensor_release(tensor);
    return status;
}

/* A placeholder, which is fed the tensor. */
static td_status put_resident(const encoder *state, FILE *node, const json_t *object) {
    const json_t *name = json_object_get(object, "tensor");
    td_tensor *tensor;
    TD_TRY(check_keys(object, "name tensor device"));
    if (!json_is_string(name)) {
        return unexpected(name, "a name or a handle");
    }
    TD_TRY(td_get_session_tensor(state->session, json_string_value(name), &tensor));
    put_text(node, NODE_OP, "Placeholder");
    put_dtype_attribute(node, td_tensor_dtype(tensor));
    json_object_set_new(state->feeds, json_string_value(json_object_get(object, "name")),
                        json_pack("{s:s}", "tensor", td_tensor_raw_handle(tensor)));
    td_tensor_release(tensor);
    return TD_OK;
}

static td_status put_node(const encoder *state, FILE *node, const json_t *object) {
    const json_t *device = json_object_get(object, "device");
    if (!json_is_object(object)) {
        return unexpected(object, "an object");
    }
    TD_TRY(put_string(node, NODE_NAME, json_object_get(object, "name"), "a \"name\""));
    if (device) {
        TD_TRY(put_string(node, NODE_DEVICE, device, "a device such as \"GPU:0\""));
    }
    return json_object_get(object, "value")    ? put_constant(state, node, object)
           : json_object_get(object, "tensor") ? put_resident(state, node, object)
                                               : put_operation(state, node, object);
}

static td_status note_signature(void *signatures, const td_op_info *op) {
    json_object_set_new(signatures, op->name, text_json(op->attributes));
    return TD_OK;
}

td_status encode_nodes(td_session *session, const json_t *nodes, json_t *feeds, FILE *graph_def) {
    if (!json_is_array(nodes)) {
        return unexpected(nodes, "a list of \"nodes\"");
    }
    encoder state = {session, json_object(), feeds};
    td_status status = td_list_ops(session, note_signature, state.signatures);
    for (size_t i = 0; status == TD_OK && i < json_array_size(nodes); i++) {
        const json_t *object = json_array_get(nodes, i);
        const char *name = json_string_value(json_object_get(object, "name"));
        builder node;
        builder_start(&node);
        status = put_node(&state, node.file, object);
        put_message(graph_def, GRAPH_NODE, &node);
        if (status != TD_OK) {
            status = name ? failure(status, "node \"%s\": %s", name, failure_message())
                          : failure(status, "nodes[%zu]: %s", i, failure_message());
        }
    }
    json_decref(state.signatures);
    return status;
}
