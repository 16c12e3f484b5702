/* Einsum. Each input loses its repeated labels and those that nothing else has; what remains is a
 * batch of matrix products, for which a tensor is copied only if its axes are in no usable order.
 */
#include "kernels/gradient.h"
#include "kernels/ops/equation.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/fold.h"
#include "kernels/primitives/map.h"
#include "kernels/primitives/product.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>
#include <string.h>

enum { EQUATION };

/* A dense tensor. Its axes of size 1 are left out, which is also how an ellipsis broadcasts. */
typedef struct term {
    td_labels labels;
    void *data;
} term;

typedef struct contraction {
    td_dtype dtype;
    int64_t sizes[TD_LABEL_LIMIT]; /* TD_UNKNOWN_SIZE for a label that is not used */
    term inputs[2], output;
    td_shape output_shape;
    td_labels batch, free[2], summed; /* the axes of the matrix products */
} contraction;

/* ---- Planning ---- */

/* Gives a label to each axis, with `spanned` of them for an ellipsis. */
static td_labels expand(const td_labels *subscripts, int spanned) {
    td_labels labels = {0};
    for (int i = 0; i < subscripts->count; i++) {
        for (int left = subscripts->items[i] == TD_ELLIPSIS ? spanned : 1; left-- > 0;) {
            labels.items[labels.count++] = (td_label)(subscripts->items[i] + left);
        }
    }
    return labels;
}

static td_status note_size(contraction *plan, td_label label, int64_t size) {
    int64_t *known = &plan->sizes[label];
    bool broadcasts = label >= TD_ELLIPSIS;
    if (*known == TD_UNKNOWN_SIZE || (broadcasts && *known == 1)) {
        *known = size;
    } else if (broadcasts && size != *known && size != 1) {
        return td_invalid("the axes of \"...\" do not broadcast: sizes %" PRId64 " and %" PRId64,
                          *known, size);
    } else if (!broadcasts && size != *known) {
        return td_invalid("label '%c' has both size %" PRId64 " and size %" PRId64, label, *known,
                          size);
    }
    return TD_OK;
}

static td_status label_input(contraction *plan, int input, const td_labels *subscripts,
                             const td_shape *shape) {
    bool has_ellipsis = td_labels_contain(subscripts, TD_ELLIPSIS);
    int named = subscripts->count - has_ellipsis;
    if (has_ellipsis ? shape->rank < named : shape->rank != named) {
        return td_invalid("the equation names %d axes of input %d, which has shape %s", named,
                          input, td_shape_text(shape).text);
    }
    td_labels all = expand(subscripts, shape->rank - named), *kept = &plan->inputs[input].labels;
    for (int axis = 0; axis < all.count; axis++) {
        TD_TRY(note_size(plan, all.items[axis], shape->dims[axis]));
        if (shape->dims[axis] != 1) {
            kept->items[kept->count++] = all.items[axis];
        }
    }
    return TD_OK;
}

static td_status label_output(contraction *plan, const td_labels *subscripts) {
    int spanned = 0;
    while (spanned < TD_MAX_RANK && plan->sizes[TD_ELLIPSIS + spanned] != TD_UNKNOWN_SIZE) {
        spanned++;
    }
    bool has_ellipsis = td_labels_contain(subscripts, TD_ELLIPSIS);
    if (spanned > 0 && !has_ellipsis) {
        return td_invalid("\"...\" stands for %d axes, so the output needs it too", spanned);
    }
    if (subscripts->count - has_ellipsis + spanned > TD_MAX_RANK) {
        return td_invalid("the output would pass the limit on rank, which is %d", TD_MAX_RANK);
    }
    td_labels all = expand(subscripts, spanned), *kept = &plan->output.labels;
    for (int axis = 0; axis < all.count; axis++) {
        int64_t size = plan->sizes[all.items[axis]];
        plan->output_shape.dims[plan->output_shape.rank++] = size;
        if (size != 1) {
            kept->items[kept->count++] = all.items[axis];
        }
    }
    return td_shape_check(&plan->output_shape);
}

