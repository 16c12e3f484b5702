/* Making, reading and replacing variables, in both of TensorFlow's styles. */
#include "handles/variable.h"
#include "handles/scope.h"
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

enum { DTYPE, SHAPE, CONTAINER, SHARED_NAME };
#define VARIABLE_ATTRS                                                                             \
    "dtype: any, shape: shape, container: string = \"\", shared_name: string = \"\""

static td_status create_variable(const void *context, const char *name,
                                 td_resource **out_resource) {
    const td_attr *attrs = context;
    return td_variable_create(name, attrs[DTYPE].dtype, attrs[SHAPE].shape, out_resource);
}

static td_status open_variable(td_kernel *kernel, bool is_ref) {
    const td_attr *attrs = kernel->attrs;
    td_resource **kept = kernel->resource;
    if (!*kept || (*kept)->is_deleted) {
        td_resource_release(*kept);
        *kept = NULL;
        const char *name =
            attrs[SHARED_NAME].text.size ? attrs[SHARED_NAME].text.data : kernel->node;
        td_resource_recipe recipe = {&td_variable_type, create_variable, attrs};
        TD_TRY(
            td_scope_open_resource(kernel->scope, attrs[CONTAINER].text.data, name, &recipe, kept));
    }
    td_variable *variable;
    TD_TRY(td_variable_from(*kept, attrs[DTYPE].dtype, &variable));
    kernel->outputs[0] = td_resource_value(*kept, is_ref);
    return TD_OK;
}

static td_status open_ref(td_kernel *kernel) {
    return open_variable(kernel, true);
}

static td_status open_resource(td_kernel *kernel) {
    return open_variable(kernel, false);
}

static td_status assign_shape(td_kernel *kernel) {
    enum { VALIDATE_SHAPE };
    const td_value *current = &kernel->inputs[0], *value = &kernel->inputs[1];
    if (kernel->attrs[VALIDATE_SHAPE].flag && !td_shape_matches(&value->shape, &current->shape)) {
        return td_invalid("Assign requires shapes of both tensors to match: the variable is %s, "
                          "the value %s",
                          td_shape_text(&current->shape).text, td_shape_text(&value->shape).text);
    }
    return TD_OK;
}

/* Shares the value's buffer. If anything else still does, the first update copies it. */
static td_status assign_run(td_kernel *kernel) {
    td_value_deinit(&kernel->inputs[0]);
    kernel->inputs[0] = td_value_share(&kernel->inputs[1]);
    return TD_OK;
}

static td_status is_initialised_run(td_kernel *kernel) {
    *(uint8_t *)td_value_data(&kernel->outputs[0]) = !td_value_is_empty(&kernel->inputs[0]);
    return TD_OK;
}

static const td_op ops[] = {
    {"VariableV2", "A variable, which ops read when they run.", NULL, "ref: ref dtype",
     VARIABLE_ATTRS, TD_OP_STATEFUL, open_ref},
    {"VarHandleOp", "A variable, which only ops on resources can read.", NULL,
     "resource: resource dtype", VARIABLE_ATTRS, TD_OP_STATEFUL, open_resource},
    {"ReadVariableOp", "A variable's value, which later updates do not change.",
     "resource: read resource dtype", "value: dtype", "dtype: any", .shape = td_shape_identity,
     .gradient = td_gradient_identity},
    {"Assign",
     "Gives a variable a new value.",
     "ref: assign ref T, value: T",
     "output_ref: ref T",
     "validate_shape: bool = true, T: any",
     0,
     assign_shape,
     {assign_run},
     td_cost_constant},
    {"AssignVariableOp",
     "Gives a variable a new value.",
     "resource: assign resource dtype, value: dtype",
     NULL,
     "validate_shape: bool = false, dtype: any",
     0,
     assign_shape,
     {assign_run},
     td_cost_constant},
    {"IsVariableInitialized",
     "Whether a variable has a value.",
     "ref: peek ref dtype",
     "is_initialized: host bool",
     "dtype: any",
     TD_OP_STOPS_GRADIENT,
     NULL,
     {is_initialised_run},
     td_cost_constant},
};

TD_OP_FAMILY(variable, "Variables", ops);
