/* Running sums and products. */
#include "kernels/primitives/scan.h"
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

enum { EXCLUSIVE, REVERSE };

static td_status read_scan(const td_kernel *kernel, td_scan *out_scan) {
    *out_scan = (td_scan){td_kernel_formula(kernel), .is_exclusive = kernel->attrs[EXCLUSIVE].flag,
                          .is_reversed = kernel->attrs[REVERSE].flag};
    int64_t axis;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "axis", &axis));
    return td_axis_resolve(axis, kernel->inputs[0].shape.rank, &out_scan->axis);
}

static td_status scan_shape(td_kernel *kernel) {
    td_scan scan;
    TD_TRY(read_scan(kernel, &scan));
    return td_shape_like_input(kernel);
}

static td_status scan_run(td_kernel *kernel) {
    td_scan scan;
    TD_TRY(read_scan(kernel, &scan));
    return td_scan_run(&scan, kernel, &kernel->inputs[0], &kernel->outputs[0]);
}

static td_edge emit_scan(td_gradient *gradient, const char *op, td_edge edge, bool is_exclusive,
                         bool is_reversed) {
    return td_emit_with(gradient, op, TD_EDGES(edge, gradient->inputs[1]),
                        TD_ATTRS({"exclusive", TD_BOOL_ATTR(is_exclusive)},
                                 {"reverse", TD_BOOL_ATTR(is_reversed)}));
}

/* For each input element, the sum of `edge` over the outputs that it is a term of. */
static td_edge sum_back(td_gradient *gradient, td_edge edge) {
    return emit_scan(gradient, "Cumsum", edge, gradient->attrs[EXCLUSIVE].flag,
                     !gradient->attrs[REVERSE].flag);
}

static void sum_gradient(td_gradient *gradient) {
    gradient->results[0] = sum_back(gradient, gradient->upstream[0]);
}

/* A factor is divided out of the products that have it. The first zero cannot be, so its products
 * are made again without it. Later zeros have no effect. */
static void product_gradient(td_gradient *gradient) {
    bool is_exclusive = gradient->attrs[EXCLUSIVE].flag,
         is_reversed = gradient->attrs[REVERSE].flag;
    td_edge x = gradient->inputs[0], upstream = gradient->upstream[0];
    td_edge sums = sum_back(gradient, td_emit(gradient, "Mul", upstream, gradient->outputs[0]));
    td_edge elsewhere = td_emit(gradient, "DivNoNan", sums, x);

    td_edge is_zero = td_emit(gradient, "Equal", x, td_emit_scalar(gradient, 0, x));
    td_edge earlier_zeros =
        emit_scan(gradient, "Cumsum", td_emit_cast(gradient, is_zero, TD_INT32), true, is_reversed);
    td_edge is_first = td_emit(gradient, "LogicalAnd", is_zero,
                               td_emit(gradient, "Equal", earlier_zeros, td_emit_int(gradient, 0)));
    td_edge factors = td_emit(gradient, "SelectV2", is_first, td_emit_scalar(gradient, 1, x), x);
    td_edge products = emit_scan(gradient, "Cumprod", factors, is_exclusive, is_reversed);
    td_edge at_first = sum_back(gradient, td_emit(gradient, "Mul", upstream, products));
    gradient->results[0] = td_emit(gradient, "SelectV2", is_first, at_first, elsewhere);
}

#define SCAN(formula)                                                                              \
    "x: T, axis: host Tidx", "out: T",                                                             \
        "exclusive: bool = false, reverse: bool = false, T: real, Tidx: index = int32",            \
        .shape = scan_shape, .run = TD_ANY_DEVICE(scan_run), .data = TD_FORMULA_DATA(formula)

static const td_op ops[] = {
    {"Cumsum", "The running sum along an axis.", SCAN(add), .gradient = sum_gradient},
    {"Cumprod", "The running product along an axis.", SCAN(multiply), .gradient = product_gradient},
};

TD_OP_FAMILY(scan, "Running totals", ops);
