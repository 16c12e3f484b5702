/* What a function's gradient cannot compute again, and the twins that record it. */
#include "daemon/graph/gradients/differentiation.h"

#include "kernels/ops/list_gradient.h"

/* ---- Studying functions ---- */

static bool takes_ref(const td_part *part, const td_node *node, size_t input) {
    return td_part_port(part, node->inputs[input])->is_ref;
}

static td_status study_calls(td_differentiation *state, td_study *study, td_member *member) {
    for (size_t i = 0; i < td_node_function_count(member->node); i++) {
        td_study *inner;
        TD_TRY(td_study_function(state, td_node_function(member->node, i), &inner));
        member->is_unrepeatable |= inner->is_unrepeatable;
        study->hidden_x = study->hidden_x ? study->hidden_x : inner->hidden_x;
        study->height = inner->height < study->height ? study->height : inner->height + 1;
    }
    return TD_OK;
}

/* A node that waits for another is unrepeatable, since a plan that ran it would run that too. */
static td_status study_member(td_differentiation *state, td_study *study, td_member *member) {
    const td_node *node = member->node;
    bool is_call = td_node_calls(node);
    member->is_unrepeatable =
        node->control_count > 0 || (!is_call && !td_signature_is_pure(node->binding.signature));
    for (size_t i = 0; i < node->input_count; i++) {
        member->is_unrepeatable |= takes_ref(&study->part, node, i);
        td_part_port(&study->part, node->inputs[i])->use_count++;
    }
    bool forwards = td_node_has_flag(node, TD_OP_FORWARDS_REF) && takes_ref(&study->part, node, 0);
    for (int i = 0; i < node->binding.output_count; i++) {
        td_port *port = &member->outputs[i];
        port->is_ref = !port->is_argument && (forwards || node->binding.outputs[i].is_ref);
    }
    TD_TRY(is_call ? study_calls(state, study, member) : TD_OK);
    study->is_unrepeatable |= member->is_unrepeatable;
    return TD_OK;
}

static bool computes_an_x(const td_differentiation *state, const td_member *member) {
    const td_member *xs = td_part_member(&state->xs_by_node, member->node);
    for (int i = 0; xs && i < member->node->binding.output_count; i++) {
        if (xs->outputs[i].is_argument && !member->outputs[i].is_argument) {
            return true;
        }
    }
    return false;
}

static td_status fill_study(td_differentiation *state, td_study *study) {
    TD_TRY(td_part_init(&study->part, state->emitter.extension->program, study->outline, true));
    for (size_t i = 0; i < study->part.count; i++) {
        if (computes_an_x(state, study->part.order[i])) {
            study->hidden_x = study->part.order[i]->node;
        }
        TD_TRY(study_member(state, study, study->part.order[i]));
    }
    return TD_OK;
}

td_status td_study_function(td_differentiation *state, const td_function *function,
                            td_study **out_study) {
    td_map_entry *entry = td_map_find(&state->studies, (const void *)&function, sizeof function);
    td_study *study = entry ? TD_CONTAINER(entry, td_study, by_function)
                            : td_scratch_array(&state->emitter.scratch, 1, sizeof *study);
    if (!study) {
        return td_out_of_memory();
    }
    if (state->depth + study->height >= TD_MAX_GRADIENT_NESTING) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "a gradient cannot pass through more than %d nested branches and loops",
                       TD_MAX_GRADIENT_NESTING);
    }
    *out_study = study;
    if (entry) {
        return TD_OK;
    }
    study->function = function;
    study->outline = td_outline_of(function);
    study->is_unrepeatable = !study->outline;
    TD_TRY(td_map_insert(&state->studies, &study->by_function, (const void *)&study->function,
                         sizeof study->function));
    state->depth++;
    td_status status = study->outline ? fill_study(state, study) : TD_OK;
    state->depth--;
    return status;
}

td_status td_find_hidden_x(td_differentiation *state, const td_node *node, const td_node **out_x) {
    *out_x = NULL;
    size_t count = td_node_calls(node) ? td_node_function_count(node) : 0;
    for (size_t i = 0; !*out_x && i < count; i++) {
        td_study *study;
        TD_TRY(td_study_function(state, td_node_function(node, i), &study));
        *out_x = study->hidden_x;
    }
    return TD_OK;
}

