/* Runs a graph with no plan: each node by its own kernel, in the order in which they were written,
 * and with every value kept, so that nothing is folded, fused, reordered, put off or overwritten.
 */
#pragma once

#include "tests/support/sandbox.h"

typedef struct interpreted {
    td_node *node;
    td_resource *resource; /* see td_kernel */
    td_value outputs[2];
    bool is_needed, is_dead;
    bool is_spoilt; /* it failed, or what it depends on did */
} interpreted;

typedef struct interpreter {
    sandbox_graph graph;
    interpreted *nodes; /* by their places in the graph */
    size_t count;
    /* Sees each node that is about to run, with its inputs. */
    void (*before)(struct interpreter *state, const td_node *node, const td_value *inputs);
} interpreter;

void interpreter_init(interpreter *state, const Td__GraphDef *definition);
void interpreter_deinit(interpreter *state);

static inline unsigned failure_bit(td_status status) {
    return status == TD_OK ? 0 : 1U << (unsigned)status % 32;
}

/* Runs all that the request needs and that no failure is in the way of. Returns the failures that
 * it met, as their bits, and gives results if there are none. */
unsigned interpreter_run(interpreter *state, const sandbox_request *request, td_value *out_results);
