/* Matrix products. Every op here takes `a` and `b` as its last two inputs, and whether to transpose
 * them as its first two attributes. */
#include "kernels/primitives/product.h"
#include "kernels/cpu/gemm_panels.h"
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/array.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/map.h"

#include <string.h>

static const td_value *operand(const td_kernel *kernel, int which) {
    return &kernel->inputs[kernel->input_count - 2 + which];
}

static bool is_transposed(const td_kernel *kernel, int which) {
    return kernel->attrs[which].flag;
}

/* The rows (axis 0) or columns (axis 1) of an operand's matrices, once transposed. */
static int64_t matrix_size(const td_kernel *kernel, int which, int axis) {
    const td_shape *shape = &operand(kernel, which)->shape;
    return shape->dims[shape->rank - 2 + (axis ^ is_transposed(kernel, which))];
}

static td_shape batch_of(const td_shape *shape) {
    td_shape batch = *shape;
    batch.rank -= 2;
    return batch;
}

static td_status refuse_operands(const td_kernel *kernel, const char *cause) {
    return td_invalid("%s: %s%s x %s%s", cause, td_shape_text(&operand(kernel, 0)->shape).text,
                      is_transposed(kernel, 0) ? " transposed" : "",
                      td_shape_text(&operand(kernel, 1)->shape).text,
                      is_transposed(kernel, 1) ? " transposed" : "");
}

static td_status batch_product_shape(const td_kernel *kernel, td_shape *out_shape) {
    if (operand(kernel, 0)->shape.rank < 2 || operand(kernel, 1)->shape.rank < 2) {
        return refuse_operands(kernel, "both operands must have rank 2 or more");
    }
    if (matrix_size(kernel, 0, 1) != matrix_size(kernel, 1, 0)) {
        return refuse_operands(kernel, "inner sizes differ");
    }
    td_shape a_batch = batch_of(&operand(kernel, 0)->shape);
    td_shape b_batch = batch_of(&operand(kernel, 1)->shape);
    TD_TRY(td_annotate(td_shape_broadcast(&a_batch, &b_batch, out_shape), "batch dimensions"));
    TD_TRY(td_shape_append(out_shape, matrix_size(kernel, 0, 0)));
    TD_TRY(td_shape_append(out_shape, matrix_size(kernel, 1, 1)));
    return td_shape_check(out_shape);
}

static td_status product_shape(const td_kernel *kernel, td_shape *out_shape) {
    if (operand(kernel, 0)->shape.rank != 2 || operand(kernel, 1)->shape.rank != 2) {
        return refuse_operands(kernel, "both operands must be matrices");
    }
    return batch_product_shape(kernel, out_shape);
}

static td_status matmul_shape(td_kernel *kernel) {
    return product_shape(kernel, &kernel->outputs[0].shape);
}

static td_status batch_matmul_shape(td_kernel *kernel) {
    return batch_product_shape(kernel, &kernel->outputs[0].shape);
}

static td_status equal_batch_matmul_shape(td_kernel *kernel) {
    TD_TRY(batch_matmul_shape(kernel));
    td_shape a_batch = batch_of(&operand(kernel, 0)->shape);
    td_shape b_batch = batch_of(&operand(kernel, 1)->shape);
    return td_shape_equal(&a_batch, &b_batch) ? TD_OK
                                              : refuse_operands(kernel, "batch dimensions differ");
}

static td_status accumulate_shape(td_kernel *kernel) {
    td_shape shape;
    TD_TRY(product_shape(kernel, &shape));
    if (!td_shape_equal(&kernel->inputs[0].shape, &shape)) {
        return td_invalid("cannot add a product of shape %s to a variable of shape %s",
                          td_shape_text(&shape).text, td_shape_text(&kernel->inputs[0].shape).text);
    }
    return TD_OK;
}

static bool accumulates(const td_kernel *kernel) {
    return kernel->op->shape == accumulate_shape;
}

static const td_value *result_of(const td_kernel *kernel) {
    return accumulates(kernel) ? &kernel->inputs[0] : &kernel->outputs[0];
}

