/* One sweep in the plan's order. A cluster of steps is open while nothing outside it has depended
 * on it, so all of it can still move down to the next step that takes one of its results. */
#include "daemon/graph/group.h"

#include "kernels/placement.h"
#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

/* By a step's index. The counts and flags of a cluster are those of its last step. */
typedef struct member {
    td_step *step;
    struct member *later; /* in its cluster; NULL for the last */
    size_t place;         /* the index of that last step, once the sweep is over */
    int step_count;       /* 0 for a step that cannot be fused */
    int input_count;      /* at most: an input counts each time that it is taken */
    bool is_closed;
} member;

typedef struct sweep {
    td_plan *plan;
    member *members;
    member **producers; /* by slot; NULL for a feed */
    size_t first_open;  /* the steps before this precede a write to a variable */
} sweep;

static bool has_plain_dtypes(const td_argument *arguments, int count) {
    bool has = true;
    for (int i = 0; has && i < count; i++) {
        has = td_dtype_in(arguments[i].dtype, TD_REALS | TD_DTYPE_BIT(TD_BOOL));
    }
    return has;
}

static bool find_rule(const td_step *step, td_element_rule *out_rule) {
    const td_binding *binding = step->binding;
    const td_op *op = binding->signature->op;
    *out_rule = (td_element_rule){0};
    return op->rule && td_suits_device(binding, step->node->device) &&
           (step->node->device->host || !binding->signature->writes_variables) &&
           binding->input_count <= TD_FUSED_OPERANDS &&
           has_plain_dtypes(binding->inputs, binding->input_count) &&
           has_plain_dtypes(binding->outputs, binding->output_count) && op->rule(binding, out_rule);
}

static member *cluster_of(member *step) {
    while (step && step->later) {
        step = step->later;
    }
    return step;
}

static member *source_of(const sweep *state, td_operand operand) {
    return operand.constant ? NULL : cluster_of(state->producers[operand.slot]);
}

static bool can_join(const sweep *state, const member *source, const member *current) {
    return current->step_count > 0 && source->step_count > 0 && !source->is_closed &&
           source->step->index >= state->first_open &&
           source->step->node->device == current->step->node->device &&
           source->step_count + current->step_count <= TD_FUSED_STEPS &&
           source->input_count + current->input_count - 1 <= TD_FUSED_INPUTS;
}

static void visit(sweep *state, member *current) {
    const td_step *step = current->step;
    if (find_rule(step, &(td_element_rule){0})) {
        current->step_count = 1;
        current->input_count = step->binding->input_count;
    }
    for (size_t i = 0; i < step->control_count; i++) {
        cluster_of(&state->members[step->controls[i]->index])->is_closed = true;
    }
    for (int i = 0; i < step->binding->input_count; i++) {
        member *source = source_of(state, step->inputs[i]);
        if (source == current) {
            current->input_count--;
        } else if (source && can_join(state, source, current)) {
            source->later = current;
            current->step_count += source->step_count;
            current->input_count += source->input_count - 1;
        } else if (source) {
            source->is_closed = true;
        }
    }
    for (int i = 0; i < step->binding->output_count; i++) {
        state->producers[step->first_output + i] = current;
    }
    if (td_step_may_write(step)) {
        state->first_open = step->index + 1;
    }
}

/* ---- Describing a cluster ---- */

/* The recipe's number for an operand of step `index`. Counts the use in `inner_uses` if it is of a
 * member's result. */
static int number_operand(td_group *group, td_step *const *steps, int index, int input,
                          uint32_t *inner_uses) {
    td_operand operand = steps[index]->inputs[input];
    const td_argument *argument = &steps[index]->binding->inputs[input];
    for (int i = 0; !operand.constant && i < index; i++) {
        if (steps[i]->first_output == operand.slot) {
            inner_uses[i]++;
            return TD_FUSED_INPUTS + i;
        }
    }
    td_recipe *recipe = &group->fusion.recipe;
    int number = argument->use == TD_USE_VALUE ? 0 : recipe->input_count;
    int variable = steps[index]->binding->signature->writes_variables && input > 0
                       ? recipe->steps[index].operands[0]
                       : -1;
    while (number < recipe->input_count &&
           (number == variable || group->inputs[number].constant != operand.constant ||
            group->inputs[number].slot != operand.slot ||
            recipe->input_dtypes[number] != argument->dtype)) {
        number++;
    }
    recipe->input_count += number == recipe->input_count;
    recipe->input_dtypes[number] = argument->dtype;
    group->inputs[number] = operand;
    group->uses[number]++;
    return number;
}

