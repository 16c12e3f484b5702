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
 * one, then the producer's inputs, and has the producer's attributes.
 *
 * TensorFlow's optimizers gate gradients: other nodes wait for the producer, and its result goes
 * through an Identity that waits for them. A rule with a `check` fuses those too. That op is left
 * for the others to wait for: it fails where the producer would, and computes nothing. */
typedef struct fusion {
    const char *consumer, *producer, *fused;
    int input;
    const char *check;
} fusion;

static const fusion fusions[] = {
    {"AssignAdd", "MatMul", "_MatMulAccumulate", 1},
    {"AssignAddVariableOp", "MatMul", "_ResourceMatMulAccumulate", 1},
    {"AddV2", "MatMul", "_MatMulAdd", 1, "_MatMulCheck"},
    {"AddV2", "MatMul", "_MatMulAdd", 0, "_MatMulCheck"},
    {"Add", "MatMul", "_MatMulAdd", 1, "_MatMulCheck"},
    {"Add", "MatMul", "_MatMulAdd", 0, "_MatMulCheck"},
    {"AddN", "MatMul", "_MatMulAddN", 1, "_MatMulCheck"},
    {"AddN", "MatMul", "_MatMulAddN", 0, "_MatMulCheck"},
};

/* Binds `op` to the attributes and inputs of `source`, after the input `first` if there is one. */
static td_status bind_like(const optimiser *state, const char *op, const td_argument *first,
                           const td_binding *source, const td_binding **out_binding) {
    td_scratch *scratch = &state->plan->scratch;
    size_t attr_count = source->signature->attr_count, count = source->input_count + !!first;
    td_named_attr *attrs = td_scratch_array(scratch, attr_count, sizeof *attrs);
    td_argument *types = td_scratch_array(scratch, count, sizeof *types);
    td_binding *binding = td_scratch_allocate(scratch, sizeof *binding);
    if (!attrs || !types || !binding) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < attr_count; i++) {
        attrs[i] = (td_named_attr){source->signature->attrs[i].name, source->attrs[i]};
    }
    if (first) {
        types[0] = *first;
    }
    memcpy(types + !!first, source->inputs, source->input_count * sizeof *types);
    *out_binding = binding;
    return td_bind(td_registry_find(state->registry, op), (td_attrs){attrs, attr_count}, types,
                   count, scratch, binding);
}

/* The consumer no longer uses the result of `step`, and waits for what that did. */
static td_status bypass(td_plan *plan, td_step *consumer, const td_step *step) {
    size_t count = consumer->control_count + step->control_count;
    td_step **controls = td_scratch_array(&plan->scratch, count, sizeof *controls);
    if (!controls) {
        return td_out_of_memory();
    }
    memcpy(mempcpy(controls, consumer->controls, consumer->control_count * sizeof *controls),
           step->controls, step->control_count * sizeof *controls);
    consumer->controls = controls;
    consumer->control_count = count;
    plan->uses[step->first_output] = 0;
    return TD_OK;
}

static td_status fuse(const optimiser *state, const fusion *rule, td_step *consumer,
                      const td_step *producer) {
    td_plan *plan = state->plan;
    int other = 1 - rule->input;
    size_t input_count = 1 + producer->binding->input_count;
    size_t name_size = strlen(producer->name) + strlen(consumer->name) + sizeof "+";
    td_operand *inputs = td_scratch_array(&plan->scratch, input_count, sizeof *inputs);
    char *name = td_scratch_allocate(&plan->scratch, name_size);
    if (!inputs || !name) {
        return td_out_of_memory();
    }
    inputs[0] = consumer->inputs[other];
    memcpy(inputs + 1, producer->inputs, (input_count - 1) * sizeof *inputs);
    snprintf(name, name_size, "%s+%s", producer->name, consumer->name);
    consumer->inputs = inputs;
    consumer->name = name;
    plan->most_inputs = input_count > plan->most_inputs ? input_count : plan->most_inputs;
    TD_TRY(bind_like(state, rule->fused, &consumer->binding->inputs[other], producer->binding,
                     &consumer->binding));
    return bypass(plan, consumer, producer);
}

static td_status reduce_to_check(const optimiser *state, const fusion *rule, td_step *producer) {
    for (int i = 0; i < producer->binding->input_count; i++) {
        if (!producer->inputs[i].constant) {
            state->plan->uses[producer->inputs[i].slot]++;
        }
    }
    return bind_like(state, rule->check, NULL, producer->binding, &producer->binding);
}

static bool is_op(const td_step *step, const char *name) {
    return strcmp(step->binding->signature->op->name, name) == 0;
}

/* The step that makes `operand`, if it is an `op` whose work can wait for its consumer's turn. A
 * ref might have changed by then. */
static step_facts *deferrable(const optimiser *state, td_operand operand, const char *op,
                              const td_step *consumer) {
    step_facts *facts = producer_of(state, operand);
    bool can_wait = facts && is_op(facts->step, op) && state->plan->uses[operand.slot] == 1 &&
                    facts->step->node->device == consumer->node->device &&
                    !takes_ref(state, facts->step);
    return can_wait ? facts : NULL;
}

static td_status try_fusion(const optimiser *state, const fusion *rule, td_step *step) {
    if (step->binding->input_count != 2 || !is_op(step, rule->consumer) ||
        !td_registry_find(state->registry, rule->fused)->op->run[step->node->device->backend]) {
        return TD_OK;
    }
    td_operand operand = step->inputs[rule->input];
    step_facts *gate = rule->check ? deferrable(state, operand, "Identity", step) : NULL;
    step_facts *producer =
        deferrable(state, gate ? gate->step->inputs[0] : operand, rule->producer, step);
    if (!producer || (gate && gate->is_awaited) || (producer->is_awaited && !rule->check)) {
        return TD_OK;
    }
    if (gate) {
        gate->is_fused_away = true;
        TD_TRY(bypass(state->plan, step, gate->step));
    }
    TD_TRY(fuse(state, rule, step, producer->step));
    producer->is_fused_away = !producer->is_awaited;
    return producer->is_awaited ? reduce_to_check(state, rule, producer->step) : TD_OK;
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
