#include "client/lib/arguments.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

td_status td_layout_init(td_layout *layout, td_dtype dtype, int rank, const int64_t *shape) {
    if (!td_dtype_in(dtype, TD_STORED)) {
        return td_invalid("dtype %d (%s) cannot be stored", (int)dtype, td_dtype_name(dtype));
    }
    if (rank < 0) {
        return td_invalid("rank %d is negative", rank);
    }
    if (rank > 0 && !shape) {
        return td_invalid("the shape is NULL, and the rank is %d", rank);
    }
    TD_TRY(td_shape_init(&layout->shape, rank, shape));
    layout->dtype = dtype;
    layout->count = td_shape_count(&layout->shape);
    layout->size = layout->count * td_dtype_size(dtype);
    return TD_OK;
}

td_status td_duration_from_seconds(double seconds, const char *what, uint64_t *out_duration) {
    if (!(seconds >= 0)) {
        return td_invalid("the %s is %g seconds, and must be 0 or more", what, seconds);
    }
    double duration = seconds * TD_SECOND;
    *out_duration = duration >= (double)TD_NEVER ? TD_NEVER : (uint64_t)duration;
    if (*out_duration == 0 && seconds > 0) {
        *out_duration = 1;
    }
    return TD_OK;
}

td_status td_options_check(size_t size, size_t expected, const char *maker) {
    if (size != expected) {
        return td_invalid("the structure gives its size as %zu, not %zu: make it with %s, from the "
                          "headers of this libtensord or an older one",
                          size, expected, maker);
    }
    return TD_OK;
}

td_status td_text_require(const char *text, const char *what) {
    return text && *text ? TD_OK : td_invalid("the %s is %s", what, text ? "empty" : "NULL");
}
