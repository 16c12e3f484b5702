/* The order of steps. */
#include "daemon/graph/optimise.h"

#include "daemon/graph/facts.h"
#include "daemon/graph/fuse.h"
#include "proto/base/error.h"

#include <stdlib.h>

static bool writes(const td_step_facts *facts) {
    return td_step_may_write(facts->step);
}

/* A variable that it updates does not count. */
static bool reads(const td_plan_facts *state, const td_step *step) {
    unsigned flags = step->binding->signature->op->flags;
    for (int i = flags & TD_OP_WRITES_UNOPENED ? 1 : 0; i < step->binding->input_count; i++) {
        const td_argument *argument = &step->binding->inputs[i];
        const td_step_facts *source = td_producer_of(state, step->inputs[i]);
        bool is_lent = td_step_calls(step) && td_argument_dtype(argument) == TD_RESOURCE;
        bool is_live = source && (source->gives_ref || source->shares_variable);
        if (argument->use == TD_USE_VALUE ? is_lent || is_live
                                          : !td_argument_is_written(argument)) {
            return true;
        }
    }
    return flags & TD_OP_READS_UNOPENED;
}

static void find_levels(const td_plan_facts *state) {
    for (td_step_facts *facts = state->steps; facts < state->steps + state->plan->step_count;
         facts++) {
        for (size_t i = 0; i < td_predecessor_count(facts->step); i++) {
            const td_step_facts *before = td_predecessor(state, facts->step, i);
            if (before && before->level + writes(before) > facts->level) {
                facts->level = before->level + writes(before);
            }
        }
    }
}

static void find_early_steps(const td_plan_facts *state) {
    for (size_t index = state->plan->step_count; index-- > 0;) {
        td_step_facts *facts = &state->steps[index];
        const td_step *step = facts->step;
        if (reads(state, step)) {
            facts->leads_to_read = true;
            facts->is_early |= !writes(facts);
        }
        for (size_t i = 0; facts->leads_to_read && i < td_predecessor_count(step); i++) {
            td_step_facts *before = td_predecessor(state, step, i);
            if (before) {
                before->leads_to_read = true;
                before->is_early |= facts->is_early && before->level == facts->level;
            }
        }
    }
}

/* Every dependency leads to an equal or later place in this order. What is not early keeps its
 * depth-first place, just before its use, so large temporaries are alive one at a time. */
static int compare_steps(const void *left, const void *right) {
    const td_step_facts *a = left, *b = right;
    if (a->leads_to_read != b->leads_to_read) {
        return a->leads_to_read ? -1 : 1;
    }
    if (a->level != b->level) {
        return a->level < b->level ? -1 : 1;
    }
    if (a->is_early != b->is_early) {
        return a->is_early ? -1 : 1;
    }
    return a->step->index < b->step->index ? -1 : 1;
}

static void reorder(const td_plan_facts *state) {
    td_plan *plan = state->plan;
    find_levels(state);
    find_early_steps(state);
    qsort(state->steps, plan->step_count, sizeof *state->steps, compare_steps);
    for (size_t i = 0; i < plan->step_count; i++) {
        plan->steps[i] = state->steps[i].step;
        plan->steps[i]->index = i;
    }
}

td_status td_optimise(td_plan *plan, const td_registry *registry) {
    TD_TRY(td_fuse_steps(plan, registry));
    td_plan_facts state;
    TD_TRY(td_plan_facts_init(&state, plan, 0));
    reorder(&state);
    td_plan_facts_deinit(&state);
    return TD_OK;
}