/* All but the data, which the result does not have yet when the cost is asked for. */
static td_product describe_as(const td_kernel *kernel, td_dtype dtype, const td_shape *shape) {
    return (td_product){
        .dtype = dtype,
        .rows = matrix_size(kernel, 0, 0),
        .depth = matrix_size(kernel, 0, 1),
        .columns = matrix_size(kernel, 1, 1),
        .transpose_a = is_transposed(kernel, 0),
        .transpose_b = is_transposed(kernel, 1),
        .accumulate = accumulates(kernel),
        .a_batch = batch_of(&operand(kernel, 0)->shape),
        .b_batch = batch_of(&operand(kernel, 1)->shape),
        .c_batch = batch_of(shape),
    };
}

static td_product describe(const td_kernel *kernel) {
    return describe_as(kernel, result_of(kernel)->dtype, &result_of(kernel)->shape);
}

static double product_cost(const td_kernel *kernel) {
    td_product product = describe(kernel);
    return td_gemm_cost(&product);
}

/* An operand's elements, in the dtype of the result. */
static td_status load_operand(td_kernel *kernel, int which, const void **out_data) {
    const td_value *value = operand(kernel, which);
    td_dtype dtype = result_of(kernel)->dtype;
    td_array converted = {td_value_data(value), &value->shape, dtype, dtype};
    if (dtype != value->dtype) {
        TD_TRY(td_kernel_temporary(kernel, td_value_count(value), td_dtype_size(dtype),
                                   &converted.data));
        td_mapping map = {.kind = TD_MAP_CONVERT,
                          .operand_count = 1,
                          .operands = {td_array_stored(value)},
                          .result = converted};
        TD_TRY(td_mapping_run(&map, kernel));
    }
    *out_data = converted.data;
    return TD_OK;
}

static double converting_product_cost(const td_kernel *kernel) {
    return product_cost(kernel) +
           (double)(td_value_count(operand(kernel, 0)) + td_value_count(operand(kernel, 1)));
}

static td_status product_run(td_kernel *kernel) {
    td_product product = describe(kernel);
    TD_TRY(load_operand(kernel, 0, &product.a));
    TD_TRY(load_operand(kernel, 1, &product.b));
    product.c = td_value_data(result_of(kernel));
    return td_multiply(kernel, &product);
}

/* ---- Handing a product on as its factors: see factors.h ---- */

enum { IS_BATCHED = 2, IF_SHALLOW }; /* attributes */
enum { A, B, PRODUCT_DIMS };         /* outputs */

/* The shape of the product, and the shape that it is summed down to. */
static td_status find_shapes(const td_kernel *kernel, td_shape *out_whole, td_shape *out_summed) {
    TD_TRY(kernel->attrs[IS_BATCHED].flag ? batch_product_shape(kernel, out_whole)
                                          : product_shape(kernel, out_whole));
    *out_summed = *out_whole;
    if (kernel->input_count == 2) {
        return TD_OK;
    }
    td_shape joint;
    TD_TRY(td_kernel_read_shape(kernel, 0, "dims", out_summed));
    TD_TRY(td_shape_broadcast(out_summed, out_whole, &joint));
    return td_shape_equal(&joint, out_whole)
               ? TD_OK
               : td_invalid("cannot sum a product of shape %s to shape %s",
                            td_shape_text(out_whole).text, td_shape_text(out_summed).text);
}

/* Summed over a batch, products of a transposed `a` are one product of the stacked operands. */
static bool is_one_product(const td_kernel *kernel, const td_shape *whole, const td_shape *summed) {
    td_shape a_batch = batch_of(&operand(kernel, 0)->shape);
    td_shape b_batch = batch_of(&operand(kernel, 1)->shape);
    td_shape matrix = {2, {matrix_size(kernel, 0, 0), matrix_size(kernel, 1, 1)}};
    bool stacks = is_transposed(kernel, 0) && !is_transposed(kernel, 1) &&
                  td_shape_equal(&a_batch, &b_batch) && td_value_count(operand(kernel, 0)) > 0;
    return td_shape_equal(summed, &matrix) && (whole->rank == 2 || stacks);
}

static td_shape stacked(const td_kernel *kernel, int which) {
    const td_shape *shape = &operand(kernel, which)->shape;
    int last = shape->rank - 1;
    return (td_shape){2, {td_shape_span(shape, 0, last), shape->dims[last]}};
}

/* For one product. */
static int64_t stacked_depth(const td_kernel *kernel) {
    return stacked(kernel, A).dims[!is_transposed(kernel, A)];
}

