#include "daemon/graph/execution.h"

#include "daemon/graph/group.h"
#include "daemon/graph/plan_cache.h"
#include "handles/variable.h"
#include "kernels/invoke.h"

#include <string.h>

/* In nanoseconds: what a step takes apart from its kernel. */
enum { STEP_COST = 60 };

td_status td_execution_init(td_execution *execution, td_program *program,
                            const td_plan_request *request, td_holder *holder,
                            const td_cancel *cancel, bool may_block) {
    td_plan *plan;
    TD_TRY(td_plan_cache_get(program, request, may_block, &plan));
    td_frame *frame = td_frame_acquire(plan);
    if (!frame) {
        td_plan_release(plan);
        return td_out_of_memory();
    }
    *execution =
        (td_execution){td_program_retain(program),
                       plan,
                       frame,
                       {program->runtime->store, holder, &program->private_names, program->rules},
                       cancel,
                       {plan->steps, plan->step_count, NULL, plan->fetch_count}};
    return TD_OK;
}

void td_execution_deinit(td_execution *execution) {
    if (execution->plan) {
        td_scope_deinit(&execution->scope);
        td_frame_return(execution->frame, execution->plan);
        td_plan_release(execution->plan);
        td_program_release(execution->program);
        *execution = (td_execution){0};
    }
}

td_status td_execution_feed(td_execution *execution, size_t feed, td_value *value) {
    td_edge edge = execution->plan->feeds[feed];
    td_value *slot = &execution->frame->slots[feed];
    *slot = td_value_take(value);
    if (edge.node->is_op_unknown) {
        return TD_OK; /* nothing says what it must be, until an op takes it */
    }
    TD_TRY(td_node_check(edge.node));
    if (slot->dtype != td_edge_dtype(edge)) {
        return td_invalid("node \"%s\" is %s, but was fed %s", edge.node->name,
                          td_dtype_name(td_edge_dtype(edge)), td_dtype_name(slot->dtype));
    }
    if (td_node_has_flag(edge.node, TD_OP_MUST_BE_FED)) {
        const td_shape *pattern = td_binding_attr(&edge.node->binding, "shape")->shape;
        if (!td_shape_matches(&slot->shape, pattern)) {
            return td_invalid("placeholder \"%s\" has shape %s, but was fed %s", edge.node->name,
                              td_shape_text(pattern).text, td_shape_text(&slot->shape).text);
        }
    }
    return TD_OK;
}

/* The last use of a slot takes its reference, so that the op may overwrite the value. */
static td_value use(td_frame *frame, td_operand operand) {
    if (operand.constant) {
        return td_value_share(operand.constant);
    }
    td_value *slot = &frame->slots[operand.slot];
    return --frame->uses_left[operand.slot] == 0 ? td_value_take(slot) : td_value_share(slot);
}

/* Whether the step, whose inputs are gathered, lies on a branch that was not taken. */
static bool is_dead(const td_frame *frame, const td_step *step, const td_value *inputs) {
    int dead_inputs = 0;
    for (int i = 0; i < step->binding->input_count; i++) {
        dead_inputs += td_value_is_empty(&inputs[i]);
    }
    if (step->binding->signature->op->flags & TD_OP_MERGES) {
        return dead_inputs == step->binding->input_count;
    }
    bool dead = dead_inputs > 0;
    for (size_t i = 0; i < step->control_count; i++) {
        dead |= frame->is_dead[step->controls[i]->index];
    }
    return dead;
}

static td_device *devices_of(const td_execution *execution) {
    return execution->program->runtime->devices.all;
}

/* A run ends when its work does, so that a GPU's failure is reported to the run that met it. */
static td_status finish_devices(td_execution *execution) {
    for (uint64_t *busy = &execution->busy_devices; *busy; *busy &= *busy - 1) {
        TD_TRY(td_memory_finish(&devices_of(execution)[__builtin_ctzll(*busy)].memory,
                                execution->cancel, execution->scope.may_block));
    }
    return TD_OK;
}

static void mark_busy(td_execution *execution, const td_device *device) {
    if (device->host) {
        execution->busy_devices |= UINT64_C(1) << (device - devices_of(execution));
    }
}

static td_status observe(const td_execution *execution, const td_step *step,
                         const td_kernel *kernel, int64_t start) {
    if (execution->scope.may_block) { /* so that the time is the device's, not that of recording */
        TD_TRY(td_memory_finish(&kernel->device->memory, execution->cancel, true));
    }
    return execution->observer->observe(execution->observer, step, kernel, start, td_now());
}

