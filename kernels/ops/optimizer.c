/* The steps of optimizers. Each has a ref form and a resource form, and most have sparse forms.
 *
 * The inputs are the variable, its slots, and then scalars with the gradient somewhere among them.
 * In a sparse form the indices follow the gradient. A factored form, which is for the planner,
 * takes the gradient as two factors (factors.h). */
#include "kernels/cpu/optimizer.h"
#include "kernels/ops/factors.h"
#include "kernels/ops/families.h"

#include <string.h>

typedef enum gradient_kind { DENSE, SPARSE, FACTORED } gradient_kind;

typedef struct optimizer_form {
    gradient_kind kind;
    int variable_count;
    int gradient;               /* its place among the inputs */
    td_optimizer optimizers[2]; /* by its own first attribute, if that is a bool */
} optimizer_form;

static const optimizer_form *form_of(const td_kernel *kernel) {
    return kernel->op->data;
}

static bool is_setting(const optimizer_form *form, int input) {
    return input >= form->variable_count &&
           (input < form->gradient || input > form->gradient + (form->kind != DENSE));
}

static td_status check_shape(const td_kernel *kernel, int input, const td_shape *shape,
                             const td_shape *expected) {
    if (td_shape_equal(shape, expected)) {
        return TD_OK;
    }
    const char *name = kernel->op->inputs;
    for (int i = 0; i < input; i++) {
        name = strchr(name, ',') + strlen(", ");
    }
    return td_invalid("%.*s must have shape %s, but has %s", (int)strcspn(name, ":"), name,
                      td_shape_text(expected).text, td_shape_text(shape).text);
}

static td_status optimizer_shape(td_kernel *kernel) {
    static const td_shape scalar = {0};
    const optimizer_form *form = form_of(kernel);
    const td_shape *variable = &kernel->inputs[0].shape;
    td_shape expected = *variable, gradient = kernel->inputs[form->gradient].shape;
    if (form->kind == SPARSE) {
        if (variable->rank == 0) {
            return td_invalid("var must have rows, but is a scalar");
        }
        TD_TRY(td_kernel_expect_rank(kernel, form->gradient + 1, "indices", 1));
        expected.dims[0] = kernel->inputs[form->gradient + 1].shape.dims[0];
    } else if (form->kind == FACTORED) {
        TD_TRY(td_factors_shape(td_factors_at(kernel, form->gradient), &gradient));
    }
    for (int i = 1; i < kernel->input_count; i++) {
        if (i == form->gradient) {
            TD_TRY(check_shape(kernel, i, &gradient, &expected));
        } else if (i < form->variable_count || is_setting(form, i)) {
            TD_TRY(check_shape(kernel, i, &kernel->inputs[i].shape,
                               is_setting(form, i) ? &scalar : variable));
        }
    }
    return TD_OK;
}

static td_optimizer_step describe(const td_kernel *kernel) {
    const optimizer_form *form = form_of(kernel);
    const td_attr *choice = &kernel->attrs[form->kind == FACTORED ? TD_FACTORS_ATTR_COUNT : 0];
    td_optimizer_step step = {
        .optimizer = form->optimizers[choice->kind == TD_ATTR_BOOL && choice->flag],
        .variable_count = form->variable_count,
        .variables = kernel->inputs,
        .gradient = &kernel->inputs[form->gradient + (form->kind == FACTORED)],
        .indices = form->kind == SPARSE ? &kernel->inputs[form->gradient + 1] : NULL,
    };
    for (int i = 0; i < kernel->input_count; i++) {
        if (is_setting(form, i)) {
            step.settings[step.setting_count++] = &kernel->inputs[i];
        }
    }
    return step;
}

static td_status optimizer_run(td_kernel *kernel) {
    td_optimizer_step step = describe(kernel);
    return td_optimizer_run(&step, kernel);
}

static td_status factored_run(td_kernel *kernel) {
    td_factors factors = td_factors_at(kernel, form_of(kernel)->gradient);
    if (td_factors_are_multiplied(factors)) {
        return optimizer_run(kernel);
    }
    td_optimizer_step step = describe(kernel);
    td_product gradient = td_factors_product(factors, NULL);
    return td_cpu_optimizer_by_product(&step, &gradient, kernel);
}

static double factored_cost(const td_kernel *kernel) {
    const optimizer_form *form = form_of(kernel);
    return td_factors_cost(td_factors_at(kernel, form->gradient)) +
           (form->variable_count + 1) * (double)td_value_count(&kernel->inputs[0]);
}

/* It follows the gradient, not the variable, and each row may miss the cache in each variable. */
static double sparse_cost(const td_kernel *kernel) {
    enum { CACHE_MISS = 50 };
    const optimizer_form *form = form_of(kernel);
    const td_value *gradient = &kernel->inputs[form->gradient];
    double rows = (double)gradient->shape.dims[0];
    return form->variable_count * ((double)td_value_count(gradient) + rows * CACHE_MISS);
}

/* clang-format off */
/* Each optimizer's inputs, given its style of variable and the inputs of its gradient; and then the
 * rest of its optimizer_form. */
#define VARIABLE(name, style) name ": " style " update T, "
#define DESCENT_INPUTS(style, gradient) VARIABLE("var", style) "alpha: T, " gradient
#define DESCENT_FORM 1, 2, {TD_OPTIMIZER_descent}

