#include "daemon/graph/frame.h"

#include <stdlib.h>
#include <string.h>

static size_t value_count(const td_plan *plan) {
    return plan->slot_count + plan->most_inputs + plan->fetch_count;
}

size_t td_frame_size(const td_plan *plan) {
    return sizeof(td_frame) + value_count(plan) * sizeof(td_value) +
           plan->step_count * sizeof(td_resource *) + plan->slot_count * sizeof(uint32_t) +
           plan->step_count * sizeof(bool);
}

static td_frame *create(const td_plan *plan) {
    td_frame *frame = calloc(1, td_frame_size(plan));
    if (frame) {
        frame->slots = (td_value *)(frame + 1);
        frame->inputs = frame->slots + plan->slot_count;
        frame->results = frame->inputs + plan->most_inputs;
        frame->resources = (td_resource **)(frame->results + plan->fetch_count);
        frame->uses_left = (uint32_t *)(frame->resources + plan->step_count);
        frame->is_dead = (bool *)(frame->uses_left + plan->slot_count);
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
    td_values_deinit(frame->slots, value_count(plan));
    td_frame_destroy(atomic_exchange(&plan->spare_frame, frame), plan);
}

void td_frame_destroy(td_frame *frame, const td_plan *plan) {
    for (size_t i = 0; frame && i < plan->step_count; i++) {
        td_resource_release(frame->resources[i]);
    }
    free(frame);
}
