/* What the passes that rewrite a plan know about its steps. It belongs to the compiling thread. */
#pragma once

#include "daemon/graph/plan.h"

typedef struct td_step_facts {
    td_step *step;
    bool is_awaited;      /* by a control dependency, or as a target */
    bool gives_ref;       /* its outputs may be refs when it runs */
    bool shares_variable; /* it hands on a ref's buffer as a factor, which a write would copy */

    /* For fusion. */
    td_step *added_before; /* a new step, which goes just before this one */
    td_dtype shape_dtype;  /* that Shape steps give for its result */
    uint32_t shape_uses;   /* by those steps */
    bool is_factored, is_dropped;

    /* For the order. */
    size_t level;       /* the most variable writes on a path that leads to it */
    bool leads_to_read; /* it reads a variable, or leads to any step that does */
    bool is_early;      /* it only reads variables, or leads to a step of its level that does */
} td_step_facts;

typedef struct td_plan_facts {
    td_plan *plan;
    td_step_facts *steps;      /* by index */
    td_step_facts **producers; /* by slot; NULL for a feed, and for the spare slots */
} td_plan_facts;

/* Fills in the first group of each step's facts. */
TD_CHECKED td_status td_plan_facts_init(td_plan_facts *facts, td_plan *plan, size_t spare_slots);
void td_plan_facts_deinit(td_plan_facts *facts);

static inline td_step_facts *td_producer_of(const td_plan_facts *facts, td_operand operand) {
    return operand.constant ? NULL : facts->producers[operand.slot];
}

static inline size_t td_predecessor_count(const td_step *step) {
    return step->control_count + step->binding->input_count;
}

/* Controls come first. NULL for a constant or a feed. */
td_step_facts *td_predecessor(const td_plan_facts *facts, const td_step *step, size_t index);

bool td_step_takes_ref(const td_plan_facts *facts, const td_step *step);
bool td_step_is(const td_step *step, const char *op);
