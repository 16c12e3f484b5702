/* Comparing elements, and choosing between them. */
#include "kernels/cpu/map.h"
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"
#include "kernels/string_compare.h"

enum { INCOMPATIBLE_SHAPE_ERROR };

static bool inputs_broadcast(const td_kernel *kernel) {
    const td_shape *x = &kernel->inputs[0].shape, *y = &kernel->inputs[1].shape;
    for (int back = 1; back <= x->rank && back <= y->rank; back++) {
        int64_t x_size = x->dims[x->rank - back], y_size = y->dims[y->rank - back];
        if (x_size != y_size && x_size != 1 && y_size != 1) {
            return false;
        }
    }
    return true;
}

/* Whether the node answers for the tensors as wholes: they differ, as their shapes do. */
static bool differ_in_shape(const td_kernel *kernel) {
    return !kernel->attrs[INCOMPATIBLE_SHAPE_ERROR].flag && !inputs_broadcast(kernel);
}

static td_status equality_shape(td_kernel *kernel) {
    if (differ_in_shape(kernel)) {
        kernel->outputs[0].shape.rank = 0;
        return TD_OK;
    }
    return td_shape_broadcast_inputs(kernel);
}

static void compare_strings(uint8_t *results, const td_string *x, const td_string *y, int64_t count,
                            bool when_equal) {
    for (int64_t i = 0; i < count; i++) {
        results[i] = td_string_equal(x[i], y[i]) == when_equal;
    }
}

static void strings_equal(void *const *results, const void *const *operands, int64_t count) {
    compare_strings(results[0], operands[0], operands[1], count, true);
}

static void strings_differ(void *const *results, const void *const *operands, int64_t count) {
    compare_strings(results[0], operands[0], operands[1], count, false);
}

static td_status equality_run(td_kernel *kernel) {
    bool when_equal = td_kernel_formula(kernel) == TD_FORMULA_equal;
    if (differ_in_shape(kernel)) {
        bool answer = !when_equal;
        td_mapping map = {.kind = TD_MAP_CONVERT,
                          .operand_count = 1,
                          .operands = {td_array_scalar(&answer, TD_BOOL, TD_BOOL)},
                          .result = td_array_stored(&kernel->outputs[0])};
        return td_mapping_run(&map, kernel);
    }
    if (kernel->inputs[0].dtype != TD_STRING) {
        return td_elementwise_run(kernel);
    }
    td_block_map map = {
        when_equal ? strings_equal : strings_differ,
        .operand_count = 2,
        .result_count = 1,
        .operands = {td_array_stored(&kernel->inputs[0]), td_array_stored(&kernel->inputs[1])},
        .results = {td_array_stored(&kernel->outputs[0])},
    };
    return td_block_map_run(&map, kernel);
}

static td_status select_by(const td_kernel *kernel, const td_shape *condition_shape) {
    const td_value *inputs = kernel->inputs;
    td_mapping map = {
        .kind = TD_MAP_SELECT,
        .operand_count = 3,
        .operands = {td_array_stored(&inputs[0]), td_array_stored(&inputs[1]),
                     td_array_stored(&inputs[2])},
        .result = td_array_stored(&kernel->outputs[0]),
    };
    map.operands[0].shape = condition_shape;
    return td_mapping_run(&map, kernel);
}

static td_status select_run(td_kernel *kernel) {
    return select_by(kernel, &kernel->inputs[0].shape);
}

static td_status select_rows_shape(td_kernel *kernel) {
    const td_shape *condition = &kernel->inputs[0].shape, *shape = &kernel->inputs[1].shape;
    if (!td_shape_equal(shape, &kernel->inputs[2].shape)) {
        return td_invalid("t and e must have the same shape, not %s and %s",
                          td_shape_text(shape).text, td_shape_text(&kernel->inputs[2].shape).text);
    }
    bool is_per_row =
        condition->rank == 1 && shape->rank > 0 && condition->dims[0] == shape->dims[0];
    if (condition->rank > 0 && !is_per_row && !td_shape_equal(condition, shape)) {
        return td_invalid(
            "the condition must be a scalar, or have the shape or the first size of %s, but is %s",
            td_shape_text(shape).text, td_shape_text(condition).text);
    }
    kernel->outputs[0].shape = *shape;
    return TD_OK;
}

