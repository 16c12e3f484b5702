/* The working storage of one run of a plan. Runs pass it on, so a repeated run allocates none. */
#pragma once

#include "daemon/graph/plan.h"
#include "handles/line.h"

/* What is to be done: all of the plan, or one round of a partial run. */
typedef struct td_agenda {
    td_step *const *steps;
    size_t step_count;
    const size_t *fetches; /* positions among the plan's; NULL for all of them */
    size_t fetch_count;
    size_t next_step, next_fetch;
    /* A round with more to come ends once it has its fetches and these, though steps still wait. */
    bool may_leave_steps;
    const td_step *const *targets;
    size_t target_count;
} td_agenda;

/* A plan that is being run. Zeroed is none. */
typedef struct td_activation {
    td_plan *plan;
    struct td_frame *frame;
    td_agenda agenda;
    size_t left_count; /* of the steps that the last round left, in the frame's `postponed` */
    bool is_parked;    /* between two passes over the agenda */
} td_activation;

/* The inner plan of a step that calls: see call.h. */
typedef struct td_callee {
    td_activation activation;
    struct td_function *function; /* NULL for an iteration of a td_graph_loop */
    td_memory *memory;            /* that its frame is charged to */
} td_callee;

/* Where a step is kept between its tries. Each step that may wait or call has its own, since others
 * run meanwhile. The rest share station 0. */
typedef struct td_station {
    td_value *inputs;
    bool has_inputs;
    td_waiter waiter;

    td_callee callee;
    bool is_in_body; /* a While's condition has held */
    int64_t start;   /* of a call, for an observer */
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

/* The last use of a slot takes its reference, so that the op may overwrite the value. */
static inline td_value td_frame_use(td_frame *frame, td_operand operand) {
    if (operand.constant) {
        return td_value_share(operand.constant);
    }
    td_value *slot = &frame->slots[operand.slot];
    return --frame->uses_left[operand.slot] == 0 ? td_value_take(slot) : td_value_share(slot);
}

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

/* These look inside calls too. */

/* Whether another pass would get further. */
bool td_frame_has_woken(const td_frame *frame, const td_plan *plan);
/* Whether td_waiter_is_held_up is true of any of its steps. */
bool td_frame_is_held_up(const td_frame *frame, const td_plan *plan);
/* Takes its steps out of the lines that they wait in. They keep their inputs and progress. */
void td_frame_stop_waiting(td_frame *frame, const td_plan *plan);
