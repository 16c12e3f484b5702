#include "daemon/graph/gradients.h"

#include "daemon/graph/walk.h"
#include "proto/base/error.h"

#include <stdio.h>
#include <string.h>

/* One of the terms that add up to an output's gradient. */
typedef struct term {
    struct term *next;
    td_edge edge;
} term;

typedef struct output_state {
    bool is_x;
    term *terms;
    size_t term_count;
} output_state;

typedef struct node_state {
    bool depends_on_x; /* through an input */
    output_state *outputs;
} node_state;

typedef struct differentiation {
    td_gradient gradient; /* first, so that the builder's functions can find the rest */
    td_extension *extension;
    const char *prefix;
    const td_node *forward; /* the node being differentiated */
    td_walk walk;
    node_state *states; /* by position in the walk */
    td_scratch scratch;
    td_error error;
} differentiation;

/* ---- The builder that gradient functions use ---- */

typedef struct node_name {
    char text[TD_MAX_NODE_NAME_SIZE + 2];
} node_name;

static node_name name_for(const differentiation *state, const char *op) {
    node_name name;
    snprintf(name.text, sizeof name.text, "%s/%.256s_grad/%s_%zu", state->prefix,
             state->forward->name, op, state->extension->count);
    return name;
}

static void fail(td_gradient *gradient, td_status status) {
    td_error_keep(&((differentiation *)gradient)->error, status);
}

/* Gives an attribute, which may point into a gradient function's stack, the graph's lifetime. */
static td_status persist(td_attr *attr, td_scratch *scratch) {
    if (attr->is_list) {
        td_attr *items =
            (td_attr *)td_scratch_copy(scratch, attr->list.items, attr->list.count * sizeof *items);
        attr->list.items = items;
        for (size_t i = 0; items && i < attr->list.count; i++) {
            TD_TRY(persist(&items[i], scratch));
        }
        return items ? TD_OK : td_out_of_memory();
    }
    if (attr->kind == TD_ATTR_SHAPE) {
        attr->shape = (td_shape *)td_scratch_copy(scratch, attr->shape, sizeof *attr->shape);
        return attr->shape ? TD_OK : td_out_of_memory();
    }
    if (attr->kind == TD_ATTR_STRING) {
        attr->text.data = td_scratch_copy(scratch, attr->text.data, attr->text.size);
        return attr->text.data ? TD_OK : td_out_of_memory();
    }
    return TD_OK;
}

static td_status add_node(differentiation *state, const char *op, td_edges inputs, td_attrs attrs,
                          td_node **out_node) {
    td_node *node;
    TD_TRY(
        td_extension_add(state->extension, name_for(state, op).text, op, inputs.count, 0, &node));
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i].node) {
            return td_fail(TD_INTERNAL, "input %zu is absent", i);
        }
        node->inputs[i] = inputs.items[i];
    }
    node->device = state->forward->device;
    TD_TRY(td_extension_bind(state->extension, node, attrs));
    for (int i = 0; i < node->binding.signature->attr_count; i++) {
        TD_TRY(persist(&node->binding.attrs[i], &state->extension->scratch));
    }
    *out_node = node;
    return TD_OK;
}

static td_edge emit(td_gradient *gradient, const char *op, td_edges inputs, td_attrs attrs) {
    differentiation *state = (differentiation *)gradient;
    td_node *node = NULL;
    if (state->error.status == TD_OK) {
        fail(gradient, td_annotate(add_node(state, op, inputs, attrs, &node), "%s", op));
    }
    return (td_edge){node};
}

static td_edge emit_constant(td_gradient *gradient, td_dtype dtype, const td_shape *shape,
                             const void *elements) {
    differentiation *state = (differentiation *)gradient;
    td_node *node = NULL;
    td_value value = {0};
    if (state->error.status == TD_OK) {
        fail(gradient, td_value_init_from(&value, state->forward->device->host_memory, dtype, shape,
                                          elements));
    }
    if (state->error.status == TD_OK) {
        fail(gradient, td_extension_add_constant(state->extension, name_for(state, "Const").text,
                                                 &value, &node));
    }
    td_value_deinit(&value);
    return (td_edge){state->error.status == TD_OK ? node : NULL};
}

static td_dtype dtype_of(td_edge edge) {
    return edge.node ? td_edge_dtype(edge) : TD_NO_DTYPE;
}

/* ---- The backward pass ---- */

/* NULL for an edge that y does not need, or of a node that has failed. */
static output_state *output_of(const differentiation *state, td_edge edge) {
    bool is_known =
        td_walk_reached(&state->walk, edge.node) && edge.index < edge.node->binding.output_count;
    return is_known ? &state->states[edge.node->position].outputs[edge.index] : NULL;
}

static bool needs_gradient(const differentiation *state, td_edge edge) {
    const output_state *output = output_of(state, edge);
    return output && td_dtype_in(td_edge_dtype(edge), TD_FLOATS | TD_DTYPE_BIT(TD_RESOURCE)) &&
           (output->is_x || state->states[edge.node->position].depends_on_x);
}

static td_status add_term(differentiation *state, td_edge edge, td_edge gradient) {
    output_state *output = output_of(state, edge);
    term *addend = td_scratch_allocate(&state->scratch, sizeof *addend);
    if (!addend) {
        return td_out_of_memory();
    }
    *addend = (term){output->terms, gradient};
    output->terms = addend;
    output->term_count++;
    return TD_OK;
}

