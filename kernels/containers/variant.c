#include "kernels/containers/variant.h"

#include "kernels/ops/state.h"
#include "kernels/primitives/map.h"
#include "proto/base/article.h"

#include <inttypes.h>
#include <math.h>

const td_resource_type td_list_type = {"tensor list", .destroy = td_container_destroy};
const td_resource_type td_optional_type = {"optional", .destroy = td_container_destroy};

static td_status expect_variant(const td_value *value) {
    if (td_value_is_variant(value)) {
        return TD_OK;
    }
    const char *kind = value->resource->type->kind;
    return td_invalid("\"%s\" is %s %s, not a tensor list or an optional", value->resource->name,
                      td_article(kind), kind);
}

td_status td_variant_check_item(const td_value *value) {
    if (value->dtype != TD_RESOURCE) {
        return TD_OK;
    }
    TD_TRY(expect_variant(value));
    return td_container_of(value)->nesting + 1 < TD_MAX_NESTING
               ? TD_OK
               : td_invalid("tensor lists and optionals nest at most %d deep", TD_MAX_NESTING);
}

td_status td_pattern_merge(td_shape *pattern, const td_shape *other) {
    if (pattern->rank == TD_UNKNOWN_SIZE || other->rank == TD_UNKNOWN_SIZE) {
        *pattern = pattern->rank == TD_UNKNOWN_SIZE ? *other : *pattern;
        return TD_OK;
    }
    td_shape merged = *pattern;
    bool agree = pattern->rank == other->rank;
    for (int axis = 0; agree && axis < pattern->rank; axis++) {
        int64_t size = other->dims[axis];
        merged.dims[axis] = merged.dims[axis] == TD_UNKNOWN_SIZE ? size : merged.dims[axis];
        agree = size == TD_UNKNOWN_SIZE || size == merged.dims[axis];
    }
    if (!agree) {
        return td_invalid("the items' shapes %s and %s are not compatible",
                          td_shape_text(pattern).text, td_shape_text(other).text);
    }
    *pattern = merged;
    return TD_OK;
}

/* ---- Copies and zeros ---- */

typedef td_status item_mapper(const td_kernel *kernel, const td_value *item, td_value *out_item);

/* A variant like `source`, with what `map` makes of each item that is set. The caller
 * deinitialises `out_value` even after a failure. */
static td_status map_items(const td_kernel *kernel, const td_container *source, item_mapper *map,
                           td_value *out_value) {
    TD_TRY(td_cancel_check(kernel->cancel));
    TD_TRY(td_container_create(kernel, source->resource.type, sizeof *source, out_value));
    td_container *result = td_container_of(out_value);
    result->dtype = source->dtype;
    result->element_shape = source->element_shape;
    result->count = source->count;
    result->limit = source->limit;
    int64_t end = td_container_end(source);
    TD_TRY(td_container_reserve(kernel, result, source->first, end));
    for (int64_t index = source->first; index < end; index++) {
        const td_value *item = td_container_get(source, index);
        if (td_item_is_set(item)) {
            td_value mapped = {0};
            td_status status = map(kernel, item, &mapped);
            td_container_put(result, index, &mapped);
            TD_TRY(status);
        }
    }
    return TD_OK;
}

static td_status share_item(const td_kernel *kernel, const td_value *item, td_value *out_item) {
    (void)kernel;
    *out_item = td_value_share(item);
    return TD_OK;
}

static td_status zero_item(const td_kernel *kernel, const td_value *item, td_value *out_item) {
    if (item->dtype == TD_RESOURCE) {
        return map_items(kernel, td_container_of(item), zero_item, out_item);
    }
    *out_item = (td_value){item->dtype, .shape = item->shape};
    return TD_OK;
}

td_status td_variant_edit(const td_kernel *kernel, const td_value *source, td_value *out_value) {
    if (atomic_load_explicit(&source->resource->references, memory_order_acquire) == 1) {
        *out_value = td_value_share(source);
        return TD_OK;
    }
    return map_items(kernel, td_container_of(source), share_item, out_value);
}

td_status td_variant_zeros_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    TD_TRY(expect_variant(input));
    TD_TRY(td_state_afford(kernel, td_container_of(input)->weight));
    return zero_item(kernel, input, &kernel->outputs[0]);
}

/* ---- Sums ---- */