/* An optimizer would have to store a deep product anyway. It is better made here, where that can be
 * cancelled, and keeps no reader of the variables waiting. */
static bool is_too_deep(const td_kernel *kernel) {
    return kernel->attrs[IF_SHALLOW].flag && stacked_depth(kernel) > TD_PANEL_MAX_DEPTH;
}

static td_status factors_shape(td_kernel *kernel) {
    td_shape whole, summed;
    TD_TRY(find_shapes(kernel, &whole, &summed));
    kernel->outputs[PRODUCT_DIMS].shape = (td_shape){1, {summed.rank}};
    if (!is_one_product(kernel, &whole, &summed) || is_too_deep(kernel)) {
        kernel->outputs[B].shape = summed;
        return TD_OK;
    }
    for (int i = A; i <= B; i++) {
        td_shape shape = stacked(kernel, i);
        td_kernel_forward(kernel, i, operand(kernel, i), &shape);
    }
    return TD_OK;
}

static bool multiplies_now(const td_kernel *kernel) {
    return kernel->outputs[A].shape.rank == 0;
}

static double factors_cost(const td_kernel *kernel) {
    td_shape whole;
    if (!multiplies_now(kernel) || batch_product_shape(kernel, &whole) != TD_OK) {
        return 0;
    }
    td_product product = describe_as(kernel, kernel->outputs[B].dtype, &whole);
    return td_gemm_cost(&product) + (double)td_value_count(&kernel->outputs[B]);
}

static td_status multiply_and_sum(td_kernel *kernel, const td_shape *whole, const td_value *sum) {
    td_product product = describe_as(kernel, sum->dtype, whole);
    product.a = td_value_data(operand(kernel, 0));
    product.b = td_value_data(operand(kernel, 1));
    product.c = td_value_data(sum);
    if (is_one_product(kernel, whole, &sum->shape)) {
        product.depth = stacked_depth(kernel);
        product.a_batch = product.b_batch = product.c_batch = (td_shape){0};
        return td_multiply(kernel, &product);
    }
    if (td_shape_count(whole) == td_value_count(sum)) {
        return td_multiply(kernel, &product);
    }
    TD_TRY(
        td_kernel_temporary(kernel, td_shape_count(whole), td_dtype_size(sum->dtype), &product.c));
    TD_TRY(td_multiply(kernel, &product));
    td_fold fold = {TD_FOLD_TOTAL, TD_FORMULA_add, sum->dtype,        0,
                    whole,         product.c,      td_value_data(sum)};
    for (int axis = 0, kept = sum->shape.rank - whole->rank; axis < whole->rank; axis++, kept++) {
        fold.axes |= (td_axes)(kept < 0 || sum->shape.dims[kept] == 1) << axis;
    }
    return td_fold_run(kernel, &fold);
}

static td_status factors_run(td_kernel *kernel) {
    td_shape whole, summed;
    TD_TRY(find_shapes(kernel, &whole, &summed));
    TD_TRY(td_array_write_indices(&kernel->outputs[PRODUCT_DIMS], summed.dims));
    if (!multiplies_now(kernel)) {
        return TD_OK;
    }
    memset(td_value_data(&kernel->outputs[A]), 0, td_value_size(&kernel->outputs[A]));
    return multiply_and_sum(kernel, &whole, &kernel->outputs[B]);
}

/* ---- Gradients ---- */

/* The op that a gradient is made of, and its two attributes. */
typedef struct product_names {
    const char *op, *a, *b;
} product_names;

static const product_names matmul_names = {"MatMul", "transpose_a", "transpose_b"};
static const product_names batch_names = {"BatchMatMulV2", "adj_x", "adj_y"};

static td_edge emit_product(td_gradient *gradient, td_edge a, bool transpose_a, td_edge b,
                            bool transpose_b) {
    const product_names *names = gradient->op->data;
    return td_emit_with(
        gradient, names->op, TD_EDGES(a, b),
        TD_ATTRS({names->a, TD_BOOL_ATTR(transpose_a)}, {names->b, TD_BOOL_ATTR(transpose_b)}));
}

