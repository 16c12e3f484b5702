#include "kernels/containers/container.h"

#include "handles/account.h"
#include "kernels/containers/variant.h"
#include "kernels/data/background.h"
#include "kernels/ops/state.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What a place in the window is charged. */
enum { ITEM_SIZE = sizeof(td_item) + TD_BUFFER_OVERHEAD };

/* More than the loop thread can afford: a GPU's driver may block. */
#define GPU_ITEM_COST 1e9

/* In nanoseconds: the most that the loop thread spends on freeing one. */
enum { MOST_FREEING_ON_LOOP = 100 * 1000 };

td_status td_container_create(const td_kernel *kernel, const td_resource_type *type, size_t size,
                              td_value *out_value) {
    td_memory *memory = kernel->device->host_memory;
    size_t own_size = size + strlen(kernel->node);
    td_account *account = td_account_current();
    TD_TRY(td_account_charge_both(account, memory, own_size));
    td_container *container = calloc(1, size);
    if (!container || td_resource_init(&container->resource, type, kernel->node) != TD_OK) {
        td_account_refund_both(account, memory, own_size);
        free(container);
        return td_out_of_memory();
    }
    container->element_shape.rank = TD_UNKNOWN_SIZE;
    container->limit = -1;
    container->memory = memory;
    container->account = account;
    container->own_size = own_size;
    *out_value = (td_value){TD_RESOURCE, .resource = &container->resource};
    return TD_OK;
}

static void destroy(void *object) {
    td_container *container = object;
    td_container_resize(container, 0);
    td_account_refund_both(container->account, container->memory,
                           container->own_size + container->capacity * ITEM_SIZE);
    free(container->window);
    free(container);
}

static bool is_slow_to_free(const td_container *container) {
    double cost = (double)container->capacity * TD_ITEM_COST;
    return cost + (container->nesting ? container->weight : 0) > MOST_FREEING_ON_LOOP;
}

void td_container_destroy(td_resource *resource) {
    td_container *container = (td_container *)resource;
    if (!is_slow_to_free(container) || !td_is_loop_thread() ||
        !td_background_destroy(destroy, container)) {
        destroy(container);
    }
}

/* With no kernel, it is never put off. */
static td_status widen(const td_kernel *kernel, td_container *container, int64_t begin,
                       int64_t end) {
    int64_t old_first = container->capacity ? container->first : begin;
    int64_t old_end = old_first + container->capacity;
    if (begin >= end || (begin >= old_first && end <= old_end)) {
        return TD_OK;
    }
    if (end > INT32_MAX) {
        return td_invalid("a %s holds at most %d items", container->resource.type->kind, INT32_MAX);
    }
    int64_t first = begin < old_first ? begin : old_first;
    end = end > old_end ? end : old_end;
    int64_t capacity =
        end - first > 2 * container->capacity ? end - first : 2 * container->capacity;
    if (first < old_first) { /* gradients fill from the back, so the spare room goes in front */
        first = end > capacity ? end - capacity : 0;
    }
    TD_TRY(kernel ? td_state_afford(kernel, (double)capacity * TD_ITEM_COST) : TD_OK);
    assert(capacity > 0);
    size_t growth = (capacity - container->capacity) * ITEM_SIZE;
    TD_TRY(td_account_charge_both(container->account, container->memory, growth));
    td_item *window = calloc(capacity, sizeof *window);
    if (!window) {
        td_account_refund_both(container->account, container->memory, growth);
        return td_out_of_memory();
    }
    if (container->window) {
        memcpy(window + (old_first - first), container->window,
               container->capacity * sizeof *window);
    }
    free(container->window);
    container->window = window;
    container->first = first;
    container->capacity = capacity;
    return TD_OK;
}

td_status td_container_widen(td_container *container, int64_t begin, int64_t end) {
    return widen(NULL, container, begin, end);
}

td_status td_container_reserve(const td_kernel *kernel, td_container *container, int64_t begin,
                               int64_t end) {
    return widen(kernel, container, begin, end);
}

static void account_for(td_container *container, const td_value *value) {
    container->weight += TD_ITEM_COST;
    if (td_value_is_variant(value)) {
        const td_container *inner = td_container_of(value);
        container->weight += inner->weight;
        if (container->nesting <= inner->nesting) {
            container->nesting = inner->nesting + 1;
        }
    } else if (value->dtype != TD_RESOURCE && !td_value_is_empty(value)) {
        container->weight +=
            td_value_is_on_host(value) ? (double)value->buffer->size : GPU_ITEM_COST;
    }
}

void td_container_put(td_container *container, int64_t index, td_value *value) {
    account_for(container, value);
    td_value *place = &container->window[index - container->first].value;
    td_value_deinit(place);
    *place = td_value_take(value);
    if (container->count <= index) {
        container->count = index + 1;
    }
}

td_status td_container_push(const td_kernel *kernel, td_container *container,
                            const td_value *value) {
    if (container->limit >= 0 && container->count >= container->limit) {
        return td_invalid("the %s is full: it was made for at most %" PRId64 " items",
                          container->resource.type->kind, container->limit);
    }
    TD_TRY(td_container_reserve(kernel, container, container->count, container->count + 1));
    td_value shared = td_value_share(value);
    td_container_put(container, container->count, &shared);
    return TD_OK;
}

void td_container_resize(td_container *container, int64_t count) {
    int64_t begin = count > container->first ? count : container->first;
    for (int64_t index = td_container_end(container); index-- > begin;) {
        td_item *item = &container->window[index - container->first];
        td_value_deinit(&item->value);
        item->value.dtype = TD_NO_DTYPE;
    }
    container->count = count;
}

td_status td_container_check_dtype(const td_container *container, td_dtype dtype) {
    return dtype == container->dtype
               ? TD_OK
               : td_invalid("the %s holds %s, not %s", container->resource.type->kind,
                            td_dtype_name(container->dtype), td_dtype_name(dtype));
}

td_status td_container_check_shape(const td_container *container, const td_shape *shape) {
    return td_shape_matches(shape, &container->element_shape)
               ? TD_OK
               : td_invalid(
                     "the %s holds items of shape %s, not %s", container->resource.type->kind,
                     td_shape_text(&container->element_shape).text, td_shape_text(shape).text);
}

td_status td_container_check_index(const td_container *container, int64_t index) {
    return index >= 0 && index < container->count
               ? TD_OK
               : td_invalid("index %" PRId64 " is outside a %s of %" PRId64 " items", index,
                            container->resource.type->kind, container->count);
}

td_status td_shape_left_to_kernel(td_kernel *kernel) {
    for (int output = 0; output < kernel->output_count; output++) {
        kernel->outputs[output].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}