/* Reduces an output's terms to one. Absent if there are none. */
static td_edge total(differentiation *state, output_state *output) {
    if (output->terms && output->terms->next) {
        td_edge *edges = td_scratch_array(&state->scratch, output->term_count, sizeof *edges);
        if (!edges) {
            fail(&state->gradient, td_out_of_memory());
            return (td_edge){0};
        }
        size_t count = 0;
        for (const term *addend = output->terms; addend; addend = addend->next) {
            edges[count++] = addend->edge;
        }
        *output->terms =
            (term){.edge = emit(&state->gradient, "AddN", (td_edges){edges, count}, TD_NO_ATTRS)};
        output->term_count = 1;
    }
    return output->terms ? output->terms->edge : (td_edge){0};
}

static td_status differentiate_node(differentiation *state, td_node *node) {
    const td_binding *binding = &node->binding;
    td_edge *outputs = td_scratch_array(&state->scratch, binding->output_count, sizeof *outputs);
    td_edge *upstream = td_scratch_array(&state->scratch, binding->output_count, sizeof *upstream);
    td_edge *results = td_scratch_array(&state->scratch, node->input_count, sizeof *results);
    if (!outputs || !upstream || !results) {
        return td_out_of_memory();
    }
    bool is_needed = false;
    for (int i = 0; i < binding->output_count; i++) {
        outputs[i] = (td_edge){node, i};
        upstream[i] = total(state, output_of(state, outputs[i]));
        is_needed |= upstream[i].node != NULL;
    }
    TD_TRY(td_error_raise(&state->error));
    if (!is_needed || !state->states[node->position].depends_on_x) {
        return TD_OK;
    }
    const td_op *op = binding->signature->op;
    if (!op->gradient) {
        return td_fail(TD_UNIMPLEMENTED, "that op has no gradient");
    }
    state->gradient = (td_gradient){state->gradient.builder,
                                    op,
                                    binding->attrs,
                                    node->inputs,
                                    outputs,
                                    binding->input_count,
                                    binding->output_count,
                                    upstream,
                                    results};
    op->gradient(&state->gradient);
    TD_TRY(td_error_raise(&state->error));
    for (size_t i = 0; i < node->input_count; i++) {
        if (results[i].node && needs_gradient(state, node->inputs[i])) {
            TD_TRY(add_term(state, node->inputs[i], results[i]));
        }
    }
    return TD_OK;
}

static td_status find_paths(differentiation *state, td_edges xs) {
    const td_walk *walk = &state->walk;
    state->states = td_scratch_array(&state->scratch, walk->count, sizeof *state->states);
    if (!state->states) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < walk->count; i++) {
        TD_TRY(td_node_check(walk->order[i]));
        state->states[i].outputs = td_scratch_array(
            &state->scratch, walk->order[i]->binding.output_count, sizeof(output_state));
        if (!state->states[i].outputs) {
            return td_out_of_memory();
        }
    }
    for (size_t i = 0; i < xs.count; i++) {
        output_state *output = output_of(state, xs.items[i]);
        if (output) {
            output->is_x = true;
        }
    }
    for (size_t i = 0; i < walk->count; i++) {
        const td_node *node = walk->order[i];
        for (size_t input = 0; input < node->input_count; input++) {
            state->states[i].depends_on_x |= !td_node_has_flag(node, TD_OP_STOPS_GRADIENT) &&
                                             needs_gradient(state, node->inputs[input]);
        }
    }
    return TD_OK;
}

static td_status check_floating(td_edge edge, td_dtype dtype) {
    TD_TRY(td_node_check(edge.node));
    TD_TRY(td_edge_check(edge));
    if (!td_dtype_in(dtype, TD_FLOATS)) {
        return td_invalid("\"%s\" is %s, but gradients need a floating dtype", edge.node->name,
                          td_dtype_name(dtype));
    }
    return TD_OK;
}

static td_status differentiate(differentiation *state, td_edge y, td_edges xs,
                               td_edge *out_gradients) {
    TD_TRY(check_floating(y, td_edge_dtype(y)));
    for (size_t i = 0; i < xs.count; i++) {
        TD_TRY(check_floating(xs.items[i], td_edge_type(xs.items[i]).dtype));
    }
    TD_TRY(td_walk_from(&state->walk, y.node));
    TD_TRY(find_paths(state, xs));
    TD_TRY(add_term(state, y, td_emit(&state->gradient, "OnesLike", y)));
    for (size_t i = state->walk.count; i-- > 0;) {
        td_node *node = state->walk.order[i];
        state->forward = node;
        TD_TRY(td_annotate(differentiate_node(state, node), "the gradient of node \"%s\" (%s)",
                           node->name, node->op_name));
    }
    for (size_t i = 0; i < xs.count; i++) {
        const output_state *output = output_of(state, xs.items[i]);
        if (!output || !output->terms) {
            return td_invalid("there is no gradient for \"%s\": \"%s\" does not depend on it%s",
                              xs.items[i].node->name, y.node->name,
                              output ? " through differentiable ops" : "");
        }
        out_gradients[i] = output->terms->edge;
    }
    return TD_OK;
}

static bool carries_data(void *context, td_edge edge) {
    (void)context;
    return edge.index != TD_CONTROL_INDEX;
}

td_status td_differentiate(td_extension *extension, const char *prefix, td_edge y, td_edges xs,
                           td_edge *out_gradients) {
    static const td_graph_builder builder = {emit, emit_constant, dtype_of, fail};
    differentiation state = {{&builder}, extension, prefix, y.node};
    td_walk_init(&state.walk, extension->program, carries_data, NULL);
    td_status status = differentiate(&state, y, xs, out_gradients);
    td_walk_deinit(&state.walk);
    td_scratch_deinit(&state.scratch);
    td_error_deinit(&state.error);
    return status;
}
