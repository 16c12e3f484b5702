/* Stacks, on which a loop of Enter and Exit nodes leaves its values for its gradient. */
#include "handles/variable.h"
#include "kernels/containers/guarded.h"
#include "kernels/containers/tensor_array.h"
#include "kernels/containers/variant.h"
#include "kernels/ops/families.h"

static const td_resource_type stack_type = {"stack", .destroy = td_guarded_destroy};

static td_status create_run(td_kernel *kernel) {
    TD_TRY(td_guarded_create(kernel, &stack_type, sizeof(td_guarded), &kernel->outputs[0]));
    td_container *stack = td_container_of(&kernel->outputs[0]);
    stack->dtype = kernel->attrs[0].dtype;
    return td_kernel_read_scalar(kernel, 0, "max_size", &stack->limit);
}

/* A gradient also needs the variables and tensor arrays that its loop used. Neither can hold a
 * stack, so there is no cycle. */
static td_status check_item(const td_value *value) {
    const td_resource_type *type = value->dtype == TD_RESOURCE ? value->resource->type : NULL;
    return type == &td_variable_type || type == &td_tensor_array_type
               ? TD_OK
               : td_variant_check_item(value);
}

static td_status push(td_kernel *kernel, td_guarded *stack) {
    const td_value *value = &kernel->inputs[1];
    TD_TRY(td_container_check_dtype(&stack->items, value->dtype));
    TD_TRY(check_item(value));
    td_kernel_forward(kernel, 0, value, NULL);
    return td_container_push(kernel, &stack->items, value);
}

static td_status pop(td_kernel *kernel, td_guarded *stack) {
    td_container *items = &stack->items;
    TD_TRY(td_container_check_dtype(items, kernel->outputs[0].dtype));
    if (items->count == 0) {
        return td_invalid("cannot pop from an empty stack");
    }
    td_kernel_forward(kernel, 0, td_container_get(items, items->count - 1), NULL);
    td_container_resize(items, items->count - 1);
    return TD_OK;
}

static td_status locked_run(td_kernel *kernel) {
    return td_guarded_apply(kernel, &stack_type);
}

#define ON_HOST(action) TD_CONTAINER_KERNEL(locked_run), TD_GUARDED_ACTION(action)

static const td_op ops[] = {
    {"StackV2", "A new stack, with a limit on its size unless that is negative.",
     "max_size: host int32", "handle: resource", "elem_type: type", TD_OP_STATEFUL,
     TD_CONTAINER_KERNEL(create_run)},
    {"StackPushV2", "Pushes a value, and hands it on.", "handle: resource, elem: T", "output: T",
     "T: type", TD_OP_STATEFUL | TD_OP_KEEPS_INPUTS, ON_HOST(push)},
    {"StackPopV2", "Takes the value that was pushed last.", "handle: resource", "elem: elem_type",
     "elem_type: type", TD_OP_STATEFUL, ON_HOST(pop)},
    {"StackCloseV2", "Frees a stack's values before its run is done with it.", "handle: resource",
     NULL, NULL, TD_OP_STATEFUL, ON_HOST(td_guarded_close)},
};

TD_OP_FAMILY(stack, "Stacks", ops);
