#include "daemon/graph/frame.h"

#include "daemon/graph/call.h"

#include <stdlib.h>
#include <string.h>

static size_t value_count(const td_plan *plan) {
    return plan->slot_count + plan->fetch_count + plan->most_inputs + plan->station_inputs;
}

static size_t if_waits(const td_plan *plan, size_t count) {
    return plan->station_count ? count : 0;
}

size_t td_frame_size(const td_plan *plan) {
    return sizeof(td_frame) + value_count(plan) * sizeof(td_value) +
           (1 + plan->station_count) * sizeof(td_station) +
           plan->step_count * (sizeof(td_resource *) + sizeof(bool)) +
           plan->slot_count * sizeof(uint32_t) +
           if_waits(plan, plan->step_count * (sizeof(td_step *) + sizeof(bool)) +
                              plan->slot_count * sizeof(bool));
}

static void lay_out_stations(td_frame *frame, const td_plan *plan) {
    td_value *inputs = frame->results + plan->fetch_count;
    frame->stations[0].inputs = inputs;
    inputs += plan->most_inputs;
    for (size_t i = 0; i < if_waits(plan, plan->step_count); i++) {
        const td_step *step = plan->steps[i];
        if (step->station) {
            frame->stations[step->station].inputs = inputs;
            inputs += step->binding->input_count;
        }
    }
}

static td_frame *create(const td_plan *plan) {
    td_frame *frame = calloc(1, td_frame_size(plan));
    if (frame) {
        frame->slots = (td_value *)(frame + 1);
        frame->results = frame->slots + plan->slot_count;
        frame->stations = (td_station *)(frame->slots + value_count(plan));
        frame->resources = (td_resource **)(frame->stations + 1 + plan->station_count);
        frame->postponed = (td_step **)(frame->resources + plan->step_count);
        frame->uses_left = (uint32_t *)(frame->postponed + if_waits(plan, plan->step_count));
        frame->is_dead = (bool *)(frame->uses_left + plan->slot_count);
        frame->is_step_postponed = frame->is_dead + plan->step_count;
        frame->is_slot_postponed = frame->is_step_postponed + if_waits(plan, plan->step_count);
        lay_out_stations(frame, plan);
    }
    return frame;
}

td_frame *td_frame_acquire(td_plan *plan) {
    td_frame *frame = atomic_exchange(&plan->spare_frame, NULL);
    frame = frame ? frame : create(plan);
    if (frame) {
        memcpy(frame->uses_left, plan->uses, plan->slot_count * sizeof *plan->uses);
    }
    return frame;
}

void td_frame_return(td_frame *frame, td_plan *plan) {
    td_frame_end_pass(frame);
    for (size_t i = 0; i <= plan->station_count; i++) {
        td_waiter_reset(&frame->stations[i].waiter);
        td_callee_end(&frame->stations[i].callee);
        frame->stations[i].has_inputs = frame->stations[i].is_in_body = false;
    }
    td_values_deinit(frame->slots, value_count(plan));
    td_frame_destroy(atomic_exchange(&plan->spare_frame, frame), plan);
}

void td_frame_destroy(td_frame *frame, const td_plan *plan) {
    for (size_t i = 0; frame && i < plan->step_count; i++) {
        td_resource_release(frame->resources[i]);
    }
    free(frame);
}

/* ---- Steps that wait ---- */

bool td_frame_depends_on_postponed(const td_frame *frame, const td_step *step) {
    bool depends = false;
    for (int i = 0; i < step->binding->input_count; i++) {
        depends |= !step->inputs[i].constant && frame->is_slot_postponed[step->inputs[i].slot];
    }
    for (size_t i = 0; i < step->control_count; i++) {
        depends |= frame->is_step_postponed[step->controls[i]->index];
    }
    return depends;
}

static void mark(td_frame *frame, const td_step *step, bool is_postponed) {
    frame->is_step_postponed[step->index] = is_postponed;
    memset(&frame->is_slot_postponed[step->first_output], is_postponed,
           step->binding->output_count);
}

void td_frame_postpone(td_frame *frame, td_step *step) {
    frame->postponed[frame->postponed_count++] = step;
    mark(frame, step, true);
}

size_t td_frame_end_pass(td_frame *frame) {
    size_t count = frame->postponed_count;
    while (frame->postponed_count > 0) {
        mark(frame, frame->postponed[--frame->postponed_count], false);
    }
    return count;
}

bool td_frame_has_woken(const td_frame *frame, const td_plan *plan) {
    for (size_t i = 1; i <= plan->station_count; i++) {
        const td_station *station = &frame->stations[i];
        const td_activation *inner = &station->callee.activation;
        if (inner->is_parked ? td_frame_has_woken(inner->frame, inner->plan)
                             : station->has_inputs && !td_waiter_is_asleep(&station->waiter)) {
            return true;
        }
    }
    return false;
}

bool td_frame_is_held_up(const td_frame *frame, const td_plan *plan) {
    for (size_t i = 1; i <= plan->station_count; i++) {
        const td_activation *inner = &frame->stations[i].callee.activation;
        if (inner->plan ? td_frame_is_held_up(inner->frame, inner->plan)
                        : td_waiter_is_held_up(&frame->stations[i].waiter)) {
            return true;
        }
    }
    return false;
}

void td_frame_stop_waiting(td_frame *frame, const td_plan *plan) {
    for (size_t i = 1; i <= plan->station_count; i++) {
        td_activation *inner = &frame->stations[i].callee.activation;
        td_waiter_leave(&frame->stations[i].waiter);
        if (inner->plan) {
            td_frame_stop_waiting(inner->frame, inner->plan);
        }
    }
}