static td_status select_rows_run(td_kernel *kernel) {
    td_shape aligned = kernel->inputs[0].shape;
    while (aligned.rank < kernel->outputs[0].shape.rank) {
        aligned.dims[aligned.rank++] = 1;
    }
    return select_by(kernel, &aligned);
}

static bool select_rule(const td_binding *binding, td_element_rule *out_rule) {
    bool is_by_rows = binding->signature->op->shape == select_rows_shape;
    *out_rule = (td_element_rule){is_by_rows ? TD_RULE_SELECT_ROWS : TD_RULE_SELECT};
    return true;
}

static void select_rows_gradient(td_gradient *gradient) {
    td_edge condition = gradient->inputs[0], upstream = gradient->upstream[0];
    td_edge zeros = td_emit(gradient, "ZerosLike", upstream);
    gradient->results[1] = td_emit(gradient, "Select", condition, upstream, zeros);
    gradient->results[2] = td_emit(gradient, "Select", condition, zeros, upstream);
}

static void select_gradient(td_gradient *gradient) {
    td_edge condition = gradient->inputs[0], upstream = gradient->upstream[0];
    td_edge zero = td_emit_scalar(gradient, 0, upstream);
    td_edge if_true = td_emit(gradient, "SelectV2", condition, upstream, zero);
    td_edge if_false = td_emit(gradient, "SelectV2", condition, zero, upstream);
    gradient->results[1] = td_emit_unbroadcast(gradient, if_true, gradient->inputs[1]);
    gradient->results[2] = td_emit_unbroadcast(gradient, if_false, gradient->inputs[2]);
}

#define ORDER(formula)                                                                             \
    "x: T, y: T", "z: bool", "T: real", TD_ELEMENTWISE(formula, TD_OP_STOPS_GRADIENT)

#define LOGIC(formula) "x: bool, y: bool", "z: bool", TD_ELEMENTWISE(formula, TD_OP_STOPS_GRADIENT)

#define EQUALITY(formula)                                                                          \
    "x: T, y: T", "z: bool", "incompatible_shape_error: bool = true, T: real|bool|string",         \
        TD_ELEMENTWISE_FLAGS | TD_OP_STOPS_GRADIENT, equality_shape,                               \
        .run = TD_ANY_DEVICE(equality_run), .data = TD_FORMULA_DATA(formula),                      \
        .rule = td_rule_formula

static const td_op ops[] = {
    {"Less", "x < y.", ORDER(less)},
    {"LessEqual", "x <= y.", ORDER(less_equal)},
    {"Greater", "x > y.", ORDER(greater)},
    {"GreaterEqual", "x >= y.", ORDER(greater_equal)},
    {"Equal", "x == y.", EQUALITY(equal)},
    {"NotEqual", "x != y.", EQUALITY(not_equal)},
    {"LogicalAnd", "Whether x and y are both true.", LOGIC(minimum)},
    {"LogicalOr", "Whether x or y is true.", LOGIC(maximum)},
    {"LogicalNot", "Whether x is false.", "x: bool", "y: bool",
     TD_ELEMENTWISE(is_zero, TD_OP_STOPS_GRADIENT)},
    {"Select", "t where the condition is true, and e elsewhere; a vector chooses whole rows.",
     "condition: bool, t: T, e: T", "output: T", "T: any", TD_ELEMENTWISE_FLAGS, select_rows_shape,
     .run = TD_ANY_DEVICE(select_rows_run), .gradient = select_rows_gradient, .rule = select_rule,
     .cpu_only = TD_DTYPE_BIT(TD_COMPLEX128)},
    {"SelectV2", "t where the condition is true, and e elsewhere; all three broadcast.",
     "condition: bool, t: T, e: T", "output: T", "T: any", TD_ELEMENTWISE_FLAGS,
     td_shape_broadcast_inputs, .run = TD_ANY_DEVICE(select_run), .gradient = select_gradient,
     .rule = select_rule, .cpu_only = TD_DTYPE_BIT(TD_COMPLEX128)},
};

TD_OP_FAMILY(comparison, "Comparison, logic and selection", ops);
