/* Checks on arguments that several calls take. Any thread. */
#pragma once

#include "proto/base/shape.h"

/* A tensor's dtype and shape, checked. */
typedef struct td_layout {
    td_dtype dtype;
    td_shape shape;
    size_t count; /* of elements */
    size_t size;  /* in bytes; for strings, of the td_string array */
} td_layout;

TD_CHECKED td_status td_layout_init(td_layout *layout, td_dtype dtype, int rank,
                                    const int64_t *shape);

/* Seconds as the wire's nanoseconds. Only 0 gives 0. `what` names the argument. */
TD_CHECKED td_status td_duration_from_seconds(double seconds, const char *what,
                                              uint64_t *out_duration);

/* Checks the size that a structure of options starts with. `maker` is the macro that sets it.
 * Each structure has had one size so far. One that grows must go on taking the earlier ones. */
TD_CHECKED td_status td_options_check(size_t size, size_t expected, const char *maker);

/* Refuses NULL and "". */
TD_CHECKED td_status td_text_require(const char *text, const char *what);
