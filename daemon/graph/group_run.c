#include "daemon/graph/group_run.h"

#include "daemon/graph/group.h"

#include <string.h>

/* Whether all its members are next, which in a partial run they need not be, and have no dead
 * control input and nothing to wait for. */
static bool is_due(const td_activation *activation, const td_group *group) {
    const td_agenda *agenda = &activation->agenda;
    td_step *const *members = agenda->steps + agenda->next_step;
    size_t count = group->fusion.recipe.step_count;
    bool due = !activation->frame->stations[0].has_inputs &&
               count <= agenda->step_count - agenda->next_step &&
               members[count - 1]->index == members[0]->index + count - 1;
    bool is_free = !group->has_controls && activation->frame->postponed_count == 0;
    for (size_t i = 0; due && !is_free && i < count; i++) {
        due = !td_frame_must_postpone(activation->frame, members[i]);
        for (size_t control = 0; control < members[i]->control_count; control++) {
            due &= !activation->frame->is_dead[members[i]->controls[control]->index];
        }
    }
    return due;
}

/* Whether nothing else needs an input, so that the group may take it from its slot. */
static bool is_spent(const td_frame *frame, const td_group *group, int input) {
    td_operand operand = group->inputs[input];
    return !operand.constant && frame->uses_left[operand.slot] == group->uses[input];
}

/* Leaves the frame as the members would have, but for slots that only they use. Takes the outputs.
 */
static void pass_members(td_activation *activation, const td_group *group, td_value *outputs) {
    td_frame *frame = activation->frame;
    td_agenda *agenda = &activation->agenda;
    const td_recipe *recipe = &group->fusion.recipe;
    memset(&frame->is_dead[agenda->steps[agenda->next_step]->index], false, recipe->step_count);
    agenda->next_step += recipe->step_count;
    for (int i = 0; i < recipe->input_count; i++) {
        td_operand operand = group->inputs[i];
        if (!operand.constant && (frame->uses_left[operand.slot] -= group->uses[i]) == 0 &&
            !td_value_is_empty(&frame->slots[operand.slot])) {
            td_value_deinit(&frame->slots[operand.slot]);
        }
    }
    for (int i = 0; i < group->output_count; i++) {
        const td_group_output *output = &group->outputs[i];
        if (output->exists && (frame->uses_left[output->slot] -= output->uses) > 0) {
            frame->slots[output->slot] = outputs[i];
        } else {
            td_value_deinit(&outputs[i]);
        }
    }
}

td_status td_group_run(td_execution *execution, td_activation *activation, const td_group *group,
                       bool *out_has_run) {
    *out_has_run = false;
    if (!is_due(activation, group)) {
        return TD_OK;
    }
    td_frame *frame = activation->frame;
    td_value inputs[TD_FUSED_INPUTS], outputs[TD_FUSED_STEPS];
    td_kernel kernel = {.device = group->whole.node->device,
                        .inputs = inputs,
                        .outputs = memset(outputs, 0, group->output_count * sizeof *outputs),
                        .input_count = group->fusion.recipe.input_count,
                        .output_count = group->output_count,
                        .cancel = execution->cancel,
                        .scope = &execution->scope};
    for (int i = 0; i < kernel.input_count; i++) {
        td_operand operand = group->inputs[i];
        if (is_spent(frame, group, i)) {
            inputs[i] = td_value_take(&frame->slots[operand.slot]);
        } else {
            inputs[i] =
                td_value_share(operand.constant ? operand.constant : &frame->slots[operand.slot]);
        }
    }
    int64_t start = td_execution_is_observed(execution) ? td_now() : 0;
    td_status status = td_fusion_run(&group->fusion, &kernel, execution->scope.budget, out_has_run);
    for (int i = 0; i < kernel.input_count; i++) {
        if (!*out_has_run && is_spent(frame, group, i)) {
            frame->slots[group->inputs[i].slot] = inputs[i];
        } else {
            td_value_deinit(&inputs[i]);
        }
    }
    if (*out_has_run) {
        td_execution_mark_busy(execution, kernel.device);
        status = td_execution_observe(execution, &group->whole, &kernel, start);
        pass_members(activation, group, outputs);
        td_copies_prune(execution->scope.copies);
    }
    return td_annotate(status, "nodes \"%.200s\"", group->whole.name);
}