static td_status invoke(td_execution *execution, const td_step *step, double *budget) {
    td_frame *frame = execution->frame;
    td_station *station = &frame->stations[step->station];
    td_kernel kernel = {.node = step->name,
                        .device = step->node->device,
                        .inputs = station->inputs,
                        .outputs = &frame->slots[step->first_output],
                        .cancel = execution->cancel,
                        .scope = &execution->scope,
                        .counter = &step->node->counter,
                        .resource = &frame->resources[step->index],
                        .waiter = &station->waiter};
    mark_busy(execution, kernel.device);
    int64_t start = execution->observer ? td_now() : 0;
    TD_TRY(td_annotate(td_invoke(&kernel, step->binding, budget), "node \"%s\" (%s)", step->name,
                       step->node->op_name));
    TD_TRY(execution->observer ? observe(execution, step, &kernel, start) : TD_OK);
    for (int i = 0; i < kernel.output_count; i++) {
        if (frame->uses_left[step->first_output + i] == 0) {
            td_value_deinit(&kernel.outputs[i]);
        }
    }
    return TD_OK;
}

static td_status run_step(td_execution *execution, const td_step *step, double *budget) {
    td_frame *frame = execution->frame;
    int input_count = step->binding->input_count;
    td_station *station = &frame->stations[step->station];
    if (!station->has_inputs) {
        for (int i = 0; i < input_count; i++) {
            station->inputs[i] = use(frame, step->inputs[i]);
        }
        station->has_inputs = true;
    }
    if (step->station && !station->waiter.wakeup.call) {
        station->waiter.wakeup = execution->scope.wakeup;
    }
    frame->is_dead[step->index] = is_dead(frame, step, station->inputs);
    if (!frame->is_dead[step->index]) {
        TD_TRY(invoke(execution, step, budget));
    }
    if (step->station) {
        td_waiter_reset(&station->waiter);
    }
    td_values_deinit(station->inputs, input_count);
    td_copies_prune(execution->scope.copies);
    station->has_inputs = false;
    return TD_OK;
}

/* Whether all its members are next, which in a partial run they need not be, and have no dead
 * control input and nothing to wait for. */
static bool is_due(const td_execution *execution, const td_group *group) {
    const td_agenda *agenda = &execution->agenda;
    td_step *const *members = agenda->steps + agenda->next_step;
    size_t count = group->fusion.recipe.step_count;
    bool due = !execution->frame->stations[0].has_inputs &&
               count <= agenda->step_count - agenda->next_step &&
               members[count - 1]->index == members[0]->index + count - 1;
    for (size_t i = 0; due && i < count; i++) {
        due = !td_frame_must_postpone(execution->frame, members[i]);
        for (size_t control = 0; control < members[i]->control_count; control++) {
            due &= !execution->frame->is_dead[members[i]->controls[control]->index];
        }
    }
    return due;
}

/* The slot of an input that nothing else needs, and that the group may so take; or else NULL. */
static td_value *spent_slot(td_frame *frame, const td_group *group, int input) {
    td_operand operand = group->inputs[input];
    bool is_spent = !operand.constant && frame->uses_left[operand.slot] == group->uses[input];
    return is_spent ? &frame->slots[operand.slot] : NULL;
}

/* Leaves the frame as the members would have. Takes the outputs. */
static void pass_members(td_execution *execution, const td_recipe *recipe, td_value *outputs) {
    td_frame *frame = execution->frame;
    for (int i = 0; i < recipe->step_count; i++) {
        const td_step *step = execution->agenda.steps[execution->agenda.next_step++];
        frame->is_dead[step->index] = false;
        for (int input = 0; input < step->binding->input_count; input++) {
            td_value used = use(frame, step->inputs[input]);
            td_value_deinit(&used);
        }
        if (recipe->steps[i].is_output) {
            if (step->binding->output_count > 0 && frame->uses_left[step->first_output] > 0) {
                frame->slots[step->first_output] = td_value_take(outputs);
            }
            td_value_deinit(outputs++);
        }
    }
}

static td_status run_group(td_execution *execution, const td_group *group, bool *out_has_run) {
    td_frame *frame = execution->frame;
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
        td_value *spent = spent_slot(frame, group, i);
        inputs[i] = spent ? td_value_take(spent)
                          : td_value_share(operand.constant ? operand.constant
                                                            : &frame->slots[operand.slot]);
    }
    int64_t start = execution->observer ? td_now() : 0;
    td_status status =
        td_fusion_run(&group->fusion, &kernel, execution->scope.may_block, out_has_run);
    for (int i = 0; i < kernel.input_count; i++) {
        td_value *spent = spent_slot(frame, group, i);
        if (spent) {
            *spent = td_value_take(&inputs[i]);
        }
        td_value_deinit(&inputs[i]);
    }
    if (*out_has_run) {
        mark_busy(execution, kernel.device);
        status = execution->observer ? observe(execution, &group->whole, &kernel, start) : TD_OK;
        pass_members(execution, &group->fusion.recipe, outputs);
        td_copies_prune(execution->scope.copies);
    }
    return status;
}

