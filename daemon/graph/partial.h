/* A run that gets its feeds, and gives its fetches, over several rounds. Each round executes the
 * steps that the feeds so far allow. One that would wait, and that the round does not need, is left
 * to the next. One thread uses it at a time. */
#pragma once

#include "daemon/graph/execution.h"

typedef struct td_partial {
    td_execution execution;
    td_scratch scratch;
    td_map declared_feeds, declared_fetches, declared_targets; /* by name */
    size_t *round_of_slot, *round_of_step, *round_of_fetch;    /* 0 until a round has it */
    size_t round;
    /* Of the current round. */
    td_step **steps;
    const td_step **targets;
    size_t *fetches;
} td_partial;

/* Copies the request. May block. Deinitialise it even on failure. */
TD_CHECKED td_status td_partial_init(td_partial *partial, td_program *program,
                                     const td_plan_request *request, td_holder *holder);
/* Leaves it zeroed. */
void td_partial_deinit(td_partial *partial);

/* Chooses the next round's steps, and fills `out_feeds` with the positions of its feeds. Then feed
 * the execution and continue it: its results are the round's fetches. A round that asks for what it
 * cannot have fails, and changes nothing. */
TD_CHECKED td_status td_partial_begin_round(td_partial *partial, const td_plan_request *wanted,
                                            size_t *out_feeds);

/* Takes back a round that has begun, and whose execution has not been continued. */
void td_partial_undo_round(td_partial *partial);
/* Frees what the last round fetched, which no other can. */
void td_partial_drop_results(td_partial *partial);

/* Whether everything has been fed and fetched. */
bool td_partial_is_complete(const td_partial *partial);
