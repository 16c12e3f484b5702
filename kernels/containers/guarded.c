#include "kernels/containers/guarded.h"

#include "kernels/ops/state.h"

td_status td_guarded_create(const td_kernel *kernel, const td_resource_type *type, size_t size,
                            td_value *out_value) {
    TD_TRY(td_container_create(kernel, type, size, out_value));
    pthread_mutex_init(&((td_guarded *)out_value->resource)->mutex, NULL);
    return TD_OK;
}

void td_guarded_destroy(td_resource *resource) {
    pthread_mutex_destroy(&((td_guarded *)resource)->mutex);
    td_container_destroy(resource);
}

td_status td_guarded_apply(td_kernel *kernel, const td_resource_type *type) {
    td_guarded_action *action = *(td_guarded_action *const *)kernel->op->data;
    td_guarded *guarded;
    TD_TRY(td_state_from(kernel, type, &guarded));
    if (kernel->scope->may_block) {
        pthread_mutex_lock(&guarded->mutex);
    } else if (pthread_mutex_trylock(&guarded->mutex) != 0) {
        return TD_DEFERRED;
    }
    td_status status = guarded->is_closed ? td_invalid("%s \"%s\" has been closed", type->kind,
                                                       guarded->items.resource.name)
                                          : action(kernel, guarded);
    pthread_mutex_unlock(&guarded->mutex);
    return status;
}

td_status td_guarded_close(td_kernel *kernel, td_guarded *guarded) {
    TD_TRY(td_state_afford(kernel, (double)guarded->items.capacity * TD_ITEM_COST));
    td_container_resize(&guarded->items, 0);
    guarded->is_closed = true;
    return TD_OK;
}
