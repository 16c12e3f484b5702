/* Ops between a tensor and a string that holds it as TensorFlow's TensorProto. */
#include "kernels/kernel.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/tensor_proto.h"

/* ---- SerializeTensor ---- */

/* TensorFlow's op lists strings one by one, and programs compare and hash what it writes. */
static td_status list_strings(td_kernel *kernel, const td_value *value,
                              Td__TensorProto *out_message) {
    td__tensor_proto__init(out_message);
    out_message->dtype = TD_STRING;
    TD_TRY(td_pattern_export(&value->shape, &kernel->scratch, &out_message->tensor_shape));
    int64_t count = td_value_count(value);
    ProtobufCBinaryData *items;
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *items, &items));
    const td_string *strings = td_value_data(value);
    for (int64_t i = 0; i < count; i++) {
        items[i] = (ProtobufCBinaryData){strings[i].size, (uint8_t *)strings[i].data};
    }
    out_message->n_string_val = (size_t)count;
    out_message->string_val = items;
    return TD_OK;
}

static td_status serialize_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status serialize_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    Td__TensorProto message;
    TD_TRY(input->dtype == TD_STRING ? list_strings(kernel, input, &message)
                                     : td_value_export(input, &kernel->scratch, &message));
    size_t size = td__tensor_proto__get_packed_size(&message);
    uint8_t *bytes;
    TD_TRY(td_record_allocate(kernel, "tensor", size, &bytes));
    td__tensor_proto__pack(&message, bytes);
    return TD_OK;
}

static double serialize_cost(const td_kernel *kernel) {
    return (double)kernel->inputs[0].buffer->size;
}

/* ---- ParseTensor ---- */

static td_status parse_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return td_kernel_expect_rank(kernel, 0, "serialized", 0);
}

static td_status parse_run(td_kernel *kernel) {
    const td_string *text = td_value_data(&kernel->inputs[0]);
    td_value *output = &kernel->outputs[0];
    Td__TensorProto *message;
    TD_TRY(td_record_unpack(&td__tensor_proto__descriptor, *text, &kernel->scratch, &message));
    td_dtype dtype;
    TD_TRY(td_dtype_import(message->dtype, &dtype));
    if (dtype != output->dtype) {
        return td_invalid("the serialized tensor is %s, but out_type is %s", td_dtype_name(dtype),
                          td_dtype_name(output->dtype));
    }
    return td_value_import(output, kernel->device->host_memory, message);
}

static const td_op ops[] = {
    {
        .name = "SerializeTensor",
        .summary = "A tensor as the bytes of a TensorProto, which must be under 2 GiB.",
        .inputs = "tensor: host T",
        .outputs = "serialized: string",
        .attrs = "T: any",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = serialize_shape,
        .run = {serialize_run},
        .cost = serialize_cost,
    },
    {
        .name = "ParseTensor",
        .summary = "The tensor that the bytes of a TensorProto hold.",
        .inputs = "serialized: string",
        .outputs = "output: host out_type",
        .attrs = "out_type: any",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = parse_shape,
        .run = {parse_run},
        .cost = td_cost_blocking, /* a few bytes can stand for a tensor of any size */
    },
};

TD_OP_FAMILY(serialize, "Serializing", ops);