void td_taping_deinit(td_differentiation *state) {
    for (td_map_entry *entry = td_map_first(&state->studies); entry; entry = td_map_next(entry)) {
        td_part_deinit(&TD_CONTAINER(entry, td_study, by_function)->part);
    }
    td_map_clear(&state->studies);
    td_map_clear(&state->twins);
}

/* ---- Records ---- */

static td_status record_member(td_differentiation *state, const td_member *member,
                               td_edge_list *record) {
    td_node *node = member->node, *twin = NULL;
    for (int i = 0; i < node->binding.output_count; i++) {
        if (!member->outputs[i].is_ref && !member->outputs[i].is_argument) {
            td_emitter_append(&state->emitter, record, (td_edge){node, i});
        }
    }
    if (td_node_calls(node) && !node->stands_for) {
        TD_TRY(td_twin_of(state, node, &twin));
    }
    for (int i = 0; twin && i < twin->binding.output_count; i++) {
        td_emitter_append(&state->emitter, record, (td_edge){twin, i});
    }
    return TD_OK;
}

/* Whether the loop only fills this list. To record it would have each iteration copy it. */
static bool is_only_filled(const td_study *body, size_t position) {
    td_edge edge = body->outline->fetches.items[position];
    td_edge argument = body->outline->feeds.items[position];
    size_t uses = 0;
    while (td_part_port(&body->part, edge)->use_count == uses) {
        const td_binding *binding = &edge.node->binding;
        if (!td_part_computes(&body->part, edge) ||
            !td_op_fills_list(binding->signature->op, binding->attrs)) {
            return edge.node == argument.node && edge.index == argument.index;
        }
        edge = edge.node->inputs[0];
        uses = 1;
    }
    return false;
}

td_status td_record_of(td_differentiation *state, td_study *study, bool is_loop_body,
                       td_edges *out_record) {
    td_edge_list effects = {0}, changing = {0};
    for (size_t i = 0; !study->has_record && i < study->part.count; i++) {
        const td_member *member = study->part.order[i];
        TD_TRY(member->is_unrepeatable ? record_member(state, member, &effects) : TD_OK);
    }
    study->record = study->has_record ? study->record : td_edges_of(effects);
    study->has_record = true;
    for (size_t i = 0; is_loop_body && i < study->outline->feeds.count; i++) {
        if (!td_is_invariant(study->outline, i) && !is_only_filled(study, i)) {
            td_emitter_append(&state->emitter, &changing, study->outline->feeds.items[i]);
        }
    }
    *out_record = td_emitter_join(&state->emitter, td_edges_of(changing), study->record);
    return td_error_raise(&state->emitter.error);
}

/* ---- Twins ---- */

typedef struct twin_entry {
    td_map_entry by_node;
    td_node *node, *twin;
} twin_entry;

static td_edge emit_new_tape(td_emitter *emitter) {
    return td_emit_with(&emitter->gradient, "_TapeCreate", (td_edges){0}, TD_NO_ATTRS);
}

/* The same, but it also gives `tape` with a record added. */
static td_ends with_record(td_emitter *emitter, td_ends outline, td_edge tape, td_edges record) {
    td_edge longer = td_emit_with(&emitter->gradient, "_TapePush",
                                  td_emitter_join(emitter, TD_EDGES(tape), record), TD_NO_ATTRS);
    outline.fetches = td_emitter_join(emitter, outline.fetches, TD_EDGES(longer));
    return outline;
}

static td_status emit_loop_twin(td_differentiation *state, const td_node *node,
                                td_study *const *studies, td_node **out_twin) {
    td_emitter *emitter = &state->emitter;
    td_edge tape = td_emitter_placeholder(emitter, TD_RESOURCE);
    td_attr functions[2];
    for (int i = 0; i < 2; i++) {
        td_ends outline = *studies[i]->outline;
        outline.feeds = td_emitter_join(emitter, outline.feeds, TD_EDGES(tape));
        if (i == TD_LOOP_BODY) {
            td_edges record;
            TD_TRY(td_record_of(state, studies[i], true, &record));
            outline = with_record(emitter, outline, tape, record);
        }
        functions[i] = td_emitter_function(emitter, outline);
    }
    td_edges inputs = td_emitter_join(emitter, (td_edges){node->inputs, node->input_count},
                                      TD_EDGES(emit_new_tape(emitter)));
    *out_twin = td_emitter_call_like(emitter, node, inputs, functions).node;
    return td_error_raise(&emitter->error);
}

