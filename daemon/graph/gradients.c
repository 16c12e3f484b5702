#include "daemon/graph/gradients.h"

#include "daemon/graph/gradients/differentiation.h"

static td_status check_floating(td_edge edge, td_dtype dtype) {
    TD_TRY(td_node_check(edge.node));
    TD_TRY(td_edge_check(edge));
    if (!td_dtype_in(dtype, TD_FLOATS)) {
        return td_invalid("\"%s\" is %s, but gradients need a floating dtype", edge.node->name,
                          td_dtype_name(dtype));
    }
    return TD_OK;
}

/* A call can depend on an x that is not among its inputs. Its gradient then says so. */
static td_status find_paths(td_differentiation *state, td_part *part) {
    for (size_t i = 0; i < state->xs.count; i++) {
        td_port *port = td_part_port(part, state->xs.items[i]);
        if (port) {
            port->is_source = true;
        }
    }
    for (size_t i = 0; i < part->count; i++) {
        const td_node *hidden;
        TD_TRY(td_find_hidden_x(state, part->order[i]->node, &hidden));
        part->order[i]->is_varied = hidden != NULL;
    }
    td_part_find_varied(part);
    return TD_OK;
}

static td_status differentiate(td_differentiation *state, td_part *part, td_edge y,
                               td_edge *out_gradients) {
    td_edges xs = state->xs;
    TD_TRY(check_floating(y, td_edge_dtype(y)));
    for (size_t i = 0; i < xs.count; i++) {
        TD_TRY(check_floating(xs.items[i], td_edge_type(xs.items[i]).dtype));
    }
    td_program *program = state->emitter.extension->program;
    TD_TRY(td_part_init(&state->xs_by_node, program, &(td_ends){.feeds = xs}, false));
    TD_TRY(td_part_init(part, program, &(td_ends){.fetches = TD_EDGES(y)}, false));
    TD_TRY(find_paths(state, part));
    TD_TRY(td_backward_seed(part, y, td_emit(&state->emitter.gradient, "OnesLike", y)));
    TD_TRY(td_backward_pass(state, part));
    for (size_t i = 0; i < xs.count; i++) {
        out_gradients[i] = td_backward_total(state, part, xs.items[i]);
        TD_TRY(td_error_raise(&state->emitter.error));
        if (!out_gradients[i].node) {
            return td_invalid("there is no gradient for \"%s\": \"%s\" does not depend on it%s",
                              xs.items[i].node->name, y.node->name,
                              td_part_port(part, xs.items[i]) ? " through differentiable ops" : "");
        }
    }
    return TD_OK;
}

td_status td_differentiate(td_extension *extension, const char *prefix, td_edge y, td_edges xs,
                           td_edge *out_gradients) {
    td_differentiation state = {.xs = xs};
    td_part part = {0};
    td_emitter_init(&state.emitter, extension, prefix, y.node);
    td_status status = differentiate(&state, &part, y, out_gradients);
    td_part_deinit(&part);
    td_part_deinit(&state.xs_by_node);
    td_taping_deinit(&state);
    td_emitter_deinit(&state.emitter);
    return status;
}

bool td_op_has_gradient(const td_op *op) {
    return op->gradient || op->flow >= TD_FLOW_CALL;
}
