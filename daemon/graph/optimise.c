/* Fusion, and the order of steps. */
#include "daemon/graph/optimise.h"

#include "proto/base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What the passes know about a step, by its index. */
typedef struct step_facts {
    td_step *step;
    size_t level;       /* the most variable writes on a path that leads to it */
    bool is_awaited;    /* by a control dependency */
    bool gives_ref;     /* its outputs may be refs when it runs */
    bool leads_to_read; /* it reads a variable, or leads to any step that does */
    bool is_early;      /* it only reads variables, or leads to a step of its level that does */
    bool is_fused_away;
} step_facts;

typedef struct optimiser {
    td_plan *plan;
    const td_registry *registry;
    step_facts *facts;
    step_facts **producers; /* by slot; NULL for a feed */
} optimiser;

static step_facts *producer_of(const optimiser *state, td_operand operand) {
    return operand.constant ? NULL : state->producers[operand.slot];
}

static size_t predecessor_count(const td_step *step) {
    return step->control_count + step->binding->input_count;
}

/* NULL for a constant or a feed. */
static step_facts *predecessor(const optimiser *state, const td_step *step, size_t index) {
    return index < step->control_count
               ? &state->facts[step->controls[index]->index]
               : producer_of(state, step->inputs[index - step->control_count]);
}

static bool takes_ref(const optimiser *state, const td_step *step) {
    for (int i = 0; i < step->binding->input_count; i++) {
        const step_facts *source = producer_of(state, step->inputs[i]);
        if (source && source->gives_ref) {
            return true;
        }
    }
    return false;
}

static void gather_facts(const optimiser *state) {
    for (size_t i = 0; i < state->plan->step_count; i++) {
        td_step *step = state->plan->steps[i];
        const td_binding *binding = step->binding;
        bool forwards = binding->signature->op->flags & TD_OP_FORWARDS_REF;
        state->facts[i].step = step;
        state->facts[i].gives_ref =
            forwards ? takes_ref(state, step) : binding->output_count && binding->outputs[0].is_ref;
        for (int output = 0; output < binding->output_count; output++) {
            state->producers[step->first_output + output] = &state->facts[i];
        }
        for (size_t control = 0; control < step->control_count; control++) {
            state->facts[step->controls[control]->index].is_awaited = true;
        }
    }
}

/* ---- Fusion ---- */

/* A consumer with two inputs, of which `input` comes from `producer`. The fused op takes the other
 * one, then the producer's inputs, and has the producer's attributes. */
typedef struct fusion {
    const char *consumer, *producer, *fused;
    int input;
} fusion;

static const fusion fusions[] = {
    {"AssignAdd", "MatMul", "_MatMulAccumulate", 1},
    {"AssignAddVariableOp", "MatMul", "_ResourceMatMulAccumulate", 1},
    {"AddV2", "MatMul", "_MatMulAdd", 1},
    {"AddV2", "MatMul", "_MatMulAdd", 0},
    {"Add", "MatMul", "_MatMulAdd", 1},
    {"Add", "MatMul", "_MatMulAdd", 0},
};

static td_status bind_fused(td_plan *plan, const td_signature *fused, td_argument other,
 const td_step *producer, td_binding *out_binding) {
    const td_binding *source = producer->binding;
    size_t attr_count = source->signature->attr_count, input_count = 1 + source->input_count;
    td_named_attr *attrs = td_scratch_array(&plan->scratch, attr_count, sizeof *attrs);
    td_argument *types = td_scratch_array(&plan->scratch, input_count, sizeof *types);
    if (!attrs || !types) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < attr_count; i++) {
        attrs[i] = (td_named_attr){source->signature->attrs[i].name, source->attrs[i]};
    }
    types[0] = other;
    memcpy(types + 1, source->inputs, source->input_count * sizeof *types);
    return td_bind(fused, (td_attrs){attrs, attr_count}, types, input_count, &plan->scratch,
                   out_binding);
}

static td_status fuse(td_plan *plan, const td_signature *fused, td_step *consumer, int other,
                      const td_step *producer) {
    size_t input_count = 1 + producer->binding->input_count;
    size_t control_count = consumer->control_count + producer->control_count;
    size_t name_size = strlen(producer->name) + strlen(consumer->name) + sizeof "+";
    td_binding *binding = td_scratch_allocate(&plan->scratch, sizeof *binding);
    td_operand *inputs = td_scratch_array(&plan->scratch, input_count, sizeof *inputs);
    td_step **controls = td_scratch_array(&plan->scratch, control_count, sizeof *controls);
    char *name = td_scratch_allocate(&plan->scratch, name_size);
    if (!binding || !inputs || !controls || !name) {
        return td_out_of_memory();
    }
    TD_TRY(bind_fused(plan, fused, consumer->binding->inputs[other], producer, binding));
    inputs[0] = consumer->inputs[other];
    memcpy(inputs + 1, producer->inputs, (input_count - 1) * sizeof *inputs);
    memcpy(mempcpy(controls, consumer->controls, consumer->control_count * sizeof *controls),
           producer->controls, producer->control_count * sizeof *controls);
    snprintf(name, name_size, "%s+%s", producer->name, consumer->name);
    plan->uses[producer->first_output] = 0;
    plan->most_inputs = input_count > plan->most_inputs ? input_count : plan->most_inputs;
    *consumer = (td_step){consumer->node,         name,     binding,       inputs,
                        consumer->first_output, controls, control_count, consumer->index};
    return TD_OK;
}

