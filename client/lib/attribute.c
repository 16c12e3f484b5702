#include "client/lib/attribute.h"

#include "client/lib/arguments.h"
#include "proto/base/error.h"
#include "proto/message.h"

#include <inttypes.h>
#include <string.h>

/* An attribute's `kind` is the field of AttrValue that it fills, or one of these lists. */
enum { INTS = 100, STRINGS, DTYPES, SHAPES, FUNCTIONS };

td_attribute td_attribute_bool(const char *name, bool value) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_B, .integer = value};
}

td_attribute td_attribute_int(const char *name, int64_t value) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_I, .integer = value};
}

td_attribute td_attribute_float(const char *name, double value) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_F, .real = value};
}

td_attribute td_attribute_string(const char *name, const char *value) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_S, .data = value};
}

td_attribute td_attribute_dtype(const char *name, td_dtype value) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_TYPE, .integer = value};
}

td_attribute td_attribute_shape(const char *name, int rank, const int64_t *shape) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_SHAPE, .integer = rank, .data = shape};
}

td_attribute td_attribute_ints(const char *name, size_t count, const int64_t *values) {
    return (td_attribute){name, INTS, .integer = (int64_t)count, .data = values};
}

td_attribute td_attribute_strings(const char *name, size_t count, const char *const *values) {
    return (td_attribute){name, STRINGS, .integer = (int64_t)count, .data = (const void *)values};
}

td_attribute td_attribute_dtypes(const char *name, size_t count, const td_spec *specs) {
    return (td_attribute){name, DTYPES, .integer = (int64_t)count, .data = specs};
}

td_attribute td_attribute_shapes(const char *name, size_t count, const td_spec *specs) {
    return (td_attribute){name, SHAPES, .integer = (int64_t)count, .data = specs};
}

td_attribute td_attribute_function(const char *name, const char *function) {
    return (td_attribute){name, TD__ATTR_VALUE__VALUE_FUNC, .data = function};
}

td_attribute td_attribute_functions(const char *name, size_t count, const char *const *functions) {
    return (td_attribute){name, FUNCTIONS, .integer = (int64_t)count,
                          .data = (const void *)functions};
}

static td_status encode_string(const char *text, td_scratch *scratch,
                               ProtobufCBinaryData *out_bytes) {
    if (!text) {
        return td_invalid("the string is NULL");
    }
    *out_bytes = (ProtobufCBinaryData){strlen(text), (uint8_t *)td_scratch_string(scratch, text)};
    return out_bytes->data ? TD_OK : td_out_of_memory();
}

static td_status encode_shape(int64_t rank, const int64_t *dims, td_scratch *scratch,
                              Td__TensorShapeProto **out_shape) {
    if (rank < TD_UNKNOWN_SIZE || rank > TD_MAX_RANK) {
        return td_invalid("rank %" PRId64 " is outside [-1, %d]", rank, TD_MAX_RANK);
    }
    if (rank > 0 && !dims) {
        return td_invalid("the shape is NULL, and the rank is %" PRId64, rank);
    }
    Td__TensorShapeProto *shape = td_message_create(&td__tensor_shape_proto__descriptor, scratch);
    if (!shape) {
        return td_out_of_memory();
    }
    *out_shape = shape;
    shape->unknown_rank = rank == TD_UNKNOWN_SIZE;
    shape->n_dim = shape->unknown_rank ? 0 : rank;
    shape->dim =
        td_message_create_array(&td__tensor_shape_proto__dim__descriptor, shape->n_dim, scratch);
    if (!shape->dim) {
        return td_out_of_memory();
    }
    for (int64_t axis = 0; axis < rank; axis++) {
        if (dims[axis] < TD_UNKNOWN_SIZE) {
            return td_invalid("dimension %" PRId64 " is %" PRId64, axis, dims[axis]);
        }
        shape->dim[axis]->size = dims[axis];
    }
    return TD_OK;
}

static td_status encode_function(const char *name, td_scratch *scratch,
                                 Td__FunctionName **out_function) {
    TD_TRY(td_text_require(name, "name of a function"));
    Td__FunctionName *function = td_message_create(&td__function_name__descriptor, scratch);
    if (!function) {
        return td_out_of_memory();
    }
    *out_function = function;
    function->name = td_scratch_string(scratch, name);
    return function->name ? TD_OK : td_out_of_memory();
}

