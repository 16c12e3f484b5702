#include "kernels/tensor_proto.h"

#include "proto/base/error.h"
#include "proto/message.h"
#include "proto/string_codec.h"

#include <inttypes.h>
#include <string.h>

td_status td_dtype_import(int32_t number, td_dtype *out_dtype) {
    if (!td_dtype_in((td_dtype)number, TD_STORED)) {
        return td_invalid("dtype %" PRId32 " is not one that tensord stores", number);
    }
    *out_dtype = (td_dtype)number;
    return TD_OK;
}

td_status td_pattern_import(const Td__TensorShapeProto *message, td_shape *out_pattern) {
    *out_pattern = (td_shape){message && message->unknown_rank ? TD_UNKNOWN_SIZE : 0};
    if (!message || message->unknown_rank) {
        return TD_OK;
    }
    td_shape known = {0};
    for (size_t axis = 0; axis < message->n_dim; axis++) {
        int64_t size = message->dim[axis]->size;
        TD_TRY(td_shape_append(out_pattern, size));
        TD_TRY(td_shape_append(&known, size == TD_UNKNOWN_SIZE ? 1 : size));
    }
    return td_shape_check(&known);
}

/* Makes the elements point at bytes of the value's own; after a failure it is empty. */
static td_status finish_strings(td_value *value, td_status status) {
    if (status == TD_OK) {
        status = td_value_gather_strings(value);
    }
    if (status != TD_OK) {
        td_value_deinit(value);
    }
    return status;
}

td_status td_value_decode(td_value *value, td_memory *memory, td_dtype dtype, const td_shape *shape,
                          const uint8_t *bytes, size_t size) {
    size_t count = (size_t)td_shape_count(shape);
    if (dtype == TD_STRING ? size < count : size != count * td_dtype_size(dtype)) {
        return td_invalid("%zu bytes cannot be %s %s", size, td_dtype_name(dtype),
                          td_shape_text(shape).text);
    }
    if (dtype != TD_STRING) {
        return td_value_init_from(value, memory, dtype, shape, bytes);
    }
    TD_TRY(td_value_init(value, memory, dtype, shape));
    return finish_strings(value, td_strings_decode(bytes, size, count, td_value_data(value)));
}

/* The field that lists a dtype's elements. Each is the low bytes of an item. */
typedef struct element_list {
    const void *items;
    size_t count, item_size;
} element_list;

#define LIST(field) ((element_list){message->field, message->n_##field, sizeof *message->field})

static element_list list_for(const Td__TensorProto *message, td_dtype dtype) {
    switch (dtype) {
    case TD_FLOAT32:
        return LIST(float_val);
    case TD_FLOAT64:
        return LIST(double_val);
    case TD_FLOAT16:
    case TD_BFLOAT16:
        return LIST(half_val);
    case TD_FLOAT8_E5M2:
    case TD_FLOAT8_E4M3FN:
        return (element_list){message->float8_val.data, message->float8_val.len, 1};
    case TD_COMPLEX64:
        return (element_list){message->scomplex_val, message->n_scomplex_val / 2, 8};
    case TD_COMPLEX128:
        return (element_list){message->dcomplex_val, message->n_dcomplex_val / 2, 16};
    case TD_INT64:
        return LIST(int64_val);
    case TD_UINT32:
        return LIST(uint32_val);
    case TD_UINT64:
        return LIST(uint64_val);
    case TD_BOOL:
        return LIST(bool_val);
    case TD_STRING:
        return LIST(string_val);
    default:
        return LIST(int_val);
    }
}

static void fill_from_list(td_value *value, element_list list) {
    char *elements = td_value_data(value);
    size_t size = td_dtype_size(value->dtype), total = td_value_size(value);
    if (list.count == 0) {
        memset(elements, 0, total);
        return;
    }
    for (size_t i = 0; i < list.count; i++) {
        const void *item = (const char *)list.items + i * list.item_size;
        if (value->dtype == TD_STRING) {
            const ProtobufCBinaryData *bytes = item;
            ((td_string *)elements)[i] = (td_string){(const char *)bytes->data, bytes->len};
        } else {
            memcpy(elements + i * size, item, size);
        }
    }
    /* Repeat the last, doubling the run each time. */
    char *run = elements + (list.count - 1) * size;
    size_t wanted = total - (list.count - 1) * size;
    for (size_t done = size; done < wanted; done *= 2) {
        memcpy(run + done, run, done < wanted - done ? done : wanted - done);
    }
}

td_status td_value_import(td_value *value, td_memory *memory, const Td__TensorProto *message) {
    td_dtype dtype;
    td_shape shape;
    TD_TRY(td_dtype_import(message->dtype, &dtype));
    TD_TRY(td_pattern_import(message->tensor_shape, &shape));
    if (shape.rank == TD_UNKNOWN_SIZE) {
        return td_invalid("a tensor's rank must be known");
    }
    TD_TRY(td_shape_check(&shape));
    const ProtobufCBinaryData *content = &message->tensor_content;
    if (content->len) {
        return td_value_decode(value, memory, dtype, &shape, content->data, content->len);
    }
    element_list list = list_for(message, dtype);
    if (list.count == 1 && td_shape_count(&shape) == 0) {
        list.count = 0; /* one value fills any shape: tf.zeros([0], tf.string) sends that */
    }
    if (list.count > (size_t)td_shape_count(&shape)) {
        return td_invalid("%zu elements are too many for shape %s", list.count,
                          td_shape_text(&shape).text);
    }
    TD_TRY(td_value_init(value, memory, dtype, &shape));
    fill_from_list(value, list);
    return dtype == TD_STRING ? finish_strings(value, TD_OK) : TD_OK;
}

td_status td_pattern_export(const td_shape *pattern, td_scratch *scratch,
                            Td__TensorShapeProto **out_message) {
    Td__TensorShapeProto *message = td_message_create(&td__tensor_shape_proto__descriptor, scratch);
    if (!message) {
        return td_out_of_memory();
    }
    message->unknown_rank = pattern->rank == TD_UNKNOWN_SIZE;
    if (pattern->rank > 0) {
        message->n_dim = (size_t)pattern->rank;
        message->dim = td_message_create_array(&td__tensor_shape_proto__dim__descriptor,
                                               message->n_dim, scratch);
        if (!message->dim) {
            return td_out_of_memory();
        }
        for (int axis = 0; axis < pattern->rank; axis++) {
            message->dim[axis]->size = pattern->dims[axis];
        }
    }
    *out_message = message;
    return TD_OK;
}

td_status td_value_export(const td_value *value, td_scratch *scratch,
                          Td__TensorProto *out_message) {
    if (!td_dtype_in(value->dtype, TD_STORED)) {
        return td_invalid("a %s has no elements to send", td_dtype_name(value->dtype));
    }
    td__tensor_proto__init(out_message);
    out_message->dtype = (int32_t)value->dtype;
    TD_TRY(td_pattern_export(&value->shape, scratch, &out_message->tensor_shape));
    ProtobufCBinaryData *content = &out_message->tensor_content;
    if (value->dtype != TD_STRING) {
        *content = (ProtobufCBinaryData){td_value_size(value), td_value_data(value)};
        return TD_OK;
    }
    size_t count = (size_t)td_value_count(value);
    content->len = td_strings_encoded_size(td_value_data(value), count);
    content->data = td_scratch_allocate(scratch, content->len);
    if (!content->data) {
        return td_out_of_memory();
    }
    td_strings_encode(td_value_data(value), count, content->data);
    return TD_OK;
}
