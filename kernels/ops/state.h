/* What the ops on tables, accumulators, queues and barriers share.
 *
 * TensorFlow has two forms of most. In the older one the handle is a `ref string`; here that edge
 * carries the resource itself, as a `resource` edge does, so one kernel serves both. */
#pragma once

#include "handles/scope.h"
#include "kernels/kernel.h"

/* The last attributes of an op that makes one. */
#define TD_STATE_NAME_ATTRS "container: string = \"\", shared_name: string = \"\""

/* For the shape rule of such an op: finds or makes the resource, and gives it as output 0. It is
 * shared if it has a container or a shared name, and is otherwise private under its node's name. */
TD_CHECKED td_status td_state_open(td_kernel *kernel, td_string container, td_string shared_name,
                                   const td_resource_recipe *recipe);

/* The resource of input 0, which must be of this type. `out_resource` points at a pointer to the
 * type's structure. It lasts as long as the op. */
TD_CHECKED td_status td_state_from(const td_kernel *kernel, const td_resource_type *type,
                                   void *out_resource);

/* For a kernel that finds that it has about this many nanoseconds of work, or bytes to copy: it
 * returns TD_DEFERRED if that is too much for the thread that it is on, and otherwise draws it from
 * the run's budget. */
TD_CHECKED td_status td_state_afford(const td_kernel *kernel, double nanoseconds);