static bool is_op(const td_step *step, const char *name) {
    return strcmp(step->binding->signature->op->name, name) == 0;
}

/* Whether its work can wait for its consumer's turn. A ref might have changed by then. */
static bool can_defer(const optimiser *state, const step_facts *producer, const td_step *consumer) {
    const td_step *step = producer->step;
    return state->plan->uses[step->first_output] == 1 && !producer->is_awaited &&
           step->node->device == consumer->node->device && !takes_ref(state, step);
}

static td_status try_fusion(const optimiser *state, const fusion *rule, td_step *step) {
    step_facts *producer =
        is_op(step, rule->consumer) ? producer_of(state, step->inputs[rule->input]) : NULL;
    if (!producer || !is_op(producer->step, rule->producer) || !can_defer(state, producer, step)) {
        return TD_OK;
    }
    const td_signature *fused = td_registry_find(state->registry, rule->fused);
    if (!fused->op->run[step->node->device->backend]) {
        return TD_OK;
    }
    producer->is_fused_away = true;
    return fuse(state->plan, fused, step, 1 - rule->input, producer->step);
}

static td_status fuse_all(const optimiser *state) {
    for (size_t i = 0; i < state->plan->step_count; i++) {
        for (size_t rule = 0; rule < TD_LENGTH(fusions); rule++) {
            TD_TRY(try_fusion(state, &fusions[rule], state->plan->steps[i]));
        }
    }
    return TD_OK;
}

/* ---- Order ---- */

static bool writes(const step_facts *facts) {
    return td_step_may_write(facts->step);
}

/* A variable that it updates does not count. */
static bool reads(const optimiser *state, const td_step *step) {
    for (int i = 0; i < step->binding->input_count; i++) {
        const td_argument *argument = &step->binding->inputs[i];
        const step_facts *source = producer_of(state, step->inputs[i]);
        bool is_lent = td_step_calls(step) && td_argument_dtype(argument) == TD_RESOURCE;
        if (argument->use == TD_USE_VALUE ? is_lent || (source && source->gives_ref)
                                          : !td_argument_is_written(argument)) {
            return true;
        }
    }
    return false;
}

static void find_levels(const optimiser *state) {
    for (step_facts *facts = state->facts; facts < state->facts + state->plan->step_count;
         facts++) {
        for (size_t i = 0; i < predecessor_count(facts->step); i++) {
            const step_facts *before = predecessor(state, facts->step, i);
            if (before && before->level + writes(before) > facts->level) {
                facts->level = before->level + writes(before);
            }
        }
    }
}

static void find_early_steps(const optimiser *state) {
    for (size_t index = state->plan->step_count; index-- > 0;) {
        step_facts *facts = &state->facts[index];
        const td_step *step = facts->step;
        if (reads(state, step)) {
            facts->leads_to_read = true;
            facts->is_early |= !writes(facts);
        }
        for (size_t i = 0; facts->leads_to_read && i < predecessor_count(step); i++) {
            step_facts *before = predecessor(state, step, i);
            if (before) {
                before->leads_to_read = true;
                before->is_early |= facts->is_early && before->level == facts->level;
            }
        }
    }
}

/* Every dependency leads to an equal or later place in this order. What is not early keeps its
 * depth-first place, just before its use, so large temporaries are alive one at a time. */
static int compare_steps(const void *left, const void *right) {
    const step_facts *a = left, *b = right;
    if (a->leads_to_read != b->leads_to_read) {
        return a->leads_to_read ? -1 : 1;
    }
    if (a->level != b->level) {
        return a->level < b->level ? -1 : 1;
    }
    if (a->is_early != b->is_early) {
        return a->is_early ? -1 : 1;
    }
    return a->step->index < b->step->index ? -1 : 1;
}

static void reorder(const optimiser *state) {
    td_plan *plan = state->plan;
    find_levels(state);
    find_early_steps(state);
    qsort(state->facts, plan->step_count, sizeof *state->facts, compare_steps);
    size_t count = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        if (!state->facts[i].is_fused_away) {
            state->facts[i].step->index = count;
            plan->steps[count++] = state->facts[i].step;
        }
    }
    plan->step_count = count;
}

td_status td_optimise(td_plan *plan, const td_registry *registry) {
    optimiser state = {plan, registry, calloc(plan->step_count + 1, sizeof *state.facts),
                       calloc(plan->slot_count + 1, sizeof *state.producers)};
    td_status status = state.facts && state.producers ? TD_OK : td_out_of_memory();
    if (status == TD_OK) {
        gather_facts(&state);
        status = fuse_all(&state);
    }
    if (status == TD_OK) {
        reorder(&state);
    }
    free(state.facts);
    free(state.producers);
    return status;
}