static void write_recipe(const td_plan *plan, td_group *group, td_step *const *steps, int count) {
    td_recipe *recipe = &group->fusion.recipe;
    uint32_t inner_uses[TD_FUSED_STEPS] = {0};
    recipe->step_count = count;
    for (int i = 0; i < count; i++) {
        const td_binding *binding = group->fusion.bindings[i] = steps[i]->binding;
        td_recipe_step *step = &recipe->steps[i];
        find_rule(steps[i], &step->rule);
        step->dtype = (binding->output_count ? binding->outputs : binding->inputs)->dtype;
        step->operand_count = binding->input_count;
        for (int input = 0; input < binding->input_count; input++) {
            step->operands[input] = number_operand(group, steps, i, input, inner_uses);
        }
    }
    for (int i = 0; i < count; i++) {
        recipe->steps[i].is_output = steps[i]->binding->signature->writes_variables ||
                                     plan->uses[steps[i]->first_output] > inner_uses[i];
        if (recipe->steps[i].is_output) {
            group->outputs[group->output_count++] = (td_group_output){
                steps[i]->first_output, inner_uses[i], steps[i]->binding->output_count > 0};
        }
        group->has_controls |= steps[i]->control_count > 0;
    }
    td_fusion_prepare(&group->fusion);
}

static char *join_names(td_scratch *scratch, td_step *const *steps, int count) {
    size_t size = 1;
    for (int i = 0; i < count; i++) {
        size += strlen(steps[i]->name) + 1;
    }
    char *name = td_scratch_allocate(scratch, size), *end = name;
    for (int i = 0; name && i < count; i++) {
        end = stpcpy(stpcpy(end, i ? "+" : ""), steps[i]->name);
    }
    return name;
}

static td_status add_group(td_plan *plan, td_step *const *steps, int count) {
    static const td_op op = {"_Fused"};
    static const td_signature signature = {&op};
    static const td_binding binding = {&signature};
    td_group *group = td_scratch_allocate(&plan->scratch, sizeof *group);
    char *name = join_names(&plan->scratch, steps, count);
    if (!group || !name) {
        return td_out_of_memory();
    }
    *group = (td_group){{steps[count - 1]->node, name, &binding}};
    write_recipe(plan, group, steps, count);
    steps[0]->group = group;
    return TD_OK;
}

/* ---- The pass ---- */

static int compare_places(const void *left, const void *right) {
    const member *a = left, *b = right;
    if (a->place != b->place) {
        return a->place < b->place ? -1 : 1;
    }
    return a->step->index < b->step->index ? -1 : 1;
}

static td_status group_steps(sweep *state) {
    td_plan *plan = state->plan;
    member *members = state->members;
    for (size_t i = 0; i < plan->step_count; i++) {
        members[i].step = plan->steps[i];
        visit(state, &members[i]);
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        members[i].place = cluster_of(&members[i])->step->index;
    }
    qsort(members, plan->step_count, sizeof *members, compare_places);
    for (size_t i = 0; i < plan->step_count; i++) {
        plan->steps[i] = members[i].step;
        plan->steps[i]->index = i;
        int count = members[i].step_count;
        if (!members[i].later && count > 1) {
            TD_TRY(add_group(plan, &plan->steps[i + 1 - count], count));
        }
    }
    return TD_OK;
}

td_status td_group_steps(td_plan *plan) {
    size_t candidates = 0;
    for (size_t i = 0; candidates < 2 && i < plan->step_count; i++) {
        candidates += plan->steps[i]->binding->signature->op->rule != NULL;
    }
    if (candidates < 2) {
        return TD_OK;
    }
    sweep state = {plan, calloc(plan->step_count, sizeof *state.members),
                   calloc(plan->slot_count + 1, sizeof *state.producers)};
    td_status status = state.members && state.producers ? group_steps(&state) : td_out_of_memory();
    free(state.members);
    free(state.producers);
    return status;
}
