#include "daemon/graph/activation.h"

#include "daemon/graph/call.h"
#include "daemon/graph/change.h"
#include "daemon/graph/group_run.h"
#include "kernels/invoke.h"

#include <string.h>

/* In nanoseconds: what a step takes apart from its kernel. */
enum { STEP_COST = 60 };

static td_agenda whole_agenda(const td_plan *plan) {
    return (td_agenda){plan->steps, plan->step_count, NULL, plan->fetch_count};
}

td_status td_activation_init(td_activation *activation, td_plan *plan) {
    td_frame *frame = td_frame_acquire(plan);
    if (!frame) {
        return td_out_of_memory();
    }
    *activation = (td_activation){plan, frame, whole_agenda(plan)};
    return TD_OK;
}

void td_activation_deinit(td_activation *activation) {
    if (activation->plan) {
        td_frame_return(activation->frame, activation->plan);
        *activation = (td_activation){0};
    }
}

void td_activation_rewind(td_activation *activation) {
    const td_plan *plan = activation->plan;
    memcpy(activation->frame->uses_left, plan->uses, plan->slot_count * sizeof *plan->uses);
    activation->agenda = whole_agenda(plan);
}

td_value *td_activation_result(td_activation *activation, size_t position) {
    td_value *result = &activation->frame->results[position];
    if (td_value_is_empty(result)) {
        *result = td_frame_use(activation->frame, activation->plan->fetches[position].operand);
    }
    return result;
}

/* Whether the step, whose inputs are gathered, lies on a branch that was not taken. */
static bool is_dead(const td_frame *frame, const td_step *step, const td_value *inputs) {
    int dead_inputs = 0;
    for (int i = 0; i < step->binding->input_count; i++) {
        dead_inputs += td_value_is_empty(&inputs[i]);
    }
    if (step->binding->signature->op->flags & TD_OP_MERGES) {
        return dead_inputs > 0 && dead_inputs == step->binding->input_count;
    }
    bool dead = dead_inputs > 0;
    for (size_t i = 0; i < step->control_count; i++) {
        dead |= frame->is_dead[step->controls[i]->index];
    }
    return dead;
}

static td_status invoke(td_execution *execution, td_frame *frame, const td_step *step,
                        double *budget) {
    td_station *station = &frame->stations[step->station];
    td_kernel kernel = {.node = step->node->state_name,
                        .device = step->node->device,
                        .inputs = station->inputs,
                        .outputs = &frame->slots[step->first_output],
                        .output_count = step->binding->output_count,
                        .cancel = execution->cancel,
                        .scope = &execution->scope,
                        .counter = &step->node->counter,
                        .resource = &frame->resources[step->index],
                        .waiter = &station->waiter};
    int64_t start = station->start;
    if (td_step_calls(step)) {
        TD_TRY(td_call_continue(execution, step, station, kernel.outputs, budget));
    } else {
        td_execution_mark_busy(execution, kernel.device);
        start = start ? td_now() : 0; /* an earlier try did nothing */
        TD_TRY(td_change_begin(execution, step, station->inputs));
        td_status status = td_invoke(&kernel, step->binding, budget);
        td_change_end(execution, status);
        TD_TRY(td_annotate(status, "node \"%s\" (%s)", step->name, step->node->op_name));
    }
    TD_TRY(start ? td_execution_observe(execution, step, &kernel, start) : TD_OK);
    for (int i = 0; i < kernel.output_count; i++) {
        if (frame->uses_left[step->first_output + i] == 0) {
            td_value_deinit(&kernel.outputs[i]);
        }
    }
    return TD_OK;
}

static td_status run_step(td_execution *execution, td_frame *frame, const td_step *step,
                          double *budget) {
    int input_count = step->binding->input_count;
    td_station *station = &frame->stations[step->station];
    if (!station->has_inputs) {
        for (int i = 0; i < input_count; i++) {
            station->inputs[i] = td_frame_use(frame, step->inputs[i]);
        }
        station->has_inputs = true;
        station->start = td_execution_is_observed(execution) ? td_now() : 0;
        frame->is_dead[step->index] = is_dead(frame, step, station->inputs);
    }
    if (step->station && !station->waiter.wakeup.call) {
        station->waiter.wakeup = execution->scope.wakeup;
    }
    if (!frame->is_dead[step->index]) {
        TD_TRY(invoke(execution, frame, step, budget));
    }
    if (step->station) {
        td_waiter_reset(&station->waiter);
    }
    td_values_deinit(station->inputs, input_count);
    td_copies_prune(execution->scope.copies);
    station->has_inputs = false;
    return TD_OK;
}

/* A step may have thousands of outputs, each of which is allocated though it has no elements. */
static double step_cost(const td_binding *binding) {
    return STEP_COST *
           (binding->input_count + (binding->output_count > 1 ? binding->output_count : 1));
}

static td_status advance(td_execution *execution, td_activation *activation, double *budget) {
    td_step *step = activation->agenda.steps[activation->agenda.next_step];
    TD_TRY(td_execution_spend(execution, budget, step_cost(step->binding)));
    bool has_run = false;
    if (step->group) {
        TD_TRY(td_change_begin_group(execution, step->group));
        td_status status = td_group_run(execution, activation, step->group, &has_run);
        td_change_end(execution, status);
        TD_TRY(status);
    }
    if (has_run) {
        return TD_OK;
    }
    td_status status = td_frame_must_postpone(activation->frame, step)
                           ? TD_PARKED
                           : run_step(execution, activation->frame, step, budget);
    if (status == TD_PARKED) {
        td_frame_postpone(activation->frame, step);
    } else {
        TD_TRY(status);
    }
    activation->agenda.next_step++;
    return TD_OK;
}

/* At the end of a pass: whether the steps that it put off can be left to a later round, whose feeds
 * may be what ends their waits. */
static bool can_leave_postponed(const td_activation *activation) {
    const td_agenda *agenda = &activation->agenda;
    const td_frame *frame = activation->frame;
    bool can = agenda->may_leave_steps && !td_frame_has_woken(frame, activation->plan);
    for (size_t i = 0; can && i < agenda->fetch_count; i++) {
        td_operand operand = activation->plan->fetches[td_agenda_position(agenda, i)].operand;
        can = operand.constant || !frame->is_slot_postponed[operand.slot];
    }
    for (size_t i = 0; can && i < agenda->target_count; i++) {
        can = !frame->is_step_postponed[agenda->targets[i]->index];
    }
    return can;
}

/* One pass over the agenda. The steps that it puts off are the agenda of the next. */
td_status td_activation_continue(td_execution *execution, td_activation *activation,
                                 double *budget) {
    td_frame *frame = activation->frame;
    if (activation->is_parked && !td_frame_has_woken(frame, activation->plan)) {
        TD_TRY(td_cancel_check(execution->cancel));
        return TD_PARKED;
    }
    activation->is_parked = false;
    while (activation->agenda.next_step < activation->agenda.step_count) {
        TD_TRY(td_cancel_check(execution->cancel));
        TD_TRY(advance(execution, activation, budget));
    }
    if (frame->postponed_count == 0) {
        return TD_OK;
    }
    if (can_leave_postponed(activation)) {
        activation->left_count = td_frame_end_pass(frame);
        td_frame_stop_waiting(frame, activation->plan);
        return TD_OK;
    }
    activation->agenda.steps = frame->postponed;
    activation->agenda.step_count = td_frame_end_pass(frame);
    activation->agenda.next_step = 0;
    activation->is_parked = true;
    return TD_PARKED;
}
