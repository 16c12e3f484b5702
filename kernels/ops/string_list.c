/* The buffer holds each string's size, and then its bytes. */
#include "kernels/ops/string_list.h"

#include <string.h>

enum { FIRST_BYTES = 1024 };

void td_string_list_deinit(td_string_list *list) {
    td_buffer_release(list->buffer);
    *list = (td_string_list){list->memory};
}

static char *address(const td_string_list *list, size_t offset) {
    return (char *)list->buffer->data + offset;
}

/* Moves the strings into the room of those that were dropped. */
static void close_up(td_string_list *list) {
    list->used -= list->first;
    list->last -= list->first;
    memmove(address(list, 0), address(list, list->first), list->used);
    list->first = 0;
}

static td_status reserve(td_string_list *list, size_t size) {
    if (list->first > 0) {
        close_up(list);
    }
    if (list->buffer && size <= list->buffer->size - list->used) {
        return TD_OK;
    }
    td_buffer *larger;
    TD_TRY(td_buffer_allocate(list->memory, 2 * list->used + size + FIRST_BYTES, &larger));
    if (list->buffer) {
        memcpy(larger->data, list->buffer->data, list->used);
    }
    td_buffer_release(list->buffer);
    list->buffer = larger;
    return TD_OK;
}

static void append(td_string_list *list, td_string text) {
    if (text.size > 0) {
        memcpy(address(list, list->used), text.data, text.size);
    }
    list->used += text.size;
    size_t size = list->used - list->last - sizeof size;
    memcpy(address(list, list->last), &size, sizeof size);
}

td_status td_string_list_reserve(td_string_list *list, size_t size) {
    return reserve(list, sizeof size + size);
}

td_status td_string_list_add(td_string_list *list, td_string text) {
    TD_TRY(td_string_list_reserve(list, text.size));
    list->last = list->used;
    list->used += sizeof text.size;
    list->count++;
    append(list, text);
    return TD_OK;
}

td_status td_string_list_extend(td_string_list *list, td_string text) {
    TD_TRY(reserve(list, text.size));
    append(list, text);
    return TD_OK;
}

bool td_string_list_next(const td_string_list *list, size_t *cursor, td_string *out_text) {
    size_t offset = list->first + *cursor;
    if (offset == list->used) {
        return false;
    }
    memcpy(&out_text->size, address(list, offset), sizeof out_text->size);
    out_text->data = address(list, offset + sizeof out_text->size);
    *cursor += sizeof out_text->size + out_text->size;
    return true;
}

void td_string_list_drop(td_string_list *list, int64_t count) {
    if (count == list->count) {
        td_string_list_deinit(list);
        return;
    }
    size_t cursor = 0;
    for (int64_t i = 0; i < count; i++) {
        td_string_list_next(list, &cursor, &(td_string){0});
    }
    list->first += cursor;
    list->count -= count;
}

td_status td_string_list_to_value(const td_string_list *list, const td_shape *shape,
                                  td_value *out_value) {
    td_value value;
    TD_TRY(td_value_init(&value, list->memory, TD_STRING,
                         shape ? shape : &(td_shape){1, {list->count}}));
    td_string *elements = td_value_data(&value);
    size_t cursor = 0;
    for (int64_t i = 0, count = td_value_count(&value); i < count; i++) {
        td_string_list_next(list, &cursor, &elements[i]);
    }
    td_status status = td_value_gather_strings(&value);
    if (status != TD_OK) {
        td_value_deinit(&value);
        return status;
    }
    *out_value = value;
    return TD_OK;
}
