#include "kernels/data/element.h"

#include "proto/base/error.h"

void td_element_clear(td_buffer **element) {
    if (*element) {
        td_element_destroy(*element);
        *element = NULL;
    }
}

td_status td_element_deliver(td_status status, td_buffer *element, td_buffer **out_element) {
    if (status != TD_OK) {
        td_element_clear(&element);
    }
    *out_element = element;
    return status;
}

td_status td_element_join(td_memory *memory, const td_values *parts, int part_count,
                          td_buffer **out_element) {
    int count = 0;
    for (int part = 0; part < part_count; part++) {
        count += parts[part].count;
    }
    TD_TRY(td_element_create(memory, count, out_element));
    td_value *next = td_element_values(*out_element);
    for (int part = 0; part < part_count; part++) {
        for (int i = 0; i < parts[part].count; i++) {
            *next++ = td_value_share(&parts[part].items[i]);
        }
    }
    return TD_OK;
}

td_status td_element_of_scalar(td_memory *memory, td_dtype dtype, const void *data,
                               td_buffer **out_element) {
    td_buffer *element;
    TD_TRY(td_element_create(memory, 1, &element));
    return td_element_deliver(
        td_value_init_from(td_element_values(element), memory, dtype, &(td_shape){0}, data),
        element, out_element);
}

td_status td_element_append(td_ring *ring, td_buffer *element) {
    TD_TRY(td_element_deliver(td_ring_reserve(ring, element->memory, 1), element, &element));
    td_ring_push(ring, element);
    return TD_OK;
}

td_status td_element_check(const td_buffer *element, const td_attr *dtypes, const td_attr *shapes) {
    td_values values = td_element_view(element);
    if ((size_t)values.count != dtypes->list.count) {
        return td_invalid("the element has %d components, but %zu are expected", values.count,
                          dtypes->list.count);
    }
    for (int i = 0; i < values.count; i++) {
        const td_value *value = &values.items[i];
        td_dtype dtype = dtypes->list.items[i].dtype;
        if (value->dtype != dtype) {
            return td_invalid("component %d is %s, but %s is expected", i,
                              td_dtype_name(value->dtype), td_dtype_name(dtype));
        }
        const td_shape *shape = (size_t)i < shapes->list.count ? shapes->list.items[i].shape : NULL;
        if (shape && dtype != TD_RESOURCE && !td_shape_matches(&value->shape, shape)) {
            return td_invalid("component %d has shape %s, but %s is expected", i,
                              td_shape_text(&value->shape).text, td_shape_text(shape).text);
        }
    }
    return TD_OK;
}

td_status td_element_call(const td_closure *callee, td_scope *scope, const td_cancel *cancel,
                          td_memory *memory, td_values first, td_values second,
                          td_buffer **out_element) {
    td_function *function = callee->function;
    td_buffer *arguments, *results = NULL;
    TD_TRY(td_element_join(memory, (td_values[]){first, second, callee->captured}, 3, &arguments));
    td_status status = td_element_create(memory, (int)function->result_count, &results);
    if (status == TD_OK) {
        status = td_function_call(function, scope, cancel, td_element_values(arguments),
                                  td_element_view(arguments).count, td_element_values(results));
    }
    td_element_destroy(arguments);
    for (size_t i = 0; status == TD_OK && i < function->result_count; i++) {
        status = td_value_move_to_host(&td_element_values(results)[i], cancel, true);
    }
    return td_element_deliver(status, results, out_element);
}
