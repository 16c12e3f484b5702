/* Arithmetic on variables in place. Every op has a ref form and a resource form. */
#include "kernels/cpu/map.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

#include <inttypes.h>

static td_status assign_shape(td_kernel *kernel) {
    const td_shape *variable = &kernel->inputs[0].shape, *shape = &kernel->inputs[1].shape;
    if (!td_shape_equal(variable, shape)) {
        return td_invalid("value must have the variable's shape, %s, but has %s",
                          td_shape_text(variable).text, td_shape_text(shape).text);
    }
    return TD_OK;
}

static td_status assign_run(td_kernel *kernel) {
    td_array variable = td_array_computed(&kernel->inputs[0]);
    td_mapping map = {td_kernel_formula(kernel), 2,
                      .operands = {variable, td_array_computed(&kernel->inputs[1])},
                      .result = variable};
    return td_mapping_run(&map, kernel);
}

static td_status count_shape(td_kernel *kernel) {
    return td_kernel_expect_rank(kernel, 0, "the variable", 0);
}

static td_status count_run(td_kernel *kernel) {
    enum { LIMIT };
    const td_value *variable = &kernel->inputs[0];
    int64_t count = td_value_index(variable, 0), limit = kernel->attrs[LIMIT].integer;
    if (variable->dtype == TD_INT32 && limit != (int32_t)limit) {
        return td_invalid("the limit, %" PRId64 ", does not fit an int32", limit);
    }
    if (count >= limit) {
        return td_fail(TD_OUT_OF_RANGE, "Reached limit of %" PRId64, limit);
    }
    int64_t next = count + 1;
    td_convert(td_value_data(&kernel->outputs[0]), variable->dtype, &count, TD_INT64, 1);
    td_convert(td_value_data(variable), variable->dtype, &next, TD_INT64, 1);
    return TD_OK;
}

#define ASSIGN(formula)                                                                            \
    .flags = TD_OP_TAKES_HOST_SCALARS, .shape = assign_shape, .run = TD_ANY_DEVICE(assign_run),    \
    .data = TD_FORMULA_DATA(formula), .rule = td_rule_formula
#define COUNT                                                                                      \
    .outputs = "output: T", .attrs = "limit: int, T: index", .flags = TD_OP_STOPS_GRADIENT,        \
    .shape = count_shape, .run = {count_run}

static const td_op ops[] = {
    {"AssignAdd", "Adds to a ref variable.", "ref: ref update T, value: T", "output_ref: ref T",
     "T: real", ASSIGN(add)},
    {"AssignAddVariableOp", "Adds to a resource variable.",
     "resource: resource update dtype, value: dtype", NULL, "dtype: real", ASSIGN(add)},
    {"AssignSub", "Subtracts from a ref variable.", "ref: ref update T, value: T",
     "output_ref: ref T", "T: real", ASSIGN(subtract)},
    {"AssignSubVariableOp", "Subtracts from a resource variable.",
     "resource: resource update dtype, value: dtype", NULL, "dtype: real", ASSIGN(subtract)},
    {"CountUpTo", "Adds 1 to a scalar and gives its old value, or fails at the limit.",
     "ref: ref update T", COUNT},
    {"ResourceCountUpTo", "CountUpTo for a resource variable.", "resource: resource update T",
     COUNT},
};

TD_OP_FAMILY(update, "Updates", ops);