static void classify_labels(contraction *plan) {
    const td_labels *a = &plan->inputs[0].labels, *b = &plan->inputs[1].labels;
    const td_labels *output = &plan->output.labels;
    for (int i = 0; i < output->count; i++) {
        td_label label = output->items[i];
        bool in_a = td_labels_contain(a, label), in_b = td_labels_contain(b, label);
        td_labels_include(in_a && in_b ? &plan->batch : &plan->free[in_b], label);
    }
    for (int i = 0; i < a->count; i++) {
        if (td_labels_contain(b, a->items[i]) && !td_labels_contain(output, a->items[i])) {
            td_labels_include(&plan->summed, a->items[i]);
        }
    }
}

/* Leaves out the terms' data. */
static td_status make_plan(const td_kernel *kernel, contraction *out_plan) {
    td_equation equation;
    TD_TRY(td_equation_parse(kernel->attrs[EQUATION].text, kernel->input_count, &equation));
    *out_plan = (contraction){kernel->outputs[0].dtype};
    for (int label = 0; label < TD_LABEL_LIMIT; label++) {
        out_plan->sizes[label] = TD_UNKNOWN_SIZE;
    }
    for (int i = 0; i < equation.input_count; i++) {
        TD_TRY(label_input(out_plan, i, &equation.inputs[i], &kernel->inputs[i].shape));
    }
    TD_TRY(label_output(out_plan, &equation.output));
    classify_labels(out_plan);
    return TD_OK;
}

static td_shape shape_of(const contraction *plan, const td_labels *labels) {
    td_shape shape = {labels->count};
    for (int axis = 0; axis < labels->count; axis++) {
        shape.dims[axis] = plan->sizes[labels->items[axis]];
    }
    return shape;
}

static int64_t count_of(const contraction *plan, const td_labels *labels) {
    td_shape shape = shape_of(plan, labels);
    return td_shape_count(&shape);
}

/* The labels of a batch of matrices. */
static td_labels matrices(const contraction *plan, const td_labels *rows,
                          const td_labels *columns) {
    td_labels labels = plan->batch;
    for (int i = 0; i < rows->count + columns->count; i++) {
        td_labels_include(&labels,
                          i < rows->count ? rows->items[i] : columns->items[i - rows->count]);
    }
    return labels;
}

static bool has_order(const term *tensor, td_labels order) {
    return tensor->labels.count == order.count &&
           memcmp(tensor->labels.items, order.items, order.count * sizeof *order.items) == 0;
}

/* The product of input `first` and the other, but for its data and transpositions. */
static td_product describe(const contraction *plan, int first) {
    td_shape batch = {1, {count_of(plan, &plan->batch)}};
    return (td_product){plan->dtype,
                        .rows = count_of(plan, &plan->free[first]),
                        .depth = count_of(plan, &plan->summed),
                        .columns = count_of(plan, &plan->free[!first]),
                        .a_batch = batch,
                        .b_batch = batch,
                        .c_batch = batch};
}

static td_status einsum_shape(td_kernel *kernel) {
    contraction plan;
    TD_TRY(make_plan(kernel, &plan));
    kernel->outputs[0].shape = plan.output_shape;
    return TD_OK;
}

static double einsum_cost(const td_kernel *kernel) {
    double elements = (double)td_value_count(&kernel->outputs[0]);
    for (int i = 0; i < kernel->input_count; i++) {
        elements += (double)td_value_count(&kernel->inputs[i]);
    }
    contraction plan;
    if (kernel->input_count == 1 || make_plan(kernel, &plan) != TD_OK) {
        return elements;
    }
    td_product product = describe(&plan, 0);
    return elements + td_gemm_cost(&product);
}

/* ---- Running ---- */

static td_status allocate(td_kernel *kernel, const contraction *plan, term *tensor) {
    return td_kernel_temporary(kernel, count_of(plan, &tensor->labels), td_dtype_size(plan->dtype),
                               &tensor->data);
}

/* A label that the tensor repeats steps along all of its axes at once: their diagonal. */
static td_layout layout_along(const contraction *plan, const term *tensor, const td_labels *axes) {
    td_layout layout = {tensor->data};
    int64_t stride = 1;
    for (int own = tensor->labels.count; own-- > 0;) {
        for (int axis = 0; axis < axes->count; axis++) {
            layout.strides[axis] += axes->items[axis] == tensor->labels.items[own] ? stride : 0;
        }
        stride *= plan->sizes[tensor->labels.items[own]];
    }
    return layout;
}

