/* The gradients of the nodes that call functions: branches, plain calls and loops. */
#include "daemon/graph/gradients/differentiation.h"

/* The backward pass through one function. */
typedef struct reversal {
    td_study *study;
    const td_ends *outline;
    td_part part;
} reversal;

static td_status reversal_init(reversal *back, td_differentiation *state,
                               const td_function *function) {
    TD_TRY(td_study_function(state, function, &back->study));
    back->outline = back->study->outline;
    return td_part_init(&back->part, state->emitter.extension->program, back->outline, false);
}

static td_port *argument_port(const reversal *back, size_t position) {
    return td_part_port(&back->part, back->outline->feeds.items[position]);
}

static td_edge argument_total(td_differentiation *state, const reversal *back, size_t position) {
    return td_backward_total(state, &back->part, back->outline->feeds.items[position]);
}

static td_edge total_or_zeros(td_differentiation *state, const reversal *back, size_t position) {
    td_edge total = argument_total(state, back, position);
    return total.node ? total
                      : td_emitter_zeros(&state->emitter, back->outline->feeds.items[position]);
}

/* All that an unrepeatable node gives is on the tape, but for the variables that it hands on. */
static td_status check_repeatable(td_differentiation *state, const td_study *study,
                                  const td_ends *gradient) {
    td_part part;
    td_status status = td_part_init(&part, state->emitter.extension->program, gradient, true);
    for (size_t i = 0; status == TD_OK && i < part.count; i++) {
        const td_member *member = td_part_member(&study->part, part.order[i]->node);
        if (member && member->is_unrepeatable) {
            status = td_fail(TD_UNIMPLEMENTED,
                             "it needs the value that \"%s\" had inside, where that variable can "
                             "change: read it there through a Snapshot",
                             member->node->name);
        }
    }
    td_part_deinit(&part);
    return status;
}

/* Emits what computes `gradients` from `given` and the tape's last record. Gives the rest of the
 * tape, and then their values. */
static td_status emit_replay(td_differentiation *state, const td_study *study, td_edge tape,
                             td_edges record, td_edges given, td_edges gradients,
                             td_edges *out_values) {
    td_emitter *emitter = &state->emitter;
    td_ends outline = {td_emitter_join(emitter, record, given), gradients};
    TD_TRY(td_error_raise(&emitter->error));
    TD_TRY(check_repeatable(state, study, &outline));
    td_edge rest = td_emit_with(&emitter->gradient, "_TapePop", TD_EDGES(tape),
                                TD_ATTRS({"T", td_emitter_dtypes(emitter, record)}));
    td_edges popped = td_emitter_outputs(emitter, td_edge_sibling(rest, 1), record.count);
    td_edge first =
        td_emit_with(&emitter->gradient, "PartitionedCall", td_emitter_join(emitter, popped, given),
                     TD_ATTRS({"f", td_emitter_function(emitter, outline)},
                              {"Tout", td_emitter_dtypes(emitter, gradients)}));
    *out_values = td_emitter_join(emitter, TD_EDGES(rest),
                                  td_emitter_outputs(emitter, first, gradients.count));
    return td_error_raise(&emitter->error);
}

/* ---- Branches, and plain calls: a choice of one ---- */

typedef struct choice {
    const td_call_gradient *call;
    reversal *branches;
    size_t branch_count;
    size_t first;          /* input that is an argument: a predicate or an index comes before */
    td_edge_list upstream; /* the gradients that are present */
    td_edge_list seeds;    /* the placeholders for those */
    bool *has_gradient;    /* of each input: whether any branch gives it one */
    td_edge tape;          /* a placeholder, if there is a twin */
} choice;

static td_status reverse_branch(td_differentiation *state, choice *all, reversal *back) {
    const td_call_gradient *call = all->call;
    size_t count = back->outline->feeds.count;
    for (size_t i = 0; i < count; i++) {
        argument_port(back, i)->is_source = call->is_wanted[all->first + i];
    }
    td_part_find_varied(&back->part);
    for (size_t i = 0, seed = 0; seed < all->seeds.count; i++) {
        if (call->upstream[i].node) {
            TD_TRY(td_backward_seed(&back->part, back->outline->fetches.items[i],
                                    all->seeds.items[seed++]));
        }
    }
    TD_TRY(td_backward_pass(state, &back->part));
    for (size_t i = 0; i < count; i++) {
        all->has_gradient[all->first + i] |= argument_total(state, back, i).node != NULL;
    }
    return td_error_raise(&state->emitter.error);
}