#define MOMENTUM_INPUTS(style, gradient)                                                           \
    VARIABLE("var", style) VARIABLE("accum", style) "lr: T, " gradient ", momentum: T"
#define MOMENTUM_FORM 2, 3, {TD_OPTIMIZER_momentum, TD_OPTIMIZER_nesterov}

#define ADAGRAD_INPUTS(style, gradient)                                                            \
    VARIABLE("var", style) VARIABLE("accum", style) "lr: T, " gradient
#define ADAGRAD_FORM 2, 3, {TD_OPTIMIZER_frozen_adagrad, TD_OPTIMIZER_adagrad}

#define ADAGRAD_V2_INPUTS(style, gradient) ADAGRAD_INPUTS(style, "epsilon: T, " gradient)
#define ADAGRAD_V2_FORM 2, 4, {TD_OPTIMIZER_frozen_adagrad_v2, TD_OPTIMIZER_adagrad_v2}

#define RMSPROP_REST(style, gradient)                                                              \
    VARIABLE("ms", style) VARIABLE("mom", style) "lr: T, rho: T, momentum: T, epsilon: T, " gradient
#define RMSPROP_INPUTS(style, gradient) VARIABLE("var", style) RMSPROP_REST(style, gradient)
#define RMSPROP_FORM 3, 7, {TD_OPTIMIZER_rmsprop}

#define CENTERED_RMSPROP_INPUTS(style, gradient)                                                   \
    VARIABLE("var", style) VARIABLE("mg", style) RMSPROP_REST(style, gradient)
#define CENTERED_RMSPROP_FORM 4, 8, {TD_OPTIMIZER_centered_rmsprop}

#define ADAM_INPUTS(style, gradient)                                                               \
    VARIABLE("var", style) VARIABLE("m", style) VARIABLE("v", style)                               \
    "beta1_power: T, beta2_power: T, lr: T, beta1: T, beta2: T, epsilon: T, " gradient
#define ADAM_FORM 3, 9, {TD_OPTIMIZER_adam, TD_OPTIMIZER_nesterov_adam}

#define KERNEL .flags = TD_OP_TAKES_HOST_SCALARS, .run = TD_ANY_DEVICE(optimizer_run)

#define BOTH_STYLES(prefix, name, summary, INPUTS, gradient, attrs, ...)                           \
    {prefix name, summary, INPUTS("ref", gradient), "out: ref T", attrs,                           \
     .shape = optimizer_shape, __VA_ARGS__},                                                       \
    {prefix "Resource" name, name " for resource variables.", INPUTS("resource", gradient), NULL,  \
     attrs, .shape = optimizer_shape, .if_uninitialised = TD_INTERNAL, __VA_ARGS__}

#define DENSE_FORMS(name, KIND, gradient, choice, summary)                                         \
    BOTH_STYLES("", name, summary, KIND##_INPUTS, gradient ": T", choice "T: floating",            \
                KERNEL, .data = &(const optimizer_form){DENSE, KIND##_FORM}),                      \
    BOTH_STYLES("_Factored", name, name " along a product.",                                       \
                KIND##_INPUTS, gradient ": T, b: T", TD_FACTORS_ATTRS choice "T: floating",        \
                .run = {factored_run}, .cost = factored_cost,                                      \
                .data = &(const optimizer_form){FACTORED, KIND##_FORM})

#define ALL_FORMS(name, KIND, choice, summary)                                                     \
    DENSE_FORMS(name, KIND, "grad", choice, summary),                                              \
    BOTH_STYLES("", "Sparse" name, name " for the rows that the indices name, in turn.",           \
                KIND##_INPUTS, "grad: T, indices: host Tindices",                                  \
                choice "T: floating, Tindices: index",                                             \
                KERNEL, .cost = sparse_cost, .data = &(const optimizer_form){SPARSE, KIND##_FORM})
/* clang-format on */

#define USE_NESTEROV "use_nesterov: bool = false, "
#define UPDATE_SLOTS "update_slots: bool = true, "

static const td_op ops[] = {
    DENSE_FORMS("ApplyGradientDescent", DESCENT, "delta", "", "var -= alpha * delta."),
    ALL_FORMS("ApplyMomentum", MOMENTUM, USE_NESTEROV,
              "accum = accum * momentum + grad, and then var -= lr * accum."),
    ALL_FORMS("ApplyAdagrad", ADAGRAD, UPDATE_SLOTS,
              "accum += grad * grad, and then var -= lr * grad / sqrt(accum)."),
    ALL_FORMS("ApplyAdagradV2", ADAGRAD_V2, UPDATE_SLOTS,
              "ApplyAdagrad, with epsilon added to the divisor."),
    ALL_FORMS("ApplyRMSProp", RMSPROP, "",
              "A step with momentum, scaled by the gradient's moving root mean square."),
    ALL_FORMS("ApplyCenteredRMSProp", CENTERED_RMSPROP, "",
              "A step with momentum, scaled by the gradient's moving standard deviation."),
    DENSE_FORMS("ApplyAdam", ADAM, "grad", USE_NESTEROV,
                "A step along the gradient's moving mean, scaled by its moving root mean square."),
};

TD_OP_FAMILY(optimizer, "Optimizers", ops);