static td_labels distinct(const td_labels *labels) {
    td_labels result = {0};
    for (int i = 0; i < labels->count; i++) {
        td_labels_include(&result, labels->items[i]);
    }
    return result;
}

/* The two have the same labels, in any order and any number of times. */
static td_status copy(const td_kernel *kernel, const contraction *plan, const term *to,
                      const term *from) {
    td_labels axes = distinct(&to->labels);
    td_shape box = shape_of(plan, &axes);
    td_layout target = layout_along(plan, to, &axes), source = layout_along(plan, from, &axes);
    return td_strided_copy(kernel, td_dtype_size(plan->dtype), box.rank, box.dims, &target,
                           &source);
}

static td_status arrange(td_kernel *kernel, const contraction *plan, term *tensor,
                         td_labels order) {
    if (!has_order(tensor, order)) {
        term arranged = {order};
        TD_TRY(allocate(kernel, plan, &arranged));
        TD_TRY(copy(kernel, plan, &arranged, tensor));
        *tensor = arranged;
    }
    return TD_OK;
}

/* Takes an input's diagonals, and sums over the labels that it alone has. */
static td_status simplify(td_kernel *kernel, const contraction *plan, term *input) {
    TD_TRY(arrange(kernel, plan, input, distinct(&input->labels)));
    term sums = {0};
    td_axes axes = 0;
    for (int axis = 0; axis < input->labels.count; axis++) {
        td_label label = input->labels.items[axis];
        if (td_labels_contain(&plan->output.labels, label) ||
            td_labels_contain(&plan->summed, label)) {
            td_labels_include(&sums.labels, label);
        } else {
            axes |= 1U << axis;
        }
    }
    if (axes) {
        td_shape shape = shape_of(plan, &input->labels);
        TD_TRY(allocate(kernel, plan, &sums));
        td_fold fold = {TD_FOLD_TOTAL, TD_FORMULA_add,       plan->dtype,         axes,
                        &shape,        .input = input->data, .results = sums.data};
        TD_TRY(td_fold_run(kernel, &fold));
        *input = sums;
    }
    return TD_OK;
}

static td_status arrange_matrices(td_kernel *kernel, const contraction *plan, term *input,
                                  const td_labels *rows, const td_labels *columns,
                                  bool *out_is_transposed) {
    td_labels order = matrices(plan, rows, columns);
    *out_is_transposed =
        !has_order(input, order) && has_order(input, matrices(plan, columns, rows));
    return *out_is_transposed ? TD_OK : arrange(kernel, plan, input, order);
}

/* With nothing to sum over, the matrices may be single elements: a poor use of td_multiply. */
static td_status multiply_elements(const td_kernel *kernel, const td_product *product) {
    int64_t batch = product->c_batch.dims[0];
    td_shape a = {3, {batch, product->rows, 1}}, b = {3, {batch, 1, product->columns}};
    td_shape c = {3, {batch, product->rows, product->columns}};
    td_dtype stored = product->dtype, computed = td_compute_dtype(stored);
    td_mapping map = {TD_FORMULA_multiply, 2,
                      .operands = {{(void *)product->a, &a, stored, computed},
                                   {(void *)product->b, &b, stored, computed}},
                      .result = {product->c, &c, stored, computed}};
    return td_mapping_run(&map, kernel);
}

/* The result is the output itself if the order of its axes allows. */
static td_status multiply(td_kernel *kernel, contraction *plan, term *out_result) {
    int first = has_order(&plan->output, matrices(plan, &plan->free[1], &plan->free[0]));
    term *a = &plan->inputs[first], *b = &plan->inputs[!first];
    const td_labels *rows = &plan->free[first], *columns = &plan->free[!first];
    td_product product = describe(plan, first);
    TD_TRY(arrange_matrices(kernel, plan, a, rows, &plan->summed, &product.transpose_a));
    TD_TRY(arrange_matrices(kernel, plan, b, &plan->summed, columns, &product.transpose_b));
    *out_result = (term){matrices(plan, rows, columns), plan->output.data};
    if (!has_order(&plan->output, out_result->labels)) {
        TD_TRY(allocate(kernel, plan, out_result));
    }
    product.a = a->data;
    product.b = b->data;
    product.c = out_result->data;
    return product.depth == 1 ? multiply_elements(kernel, &product) : td_multiply(kernel, &product);
}

