/* Carrying gradients back through the nodes of a part. */
#include "daemon/graph/gradients/differentiation.h"

typedef struct td_term {
    struct td_term *next;
    td_edge edge;
} td_term;

td_status td_backward_seed(td_part *part, td_edge edge, td_edge gradient) {
    if (!td_part_is_varied(part, edge)) {
        return TD_OK;
    }
    td_port *port = td_part_port(part, edge);
    td_term *term = td_scratch_allocate(&part->scratch, sizeof *term);
    if (!term) {
        return td_out_of_memory();
    }
    *term = (td_term){port->terms, gradient};
    port->terms = term;
    return TD_OK;
}

td_edge td_backward_total(td_differentiation *state, const td_part *part, td_edge edge) {
    td_port *port = td_part_port(part, edge);
    if (port && port->terms && port->terms->next) {
        td_edge_list terms = {0};
        for (const td_term *term = port->terms; term; term = term->next) {
            td_emitter_append(&state->emitter, &terms, term->edge);
        }
        *port->terms = (td_term){.edge = td_emit_with(&state->emitter.gradient, "AddN",
                                                      td_edges_of(terms), TD_NO_ATTRS)};
    }
    return port && port->terms ? port->terms->edge : (td_edge){0};
}

static td_status differentiate_call(td_differentiation *state, td_part *part, td_node *node,
                                    const td_edge *upstream, td_edge *results) {
    bool *is_wanted = td_scratch_array(&part->scratch, node->input_count, sizeof *is_wanted);
    if (!is_wanted) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < node->input_count; i++) {
        is_wanted[i] = td_part_is_varied(part, node->inputs[i]);
    }
    return td_differentiate_call(state, &(td_call_gradient){node, upstream, is_wanted, results});
}

static td_status differentiate_node(td_differentiation *state, td_part *part, td_member *member) {
    td_node *node = member->node;
    td_gradient *gradient = &state->emitter.gradient;
    const td_binding *binding = &node->binding;
    td_edge *outputs = td_scratch_array(&part->scratch, binding->output_count, sizeof *outputs);
    td_edge *upstream = td_scratch_array(&part->scratch, binding->output_count, sizeof *upstream);
    td_edge *results = td_scratch_array(&part->scratch, node->input_count, sizeof *results);
    if (!outputs || !upstream || !results) {
        return td_out_of_memory();
    }
    bool is_needed = false;
    for (int i = 0; i < binding->output_count; i++) {
        outputs[i] = (td_edge){node, i};
        if (!member->outputs[i].is_argument) {
            upstream[i] = td_backward_total(state, part, outputs[i]);
        }
        is_needed |= upstream[i].node != NULL;
    }
    TD_TRY(td_error_raise(&state->emitter.error));
    if (!is_needed || !member->is_varied) {
        return TD_OK;
    }
    const td_op *op = binding->signature->op;
    if (td_node_calls(node)) {
        TD_TRY(differentiate_call(state, part, node, upstream, results));
    } else if (op->gradient) {
        *gradient = (td_gradient){gradient->builder,     op,       binding->attrs,
                                  node->inputs,          outputs,  binding->input_count,
                                  binding->output_count, upstream, results};
        op->gradient(gradient);
    } else {
        return td_fail(TD_UNIMPLEMENTED, "that op has no gradient");
    }
    TD_TRY(td_error_raise(&state->emitter.error));
    for (size_t i = 0; i < node->input_count; i++) {
        TD_TRY(results[i].node ? td_backward_seed(part, node->inputs[i], results[i]) : TD_OK);
    }
    return TD_OK;
}

td_status td_backward_pass(td_differentiation *state, td_part *part) {
    const td_node *caller = state->emitter.forward;
    for (size_t i = part->count; i-- > 0;) {
        const td_node *node = state->emitter.forward = part->order[i]->node;
        TD_TRY(td_annotate(differentiate_node(state, part, part->order[i]),
                           "the gradient of node \"%s\" (%s)", node->name, node->op_name));
    }
    state->emitter.forward = caller;
    return TD_OK;
}
