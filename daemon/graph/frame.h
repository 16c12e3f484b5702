/* The working storage of one run of a plan. Runs pass it on, so a repeated run allocates none. */
#pragma once

#include "daemon/graph/plan.h"
#include "handles/line.h"

/* Where a step is kept between its tries. Each step that may wait has its own, since others run
 * meanwhile. The rest share station 0. */
typedef struct td_station {
    td_value *inputs;
    bool has_inputs;
    td_waiter waiter;
} td_station;

typedef struct td_frame {
    td_value *slots;
    td_station *stations;
    td_value *results;       /* by fetch */
    td_resource **resources; /* by step: see td_kernel. These last from run to run. */
    uint32_t *uses_left;     /* by slot */
    bool *is_dead;           /* by step */

    /* Only if a step may wait: the steps that this pass has put off, and the same as flags. */
    td_step **postponed;
    size_t postponed_count;
    bool *is_step_postponed, *is_slot_postponed;
} td_frame;

size_t td_frame_size(const td_plan *plan);

/* With every slot empty. NULL if memory runs out. */
td_frame *td_frame_acquire(td_plan *plan);
/* Stops its waits, drops its values, and leaves it with the plan if that has no spare. */
void td_frame_return(td_frame *frame, td_plan *plan);
/* For a frame with no values. Accepts NULL. */
void td_frame_destroy(td_frame *frame, const td_plan *plan);

/* ---- Steps that wait ---- */

/* Whether the step depends on one that this pass has put off. */
bool td_frame_depends_on_postponed(const td_frame *frame, const td_step *step);

static inline bool td_frame_must_postpone(const td_frame *frame, const td_step *step) {
    return td_waiter_is_asleep(&frame->stations[step->station].waiter) ||
           (frame->postponed_count > 0 && td_frame_depends_on_postponed(frame, step));
}

/* The pass may be over `postponed` itself, since it has read further than this writes. */
void td_frame_postpone(td_frame *frame, td_step *step);
/* Returns how many steps were put off. They stay in `postponed`, in order. */
size_t td_frame_end_pass(td_frame *frame);

/* Whether another pass would get further. */
bool td_frame_has_woken(const td_frame *frame, const td_plan *plan);
/* Whether td_waiter_is_held_up is true of any of its steps. */
bool td_frame_is_held_up(const td_frame *frame, const td_plan *plan);
/* Takes its steps out of the lines that they wait in. They keep their inputs and progress. */
void td_frame_stop_waiting(td_frame *frame, const td_plan *plan);