static td_status define_branch(td_differentiation *state, const choice *all, const reversal *back,
                               td_attr *out_function) {
    td_emitter *emitter = &state->emitter;
    td_edge_list gradients = {0};
    for (size_t i = 0; i < back->outline->feeds.count; i++) {
        if (all->has_gradient[all->first + i]) {
            td_emitter_append(emitter, &gradients, total_or_zeros(state, back, i));
        }
    }
    td_ends outline = {td_emitter_join(emitter, back->outline->feeds, td_edges_of(all->seeds)),
                       td_edges_of(gradients)};
    TD_TRY(td_error_raise(&emitter->error));
    if (all->tape.node) {
        td_edges values;
        TD_TRY(emit_replay(state, back->study, all->tape, back->study->record, outline.feeds,
                           outline.fetches, &values));
        outline = (td_ends){td_emitter_join(emitter, outline.feeds, TD_EDGES(all->tape)),
                            {values.items + 1, values.count - 1}};
    } else {
        TD_TRY(check_repeatable(state, back->study, &outline));
    }
    *out_function = td_emitter_function(emitter, outline);
    return td_error_raise(&emitter->error);
}

static td_status emit_choice(td_differentiation *state, choice *all, td_node *twin) {
    td_emitter *emitter = &state->emitter;
    const td_node *node = all->call->node;
    td_attr *functions = td_scratch_array(&emitter->scratch, all->branch_count, sizeof *functions);
    if (!functions) {
        return td_out_of_memory();
    }
    td_edge selector = twin ? (td_edge){twin, node->binding.output_count + 1} : node->inputs[0];
    td_edges inputs =
        td_emitter_join(emitter, (td_edges){&selector, all->first},
                        (td_edges){node->inputs + all->first, node->input_count - all->first});
    inputs = td_emitter_join(emitter, inputs, td_edges_of(all->upstream));
    if (twin) {
        all->tape = td_emitter_placeholder(emitter, TD_RESOURCE);
        inputs = td_emitter_join(emitter, inputs, TD_EDGES({twin, node->binding.output_count}));
    }
    for (size_t i = 0; i < all->branch_count; i++) {
        TD_TRY(define_branch(state, all, &all->branches[i], &functions[i]));
    }
    td_edge output = td_emitter_call_like(emitter, node, inputs, functions);
    for (size_t i = 0; i < node->input_count; i++) {
        if (all->has_gradient[i]) {
            all->call->results[i] = output;
            output.index++;
        }
    }
    return TD_OK;
}

static td_status reverse_choice(td_differentiation *state, choice *all, td_node *twin) {
    td_emitter *emitter = &state->emitter;
    const td_node *node = all->call->node;
    for (int i = 0; i < node->binding.output_count; i++) {
        td_edge upstream = all->call->upstream[i];
        if (upstream.node) {
            td_emitter_append(emitter, &all->upstream, upstream);
            td_emitter_append(emitter, &all->seeds,
                              td_emitter_placeholder(emitter, td_edge_dtype(upstream)));
        }
    }
    TD_TRY(td_error_raise(&emitter->error));
    for (size_t i = 0; i < all->branch_count; i++) {
        TD_TRY(reversal_init(&all->branches[i], state, td_node_function(node, i)));
        all->first = node->input_count - all->branches[i].outline->feeds.count;
        TD_TRY(reverse_branch(state, all, &all->branches[i]));
    }
    return emit_choice(state, all, twin);
}

static td_status differentiate_choice(td_differentiation *state, const td_call_gradient *call,
                                      td_node *twin) {
    td_scratch *scratch = &state->emitter.scratch;
    size_t count = td_node_function_count(call->node);
    choice all = {call, td_scratch_array(scratch, count, sizeof(reversal)), count,
                  .has_gradient = td_scratch_array(scratch, call->node->input_count, sizeof(bool))};
    if (!all.branches || !all.has_gradient) {
        return td_out_of_memory();
    }
    td_status status = reverse_choice(state, &all, twin);
    for (size_t i = 0; i < count; i++) {
        td_part_deinit(&all.branches[i].part);
    }
    return status;
}

/* ---- Loops ---- */

/* A value that depends on an x after any number of iterations is a source, and likewise one that
 * the loss depends on is useful. */
static void find_active(const td_call_gradient *call, reversal *back) {
    td_part *part = &back->part;
    td_edges results = back->outline->fetches;
    for (size_t i = 0; i < results.count; i++) {
        argument_port(back, i)->is_source = call->is_wanted[i];
        argument_port(back, i)->is_useful = call->upstream[i].node != NULL;
    }
    for (bool has_spread = true; has_spread;) {
        td_part_find_varied(part);
        has_spread = false;
        for (size_t i = 0; i < results.count; i++) {
            if (!argument_port(back, i)->is_source && td_part_is_varied(part, results.items[i])) {
                has_spread = argument_port(back, i)->is_source = true;
            }
        }
    }
    for (bool has_spread = true; has_spread;) {
        has_spread = false;
        for (size_t i = 0; i < results.count; i++) {
            td_port *result = td_part_port(part, results.items[i]);
            if (!result->is_useful && argument_port(back, i)->is_useful) {
                has_spread = result->is_useful = true;
            }
        }
        td_part_find_useful(part);
    }
}

