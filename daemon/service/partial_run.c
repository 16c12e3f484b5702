#include "daemon/service/partial_run.h"

#include "proto/base/error.h"

#include <stdlib.h>

td_status td_partial_run_create(uint32_t number, td_program *program,
                                const td_plan_request *declared, td_holder *holder,
                                td_partial_run **out_run) {
    td_partial_run *run = malloc(sizeof *run);
    if (!run) {
        return td_out_of_memory();
    }
    *run = (td_partial_run){.number = number, .references = 1};
    td_status status = td_partial_init(&run->partial, program, declared, holder);
    if (status != TD_OK) {
        td_partial_run_release(run);
        return status;
    }
    *out_run = run;
    return TD_OK;
}

void td_partial_run_release(td_partial_run *run) {
    if (--run->references == 0) {
        td_partial_deinit(&run->partial);
        free(run);
    }
}

td_status td_partial_run_enter(td_partial_run *run) {
    if (atomic_exchange(&run->is_in_round, true)) {
        return td_fail(TD_FAILED_PRECONDITION, "the partial run has another round under way");
    }
    if (run->has_failed) {
        run->is_in_round = false;
        return td_fail(TD_FAILED_PRECONDITION,
                       "the partial run ended when an earlier round failed");
    }
    run->references++;
    return TD_OK;
}

void td_partial_run_leave(td_partial_run *run, bool has_failed) {
    if (has_failed) {
        run->has_failed = true;
        td_partial_deinit(&run->partial);
    } else {
        td_partial_drop_results(&run->partial);
    }
    run->is_in_round = false;
    td_partial_run_release(run);
}
