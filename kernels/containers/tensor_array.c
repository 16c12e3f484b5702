#include "kernels/containers/tensor_array.h"

#include "kernels/containers/variant.h"
#include "kernels/ops/state.h"
#include "kernels/string_compare.h"

#include <inttypes.h>
#include <math.h>

/* ---- Gradients ---- */

static void destroy(td_resource *resource) {
    td_tensor_array *array = (td_tensor_array *)resource;
    for (td_tensor_array *gradient = array->first_gradient, *next; gradient; gradient = next) {
        next = gradient->next_gradient;
        td_resource_release(&gradient->guarded.items.resource);
    }
    td_value_deinit(&array->source);
    td_guarded_destroy(resource);
}

const td_resource_type td_tensor_array_type = {"tensor array", .destroy = destroy};

static td_status add_prefix(const td_shape *prefix, const td_shape *shape, td_shape *out_shape) {
    *out_shape = shape->rank == TD_UNKNOWN_SIZE ? *shape : *prefix;
    for (int axis = 0; axis < shape->rank; axis++) {
        TD_TRY(td_shape_append(out_shape, shape->dims[axis]));
    }
    return TD_OK;
}

/* The gradient of an item that was written is zeros of its shape, until something is added. */
static td_status start_from_zeros(td_tensor_array *gradient, int64_t index, const td_value *item) {
    td_container *items = &gradient->guarded.items;
    if (!td_item_is_set(item) || gradient->guarded.is_closed ||
        td_item_is_set(td_container_get(items, index))) {
        return TD_OK;
    }
    td_value zeros = {item->dtype};
    TD_TRY(add_prefix(&gradient->prefix, &item->shape, &zeros.shape));
    TD_TRY(td_shape_check(&zeros.shape));
    TD_TRY(td_container_widen(items, index, index + 1));
    td_container_put(items, index, &zeros);
    return TD_OK;
}

/* Nothing orders the making of a gradient after every write to the array. */
static td_status tell_gradients(td_tensor_array *array, int64_t index) {
    const td_value *item = td_container_get(&array->guarded.items, index);
    for (td_tensor_array *each = array->first_gradient; each; each = each->next_gradient) {
        pthread_mutex_lock(&each->guarded.mutex);
        td_status status = start_from_zeros(each, index, item);
        pthread_mutex_unlock(&each->guarded.mutex);
        TD_TRY(status);
    }
    return TD_OK;
}

static td_status create_gradient(td_kernel *kernel, td_tensor_array *array, td_string source,
                                 const td_shape *prefix) {
    const td_container *items = &array->guarded.items;
    if (array->is_gradient) {
        return td_invalid("the gradient of a tensor array has no gradient: use tensor lists");
    }
    TD_TRY(td_state_afford(kernel, (double)items->capacity * TD_ITEM_COST + (double)source.size));
    TD_TRY(td_guarded_create(kernel, &td_tensor_array_type, sizeof *array, &kernel->outputs[0]));
    td_tensor_array *gradient = (td_tensor_array *)kernel->outputs[0].resource;
    gradient->guarded.items.dtype = items->dtype;
    gradient->guarded.items.count = items->count;
    gradient->clears_after_read = true;
    gradient->has_identical_shapes = array->has_identical_shapes;
    gradient->split_count = array->split_count;
    gradient->is_gradient = true;
    gradient->prefix = *prefix;
    TD_TRY(
        td_value_init_from(&gradient->source, items->memory, TD_STRING, &(td_shape){0}, &source));
    TD_TRY(add_prefix(prefix, &items->element_shape, &gradient->guarded.items.element_shape));
    TD_TRY(td_container_widen(&gradient->guarded.items, items->first, td_container_end(items)));
    for (int64_t index = items->first; index < td_container_end(items); index++) {
        TD_TRY(start_from_zeros(gradient, index, td_container_get(items, index)));
    }
    gradient->next_gradient = array->first_gradient;
    array->first_gradient = gradient;
    td_resource_retain(&gradient->guarded.items.resource);
    return TD_OK;
}

td_status td_tensor_array_gradient(td_kernel *kernel, td_tensor_array *array, td_string source,
                                   const td_shape *prefix) {
    for (td_tensor_array *each = array->first_gradient; each; each = each->next_gradient) {
        if (td_string_equal(*(const td_string *)td_value_data(&each->source), source)) {
            kernel->outputs[0] = td_resource_value(&each->guarded.items.resource, false);
            return TD_OK;
        }
    }
    return create_gradient(kernel, array, source, prefix);
}

/* ---- Items ---- */

td_status td_tensor_array_reserve(const td_kernel *kernel, td_tensor_array *array, int64_t begin,
                                  int64_t end) {
    td_container *items = &array->guarded.items;
    if (begin < 0 || (end > items->count && !array->is_dynamic)) {
        return td_invalid("cannot write index %" PRId64 " of a tensor array of size %" PRId64 "%s",
                          begin < 0 ? begin : end - 1, items->count,
                          begin < 0 ? "" : ": it was made without dynamic_size");
    }
    /* A write may wait for a gradient's lock, or add up variants, or fetch an item to add to. */
    bool adds = array->is_gradient;
    bool is_long = array->first_gradient || (adds && items->dtype == TD_RESOURCE);
    TD_TRY(td_state_afford(kernel, is_long ? INFINITY : adds ? items->weight : 0));
    return td_container_reserve(kernel, items, begin, end);
}

td_status td_tensor_array_write(td_kernel *kernel, td_tensor_array *array, int64_t index,
                                const td_value *value) {
    td_container *items = &array->guarded.items;
    TD_TRY(td_container_check_dtype(items, value->dtype));
    TD_TRY(td_container_check_shape(items, &value->shape));
    TD_TRY(td_variant_check_item(value));
    td_item *item = td_container_find(items, index);
    if (item->was_read || (td_item_is_set(&item->value) && !array->is_gradient)) {
        return td_invalid("cannot write index %" PRId64
                          " of the tensor array: it has already been %s",
                          index, item->was_read ? "read" : "written");
    }
    if (array->has_identical_shapes) {
        items->element_shape = value->shape;
    }
    td_value sum = td_value_take(&item->value);
    td_status status = td_item_add(kernel, &sum, value);
    td_container_put(items, index, &sum);
    TD_TRY(status);
    return tell_gradients(array, index);
}

td_status td_tensor_array_check_readable(const td_tensor_array *array, int64_t index) {
    const td_container *items = &array->guarded.items;
    /* As in TensorFlow, a gradient reads as zeros past its end. */
    TD_TRY(array->is_gradient && index >= 0 ? TD_OK : td_container_check_index(items, index));
    const td_item *item = td_container_find(items, index);
    if (item && item->was_read && array->clears_after_read) {
        return td_invalid("cannot read index %" PRId64 " of the tensor array twice: it was cleared "
                          "after the first read; make it with clear_after_read=False",
                          index);
    }
    return TD_OK;
}

void td_tensor_array_mark_read(td_tensor_array *array, int64_t index) {
    td_item *item = td_container_find(&array->guarded.items, index);
    if (item && td_item_is_set(&item->value)) {
        item->was_read = true;
        if (array->clears_after_read) {
            td_value_deinit(&item->value); /* its shape stays, for gradients */
        }
    }
}
