/* A tensor that is updated in place. Any thread.
 *
 * A reader shares the buffer and is done with the variable at once. A writer checks the value out,
 * and must copy it first if a reader still shares it: so no reader sees half an update. Calls wait
 * while the value is checked out or in arrears, or return TD_DEFERRED if they may not block. */
#pragma once

#include "handles/resource.h"

#include <pthread.h>

/* Writes that have been put off until something needs the variable's elements: clearing it, and
 * then adding the product of two matrices. The value that they are owed to has a buffer in host
 * memory that nothing shares. Every call here makes them before it gives the value out, unless its
 * name says otherwise, so other code never sees stale elements. Zeroed is none. */
typedef struct td_arrears {
    bool is_cleared;
    /* The product is of the first, transposed, and the second. Each has `depth` rows, and room for
     * more. Readers may share the rows that are there. */
    td_buffer *factors[2];
    int64_t depth;

    /* Cannot fail. NULL if nothing is owed. */
    void (*settle)(const struct td_arrears *arrears, const td_value *value);
    void *context;
} td_arrears;

/* Forgets them. */
void td_arrears_deinit(td_arrears *arrears);
/* Makes the writes, and leaves none. It may take long. */
void td_arrears_settle(td_arrears *arrears, const td_value *value);

typedef struct td_variable {
    td_resource resource;
    td_dtype dtype;
    _Atomic uint64_t revision; /* counts check-ins */

    pthread_mutex_t mutex; /* never held for long; guards the rest */
    pthread_cond_t checked_in;
    bool is_checked_out;
    const char *device; /* of the latest value */
    td_value value;     /* keeps its dtype and shape, for listings, while it is checked out */
    td_arrears arrears;
} td_variable;

extern const td_resource_type td_variable_type;

/* It starts with no value: an empty one, whose shape is the pattern that was declared. */
TD_CHECKED td_status td_variable_create(const char *name, td_dtype dtype, const td_shape *pattern,
                                        td_resource **out_resource);

/* Fails unless the resource is a variable of that dtype; TD_RESOURCE accepts any. */
TD_CHECKED td_status td_variable_from(td_resource *resource, td_dtype dtype,
                                      td_variable **out_variable);

/* The value is empty if the variable has none. */
TD_CHECKED td_status td_variable_peek(td_variable *variable, bool may_block, td_value *out_value);
/* Fails if the variable has no value. */
TD_CHECKED td_status td_variable_read(td_variable *variable, bool may_block, td_value *out_value);

/* If the value is a ref, replaces it with what its variable holds now. */
TD_CHECKED td_status td_value_dereference(td_value *value, bool may_block);

/* Moves the value, which may be empty, to the caller. To check out several variables, go in the
 * order of their addresses. */
TD_CHECKED td_status td_variable_check_out(td_variable *variable, bool may_block,
                                           td_value *out_value);
/* Moves it, or its replacement, back. */
void td_variable_check_in(td_variable *variable, td_value *value);

/* The same two, for code that understands arrears: they move with the value. */
TD_CHECKED td_status td_variable_check_out_unsettled(td_variable *variable, bool may_block,
                                                     td_value *out_value, td_arrears *out_arrears);
void td_variable_check_in_unsettled(td_variable *variable, td_value *value, td_arrears *arrears);

/* If the variable stands for just the product in its arrears, shares the two factors, with no
 * waiting. Otherwise returns false. */
bool td_variable_share_factors(td_variable *variable, td_value out_factors[2]);

/* The failure for using a variable that has no value. */
TD_CHECKED td_status td_variable_uninitialised(const td_variable *variable);
