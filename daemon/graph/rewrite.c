#include "daemon/graph/rewrite.h"

#include "proto/base/error.h"

#include <stdio.h>
#include <string.h>

td_status td_rewriter_init(td_rewriter *state, td_plan *plan, const td_registry *registry,
                           size_t spare_slots) {
    uint32_t *uses = td_scratch_array(&plan->scratch, plan->slot_count + spare_slots, sizeof *uses);
    if (!uses) {
        return td_out_of_memory();
    }
    plan->uses = memcpy(uses, plan->uses, plan->slot_count * sizeof *uses);
    state->registry = registry;
    return td_plan_facts_init(&state->facts, plan, spare_slots);
}

td_status td_rewriter_finish(const td_rewriter *state) {
    td_plan *plan = state->facts.plan;
    const td_step_facts *first = state->facts.steps, *end = first + plan->step_count;
    size_t count = 0;
    for (const td_step_facts *facts = first; facts < end; facts++) {
        count += (facts->added_before != NULL) + !facts->is_dropped;
    }
    if (count > plan->step_count &&
        !(plan->steps = td_scratch_array(&plan->scratch, count, sizeof *plan->steps))) {
        plan->step_count = 0;
        return td_out_of_memory();
    }
    plan->step_count = 0;
    for (const td_step_facts *facts = first; facts < end; facts++) {
        td_step *kept[] = {facts->added_before, facts->is_dropped ? NULL : facts->step};
        for (size_t i = 0; i < TD_LENGTH(kept); i++) {
            if (kept[i]) {
                kept[i]->index = plan->step_count;
                plan->steps[plan->step_count++] = kept[i];
            }
        }
    }
    return TD_OK;
}

void td_rewriter_deinit(td_rewriter *state) {
    td_plan_facts_deinit(&state->facts);
}

static void count_uses(td_plan *plan, const td_step *step, int change) {
    for (int i = 0; i < step->binding->input_count; i++) {
        if (!step->inputs[i].constant) {
            plan->uses[step->inputs[i].slot] += change;
        }
    }
}

/* Those of the op's attributes that are given, or that `old` has. */
static td_attrs choose_attrs(const td_signature *signature, td_attrs given, const td_binding *old,
                             td_named_attr *room) {
    size_t count = 0;
    for (int i = 0; i < signature->attr_count; i++) {
        const char *name = signature->attrs[i].name;
        const td_attr *attr = td_binding_attr(old, name);
        for (size_t k = 0; k < given.count; k++) {
            attr = strcmp(given.items[k].name, name) == 0 ? &given.items[k].value : attr;
        }
        if (attr) {
            room[count++] = (td_named_attr){name, *attr};
        }
    }
    return (td_attrs){room, count};
}

td_status td_rewrite(const td_rewriter *state, td_step *step, const char *op, td_attrs attrs,
                     const td_new_input *inputs, size_t input_count) {
    td_plan *plan = state->facts.plan;
    const td_signature *signature = td_registry_find(state->registry, op);
    td_named_attr *room = td_scratch_array(&plan->scratch, signature->attr_count, sizeof *room);
    td_argument *types = td_scratch_array(&plan->scratch, input_count, sizeof *types);
    td_operand *operands = td_scratch_array(&plan->scratch, input_count, sizeof *operands);
    td_binding *binding = td_scratch_allocate(&plan->scratch, sizeof *binding);
    if (!room || !types || !operands || !binding) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < input_count; i++) {
        types[i] = inputs[i].type;
        operands[i] = inputs[i].operand;
    }
    TD_TRY(td_bind(signature, choose_attrs(signature, attrs, step->binding, room), types,
                   input_count, &plan->scratch, binding));
    count_uses(plan, step, -1);
    step->binding = binding;
    step->inputs = operands;
    count_uses(plan, step, 1);
    plan->most_inputs = input_count > plan->most_inputs ? input_count : plan->most_inputs;
    return TD_OK;
}

void td_rewrite_outputs(const td_rewriter *state, td_step *step) {
    td_plan *plan = state->facts.plan;
    step->first_output = (uint32_t)plan->slot_count;
    plan->slot_count += step->binding->output_count;
}

td_status td_rewrite_name(const td_rewriter *state, td_step *step, const char *first,
                          const char *second) {
    size_t size = strlen(first) + strlen(second) + sizeof "+";
    char *name = td_scratch_allocate(&state->facts.plan->scratch, size);
    if (!name) {
        return td_out_of_memory();
    }
    snprintf(name, size, "%s+%s", first, second);
    step->name = name;
    return TD_OK;
}

td_status td_rewrite_drop(const td_rewriter *state, td_step_facts *dropped, td_step *heir) {
    td_plan *plan = state->facts.plan;
    const td_step *step = dropped->step;
    size_t count = heir->control_count + step->control_count;
    td_step **controls = td_scratch_array(&plan->scratch, count, sizeof *controls);
    if (!controls) {
        return td_out_of_memory();
    }
    memcpy(mempcpy(controls, heir->controls, heir->control_count * sizeof *controls),
           step->controls, step->control_count * sizeof *controls);
    heir->controls = controls;
    heir->control_count = count;
    count_uses(plan, step, -1);
    dropped->is_dropped = true;
    return TD_OK;
}

td_status td_rewrite_add(const td_rewriter *state, td_step *step, td_step **out_added) {
    td_plan *plan = state->facts.plan;
    td_step *added = td_scratch_allocate(&plan->scratch, sizeof *added);
    td_step **controls =
        td_scratch_array(&plan->scratch, td_predecessor_count(step), sizeof *controls);
    if (!added || !controls) {
        return td_out_of_memory();
    }
    *added = *step;
    added->serves = step;
    added->is_target = false;
    added->controls = controls;
    added->control_count = 0;
    for (size_t i = 0; i < td_predecessor_count(step); i++) {
        td_step_facts *before = td_predecessor(&state->facts, step, i);
        if (before) {
            before->is_awaited = true;
            controls[added->control_count++] = before->step;
        }
    }
    count_uses(plan, added, 1);
    state->facts.steps[step->index].added_before = *out_added = added;
    return TD_OK;
}