static td_status encode_functions(size_t count, const char *const *names, td_scratch *scratch,
                                  Td__AttrList *list) {
    list->n_func = count;
    list->func = td_scratch_array(scratch, count, sizeof *list->func);
    if (!list->func) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(encode_function(names[i], scratch, &list->func[i]));
    }
    return TD_OK;
}

static td_status encode_ints(size_t count, const int64_t *values, td_scratch *scratch,
                             Td__AttrList *list) {
    list->n_i = count;
    list->i = (int64_t *)td_scratch_copy(scratch, values, count * sizeof *values);
    return list->i ? TD_OK : td_out_of_memory();
}

static td_status encode_strings(size_t count, const char *const *values, td_scratch *scratch,
                                Td__AttrList *list) {
    list->n_s = count;
    list->s = td_scratch_array(scratch, count, sizeof *list->s);
    if (!list->s) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(encode_string(values[i], scratch, &list->s[i]));
    }
    return TD_OK;
}

static td_status encode_dtypes(size_t count, const td_spec *specs, td_scratch *scratch,
                               Td__AttrList *list) {
    list->n_type = count;
    list->type = td_scratch_array(scratch, count, sizeof *list->type);
    if (!list->type) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        list->type[i] = (int32_t)specs[i].dtype;
    }
    return TD_OK;
}

static td_status encode_shapes(size_t count, const td_spec *specs, td_scratch *scratch,
                               Td__AttrList *list) {
    list->n_shape = count;
    list->shape = td_scratch_array(scratch, count, sizeof *list->shape);
    if (!list->shape) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_annotate(encode_shape(specs[i].rank, specs[i].shape, scratch, &list->shape[i]),
                           "shape %zu", i));
    }
    return TD_OK;
}

static td_status encode_list(const td_attribute *attribute, td_scratch *scratch,
                             Td__AttrValue *value) {
    int64_t count = attribute->integer;
    if (count < 0 || (count > 0 && !attribute->data)) {
        return td_invalid("the list of %" PRId64 " %s is %s", count,
                          attribute->kind == INTS        ? "numbers"
                          : attribute->kind == STRINGS   ? "strings"
                          : attribute->kind == FUNCTIONS ? "names"
                                                         : "specs",
                          count < 0 ? "of negative length" : "NULL");
    }
    value->value_case = TD__ATTR_VALUE__VALUE_LIST;
    value->list = td_message_create(&td__attr_list__descriptor, scratch);
    if (!value->list) {
        return td_out_of_memory();
    }
    if (attribute->kind == INTS) {
        return encode_ints(count, attribute->data, scratch, value->list);
    }
    if (attribute->kind == STRINGS) {
        return encode_strings(count, attribute->data, scratch, value->list);
    }
    if (attribute->kind == FUNCTIONS) {
        return encode_functions(count, attribute->data, scratch, value->list);
    }
    return attribute->kind == DTYPES ? encode_dtypes(count, attribute->data, scratch, value->list)
                                     : encode_shapes(count, attribute->data, scratch, value->list);
}

static td_status encode_value(const td_attribute *attribute, td_scratch *scratch,
                              Td__AttrValue *value) {
    value->value_case = attribute->kind;
    switch (attribute->kind) {
    case TD__ATTR_VALUE__VALUE_B:
        value->b = attribute->integer != 0;
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_I:
        value->i = attribute->integer;
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_F:
        value->f = (float)attribute->real;
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_TYPE:
        value->type = (int32_t)attribute->integer;
        return TD_OK;
    case TD__ATTR_VALUE__VALUE_S:
        return encode_string(attribute->data, scratch, &value->s);
    case TD__ATTR_VALUE__VALUE_SHAPE:
        return encode_shape(attribute->integer, attribute->data, scratch, &value->shape);
    case TD__ATTR_VALUE__VALUE_FUNC:
        return encode_function(attribute->data, scratch, &value->func);
    case FUNCTIONS:
    case INTS:
    case STRINGS:
    case DTYPES:
    case SHAPES:
        return encode_list(attribute, scratch, value);
    default:
        return td_invalid("it was not made by a td_attribute function");
    }
}

td_status td_attribute_encode(const td_attribute *attribute, td_scratch *scratch,
                              Td__AttrEntry *entry) {
    TD_TRY(td_text_require(attribute->name, "name of an attribute"));
    entry->key = td_scratch_string(scratch, attribute->name);
    entry->value = td_message_create(&td__attr_value__descriptor, scratch);
    if (!entry->key || !entry->value) {
        return td_out_of_memory();
    }
    return td_annotate(encode_value(attribute, scratch, entry->value), "attribute \"%s\"",
                       attribute->name);
}
