/* Updates of variables in place, each in one pass. Every op has a ref form and a resource form. */
#include "kernels/cpu/map.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

enum { UPDATE_SLOTS };

static td_status expect_like_variable(const td_kernel *kernel, int input, const char *what) {
    const td_shape *variable = &kernel->inputs[0].shape, *shape = &kernel->inputs[input].shape;
    if (!td_shape_equal(variable, shape)) {
        return td_invalid("%s must have the variable's shape, %s, but has %s", what,
                          td_shape_text(variable).text, td_shape_text(shape).text);
    }
    return TD_OK;
}

static td_status assign_shape(td_kernel *kernel) {
    return expect_like_variable(kernel, 1, "value");
}

static td_status descent_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 1, "alpha", 0));
    return expect_like_variable(kernel, 2, "delta");
}

static td_status adagrad_shape(td_kernel *kernel) {
    TD_TRY(expect_like_variable(kernel, 1, "accum"));
    TD_TRY(td_kernel_expect_rank(kernel, 2, "lr", 0));
    return expect_like_variable(kernel, 3, "grad");
}

/* Every input is an operand, and the first `written` are the results. */
static td_status update(td_kernel *kernel, td_block_loop *loop, int written, bool flush) {
    td_map map = {loop, kernel->input_count, written, .flushes_subnormals = flush};
    for (int i = 0; i < kernel->input_count; i++) {
        map.operands[i] = td_array_computed(&kernel->inputs[i]);
    }
    for (int i = 0; i < written; i++) {
        map.results[i] = map.operands[i];
    }
    return td_map_run(&map, kernel);
}

static td_block_loop *formula_loop(const td_kernel *kernel) {
    return td_loops_for(kernel->inputs[0].dtype)->formulas[td_kernel_formula(kernel)];
}

static td_status assign_run(td_kernel *kernel) {
    return update(kernel, formula_loop(kernel), 1, false);
}

static td_status optimizer_run(td_kernel *kernel) {
    return update(kernel, formula_loop(kernel), 1, true);
}

static td_status adagrad_run(td_kernel *kernel) {
    if (!kernel->attrs[UPDATE_SLOTS].flag) {
        return optimizer_run(kernel);
    }
    return update(kernel, td_loops_for(kernel->inputs[0].dtype)->adagrad, 2, true);
}

#define ASSIGN(formula) .shape = assign_shape, .run = {assign_run}, .data = TD_FORMULA_DATA(formula)
#define DESCENT                                                                                    \
    .attrs = "T: floating", .shape = descent_shape, .run = {optimizer_run},                        \
    .data = TD_FORMULA_DATA(descend)
#define ADAGRAD                                                                                    \
    .attrs = "update_slots: bool = true, T: floating", .shape = adagrad_shape,                     \
    .run = {adagrad_run}, .data = TD_FORMULA_DATA(adagrad_descend)

static const td_op ops[] = {
    {"AssignAdd", "Adds to a ref variable.", "ref: ref update T, value: T", "output_ref: ref T",
     "T: real", ASSIGN(add)},
    {"AssignAddVariableOp", "Adds to a resource variable.",
     "resource: resource update dtype, value: dtype", NULL, "dtype: real", ASSIGN(add)},
    {"AssignSub", "Subtracts from a ref variable.", "ref: ref update T, value: T",
     "output_ref: ref T", "T: real", ASSIGN(subtract)},
    {"AssignSubVariableOp", "Subtracts from a resource variable.",
     "resource: resource update dtype, value: dtype", NULL, "dtype: real", ASSIGN(subtract)},
    {"ApplyGradientDescent", "var -= alpha * delta.", "var: ref update T, alpha: T, delta: T",
     "out: ref T", DESCENT},
    {"ResourceApplyGradientDescent", "ApplyGradientDescent for a resource variable.",
     "var: resource update T, alpha: T, delta: T", DESCENT},
    {"ApplyAdagrad", "accum += grad * grad, and then var -= lr * grad / sqrt(accum).",
     "var: ref update T, accum: ref update T, lr: T, grad: T", "out: ref T", ADAGRAD},
    {"ResourceApplyAdagrad", "ApplyAdagrad for resource variables.",
     "var: resource update T, accum: resource update T, lr: T, grad: T", ADAGRAD},
};

TD_OP_FAMILY(update, "Updates and optimizers", ops);
