/* The resource that holds a position in a dataset between runs. Any thread. */
#pragma once

#include "handles/line.h"
#include "kernels/data/cursor.h"

typedef struct td_iterator td_iterator;

extern const td_resource_type td_iterator_type;

/* A td_resource_recipe's `create`. It has no dataset yet. An anonymous one has the name "". */
TD_CHECKED td_status td_iterator_create(const void *context, const char *name,
                                        td_resource **out_resource);

static inline bool td_is_anonymous_iterator(const td_resource *resource) {
    return resource->type == &td_iterator_type && !*resource->name;
}

bool td_iterator_has_dataset(td_iterator *iterator);

/* Puts it at the start of the dataset. Unless it `replaces`, one that has a dataset is left as it
 * is. A get-next that is under way goes on with the new one. */
TD_CHECKED td_status td_iterator_start(td_iterator *iterator, td_dataset *dataset,
                                       const td_scope *scope, bool replaces);

/* Gives the next element, or NULL at the end. Callers are served in the order in which they came.
 * If it returns TD_DEFERRED or TD_PARKED, or the effort is cancelled, no element is lost. */
TD_CHECKED td_status td_iterator_next(td_iterator *iterator, td_waiter *waiter, td_effort *effort,
                                      td_buffer **out_element);
