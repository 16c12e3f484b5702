#include "daemon/graph/partial.h"

#include "proto/base/error.h"

#include <string.h>

typedef struct declaration {
    td_map_entry by_name;
    size_t position;     /* among the request's names of its kind */
    const td_step *step; /* of a target; NULL if the plan needs none for it */
    size_t round;        /* the last that named the target */
} declaration;

static declaration *find(const td_map *declared, const char *name) {
    td_map_entry *entry = td_map_find(declared, name, strlen(name));
    return entry ? TD_CONTAINER(entry, declaration, by_name) : NULL;
}

static td_status declare(td_map *declared, td_names names, td_scratch *scratch) {
    for (size_t i = 0; i < names.count; i++) {
        if (find(declared, names.items[i])) {
            continue;
        }
        declaration *added = td_scratch_allocate(scratch, sizeof *added);
        const char *name = td_scratch_string(scratch, names.items[i]);
        if (!added || !name) {
            return td_out_of_memory();
        }
        *added = (declaration){.position = i};
        TD_TRY(td_map_insert(declared, &added->by_name, name, strlen(name)));
    }
    return TD_OK;
}

static void find_target_steps(td_partial *partial) {
    const td_plan *plan = partial->execution.top.plan;
    for (size_t i = 0; i < plan->step_count; i++) {
        declaration *target = find(&partial->declared_targets, plan->steps[i]->node->name);
        if (target) {
            target->step = plan->steps[i];
        }
    }
}

td_status td_partial_init(td_partial *partial, td_program *program, const td_plan_request *request,
                          td_holder *holder) {
    *partial = (td_partial){0};
    td_scratch *scratch = &partial->scratch;
    TD_TRY(td_execution_init(&partial->execution, program, request, holder, NULL, true));
    partial->execution.top.agenda = (td_agenda){0};
    TD_TRY(declare(&partial->declared_feeds, request->feeds, scratch));
    TD_TRY(declare(&partial->declared_fetches, request->fetches, scratch));
    TD_TRY(declare(&partial->declared_targets, request->targets, scratch));
    find_target_steps(partial);
    const td_plan *plan = partial->execution.top.plan;
    partial->round_of_slot = td_scratch_array(scratch, plan->slot_count, sizeof(size_t));
    partial->round_of_step = td_scratch_array(scratch, plan->step_count, sizeof(size_t));
    partial->round_of_fetch = td_scratch_array(scratch, plan->fetch_count, sizeof(size_t));
    partial->steps = td_scratch_array(scratch, plan->step_count, sizeof *partial->steps);
    partial->targets = td_scratch_array(scratch, request->targets.count, sizeof *partial->targets);
    partial->fetches = td_scratch_array(scratch, plan->fetch_count, sizeof *partial->fetches);
    return partial->round_of_slot && partial->round_of_step && partial->round_of_fetch &&
                   partial->steps && partial->targets && partial->fetches
               ? TD_OK
               : td_out_of_memory();
}

void td_partial_deinit(td_partial *partial) {
    td_execution_deinit(&partial->execution);
    td_map_clear(&partial->declared_feeds);
    td_map_clear(&partial->declared_fetches);
    td_map_clear(&partial->declared_targets);
    td_scratch_deinit(&partial->scratch);
    *partial = (td_partial){0};
}

static td_status undeclared(const char *name, const char *verb) {
    return td_invalid("\"%s\" cannot be %s: it was not specified in partial_run_setup", name, verb);
}

/* Marks each name as this round's, among those that were declared. `verb` is "fed" or "fetched". */
static td_status claim(const td_partial *partial, td_names names, const td_map *declared,
                       size_t *rounds, const char *verb, size_t *out_positions) {
    for (size_t i = 0; i < names.count; i++) {
        const declaration *found = find(declared, names.items[i]);
        if (!found) {
            return undeclared(names.items[i], verb);
        }
        if (rounds[found->position]) {
            return td_invalid("\"%s\" has already been %s", names.items[i], verb);
        }
        rounds[found->position] = partial->round;
        out_positions[i] = found->position;
    }
    return TD_OK;
}

static bool is_available(const td_partial *partial, td_operand operand) {
    return operand.constant || partial->round_of_slot[operand.slot];
}

static bool has_its_feeds(const td_partial *partial, const td_step *step) {
    bool has = true;
    for (int i = 0; has && i < step->binding->input_count; i++) {
        has = step->inputs[i].slot >= partial->execution.top.plan->feed_count ||
              is_available(partial, step->inputs[i]);
    }
    return has;
}

