/* Session handles, as graph ops. */
#include "handles/scope.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <string.h>

static td_status make_handle(td_kernel *kernel) {
    td_handle_string handle;
    TD_TRY(td_scope_make_handle(kernel->scope, &kernel->inputs[0], &handle));
    td_string text = {handle.text, strlen(handle.text)};
    return td_value_init_from(&kernel->outputs[0], kernel->device->host_memory, TD_STRING,
                              &(td_shape){0}, &text);
}

/* Room for the longest "bundle/key". */
typedef struct reference {
    char text[2 * TD_MAX_NAME_SIZE + 2];
} reference;

static td_status read_reference(const td_kernel *kernel, reference *out_reference) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "the handle", 0));
    const td_string *handle = td_value_data(&kernel->inputs[0]);
    if (handle->size == 0 || handle->size >= sizeof out_reference->text ||
        memchr(handle->data, '\0', handle->size)) {
        return td_invalid("a string of %zu bytes is neither a handle nor a name", handle->size);
    }
    *(char *)mempcpy(out_reference->text, handle->data, handle->size) = '\0';
    return TD_OK;
}

static td_status get_tensor(td_kernel *kernel) {
    reference handle;
    td_found found;
    TD_TRY(read_reference(kernel, &handle));
    const td_scope *scope = kernel->scope;
    TD_TRY(td_scope_status(
        &scope->rules, td_store_get(scope->store, NULL, handle.text, scope->may_block, &found)));
    td_dtype wanted = kernel->outputs[0].dtype;
    kernel->outputs[0] = found.value;
    if (found.value.dtype != wanted) {
        return td_invalid("\"%s\" is %s, not %s", handle.text, td_dtype_name(found.value.dtype),
                          td_dtype_name(wanted));
    }
    return TD_OK;
}

static td_status delete_tensor(td_kernel *kernel) {
    reference handle;
    TD_TRY(read_reference(kernel, &handle));
    const td_scope *scope = kernel->scope;
    return td_scope_status(&scope->rules,
                           td_store_give_up(scope->store, scope->holder, handle.text));
}

/* None touches elements, so each does all its work as its shape rule. */
static const td_op ops[] = {
    {"GetSessionHandle", "Keeps a value in the daemon under a new handle, if this is fetched.",
     "value: T", "handle: string", "T: any",
     TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT | TD_OP_MAKES_HANDLE, make_handle},
    {"GetSessionTensor", "The value behind a handle or a name.", "handle: string", "value: dtype",
     "dtype: any", TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT, get_tensor},
    {"DeleteSessionTensor", "Gives up the session's hold on a handle, or else its creator's.",
     "handle: string", .flags = TD_OP_STATEFUL, .shape = delete_tensor},
};

TD_OP_FAMILY(handle, "Handles", ops);
