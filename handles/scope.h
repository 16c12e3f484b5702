/* What the ops of one run can reach beyond their inputs. One thread at a time. */
#pragma once

#include "handles/store.h"

typedef struct td_scope {
    td_store *store;
    td_holder *holder;
    td_namespace *private_names;
    bool may_block;

    /* The run's holds on the handles that it made. They end with it, so a handle survives only if
     * the reply took a hold of its own: a run that fails leaves none. */
    uint64_t *holds;
    size_t hold_count, hold_capacity;
} td_scope;

void td_scope_deinit(td_scope *scope);

TD_CHECKED td_status td_scope_make_handle(td_scope *scope, const td_value *value,
                                          td_handle_string *out_handle);

/* A resource in a named container is shared, as "container/name". Any other is private. */
TD_CHECKED td_status td_scope_open_resource(td_scope *scope, const char *container,
                                            const char *name, const td_resource_recipe *recipe,
                                            td_resource **out_resource);
