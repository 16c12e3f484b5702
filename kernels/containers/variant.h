/* Tensor lists and optionals: the containers that are values. One that is shared never changes, so
 * any thread may read it, and none can come to hold itself. */
#pragma once

#include "kernels/containers/container.h"

/* An optional has no items if it has no value. */
extern const td_resource_type td_list_type, td_optional_type;

static inline bool td_value_is_variant(const td_value *value) {
    return value->dtype == TD_RESOURCE && !td_value_is_empty(value) &&
           (value->resource->type == &td_list_type || value->resource->type == &td_optional_type);
}

/* Whether a container may hold it: a tensor, or a variant that is not nested to the limit. Other
 * resources can change, and so could come to hold the container. */
TD_CHECKED td_status td_variant_check_item(const td_value *value);

/* Gives `out_value` a variant that is equal to `source` and may be changed: the same one if
 * `source`, which the caller must then drop unread, is its only reference. */
TD_CHECKED td_status td_variant_edit(const td_kernel *kernel, const td_value *source,
                                     td_value *out_value);

/* Narrows a pattern to the shapes that also fit `other`, or fails if none do. */
TD_CHECKED td_status td_pattern_merge(td_shape *pattern, const td_shape *other);

/* Adds an item to one that the caller owns, on the kernel's device. Either may be unset. The caller
 * has seen that it can afford the work. */
TD_CHECKED td_status td_item_add(td_kernel *kernel, td_value *sum, const td_value *term);

/* The kernels of ZerosLike and AddN, for inputs of the dtype `resource`. */
TD_CHECKED td_status td_variant_zeros_run(td_kernel *kernel);
TD_CHECKED td_status td_variant_sum_run(td_kernel *kernel);
