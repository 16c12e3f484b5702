#include "kernels/ops/state.h"

#include "proto/base/article.h"

#include <string.h>

/* In nanoseconds: a part of the loop thread's budget for a whole run. */
enum { SHORT_WORK = 16 * 1000 };

static td_status open_by_name(const td_kernel *kernel, td_string container, td_string shared_name,
                              const td_resource_recipe *recipe, td_resource **out_resource) {
    td_scope *scope = kernel->scope;
    if (shared_name.size) {
        return td_scope_open_shared(scope, container.data, shared_name.data, recipe, out_resource);
    }
    /* Even if the default container is shared: workers that run one program each have an input
     * queue of the same node name, and each closes its own. */
    return container.size
               ? td_scope_open_resource(scope, container.data, kernel->node, recipe, out_resource)
               : td_store_open_resource(scope->store, scope->private_names, kernel->node, recipe,
                                        out_resource);
}

td_status td_state_open(td_kernel *kernel, td_string container, td_string shared_name,
                        const td_resource_recipe *recipe) {
    td_resource **kept = kernel->resource;
    if (!*kept || (*kept)->is_deleted) {
        td_resource_release(*kept);
        *kept = NULL;
        TD_TRY(open_by_name(kernel, container, shared_name, recipe, kept));
    }
    kernel->outputs[0] = td_resource_value(*kept, kernel->outputs[0].dtype != TD_RESOURCE);
    return TD_OK;
}

td_status td_state_from(const td_kernel *kernel, const td_resource_type *type, void *out_resource) {
    const td_value *handle = &kernel->inputs[0];
    if (handle->dtype != TD_RESOURCE) {
        return td_invalid("input 0 must be %s %s, but a value was fed in its place",
                          td_article(type->kind), type->kind);
    }
    if (handle->resource->type != type) {
        return td_invalid("\"%s\" is %s %s, not %s %s", handle->resource->name,
                          td_article(handle->resource->type->kind), handle->resource->type->kind,
                          td_article(type->kind), type->kind);
    }
    memcpy(out_resource, &handle->resource, sizeof handle->resource);
    return TD_OK;
}

td_status td_state_afford(const td_kernel *kernel, double nanoseconds) {
    const td_scope *scope = kernel->scope;
    if (nanoseconds > SHORT_WORK) {
        return scope->may_block ? TD_OK : TD_DEFERRED;
    }
    if (scope && scope->budget) { /* if this spends the last of it, the next step moves the run */
        *scope->budget = nanoseconds < *scope->budget ? *scope->budget - nanoseconds : 0;
    }
    return TD_OK;
}