static bool is_active(const reversal *back, size_t position) {
    return argument_port(back, position)->is_source && argument_port(back, position)->is_useful;
}

/* The backward loop carries the tape, the gradient of each active value, and the invariants. An
 * invariant is its own result, so its gradient adds up over the iterations. */
typedef struct carried {
    td_edge_list seeds, invariants;                 /* as the functions take them */
    td_edge_list initial_seeds, initial_invariants; /* as the loop does */
} carried;

static td_status seed_loop(td_differentiation *state, const td_call_gradient *call, reversal *back,
                           td_node *twin, carried *values) {
    td_emitter *emitter = &state->emitter;
    for (size_t i = 0; i < back->outline->feeds.count; i++) {
        td_edge argument = back->outline->feeds.items[i], last = {twin, (int)i};
        if (td_is_invariant(back->outline, i)) {
            td_emitter_append(emitter, &values->invariants, argument);
            td_emitter_append(emitter, &values->initial_invariants, last);
        }
        if (is_active(back, i)) {
            td_edge like = td_edge_type(argument).is_resource ? call->node->inputs[i] : last;
            td_edge seed = td_emitter_placeholder(emitter, td_edge_type(argument).dtype);
            td_emitter_append(emitter, &values->seeds, seed);
            td_emitter_append(emitter, &values->initial_seeds,
                              call->upstream[i].node ? call->upstream[i]
                                                     : td_emitter_zeros(emitter, like));
            TD_TRY(td_backward_seed(&back->part, back->outline->fetches.items[i], seed));
        }
    }
    return td_error_raise(&emitter->error);
}

static td_status emit_loop(td_differentiation *state, const td_call_gradient *call,
                           const reversal *back, td_node *twin, const carried *values) {
    td_emitter *emitter = &state->emitter;
    size_t count = call->node->input_count;
    td_edge_list gradients = {0};
    for (size_t i = 0; i < count; i++) {
        if (is_active(back, i)) {
            td_emitter_append(emitter, &gradients, total_or_zeros(state, back, i));
        }
    }
    td_edge tape = td_emitter_placeholder(emitter, TD_RESOURCE);
    td_edges invariants = td_edges_of(values->invariants), record, results;
    td_edges given = td_emitter_join(emitter, td_edges_of(values->seeds), invariants);
    TD_TRY(td_record_of(state, back->study, true, &record));
    TD_TRY(emit_replay(state, back->study, tape, record, given, td_edges_of(gradients), &results));

    td_edges arguments = td_emitter_join(emitter, TD_EDGES(tape), given);
    td_edge has_records = td_emit(&emitter->gradient, "_TapeHasRecords", tape);
    td_attr cond = td_emitter_function(emitter, (td_ends){arguments, TD_EDGES(has_records)});
    td_attr body = td_emitter_function(
        emitter, (td_ends){arguments, td_emitter_join(emitter, results, invariants)});
    td_edges initial = td_emitter_join(emitter, td_edges_of(values->initial_seeds),
                                       td_edges_of(values->initial_invariants));
    td_edge output = td_emit_with(&emitter->gradient, "While",
                                  td_emitter_join(emitter, TD_EDGES({twin, (int)count}), initial),
                                  TD_ATTRS({"cond", cond}, {"body", body}));
    for (size_t i = 0; i < count; i++) {
        if (is_active(back, i)) {
            output.index++;
            call->results[i] = output;
        }
    }
    return TD_OK;
}

static td_status reverse_loop(td_differentiation *state, const td_call_gradient *call,
                              reversal *back, td_node *twin) {
    TD_TRY(reversal_init(back, state, td_node_function(call->node, TD_LOOP_BODY)));
    find_active(call, back);
    carried values = {0};
    TD_TRY(seed_loop(state, call, back, twin, &values));
    TD_TRY(td_backward_pass(state, &back->part));
    return emit_loop(state, call, back, twin, &values);
}

td_status td_differentiate_call(td_differentiation *state, const td_call_gradient *call) {
    const td_node *hidden;
    TD_TRY(td_find_hidden_x(state, call->node, &hidden));
    if (hidden) {
        return td_fail(TD_UNIMPLEMENTED,
                       "there is none for \"%s\", which is updated inside, or is used there "
                       "without being an argument",
                       hidden->name);
    }
    if (call->node->stands_for) {
        return td_fail(TD_UNIMPLEMENTED, "the gradient of a loop has no gradient of its own");
    }
    td_node *twin;
    TD_TRY(td_twin_of(state, call->node, &twin));
    if (td_node_flow(call->node) != TD_FLOW_WHILE) {
        return differentiate_choice(state, call, twin);
    }
    reversal back = {0};
    td_status status = reverse_loop(state, call, &back, twin);
    td_part_deinit(&back.part);
    return status;
}
