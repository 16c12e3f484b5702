/* Gathers strings whose number and sizes are not known beforehand. Its memory counts against the
 * limit. One thread at a time. */
#pragma once

#include "handles/value.h"

/* Start with {memory}, which is the host's. */
typedef struct td_string_list {
    td_memory *memory;
    int64_t count;

    /* Private. */
    td_buffer *buffer;
    size_t first, used, last;
} td_string_list;

void td_string_list_deinit(td_string_list *list);

/* After it, adding a string of this size cannot fail. */
TD_CHECKED td_status td_string_list_reserve(td_string_list *list, size_t size);

/* Each copies the text. On failure the list is unchanged. */
TD_CHECKED td_status td_string_list_add(td_string_list *list, td_string text);
/* Lengthens the last string. */
TD_CHECKED td_status td_string_list_extend(td_string_list *list, td_string text);

/* Removes the first strings. Their memory is freed with the last. */
void td_string_list_drop(td_string_list *list, int64_t count);

/* Steps through the strings, from a `cursor` of 0. They last until the list changes. */
bool td_string_list_next(const td_string_list *list, size_t *cursor, td_string *out_text);

/* A tensor with its own copy of the first strings, as many as `shape` holds. NULL gives a vector of
 * them all. */
TD_CHECKED td_status td_string_list_to_value(const td_string_list *list, const td_shape *shape,
                                             td_value *out_value);