static bool can_run(const td_partial *partial, const td_step *step) {
    bool can = !partial->round_of_step[step->index] &&
               (!step->serves || has_its_feeds(partial, step->serves));
    for (int i = 0; can && i < step->binding->input_count; i++) {
        can = is_available(partial, step->inputs[i]);
    }
    for (size_t i = 0; can && i < step->control_count; i++) {
        can = partial->round_of_step[step->controls[i]->index] != 0;
    }
    return can;
}

static td_status list_targets(td_partial *partial, td_names targets, size_t *out_count) {
    *out_count = 0;
    for (size_t i = 0; i < targets.count; i++) {
        declaration *target = find(&partial->declared_targets, targets.items[i]);
        if (!target) {
            return undeclared(targets.items[i], "a target");
        }
        if (target->step && !partial->round_of_step[target->step->index]) {
            return td_invalid("target \"%s\" can't be run from the feeds that have been fed so far",
                              targets.items[i]);
        }
        if (target->step && target->round != partial->round) {
            target->round = partial->round;
            partial->targets[(*out_count)++] = target->step;
        }
    }
    return TD_OK;
}

static void set_round(td_partial *partial, const td_step *step, size_t round) {
    partial->round_of_step[step->index] = round;
    for (int output = 0; output < step->binding->output_count; output++) {
        partial->round_of_slot[step->first_output + output] = round;
    }
}

static td_status schedule(td_partial *partial, const td_plan_request *wanted, size_t *out_feeds) {
    td_names fetches = wanted->fetches;
    const td_plan *plan = partial->execution.top.plan;
    TD_TRY(claim(partial, wanted->feeds, &partial->declared_feeds, partial->round_of_slot, "fed",
                 out_feeds));
    TD_TRY(claim(partial, fetches, &partial->declared_fetches, partial->round_of_fetch, "fetched",
                 partial->fetches));
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        td_step *step = plan->steps[i];
        if (can_run(partial, step)) {
            partial->steps[count++] = step;
            set_round(partial, step, partial->round);
        }
    }
    for (size_t i = 0; i < fetches.count; i++) {
        if (!is_available(partial, plan->fetches[partial->fetches[i]].operand)) {
            return td_invalid("fetch \"%s\" can't be computed from the feeds that have been fed so "
                              "far",
                              fetches.items[i]);
        }
    }
    td_agenda agenda = {partial->steps,
                        count,
                        partial->fetches,
                        fetches.count,
                        .may_leave_steps = plan->station_count && !td_partial_is_complete(partial),
                        .targets = partial->targets};
    TD_TRY(list_targets(partial, wanted->targets, &agenda.target_count));
    partial->execution.top.agenda = agenda;
    return TD_OK;
}

static void forget_round(size_t *rounds, size_t count, size_t round) {
    for (size_t i = 0; i < count; i++) {
        rounds[i] = rounds[i] == round ? 0 : rounds[i];
    }
}

void td_partial_undo_round(td_partial *partial) {
    const td_plan *plan = partial->execution.top.plan;
    for (size_t feed = 0; feed < plan->feed_count; feed++) {
        if (partial->round_of_slot[feed] == partial->round) {
            td_value_deinit(&partial->execution.top.frame->slots[feed]);
        }
    }
    forget_round(partial->round_of_slot, plan->slot_count, partial->round);
    forget_round(partial->round_of_step, plan->step_count, partial->round);
    forget_round(partial->round_of_fetch, plan->fetch_count, partial->round);
    partial->execution.top.agenda = (td_agenda){0};
}

td_status td_partial_begin_round(td_partial *partial, const td_plan_request *wanted,
                                 size_t *out_feeds) {
    td_execution *execution = &partial->execution;
    while (execution->top.left_count > 0) {
        set_round(partial, execution->top.frame->postponed[--execution->top.left_count], 0);
    }
    partial->round++;
    td_status status = schedule(partial, wanted, out_feeds);
    if (status != TD_OK) {
        td_partial_undo_round(partial);
    }
    return status;
}

void td_partial_drop_results(td_partial *partial) {
    td_execution *execution = &partial->execution;
    for (size_t i = 0; i < execution->top.agenda.fetch_count; i++) {
        td_value_deinit(&execution->top.frame->results[partial->fetches[i]]);
    }
    execution->top.agenda = (td_agenda){0};
}

static bool all_claimed(const size_t *rounds, size_t count) {
    while (count > 0 && rounds[count - 1]) {
        count--;
    }
    return count == 0;
}

bool td_partial_is_complete(const td_partial *partial) {
    const td_plan *plan = partial->execution.top.plan;
    return all_claimed(partial->round_of_slot, plan->feed_count) &&
           all_claimed(partial->round_of_fetch, plan->fetch_count);
}
