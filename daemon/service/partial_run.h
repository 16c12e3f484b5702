/* A native session's open partial run. Its graph keeps it, and so does the request of a round, so
 * it may be dropped while it computes. */
#pragma once

#include "daemon/graph/partial.h"

enum { TD_MAX_PARTIAL_RUNS = 1024 }; /* of one session */

typedef struct td_partial_run {
    td_map_entry by_number; /* its graph's */
    uint32_t number;
    td_partial partial; /* the current round's to use */

    /* Private. */
    atomic_int references;
    atomic_bool is_in_round;
    bool has_failed;
} td_partial_run;

/* May block. `holder` must outlive it. */
TD_CHECKED td_status td_partial_run_create(uint32_t number, td_program *program,
                                           const td_plan_request *declared, td_holder *holder,
                                           td_partial_run **out_run);
/* Any thread. */
void td_partial_run_release(td_partial_run *run);

/* Gives the caller a reference and sole use of `partial`, unless another round has that or one has
 * failed. */
TD_CHECKED td_status td_partial_run_enter(td_partial_run *run);
/* Gives both back. A round that failed as it computed has used values that later ones would need,
 * so it ends the run and frees the rest. Any thread. */
void td_partial_run_leave(td_partial_run *run, bool has_failed);
