/* Builders for common ops, each a shorthand for td_apply or td_constant. */
#include "client/lib/arguments.h"
#include "client/lib/graph.h"
#include "proto/base/small_float.h"

#include <math.h>
#include <stdio.h>

#define NO_ATTRIBUTES 0, NULL

/* The graph is that of the inputs. */
static td_output *apply(const char *op, size_t input_count, td_output *const *inputs,
                        size_t attribute_count, const td_attribute *attributes) {
    td_graph *graph = td_graph_of(input_count, inputs);
    return graph ? td_apply(graph, op, NULL, input_count, inputs, attribute_count, attributes)
                 : NULL;
}

/* ---- Sources ---- */

td_output *td_placeholder(td_graph *graph, const char *name, td_dtype dtype, int rank,
                          const int64_t *shape) {
    return td_apply(graph, "Placeholder", name, 0, NULL,
                    TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype),
                                  td_attribute_shape("shape", rank, shape)));
}

/* Narrower integers are the first bytes of `bits`, as the protocol is little-endian. */
typedef union scalar {
    double float64;
    float float32;
    uint64_t bits;
} scalar;

static td_status convert_to_integer(td_dtype dtype, double value, scalar *out_scalar) {
    bool is_signed = td_dtype_in(dtype, TD_SIGNED);
    double limit = ldexp(1, (int)td_dtype_size(dtype) * 8 - is_signed);
    if (value != trunc(value) || value >= limit || value < (is_signed ? -limit : 0)) {
        return td_invalid("%s cannot hold %g", td_dtype_name(dtype), value);
    }
    out_scalar->bits = is_signed ? (uint64_t)(int64_t)value : (uint64_t)value;
    return TD_OK;
}

static td_status convert(td_dtype dtype, double value, scalar *out_scalar) {
    switch (dtype) {
    case TD_FLOAT64:
        out_scalar->float64 = value;
        return TD_OK;
    case TD_FLOAT32:
        out_scalar->float32 = (float)value;
        return TD_OK;
    case TD_FLOAT16:
        out_scalar->bits = td_float_to_float16((float)value);
        return TD_OK;
    case TD_BFLOAT16:
        out_scalar->bits = td_float_to_bfloat16((float)value);
        return TD_OK;
    case TD_FLOAT8_E5M2:
        out_scalar->bits = td_float_to_float8_e5m2((float)value);
        return TD_OK;
    case TD_FLOAT8_E4M3FN:
        out_scalar->bits = td_float_to_float8_e4m3fn((float)value);
        return TD_OK;
    case TD_BOOL:
        out_scalar->bits = value != 0;
        return TD_OK;
    default:
        return td_dtype_in(dtype, TD_INTEGERS)
                   ? convert_to_integer(dtype, value, out_scalar)
                   : td_invalid("%s is neither a real dtype nor bool", td_dtype_name(dtype));
    }
}

td_output *td_scalar(td_graph *graph, td_dtype dtype, double value) {
    scalar converted;
    td_status status = td_annotate(convert(dtype, value, &converted), "td_scalar");
    return status == TD_OK ? td_constant(graph, td_input_scalar(dtype, &converted))
                           : td_graph_fail(graph, status);
}

td_output *td_ints(td_graph *graph, size_t count, const int64_t *values) {
    return td_constant(graph, td_input_array(TD_INT64, TD_SHAPE((int64_t)count), values));
}

td_output *td_fill(td_output *shape, td_output *value) {
    return apply("Fill", TD_OUTPUTS(shape, value), NO_ATTRIBUTES);
}

td_output *td_random_uniform(td_output *shape, td_dtype dtype, int64_t seed) {
    return apply("RandomUniform", TD_OUTPUTS(shape),
                 TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype), td_attribute_int("seed", seed),
                               td_attribute_int("seed2", 0)));
}

/* ---- Variables ---- */

td_output *td_variable(td_graph *graph, const char *name, td_dtype dtype, int rank,
                       const int64_t *shape) {
    return td_apply(graph, "VariableV2", name, 0, NULL,
                    TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype),
                                  td_attribute_shape("shape", rank, shape)));
}