static td_status advance(td_execution *execution, double *budget) {
    td_step *step = execution->agenda.steps[execution->agenda.next_step];
    if (budget && (*budget -= STEP_COST * (1.0 + step->binding->input_count)) < 0) {
        return TD_DEFERRED;
    }
    bool has_run = false;
    if (step->group && is_due(execution, step->group)) {
        TD_TRY(run_group(execution, step->group, &has_run));
    }
    if (has_run) {
        return TD_OK;
    }
    td_status status = td_frame_must_postpone(execution->frame, step)
                           ? TD_PARKED
                           : run_step(execution, step, budget);
    if (status == TD_PARKED) {
        td_frame_postpone(execution->frame, step);
    } else {
        TD_TRY(status);
    }
    execution->agenda.next_step++;
    return TD_OK;
}

static size_t position_of(const td_execution *execution, size_t fetch) {
    return execution->agenda.fetches ? execution->agenda.fetches[fetch] : fetch;
}

/* At the end of a pass: whether the steps that it put off can be left to a later round, whose feeds
 * may be what ends their waits. */
static bool can_leave_postponed(const td_execution *execution) {
    const td_agenda *agenda = &execution->agenda;
    const td_frame *frame = execution->frame;
    bool can = agenda->may_leave_steps && !td_frame_has_woken(frame, execution->plan);
    for (size_t i = 0; can && i < agenda->fetch_count; i++) {
        td_operand operand = execution->plan->fetches[position_of(execution, i)].operand;
        can = operand.constant || !frame->is_slot_postponed[operand.slot];
    }
    for (size_t i = 0; can && i < agenda->target_count; i++) {
        can = !frame->is_step_postponed[agenda->targets[i]->index];
    }
    return can;
}

/* One pass over the agenda. The steps that it puts off are the agenda of the next. */
static td_status run_steps(td_execution *execution, double *budget) {
    td_frame *frame = execution->frame;
    if (execution->is_parked && !td_frame_has_woken(frame, execution->plan)) {
        TD_TRY(td_cancel_check(execution->cancel));
        return TD_PARKED;
    }
    execution->is_parked = false;
    while (td_execution_has_steps(execution)) {
        TD_TRY(td_cancel_check(execution->cancel));
        TD_TRY(advance(execution, budget));
    }
    if (frame->postponed_count == 0) {
        return TD_OK;
    }
    if (can_leave_postponed(execution)) {
        execution->left_count = td_frame_end_pass(frame);
        td_frame_stop_waiting(frame, execution->plan);
        return TD_OK;
    }
    execution->agenda.steps = frame->postponed;
    execution->agenda.step_count = td_frame_end_pass(frame);
    execution->agenda.next_step = 0;
    execution->is_parked = true;
    return TD_PARKED;
}

static td_status settle_fetch(td_execution *execution, size_t position) {
    const td_fetch *fetch = &execution->plan->fetches[position];
    td_value *result = &execution->frame->results[position];
    if (td_value_is_empty(result)) {
        *result = use(execution->frame, fetch->operand);
    }
    if (td_value_is_empty(result)) {
        return td_invalid("fetch \"%s:%d\" does not have a value: its branch was not taken",
                          fetch->edge.node->name, fetch->edge.index);
    }
    TD_TRY(td_value_dereference(result, execution->scope.may_block));
    return td_value_move_to_host(result, execution->cancel, execution->scope.may_block);
}

td_status td_execution_continue(td_execution *execution, double *budget) {
    td_agenda *agenda = &execution->agenda;
    execution->scope.may_block = !budget;
    TD_TRY(run_steps(execution, budget));
    /* Fetches come first: then a step and its download are one batch, and one wait. */
    for (; agenda->next_fetch < agenda->fetch_count; agenda->next_fetch++) {
        TD_TRY(settle_fetch(execution, position_of(execution, agenda->next_fetch)));
    }
    return finish_devices(execution);
}

const td_value *td_execution_result(const td_execution *execution, size_t fetch) {
    return &execution->frame->results[position_of(execution, fetch)];
}

td_status td_execution_hold_handle(const td_execution *execution, size_t fetch,
                                   td_found *out_found) {
    const td_fetch *record = &execution->plan->fetches[position_of(execution, fetch)];
    if (!td_node_has_flag(record->edge.node, TD_OP_MAKES_HANDLE) ||
        record->operand.slot < execution->plan->feed_count) {
        return TD_OK;
    }
    const td_string *made = td_value_data(td_execution_result(execution, fetch));
    td_handle_string handle = {0};
    memcpy(handle.text, made->data, made->size);
    td_status status =
        td_store_get(execution->scope.store, execution->scope.holder, handle.text, true, out_found);
    return status == TD_NOT_FOUND ? TD_OK : status; /* the run may also have deleted it */
}