static void differentiate(td_gradient *gradient, td_edge a, td_edge b) {
    td_edge upstream = gradient->upstream[0];
    bool transpose_a = gradient->attrs[0].flag, transpose_b = gradient->attrs[1].flag;
    gradient->results[0] = transpose_a ? emit_product(gradient, b, transpose_b, upstream, true)
                                       : emit_product(gradient, upstream, false, b, !transpose_b);
    gradient->results[1] = transpose_b ? emit_product(gradient, upstream, true, a, transpose_a)
                                       : emit_product(gradient, a, !transpose_a, upstream, false);
}

static void matmul_gradient(td_gradient *gradient) {
    differentiate(gradient, gradient->inputs[0], gradient->inputs[1]);
}

static void batch_matmul_gradient(td_gradient *gradient) {
    td_dtype dtype = td_gradient_dtype(gradient, gradient->outputs[0]);
    td_edge a = td_emit_cast(gradient, gradient->inputs[0], dtype);
    differentiate(gradient, a, td_emit_cast(gradient, gradient->inputs[1], dtype));
    for (int i = 0; i < 2; i++) {
        td_edge input = gradient->inputs[i];
        td_edge summed = td_emit_unbroadcast(gradient, gradient->results[i], input);
        gradient->results[i] = td_emit_cast(gradient, summed, td_gradient_dtype(gradient, input));
    }
}

#define MATMUL_ATTRS "transpose_a: bool = false, transpose_b: bool = false, T: real"
#define FACTORS                                                                                    \
    .outputs = "a: T, b: T, product_dims: host out_type",                                          \
    .attrs = "transpose_a: bool = false, transpose_b: bool = false, is_batched: bool = false, "    \
             "if_shallow: bool = false, out_type: index = int64, T: real",                         \
    .shape = factors_shape, .run = {factors_run}, .cost = factors_cost

static const td_op ops[] = {
    {
        .name = "MatMul",
        .summary = "Multiplies two matrices, either of which may be transposed first.",
        .inputs = "a: T, b: T",
        .outputs = "product: T",
        .attrs = MATMUL_ATTRS,
        .shape = matmul_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
        .gradient = matmul_gradient,
        .data = &matmul_names,
    },
    {
        .name = "BatchMatMul",
        .summary = "Multiplies the matrices in the last two dimensions; the others must be equal.",
        .inputs = "x: T, y: T",
        .outputs = "output: T",
        .attrs = "adj_x: bool = false, adj_y: bool = false, T: real",
        .shape = equal_batch_matmul_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
        .gradient = matmul_gradient,
        .data = &batch_names,
    },
    {
        .name = "BatchMatMulV2",
        .summary = "Multiplies the matrices in the last two dimensions, and broadcasts the others.",
        .inputs = "x: T, y: T",
        .outputs = "output: T",
        .attrs = "adj_x: bool = false, adj_y: bool = false, T: real",
        .shape = batch_matmul_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
        .gradient = batch_matmul_gradient,
        .data = &batch_names,
    },
    {
        .name = "BatchMatMulV3",
        .summary = "BatchMatMulV2 of operands that are first cast to the dtype of the result.",
        .inputs = "x: Ta, y: Tb",
        .outputs = "output: Tout",
        .attrs = "adj_x: bool = false, adj_y: bool = false, Ta: real, Tb: real, Tout: real",
        .shape = batch_matmul_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = converting_product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
        .gradient = batch_matmul_gradient,
        .data = &batch_names,
    },
    {
        .name = "_Factors",
        .summary = "Checks the operands of MatMul or BatchMatMulV2, and hands them on as factors.",
        .inputs = "a: T, b: T",
        FACTORS,
    },
    {
        .name = "_SummedFactors",
        .summary = "_Factors, for a product that is summed down to a shape that broadcasts to it.",
        .inputs = "dims: host int64, a: T, b: T",
        FACTORS,
    },
    {
        .name = "_MatMulAccumulate",
        .summary = "Adds a product straight into a ref variable.",
        .inputs = "ref: update ref T, a: T, b: T",
        .outputs = "output_ref: ref T",
        .attrs = MATMUL_ATTRS,
        .shape = accumulate_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
    },
    {
        .name = "_ResourceMatMulAccumulate",
        .summary = "Adds a product straight into a resource variable.",
        .inputs = "resource: update resource T, a: T, b: T",
        .attrs = MATMUL_ATTRS,
        .shape = accumulate_shape,
        .run = TD_ANY_DEVICE(product_run),
        .cost = product_cost,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
    },
};

TD_OP_FAMILY(product, "Matrix products", ops);
