/* Making, reading, replacing and deleting variables, in both of TensorFlow's styles. */
#include "handles/variable.h"
#include "handles/scope.h"
#include "kernels/ops/array.h"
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

static td_status dimensions_shape(td_kernel *kernel) {
    kernel->outputs[0].shape = (td_shape){1, {kernel->inputs[0].shape.rank}};
    return TD_OK;
}

static td_status dimensions_run(td_kernel *kernel) {
    return td_array_write_indices(&kernel->outputs[0], kernel->inputs[0].shape.dims);
}

/* To TensorFlow, a variable does not exist until it has a value. */
static td_status check_existence(const td_kernel *kernel, td_resource *resource, bool *out_exists) {
    *out_exists = true;
    if (resource->type == &td_variable_type) {
        td_value value;
        TD_TRY(td_variable_peek((td_variable *)resource, kernel->scope->may_block, &value));
        *out_exists = !td_value_is_empty(&value);
        td_value_deinit(&value);
    }
    return TD_OK;
}

static td_status destroy_run(td_kernel *kernel) {
    enum { IGNORE_LOOKUP_ERROR };
    const td_scope *scope = kernel->scope;
    if (!scope->may_block) {
        return TD_DEFERRED; /* it may free any amount of memory */
    }
    td_resource *resource = kernel->inputs[0].resource;
    bool existed;
    TD_TRY(check_existence(kernel, resource, &existed));
    existed = existed && td_store_delete_resource(scope->store, scope->private_names, resource);
    if (!existed && !kernel->attrs[IGNORE_LOOKUP_ERROR].flag) {
        return td_fail(TD_NOT_FOUND, "%s \"%s\" does not exist", resource->type->kind,
                       resource->name);
    }
    return TD_OK;
}

#define ASSIGN .shape = assign_shape, .run = TD_ANY_DEVICE(assign_run), .cost = td_cost_constant
#define IS_INITIALISED                                                                             \
    .outputs = "is_initialized: host bool", .flags = TD_OP_STOPS_GRADIENT,                         \
    .run = TD_ANY_DEVICE(is_initialised_run), .cost = td_cost_constant

static const td_op ops[] = {
    {"VariableV2", "A variable, which ops read when they run.", NULL, "ref: ref dtype",
     VARIABLE_ATTRS, TD_OP_STATEFUL, open_ref},
    {"Variable", "The older name of VariableV2.", NULL, "ref: ref dtype", VARIABLE_ATTRS,
     TD_OP_STATEFUL, open_ref},
    {"VarHandleOp", "A variable, which only ops on resources can read.", NULL,
     "resource: resource dtype", VARIABLE_ATTRS, TD_OP_STATEFUL, open_resource},
    {"ReadVariableOp", "A variable's value, which later updates do not change.",
     "resource: read resource dtype", "value: dtype", "dtype: any", .shape = td_shape_identity,
     .gradient = td_gradient_identity, .if_uninitialised = TD_FAILED_PRECONDITION},
    {"Assign", "Gives a variable a new value.", "ref: assign ref T, value: T", "output_ref: ref T",
     "validate_shape: bool = true, T: any", ASSIGN},
    {"AssignVariableOp", "Gives a variable a new value.",
     "resource: assign resource dtype, value: dtype", NULL,
     "validate_shape: bool = false, dtype: any", ASSIGN},
    {"IsVariableInitialized", "Whether a ref variable has a value.", "ref: peek ref dtype",
     .attrs = "dtype: any", IS_INITIALISED},
    {"VarIsInitializedOp", "Whether a resource variable has a value.", "resource: peek resource",
     IS_INITIALISED},
    {"VariableShape", "The shape of a resource variable's value.", "input: shape read resource",
     "output: host out_type", "out_type: index = int32", TD_OP_STOPS_GRADIENT, dimensions_shape,
     .run = TD_ANY_DEVICE(dimensions_run), .cost = td_cost_constant},
    {"DisableCopyOnRead", "Only checks that a variable has a value, since reads never copy.",
     "resource: shape read resource", .if_uninitialised = TD_FAILED_PRECONDITION},
    {"DestroyResourceOp", "Deletes a resource. A later run may make another of its name.",
     "resource: resource", NULL, "ignore_lookup_error: bool = true", TD_OP_STATEFUL,
     .run = TD_ANY_DEVICE(destroy_run)},
};

TD_OP_FAMILY(variable, "Variables", ops);
