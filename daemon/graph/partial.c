#include "daemon/graph/partial.h"

#include "proto/base/error.h"

#include <string.h>

td_status td_partial_init(td_partial *partial, td_program *program, const td_plan_request *request,
                          td_holder *holder) {
    *partial = (td_partial){0};
    td_scratch *scratch = &partial->scratch;
    TD_TRY(td_plan_request_copy(request, scratch, &partial->request));
    TD_TRY(td_execution_init(&partial->execution, program, request, holder, NULL, true));
    const td_plan *plan = partial->execution.plan;
    partial->round_of_slot = td_scratch_array(scratch, plan->slot_count, sizeof(size_t));
    partial->round_of_step = td_scratch_array(scratch, plan->step_count, sizeof(size_t));
    partial->round_of_fetch = td_scratch_array(scratch, plan->fetch_count, sizeof(size_t));
    partial->steps = td_scratch_array(scratch, plan->step_count, sizeof *partial->steps);
    partial->fetches = td_scratch_array(scratch, plan->fetch_count, sizeof *partial->fetches);
    return partial->round_of_slot && partial->round_of_step && partial->round_of_fetch &&
                   partial->steps && partial->fetches
               ? TD_OK
               : td_out_of_memory();
}

void td_partial_deinit(td_partial *partial) {
    td_execution_deinit(&partial->execution);
    td_scratch_deinit(&partial->scratch);
}

/* Marks each name as this round's, among those that were declared. `verb` is "fed" or "fetched". */
static td_status claim(const td_partial *partial, td_names names, td_names declared, size_t *rounds,
                       const char *verb, size_t *out_positions) {
    for (size_t i = 0; i < names.count; i++) {
        size_t at = 0;
        while (at < declared.count && strcmp(declared.items[at], names.items[i]) != 0) {
            at++;
        }
        if (at == declared.count) {
            return td_invalid("\"%s\" cannot be %s: it was not specified in partial_run_setup",
                              names.items[i], verb);
        }
        if (rounds[at]) {
            return td_invalid("\"%s\" has already been %s", names.items[i], verb);
        }
        rounds[at] = partial->round;
        out_positions[i] = at;
    }
    return TD_OK;
}

static bool is_available(const td_partial *partial, td_operand operand) {
    return operand.constant || partial->round_of_slot[operand.slot];
}

static bool can_run(const td_partial *partial, const td_step *step) {
    bool can = !partial->round_of_step[step->index];
    for (int i = 0; can && i < step->binding->input_count; i++) {
        can = is_available(partial, step->inputs[i]);
    }
    for (size_t i = 0; can && i < step->control_count; i++) {
        can = partial->round_of_step[step->controls[i]->index] != 0;
    }
    return can;
}

static td_status schedule(td_partial *partial, td_names feeds, td_names fetches,
                          size_t *out_feeds) {
    const td_plan *plan = partial->execution.plan;
    TD_TRY(claim(partial, feeds, partial->request.feeds, partial->round_of_slot, "fed", out_feeds));
    TD_TRY(claim(partial, fetches, partial->request.fetches, partial->round_of_fetch, "fetched",
                 partial->fetches));
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        td_step *step = plan->steps[i];
        if (can_run(partial, step)) {
            partial->steps[count++] = step;
            partial->round_of_step[i] = partial->round;
            for (int output = 0; output < step->binding->output_count; output++) {
                partial->round_of_slot[step->first_output + output] = partial->round;
            }
        }
    }
    for (size_t i = 0; i < fetches.count; i++) {
        if (!is_available(partial, plan->fetches[partial->fetches[i]].operand)) {
            return td_invalid("fetch \"%s\" can't be computed from the feeds that have been fed so "
                              "far",
                              fetches.items[i]);
        }
    }
    partial->execution.agenda = (td_agenda){partial->steps, count, partial->fetches, fetches.count};
    return TD_OK;
}

static void forget_round(size_t *rounds, size_t count, size_t round) {
    for (size_t i = 0; i < count; i++) {
        rounds[i] = rounds[i] == round ? 0 : rounds[i];
    }
}

td_status td_partial_begin_round(td_partial *partial, td_names feeds, td_names fetches,
                                 size_t *out_feeds) {
    const td_plan *plan = partial->execution.plan;
    partial->round++;
    td_status status = schedule(partial, feeds, fetches, out_feeds);
    if (status != TD_OK) {
        forget_round(partial->round_of_slot, plan->slot_count, partial->round);
        forget_round(partial->round_of_step, plan->step_count, partial->round);
        forget_round(partial->round_of_fetch, plan->fetch_count, partial->round);
    }
    return status;
}

static bool all_claimed(const size_t *rounds, size_t count) {
    while (count > 0 && rounds[count - 1]) {
        count--;
    }
    return count == 0;
}

bool td_partial_is_complete(const td_partial *partial) {
    const td_plan *plan = partial->execution.plan;
    return all_claimed(partial->round_of_slot, plan->feed_count) &&
           all_claimed(partial->round_of_fetch, plan->fetch_count);
}
