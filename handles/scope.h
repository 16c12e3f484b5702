/* What the ops of one run can reach beyond their inputs. One thread at a time. */
#pragma once

#include "handles/copies.h"
#include "handles/store.h"

typedef enum td_sharing {
    TD_SHARE_NAMED, /* resources in a named container are shared, and the rest private */
    TD_SHARE_NOTHING,
    TD_SHARE_EVERYTHING, /* the rest are in TD_DEFAULT_CONTAINER */
} td_sharing;

#define TD_DEFAULT_CONTAINER "localhost"

typedef struct td_scope_rules {
    td_sharing sharing;
    td_status missing_handle; /* NotFound, but TensorFlow's clients expect InvalidArgument */
    td_allowance *allowance;  /* the program's, or NULL for no bound on its share of a GPU */
} td_scope_rules;

typedef struct td_scope {
    td_store *store;
    td_holder *holder;
    td_namespace *private_names;
    td_scope_rules rules;
    bool may_block;
    int call_depth; /* of the functions and loops that are running */
    td_copies *copies;
    td_wakeup wakeup; /* has the run go on after it has parked */
    double *budget;   /* see td_invoke. Only while the run's steps are being taken. */

    /* The run's holds on the handles that it made. They end with it, so a handle survives only if
     * the reply took a hold of its own: a run that fails leaves none. */
    uint64_t *holds;
    size_t hold_count, hold_capacity;
} td_scope;

void td_scope_deinit(td_scope *scope);

TD_CHECKED td_status td_scope_make_handle(td_scope *scope, const td_value *value,
                                          td_handle_string *out_handle);

/* The status of a look-up, as the rules report it. */
TD_CHECKED static inline td_status td_scope_status(const td_scope_rules *rules, td_status status) {
    return status == TD_NOT_FOUND ? rules->missing_handle : status;
}

/* A resource in a container has the name "container/name". */
TD_CHECKED td_status td_scope_open_resource(td_scope *scope, const char *container,
                                            const char *name, const td_resource_recipe *recipe,
                                            td_resource **out_resource);

/* The same, but in no container it is still shared, under its bare name. */
TD_CHECKED td_status td_scope_open_shared(td_scope *scope, const char *container, const char *name,
                                          const td_resource_recipe *recipe,
                                          td_resource **out_resource);
