#include "handles/value.h"

#include "handles/resource.h"
#include "proto/base/error.h"

#include <string.h>

static td_status describe(td_status status, td_dtype dtype, const td_shape *shape) {
    return td_annotate(status, "%s %s", td_dtype_name(dtype), td_shape_text(shape).text);
}

/* `extra` bytes follow the elements. */
static td_status allocate(td_value *value, td_memory *memory, td_dtype dtype, const td_shape *shape,
                          size_t extra) {
    size_t size = (size_t)td_shape_count(shape) * td_dtype_size(dtype) + extra;
    td_buffer *buffer;
    TD_TRY(describe(td_buffer_allocate(memory, size, &buffer), dtype, shape));
    *value = (td_value){.dtype = dtype, .buffer = buffer, .shape = *shape};
    return TD_OK;
}

td_status td_value_init(td_value *value, td_memory *memory, td_dtype dtype, const td_shape *shape) {
    TD_TRY(td_shape_check(shape));
    TD_TRY(allocate(value, memory, dtype, shape, 0));
    if (dtype == TD_STRING) {
        memset(td_value_data(value), 0, td_value_size(value));
    }
    return TD_OK;
}

static td_status init_strings(td_value *value, td_memory *memory, const td_shape *shape,
                              const td_string *strings) {
    int64_t count = td_shape_count(shape);
    size_t text_size = 0;
    for (int64_t i = 0; i < count && text_size <= TD_MAX_COUNT; i++) {
        text_size += strings[i].size; /* repeats can add up to more than any memory */
    }
    TD_TRY(allocate(value, memory, TD_STRING, shape, text_size));
    td_string *copies = td_value_data(value);
    char *text = (char *)(copies + count);
    for (int64_t i = 0; i < count; i++) {
        copies[i] = (td_string){text, strings[i].size};
        if (strings[i].size) {
            text = mempcpy(text, strings[i].data, strings[i].size);
        }
    }
    return TD_OK;
}

td_status td_value_init_from(td_value *value, td_memory *memory, td_dtype dtype,
                             const td_shape *shape, const void *elements) {
    TD_TRY(td_shape_check(shape));
    if (dtype == TD_STRING) {
        return init_strings(value, memory, shape, elements);
    }
    TD_TRY(allocate(value, memory, dtype, shape, 0));
    if (value->buffer->size) {
        memcpy(td_value_data(value), elements, value->buffer->size);
    }
    return TD_OK;
}

td_status td_value_init_copy(td_value *value, td_memory *memory, const td_value *source) {
    if (source->dtype == TD_STRING) {
        return init_strings(value, td_memory_is_host(memory) ? memory : memory->host,
                            &source->shape, td_value_data(source));
    }
    td_buffer *buffer;
    TD_TRY(describe(td_buffer_copy(source->buffer, memory, NULL, &buffer), source->dtype,
                    &source->shape));
    *value = (td_value){.dtype = source->dtype, .buffer = buffer, .shape = source->shape};
    return TD_OK;
}

void td_value_deinit(td_value *value) {
    if (value->dtype == TD_RESOURCE) {
        td_resource_release(value->resource);
    } else {
        td_buffer_release(value->buffer);
    }
    value->buffer = NULL;
}

void td_values_deinit(td_value *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        td_value_deinit(&values[i]);
    }
}

td_value td_value_share(const td_value *value) {
    if (td_value_is_empty(value)) {
        return *value;
    }
    if (value->dtype == TD_RESOURCE) {
        td_resource_retain(value->resource);
    } else {
        td_buffer_retain(value->buffer);
    }
    return *value;
}

td_status td_value_replace_with_copy(td_value *value, td_memory *memory) {
    td_value copy;
    TD_TRY(td_value_init_copy(&copy, memory, value));
    td_value_deinit(value);
    *value = copy;
    return TD_OK;
}

td_status td_value_move(td_value *value, td_memory *memory, const td_cancel *cancel) {
    if (value->buffer->memory == memory) {
        return TD_OK;
    }
    if (value->dtype == TD_STRING) {
        return td_memory_is_host(memory) ? td_value_replace_with_copy(value, memory) : TD_OK;
    }
    td_buffer *buffer;
    TD_TRY(describe(td_buffer_replicate(value->buffer, memory, cancel, &buffer), value->dtype,
                    &value->shape));
    td_buffer_release(value->buffer);
    value->buffer = buffer;
    return TD_OK;
}

td_status td_value_move_to_host(td_value *value, const td_cancel *cancel, bool may_block) {
    if (value->dtype == TD_RESOURCE || td_value_is_on_host(value)) {
        return TD_OK;
    }
    return may_block ? td_value_move(value, value->buffer->memory->host, cancel) : TD_DEFERRED;
}

td_status td_value_gather_strings(td_value *value) {
    uintptr_t start = (uintptr_t)td_value_data(value);
    const td_string *strings = td_value_data(value);
    for (int64_t i = 0, count = td_value_count(value); i < count; i++) {
        if (strings[i].size && (uintptr_t)strings[i].data - start >= value->buffer->size) {
            return td_value_replace_with_copy(value, value->buffer->memory);
        }
    }
    return TD_OK;
}