static td_status emit_choice_twin(td_differentiation *state, const td_node *node,
                                  td_study *const *studies, size_t count, td_node **out_twin) {
    td_emitter *emitter = &state->emitter;
    td_attr *functions = td_scratch_array(&emitter->scratch, count, sizeof *functions);
    if (!functions) {
        return td_out_of_memory();
    }
    bool needs_tape = false;
    for (size_t i = 0; i < count; i++) {
        td_edges record;
        TD_TRY(td_record_of(state, studies[i], false, &record));
        needs_tape |= studies[i]->is_unrepeatable;
    }
    if (!needs_tape) {
        return TD_OK;
    }
    for (size_t i = 0; i < count; i++) {
        td_ends outline =
            with_record(emitter, *studies[i]->outline, emit_new_tape(emitter), studies[i]->record);
        td_edge selector =
            td_node_flow(node) == TD_FLOW_IF
                ? td_emit_cast(&emitter->gradient, td_emit_int(&emitter->gradient, i == 0), TD_BOOL)
                : td_emit_int(&emitter->gradient, (int32_t)i);
        outline.fetches = td_emitter_join(emitter, outline.fetches, TD_EDGES(selector));
        functions[i] = td_emitter_function(emitter, outline);
    }
    td_edges inputs = {node->inputs, node->input_count};
    *out_twin = td_emitter_call_like(emitter, node, inputs, functions).node;
    return td_error_raise(&emitter->error);
}

/* The executor checks this too, but only when the node runs. */
static td_status check_function(const td_node *node, size_t index, const td_study *study) {
    const td_function *function = study->function;
    td_flow flow = td_node_flow(node);
    if (!study->outline) {
        return td_fail(TD_UNIMPLEMENTED, "function \"%s\" is a FunctionDef: it has no gradient",
                       function->name);
    }
    size_t first = flow == TD_FLOW_IF || flow == TD_FLOW_CASE;
    bool is_cond = flow == TD_FLOW_WHILE && index == TD_LOOP_COND;
    if (first + function->argument_count != node->input_count ||
        function->result_count != (is_cond ? 1 : (size_t)node->binding.output_count)) {
        return td_invalid("function \"%s\" has the wrong number of arguments or results",
                          function->name);
    }
    return TD_OK;
}

static td_status emit_twin(td_differentiation *state, td_node *node, td_node **out_twin) {
    size_t count = td_node_function_count(node);
    td_study **studies = td_scratch_array(&state->emitter.scratch, count, sizeof *studies);
    if (!studies) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_study_function(state, td_node_function(node, i), &studies[i]));
        TD_TRY(check_function(node, i, studies[i]));
    }
    if (count == 0) {
        return td_invalid("it needs at least one branch");
    }
    TD_TRY(td_node_flow(node) == TD_FLOW_WHILE
               ? emit_loop_twin(state, node, studies, out_twin)
               : emit_choice_twin(state, node, studies, count, out_twin));
    if (*out_twin) {
        (*out_twin)->stands_for = node;
        (*out_twin)->controls = node->controls;
        (*out_twin)->control_count = node->control_count;
    }
    return TD_OK;
}

td_status td_twin_of(td_differentiation *state, td_node *node, td_node **out_twin) {
    td_map_entry *found = td_map_find(&state->twins, (const void *)&node, sizeof node);
    twin_entry *entry = found ? TD_CONTAINER(found, twin_entry, by_node)
                              : td_scratch_array(&state->emitter.scratch, 1, sizeof *entry);
    if (!entry) {
        return td_out_of_memory();
    }
    if (!found) {
        const td_node *caller = state->emitter.forward;
        state->emitter.forward = entry->node = node;
        TD_TRY(emit_twin(state, node, &entry->twin));
        state->emitter.forward = caller;
        TD_TRY(td_map_insert(&state->twins, &entry->by_node, (const void *)&entry->node,
                             sizeof entry->node));
    }
    *out_twin = entry->twin;
    return TD_OK;
}
