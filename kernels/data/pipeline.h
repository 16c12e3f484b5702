/* What all the cursors under one iterator share. Any thread.
 *
 * Its functions may run when no call is, and after the session that made it has gone. So they have
 * a scope of their own, and reach that session's resources only by capturing them. */
#pragma once

#include "handles/account.h"
#include "handles/scope.h"

typedef struct td_pipeline {
    atomic_int references;
    atomic_bool is_abandoned; /* its elements are no longer wanted */
    td_store *store;
    td_scope_rules rules;
    td_account *account; /* its maker's, for the work that it does ahead */
    td_holder holder;
    td_namespace private_names;
    _Atomic uint64_t passes[]; /* for each stage: see td_site */
} td_pipeline;

/* It has the rules of `maker`. */
TD_CHECKED td_status td_pipeline_create(const td_scope *maker, int stage_count,
                                        td_pipeline **out_pipeline);
td_pipeline *td_pipeline_retain(td_pipeline *pipeline);
void td_pipeline_release(td_pipeline *pipeline);

/* For one call of a function. The caller deinitialises it. */
td_scope td_pipeline_scope(td_pipeline *pipeline, int call_depth);
