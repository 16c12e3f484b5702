/* Edits to the steps of a plan that is being compiled. They keep its counts of uses right. */
#pragma once

#include "daemon/graph/facts.h"

typedef struct td_rewriter {
    td_plan_facts facts;
    const td_registry *registry;
} td_rewriter;

/* An input of a step that is being rewritten. */
typedef struct td_new_input {
    td_operand operand;
    td_argument type;
} td_new_input;

static inline td_new_input td_input_of(const td_step *step, int input) {
    return (td_new_input){step->inputs[input], step->binding->inputs[input]};
}

static inline td_new_input td_output_of(const td_step *step, int output) {
    return (td_new_input){{.slot = step->first_output + output}, step->binding->outputs[output]};
}

/* At most `spare_slots` can be given out by td_rewrite_outputs. */
TD_CHECKED td_status td_rewriter_init(td_rewriter *state, td_plan *plan,
                                      const td_registry *registry, size_t spare_slots);
/* Makes the plan's list of steps anew, with those added and without those dropped. */
TD_CHECKED td_status td_rewriter_finish(const td_rewriter *state);
void td_rewriter_deinit(td_rewriter *state);

/* Makes the step another op. That gets `attrs`, and for the rest those that the step has. */
TD_CHECKED td_status td_rewrite(const td_rewriter *state, td_step *step, const char *op,
                                td_attrs attrs, const td_new_input *inputs, size_t input_count);

/* Gives a rewritten step new slots for its outputs. Its facts stay those of the old ones. */
void td_rewrite_outputs(const td_rewriter *state, td_step *step);

/* Names the step "first+second". */
TD_CHECKED td_status td_rewrite_name(const td_rewriter *state, td_step *step, const char *first,
                                     const char *second);

/* Removes a step whose results `heir` no longer takes, and makes that wait for what it did. */
TD_CHECKED td_status td_rewrite_drop(const td_rewriter *state, td_step_facts *dropped,
                                     td_step *heir);

/* Adds a copy of a step just before it, which waits for all that the step does. The caller rewrites
 * it, and gives it outputs. */
TD_CHECKED td_status td_rewrite_add(const td_rewriter *state, td_step *step, td_step **out_added);
