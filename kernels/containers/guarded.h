/* The containers that ops change in place: tensor arrays and stacks. Each belongs to one run, but a
 * dataset that captured its handle can reach it from other threads. */
#pragma once

#include "kernels/containers/container.h"

#include <pthread.h>

typedef struct td_guarded {
    td_container items;
    pthread_mutex_t mutex;
    bool is_closed;
} td_guarded;

/* td_container_create, for a structure that starts with a td_guarded. */
TD_CHECKED td_status td_guarded_create(const td_kernel *kernel, const td_resource_type *type,
                                       size_t size, td_value *out_value);
void td_guarded_destroy(td_resource *resource);

typedef td_status td_guarded_action(td_kernel *kernel, td_guarded *guarded);

/* For an op's declaration. */
#define TD_GUARDED_ACTION(function)                                                                \
    .data = (td_guarded_action *const[]) {                                                         \
        function                                                                                   \
    }

/* Locks the container of input 0, which must be of this type and not closed, around the
 * op's action. */
TD_CHECKED td_status td_guarded_apply(td_kernel *kernel, const td_resource_type *type);

/* Frees the items. Later ops fail. */
TD_CHECKED td_guarded_action td_guarded_close;
