/* The working storage of one run of a plan. Runs pass it on, so a repeated run allocates none. */
#pragma once

#include "daemon/graph/plan.h"

typedef struct td_frame {
    td_value *slots;
    td_value *inputs;        /* of the current step */
    td_value *results;       /* by fetch */
    td_resource **resources; /* by step: see td_kernel. These last from run to run. */
    uint32_t *uses_left;     /* by slot */
    bool *is_dead;           /* by step */
} td_frame;

size_t td_frame_size(const td_plan *plan);

/* With every slot empty. NULL if memory runs out. */
td_frame *td_frame_acquire(td_plan *plan);
/* Drops its values, and leaves it with the plan if that has no spare. */
void td_frame_return(td_frame *frame, td_plan *plan);
/* For a frame with no values. Accepts NULL. */
void td_frame_destroy(td_frame *frame, const td_plan *plan);
