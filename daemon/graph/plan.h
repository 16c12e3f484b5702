/* A plan: the steps that one choice of feeds, fetches and targets needs, in order, with every name
 * turned into a number. It never changes once compiled, so any number of runs may share it. It
 * borrows its program's nodes: keep the program while using the plan. */
#pragma once

#include "daemon/graph/program.h"

enum { TD_MAX_PLAN_SLOTS = 4 * TD_MAX_NODES };

typedef struct td_names {
    char *const *items;
    size_t count;
} td_names;

typedef struct td_plan_request {
    td_names feeds, fetches, targets;
} td_plan_request;

TD_CHECKED td_status td_plan_request_copy(const td_plan_request *request, td_scratch *scratch,
                                          td_plan_request *out_copy);

/* Where a plan starts and stops. Targets are control edges. */
typedef struct td_ends {
    td_edges feeds, fetches, targets;
} td_ends;

/* Where a value comes from: a constant, or else a slot that the run fills. */
typedef struct td_operand {
    const td_value *constant;
    uint32_t slot;
} td_operand;

typedef struct td_step {
    td_node *node;
    const char *name;          /* the node's, or those of the nodes that were fused */
    const td_binding *binding; /* likewise */
    td_operand *inputs;
    uint32_t first_output; /* its outputs have consecutive slots */
    struct td_step **controls;
    size_t control_count;
    size_t index;                 /* in the plan */
    const struct td_group *group; /* that starts with this step, if one does */
    size_t station;               /* see frame.h */
    const struct td_step *serves; /* if it was split off a step, whose feeds it then waits for */
    bool is_target;
} td_step;

/* Whether it runs other steps, of which any may wait or write a variable. */
static inline bool td_step_calls(const td_step *step) {
    return step->binding->signature->op->flow >= TD_FLOW_CALL;
}

/* Whether it may write a variable. */
bool td_step_may_write(const td_step *step);

/* A loop of Enter and Exit nodes: see loops.h. */
typedef struct td_graph_loop {
    td_node node;         /* of its step: the inputs are its Enters, and the outputs its Exits */
    struct td_plan *plan; /* of one iteration */
    bool *is_constant;    /* by input */
    size_t next_count;    /* the last feeds of that plan, and its first fetches */
    struct td_graph_loop *older;
} td_graph_loop;

typedef struct td_fetch {
    td_edge edge;
    td_operand operand;
} td_fetch;

typedef struct td_plan {
    atomic_int references;
    td_scratch scratch;
    td_constant *constants; /* what was folded */
    td_graph_loop *loops;   /* at any depth; an iteration's plan has none of its own */

    td_edge *feeds; /* feed i fills slot i */
    td_fetch *fetches;
    td_step **steps;
    size_t feed_count, fetch_count, step_count;

    uint32_t *uses; /* of each slot, by steps and fetches; the last use may overwrite the value */
    size_t slot_count;
    size_t most_inputs;
    size_t station_count, station_inputs; /* of the steps that may wait or call, together */

    _Atomic(struct td_frame *) spare_frame; /* left by the last run for the next */

    td_map_entry by_key; /* the cache's */
    td_list by_use;
    td_graph_charge charge;
} td_plan;

/* These need the program's lock. */
TD_CHECKED td_status td_plan_compile_ends(td_program *program, const td_ends *ends,
                                          td_plan **out_plan);
TD_CHECKED td_status td_plan_compile(td_program *program, const td_plan_request *request,
                                     td_plan **out_plan);
/* Accepts NULL. */
void td_plan_release(td_plan *plan);