static td_status check_addable(const td_container *sum, const td_container *term) {
    const char *kind = sum->resource.type->kind, *other = term->resource.type->kind;
    if (sum->resource.type != term->resource.type) {
        return td_invalid("cannot add %s %s to %s %s", td_article(other), other, td_article(kind),
                          kind);
    }
    if (sum->count != term->count) {
        return td_invalid("cannot add %ss of %" PRId64 " and %" PRId64 " items", kind, sum->count,
                          term->count);
    }
    return td_container_check_dtype(sum, term->dtype);
}

static td_status add_items(td_kernel *kernel, td_container *sum, const td_container *term) {
    TD_TRY(check_addable(sum, term));
    int64_t end = td_container_end(term);
    TD_TRY(td_container_widen(sum, term->first, end));
    TD_TRY(td_pattern_merge(&sum->element_shape, &term->element_shape));
    for (int64_t index = term->first; index < end; index++) {
        const td_value *addend = td_container_get(term, index);
        if (td_item_is_set(addend)) {
            td_value item = td_value_take(&sum->window[index - sum->first].value);
            td_status status = td_item_add(kernel, &item, addend);
            td_container_put(sum, index, &item);
            TD_TRY(status);
        }
    }
    return TD_OK;
}

static td_status add_variants(td_kernel *kernel, td_value *sum, const td_value *term) {
    td_value edited = {0};
    td_status status = td_variant_edit(kernel, sum, &edited);
    if (status != TD_OK) {
        td_value_deinit(&edited);
        return status;
    }
    td_value_deinit(sum);
    *sum = edited;
    return add_items(kernel, td_container_of(sum), td_container_of(term));
}

/* Gives `out_sum` the buffer of the first term if nothing else has it. */
static td_status sum_pair(td_kernel *kernel, td_value terms[2], td_value *out_sum) {
    td_memory *memory = &kernel->device->memory;
    TD_TRY(td_kernel_move(kernel, &terms[0], memory));
    TD_TRY(td_kernel_move(kernel, &terms[1], memory));
    if (td_buffer_is_exclusive(terms[0].buffer)) {
        *out_sum = td_value_share(&terms[0]);
    } else {
        TD_TRY(td_value_init(out_sum, memory, terms[0].dtype, &terms[0].shape));
    }
    TD_TRY(td_kernel_charge(kernel, out_sum->buffer));
    return td_sum(kernel, terms, 2, out_sum);
}

static td_status add_tensors(td_kernel *kernel, td_value *sum, const td_value *term) {
    if (!td_dtype_in(sum->dtype, TD_REALS)) {
        return td_invalid("cannot add items of %s", td_dtype_name(sum->dtype));
    }
    td_value terms[] = {td_value_take(sum), td_value_share(term)};
    td_status status = sum_pair(kernel, terms, sum);
    td_values_deinit(terms, 2);
    return status;
}

td_status td_item_add(td_kernel *kernel, td_value *sum, const td_value *term) {
    TD_TRY(td_cancel_check(kernel->cancel));
    if (td_item_is_set(sum) && td_item_is_set(term) &&
        (sum->dtype != term->dtype || !td_shape_equal(&sum->shape, &term->shape))) {
        return td_invalid("cannot add items of %s %s and %s %s", td_dtype_name(sum->dtype),
                          td_shape_text(&sum->shape).text, td_dtype_name(term->dtype),
                          td_shape_text(&term->shape).text);
    }
    if (td_value_is_empty(sum) && td_item_is_set(term)) {
        *sum = td_value_share(term);
        return TD_OK;
    }
    if (td_value_is_empty(term)) {
        return TD_OK;
    }
    return (sum->dtype == TD_RESOURCE ? add_variants : add_tensors)(kernel, sum, term);
}

td_status td_variant_sum_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs, *widest = inputs;
    double cost = 0;
    for (const td_value *input = inputs; input < inputs + kernel->input_count; input++) {
        TD_TRY(expect_variant(input));
        const td_container *term = td_container_of(input);
        /* Inner variants may have to be copied, which must not be put off halfway. */
        cost += term->nesting ? INFINITY : term->weight + TD_ITEM_COST * (double)term->count;
        widest = term->capacity > td_container_of(widest)->capacity ? input : widest;
    }
    TD_TRY(td_state_afford(kernel, cost));
    TD_TRY(td_variant_edit(kernel, widest, &kernel->outputs[0]));
    for (const td_value *input = inputs; input < inputs + kernel->input_count; input++) {
        if (input != widest) {
            TD_TRY(add_items(kernel, td_container_of(&kernel->outputs[0]), td_container_of(input)));
        }
    }
    return TD_OK;
}
