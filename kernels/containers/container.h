/* A numbered row of values that lasts only as long as an edge refers to it: what tensor lists,
 * optionals, tensor arrays and stacks are made of. Items stay on the devices that they came from.
 *
 * The functions that take a kernel may return TD_DEFERRED, having changed nothing. A container that
 * several threads can reach is either constant or guarded by its kind's lock. */
#pragma once

#include "handles/resource.h"
#include "kernels/kernel.h"

/* Of containers within containers, which are added up and freed by recursion. */
enum { TD_MAX_NESTING = 64 };

/* In nanoseconds: sharing an item, or making a small one. */
enum { TD_ITEM_COST = 40 };

/* An item's value is unset if it has no dtype. With a dtype and a shape but no buffer, it stands
 * for zeros: gradients are mostly those, and never look at them. */
typedef struct td_item {
    td_value value;
    bool was_read; /* a tensor array's */
} td_item;

typedef struct td_container {
    td_resource resource;
    td_dtype dtype;         /* of every item, unless it is an optional */
    td_shape element_shape; /* a pattern that every item fits */
    int64_t count, limit;   /* the limit is for pushes, and negative for none */

    /* Items [first, first + capacity); the rest are unset. So a long list with one item set, which
     * the gradient of each read in a loop makes, is as cheap as a short one. */
    td_item *window;
    int64_t first, capacity;

    /* These two never shrink. */
    double weight; /* at least the nanoseconds that a pass over all its elements takes */
    int nesting;

    td_memory *memory; /* that it is charged to */
    td_account *account;
    size_t own_size;
} td_container;

/* Makes an empty one the value of `out_value`. It is the first member of `size` zeroed bytes. */
TD_CHECKED td_status td_container_create(const td_kernel *kernel, const td_resource_type *type,
                                         size_t size, td_value *out_value);

/* The `destroy` of a resource type. */
void td_container_destroy(td_resource *resource);

static inline td_container *td_container_of(const td_value *value) {
    return (td_container *)value->resource;
}

static inline bool td_item_is_set(const td_value *value) {
    return value->dtype != TD_NO_DTYPE;
}

/* NULL outside the window. */
static inline td_item *td_container_find(const td_container *container, int64_t index) {
    int64_t offset = index - container->first;
    return offset >= 0 && offset < container->capacity ? &container->window[offset] : NULL;
}

/* Never NULL. */
static inline const td_value *td_container_get(const td_container *container, int64_t index) {
    static const td_value unset = {TD_NO_DTYPE};
    const td_item *item = td_container_find(container, index);
    return item ? &item->value : &unset;
}

/* The items in [first, td_container_end) are all that can be set. */
static inline int64_t td_container_end(const td_container *container) {
    int64_t end = container->first + container->capacity;
    return end < container->count ? end : container->count;
}

/* Widens the window to take in [begin, end). */
TD_CHECKED td_status td_container_widen(td_container *container, int64_t begin, int64_t end);

/* The same, if the kernel's thread can afford it. */
TD_CHECKED td_status td_container_reserve(const td_kernel *kernel, td_container *container,
                                          int64_t begin, int64_t end);

/* Takes `value` as an item in the window, and raises the count if that is needed to include it. */
void td_container_put(td_container *container, int64_t index, td_value *value);

/* Shares `value` as a new last item, unless the container is at its limit. */
TD_CHECKED td_status td_container_push(const td_kernel *kernel, td_container *container,
                                       const td_value *value);

/* Drops the items from `count` on, or adds unset ones. */
void td_container_resize(td_container *container, int64_t count);

/* Each fails unless it is the items' own. */
TD_CHECKED td_status td_container_check_dtype(const td_container *container, td_dtype dtype);
TD_CHECKED td_status td_container_check_shape(const td_container *container, const td_shape *shape);

TD_CHECKED td_status td_container_check_index(const td_container *container, int64_t index);

/* A shape rule: the kernel makes every output itself. */
TD_CHECKED td_status td_shape_left_to_kernel(td_kernel *kernel);

/* For the declaration of an op whose kernel does so, and finds its own cost. The first is for one
 * that touches no elements, and so need not be on its node's GPU. */
#define TD_CONTAINER_KERNEL(function)                                                              \
    .shape = td_shape_left_to_kernel, .run = {function}, .cost = td_cost_constant
#define TD_CONTAINER_DEVICE_KERNEL(function)                                                       \
    .shape = td_shape_left_to_kernel, .run = TD_ANY_DEVICE(function), .cost = td_cost_constant