td_output *td_shared_variable(td_graph *graph, const char *container, const char *name,
                              td_dtype dtype, int rank, const int64_t *shape) {
    if (td_text_require(container, "container of a shared variable") != TD_OK ||
        td_text_require(name, "name of a shared variable") != TD_OK) {
        return td_graph_fail(graph, TD_INVALID_ARGUMENT);
    }
    char stem[256]; /* so that errors about the node name the variable */
    snprintf(stem, sizeof stem, "%s/%s", container, name);
    const td_attribute attributes[] = {
        td_attribute_dtype("dtype", dtype),
        td_attribute_shape("shape", rank, shape),
        td_attribute_string("container", container),
        td_attribute_string("shared_name", name),
    };
    return td_graph_add(graph, &(td_node_plan){"VariableV2", .stem = stem, .attributes = attributes,
                                               .attribute_count = TD_LENGTH(attributes)});
}

td_output *td_assign(td_output *variable, td_output *value) {
    return apply("Assign", TD_OUTPUTS(variable, value), NO_ATTRIBUTES);
}

td_output *td_assign_add(td_output *variable, td_output *value) {
    return apply("AssignAdd", TD_OUTPUTS(variable, value), NO_ATTRIBUTES);
}

td_output *td_apply_adagrad(td_output *variable, td_output *squares, td_output *rate,
                            td_output *gradient) {
    return apply("ApplyAdagrad", TD_OUTPUTS(variable, squares, rate, gradient), NO_ATTRIBUTES);
}

/* ---- Handles ---- */

td_output *td_get_session_handle_op(td_output *value) {
    return apply("GetSessionHandle", TD_OUTPUTS(value), NO_ATTRIBUTES);
}

td_output *td_get_session_tensor_op(td_output *handle, td_dtype dtype) {
    return apply("GetSessionTensor", TD_OUTPUTS(handle),
                 TD_ATTRIBUTES(td_attribute_dtype("dtype", dtype)));
}

td_output *td_delete_session_tensor_op(td_output *handle) {
    return apply("DeleteSessionTensor", TD_OUTPUTS(handle), NO_ATTRIBUTES);
}

/* ---- Common maths ---- */

td_output *td_add(td_output *a, td_output *b) {
    return apply("AddV2", TD_OUTPUTS(a, b), NO_ATTRIBUTES);
}

td_output *td_subtract(td_output *a, td_output *b) {
    return apply("Sub", TD_OUTPUTS(a, b), NO_ATTRIBUTES);
}

td_output *td_multiply(td_output *a, td_output *b) {
    return apply("Mul", TD_OUTPUTS(a, b), NO_ATTRIBUTES);
}

td_output *td_divide(td_output *a, td_output *b) {
    return apply("RealDiv", TD_OUTPUTS(a, b), NO_ATTRIBUTES);
}

td_output *td_matmul(td_output *a, td_output *b) {
    return apply("MatMul", TD_OUTPUTS(a, b), NO_ATTRIBUTES);
}

td_output *td_cast(td_output *x, td_dtype dtype) {
    return apply("Cast", TD_OUTPUTS(x), TD_ATTRIBUTES(td_attribute_dtype("DstT", dtype)));
}

td_output *td_reshape(td_output *x, td_output *shape) {
    return apply("Reshape", TD_OUTPUTS(x, shape), NO_ATTRIBUTES);
}

td_output *td_elu(td_output *x) {
    return apply("Elu", TD_OUTPUTS(x), NO_ATTRIBUTES);
}

td_output *td_sum(td_output *x, td_output *axes) {
    return apply("Sum", TD_OUTPUTS(x, axes), NO_ATTRIBUTES);
}

td_output *td_mean(td_output *x, td_output *axes) {
    return apply("Mean", TD_OUTPUTS(x, axes), NO_ATTRIBUTES);
}

td_output *td_softmax_cross_entropy(td_output *logits, td_output *labels) {
    return apply("SoftmaxCrossEntropyWithLogits", TD_OUTPUTS(logits, labels), NO_ATTRIBUTES);
}
