/* What the files that build one request's gradients share.
 *
 * The gradient of a function is another function, which computes the first again and then goes back
 * through it. What it cannot compute again, it takes from a tape: a loop's values at the start of
 * each iteration, and the outputs of unrepeatable nodes, such as random ops and dequeues. Nodes
 * never change, so the tape comes from a twin of the node that calls the function. A plan that has
 * both runs only the twin, so effects happen once, and the gradient is of the values that the rest
 * of the run saw. */
#pragma once

#include "daemon/graph/gradients/emitter.h"
#include "daemon/graph/gradients/part.h"

enum { TD_MAX_GRADIENT_NESTING = 32 }; /* the code that follows functions recurses */

typedef struct td_differentiation {
    td_emitter emitter;
    td_edges xs;
    td_part xs_by_node; /* has them as its arguments, and nothing inside */
    td_map studies;     /* by function */
    td_map twins;       /* by the node that each stands for */
    int depth;
} td_differentiation;

/* ---- backward.c ---- */

/* Adds a term to the gradient of an edge, if that is varied. */
TD_CHECKED td_status td_backward_seed(td_part *part, td_edge edge, td_edge gradient);
/* Carries the seeds back to the sources. */
TD_CHECKED td_status td_backward_pass(td_differentiation *state, td_part *part);
/* The gradient that has reached an edge. Absent if none has. */
td_edge td_backward_total(td_differentiation *state, const td_part *part, td_edge edge);

/* ---- calls.c ---- */

/* A node that calls functions, with the lists of td_gradient, and which results are needed. */
typedef struct td_call_gradient {
    td_node *node;
    const td_edge *upstream;
    const bool *is_wanted;
    td_edge *results;
} td_call_gradient;

TD_CHECKED td_status td_differentiate_call(td_differentiation *state, const td_call_gradient *call);

/* ---- taping.c ---- */

/* What holds for a function, whatever its gradient is wanted for. */
typedef struct td_study {
    td_map_entry by_function;
    const td_function *function;
    const td_ends *outline; /* NULL for one from a library, of which nothing more is known */
    td_part part;           /* with its unrepeatable members marked */
    bool is_unrepeatable;
    int height;              /* of the functions that nest in it */
    const td_node *hidden_x; /* an x that it reaches other than as an argument */
    bool has_record;
    td_edges record; /* the outputs of its unrepeatable members */
} td_study;

TD_CHECKED td_status td_study_function(td_differentiation *state, const td_function *function,
                                       td_study **out_study);
/* An x that one of the node's functions hides, or NULL. */
TD_CHECKED td_status td_find_hidden_x(td_differentiation *state, const td_node *node,
                                      const td_node **out_x);

static inline bool td_node_calls(const td_node *node) {
    return td_node_flow(node) >= TD_FLOW_CALL;
}

enum { TD_LOOP_COND, TD_LOOP_BODY }; /* the order of a While's functions */

/* Whether a loop's body hands on the value at this position unchanged. */
static inline bool td_is_invariant(const td_ends *body, size_t position) {
    td_edge argument = body->feeds.items[position], result = body->fetches.items[position];
    return argument.node == result.node && argument.index == result.index;
}

/* What one call of the function adds to the tape. */
TD_CHECKED td_status td_record_of(td_differentiation *state, td_study *study, bool is_loop_body,
                                  td_edges *out_record);

/* The node's twin has its outputs and then the tape. That of a choice ends with a predicate or an
 * index for the branch that ran, which may have changed what it was chosen by. NULL if the gradient
 * needs neither. */
TD_CHECKED td_status td_twin_of(td_differentiation *state, td_node *node, td_node **out_twin);

void td_taping_deinit(td_differentiation *state);