static td_status einsum_run(td_kernel *kernel) {
    td_value *output = &kernel->outputs[0];
    contraction plan;
    TD_TRY(make_plan(kernel, &plan));
    plan.output.data = td_value_data(output);
    for (int i = 0; i < kernel->input_count; i++) {
        if (td_value_count(&kernel->inputs[i]) == 0) {
            return td_fill_value(kernel, output, td_zero_element);
        }
        plan.inputs[i].data = td_value_data(&kernel->inputs[i]);
        TD_TRY(simplify(kernel, &plan, &plan.inputs[i]));
    }
    term result = plan.inputs[0];
    if (kernel->input_count == 2) {
        TD_TRY(multiply(kernel, &plan, &result));
    }
    if (result.labels.count < plan.output.labels.count) {
        TD_TRY(td_fill_value(kernel, output, td_zero_element));
    }
    return result.data == plan.output.data ? TD_OK : copy(kernel, &plan, &plan.output, &result);
}

/* ---- The gradient ---- */

static td_edge emit_einsum(td_gradient *gradient, td_equation equation, td_edge a, td_edge b) {
    td_equation_string string = td_equation_text(&equation);
    td_attr text = {TD_ATTR_STRING, .text = {string.text, string.size}};
    return td_emit_with(gradient, "Einsum", (td_edges){(td_edge[]){a, b}, equation.input_count},
                        TD_ATTRS({"equation", text}));
}

/* The input and the output change places. That cannot bring back a label that the input alone has,
 * or undo broadcasting: for those, a tensor of ones supplies the input's shape. */
static td_edge input_gradient(td_gradient *gradient, const td_equation *forward, int input) {
    const td_labels *own = &forward->inputs[input], *other = &forward->inputs[!input];
    bool broadcasts = td_labels_contain(&forward->output, TD_ELLIPSIS);
    td_labels shared = {broadcasts, {TD_ELLIPSIS}};
    bool is_direct = !broadcasts;
    for (int i = 0; i < own->count; i++) {
        if (td_labels_contain(&forward->output, own->items[i]) ||
            td_labels_contain(other, own->items[i])) {
            td_labels_include(&shared, own->items[i]);
        } else {
            is_direct = false;
        }
    }
    td_equation backward = {
        forward->input_count, {forward->output, *other}, is_direct ? *own : shared};
    td_edge result = emit_einsum(gradient, backward, gradient->upstream[0],
                                 gradient->inputs[gradient->input_count - 1 - input]);
    if (is_direct) {
        return result;
    }
    td_edge ones = td_emit(gradient, "OnesLike", gradient->inputs[input]);
    if (broadcasts) {
        td_edge like = emit_einsum(gradient, (td_equation){1, {*own}, shared}, ones, ones);
        result = td_emit_unbroadcast(gradient, result, like);
    }
    return emit_einsum(gradient, (td_equation){2, {shared, *own}, *own}, result, ones);
}

static void einsum_gradient(td_gradient *gradient) {
    td_equation equation;
    td_status status =
        td_equation_parse(gradient->attrs[EQUATION].text, gradient->input_count, &equation);
    if (status != TD_OK) {
        td_gradient_fail(gradient, status);
        return;
    }
    for (int i = 0; i < gradient->input_count; i++) {
        gradient->results[i] = input_gradient(gradient, &equation, i);
    }
}

static const td_op ops[] = {
    {
        .name = "Einsum",
        .summary = "Sums products of one or two tensors, by an equation such as `bij,bjk->bik`.",
        .inputs = "inputs: N * T",
        .outputs = "output: T",
        .attrs = "equation: string, N: int, T: real",
        .shape = einsum_shape,
        .run = TD_ANY_DEVICE(einsum_run),
        .cost = einsum_cost,
        .gradient = einsum_gradient,
        .cpu_only = TD_SIGNED | TD_UNSIGNED,
    },
};

TD_OP_FAMILY(einsum, "Einstein summation", ops);
