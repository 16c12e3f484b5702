#include "kernels/ops/value_text.h"

#include "handles/resource.h"
#include "kernels/cpu/convert.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Cancellation is looked for each time that the text passes a multiple of this. */
enum { BYTES_PER_CHECK = 64 * 1024 };

void td_draft_init(td_draft *draft, const td_kernel *kernel, size_t limit) {
    *draft = (td_draft){kernel, draft->first_bytes, 0, sizeof draft->first_bytes, limit};
}

void td_draft_deinit(td_draft *draft) {
    td_buffer_release(draft->buffer);
}

static bool is_open(const td_draft *draft) {
    return draft->status == TD_OK && draft->size < draft->limit;
}

static td_status make_room(td_draft *draft, size_t size) {
    if (size / BYTES_PER_CHECK != draft->size / BYTES_PER_CHECK) {
        TD_TRY(td_cancel_check(draft->kernel->cancel));
    }
    if (size > draft->capacity) {
        td_buffer *buffer;
        size_t capacity = size > 2 * draft->capacity ? size : 2 * draft->capacity;
        TD_TRY(td_buffer_allocate(draft->kernel->device->host_memory, capacity, &buffer));
        draft->text = memcpy(buffer->data, draft->text, draft->size);
        draft->capacity = capacity;
        td_buffer_release(draft->buffer);
        draft->buffer = buffer;
    }
    return TD_OK;
}

void td_draft_append(td_draft *draft, const char *text, size_t size) {
    size = size < draft->limit - draft->size ? size : draft->limit - draft->size;
    if (size > 0 && draft->status == TD_OK) {
        draft->status = make_room(draft, draft->size + size);
        if (draft->status == TD_OK) {
            memcpy(draft->text + draft->size, text, size);
            draft->size += size;
        }
    }
}

static void repeat(td_draft *draft, char character, int count) {
    for (int i = 0; i < count; i++) {
        td_draft_append(draft, &character, 1);
    }
}

/* For a number or the like. */
TD_PRINTF(2) static void print(td_draft *draft, const char *format, ...) {
    char text[64];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    td_draft_append(draft, text, strlen(text));
}

/* ---- Elements ---- */

/* With few digits, unless it takes more to tell the number from its neighbours. */
static void print_real(td_draft *draft, double number, bool is_double) {
    char brief[32];
    snprintf(brief, sizeof brief, "%.*g", is_double ? 15 : 6, number);
    if ((is_double ? strtod(brief, NULL) : strtof(brief, NULL)) == number) {
        print(draft, "%s", brief);
    } else {
        print(draft, "%.*g", is_double ? 17 : 9, number);
    }
}

/* With C's escapes. Bytes outside ASCII are left as they are. */
static void print_string(td_draft *draft, td_string string) {
    static const char special[] = "\n\r\t\"'\\", letters[] = "nrt\"'\\";
    for (size_t i = 0; i < string.size && is_open(draft); i++) {
        unsigned char byte = string.data[i];
        const char *found = memchr(special, byte, sizeof special - 1);
        if (found) {
            print(draft, "\\%c", letters[found - special]);
        } else if (byte < ' ' || byte == 0x7f) {
            print(draft, "\\%03o", byte);
        } else {
            td_draft_append(draft, &string.data[i], 1);
        }
    }
}

static void print_element(td_draft *draft, const td_value *value, int64_t index) {
    td_dtype dtype = value->dtype;
    if (dtype == TD_RESOURCE) {
        print(draft, "<%s>", value->resource->type->kind);
        return;
    }
    const void *element = (const char *)td_value_data(value) + index * td_dtype_size(dtype);
    if (dtype == TD_STRING) {
        print_string(draft, *(const td_string *)element);
    } else if (dtype == TD_UINT64) {
        print(draft, "%" PRIu64, *(const uint64_t *)element);
    } else if (dtype == TD_BOOL || td_dtype_in(dtype, TD_INTEGERS)) {
        int64_t number;
        td_convert(&number, TD_INT64, element, dtype, 1);
        print(draft, "%" PRId64, number);
    } else {
        double parts[2];
        td_convert(parts, TD_COMPLEX128, element, dtype, 1);
        bool is_double = dtype == TD_FLOAT64 || dtype == TD_COMPLEX128;
        print_real(draft, parts[0], is_double);
        if (td_dtype_in(dtype, TD_COMPLEXES)) {
            print(draft, "%+gj", parts[1]);
        }
    }
}

/* ---- Tensors ---- */

static int64_t count_shown(const td_value *value, int64_t count) {
    return count < 0 || count > td_value_count(value) ? td_value_count(value) : count;
}

void td_draft_head(td_draft *draft, const td_value *value, int64_t count) {
    const td_shape *shape = &value->shape;
    int64_t shown = count_shown(value, count);
    print(draft, "[");
    for (int64_t index = 0; index < shown && is_open(draft); index++) {
        int opened = 0, closed = 0;
        for (int axis = 1; axis < shape->rank; axis++) {
            int64_t span = td_shape_span(shape, axis, shape->rank);
            opened += index % span == 0;
            closed += (index + 1) % span == 0;
        }
        repeat(draft, ' ', index > 0 && opened == 0);
        repeat(draft, '[', opened);
        print_element(draft, value, index);
        if (index + 1 == shown && shape->rank > 1) {
            print(draft, "%s", closed == 0 ? "..." : "");
            closed = shape->rank - 1;
        }
        repeat(draft, ']', closed);
    }
    print(draft, "%s]", shown < td_value_count(value) ? "..." : "");
}

/* The part whose axes start at `axis`, and whose elements start at `offset`. */
static void print_ends(td_draft *draft, const td_value *value, int64_t ends, int axis,
                       int64_t offset) {
    const td_shape *shape = &value->shape;
    if (axis == shape->rank) {
        repeat(draft, '"', value->dtype == TD_STRING);
        print_element(draft, value, offset);
        repeat(draft, '"', value->dtype == TD_STRING);
        return;
    }
    int64_t size = shape->dims[axis], span = td_shape_span(shape, axis + 1, shape->rank);
    int inner_axes = shape->rank - axis - 1;
    print(draft, "[");
    for (int64_t index = 0; index < size && is_open(draft); index++) {
        bool is_gap = index == ends && size > 2 * ends;
        if (index > 0 || is_gap) {
            repeat(draft, '\n', inner_axes);
            repeat(draft, ' ', inner_axes ? axis + 1 : 1);
        }
        if (is_gap) {
            print(draft, "...");
            index = size - ends - 1;
        } else {
            print_ends(draft, value, ends, axis + 1, offset + index * span);
        }
    }
    print(draft, "]");
}

void td_draft_ends(td_draft *draft, const td_value *value, int64_t count) {
    if (value->shape.rank == 0 && count == 0) {
        print(draft, "...");
    } else {
        print_ends(draft, value, count_shown(value, count), 0, 0);
    }
}
