#include "kernels/checkpoint/slice.h"

#include "proto/message.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MAX_NUMBER_BYTES = 10 };

void td_slice_init_whole(td_slice *slice, const td_shape *whole) {
    *slice = (td_slice){.whole = *whole, .shape = *whole};
}

static bool narrow(td_slice *slice, int axis, int64_t start, int64_t length) {
    slice->starts[axis] = start;
    slice->shape.dims[axis] = length;
    int64_t size = slice->whole.dims[axis];
    return start >= 0 && start <= size && length >= 0 && length <= size - start;
}

/* ---- Text ---- */

static bool take(td_string *text, char wanted) {
    if (text->size == 0 || *text->data != wanted) {
        return false;
    }
    *text = (td_string){text->data + 1, text->size - 1};
    return true;
}

static bool take_number(td_string *text, int64_t *out_number) {
    size_t size = text->size;
    *out_number = 0;
    while (text->size && *text->data >= '0' && *text->data <= '9' && *out_number <= TD_MAX_COUNT) {
        *out_number = *out_number * 10 + (*text->data - '0');
        take(text, *text->data);
    }
    return text->size < size;
}

static bool parse(td_string text, td_slice *slice) {
    td_shape whole = {0};
    int64_t start, length;
    while (memchr(text.data, ' ', text.size)) {
        if (!take_number(&text, &length) || !take(&text, ' ') ||
            td_shape_append(&whole, length) != TD_OK) {
            return false;
        }
    }
    td_slice_init_whole(slice, &whole);
    for (int axis = 0; axis < whole.rank; axis++) {
        if (axis > 0 && !take(&text, ':')) {
            return false;
        }
        slice->is_open[axis] = take(&text, '-');
        if (!slice->is_open[axis] &&
            !(take_number(&text, &start) && take(&text, ',') && take_number(&text, &length) &&
              narrow(slice, axis, start, length))) {
            return false;
        }
    }
    return text.size == 0 && td_shape_check(&whole) == TD_OK;
}

td_status td_slice_parse(td_string text, td_slice *out_slice) {
    return parse(text, out_slice)
               ? TD_OK
               : td_invalid("\"%.*s\" is not a shape and a slice within it, like \"10 20 0,5:-\"",
                            TD_KEY_TEXT(text));
}

/* ---- Records ---- */

td_status td_slice_import(const Td__TensorSliceProto *message, const td_shape *whole,
                          td_slice *out_slice) {
    td_slice_init_whole(out_slice, whole);
    bool fits = message->n_extent == (size_t)whole->rank;
    for (int axis = 0; fits && axis < whole->rank; axis++) {
        const Td__TensorSliceProto__Extent *extent = message->extent[axis];
        out_slice->is_open[axis] = !extent->has_length_case;
        fits = out_slice->is_open[axis] || narrow(out_slice, axis, extent->start, extent->length);
    }
    return fits ? TD_OK : td_fail(TD_DATA_LOSS, "a stored slice lies outside it");
}

td_status td_slice_export(const td_slice *slice, td_scratch *scratch,
                          Td__BundleEntryProto *record) {
    Td__TensorSliceProto__Extent **extents = td_message_create_array(
        &td__tensor_slice_proto__extent__descriptor, slice->whole.rank, scratch);
    record->slices = td_message_create_array(&td__tensor_slice_proto__descriptor, 1, scratch);
    if (!extents || !record->slices) {
        return td_out_of_memory();
    }
    record->n_slices = 1;
    record->slices[0]->extent = extents;
    record->slices[0]->n_extent = slice->whole.rank;
    for (int axis = 0; axis < slice->whole.rank; axis++) {
        if (!slice->is_open[axis]) {
            extents[axis]->start = slice->starts[axis];
            extents[axis]->length = slice->shape.dims[axis];
            extents[axis]->has_length_case = TD__TENSOR_SLICE_PROTO__EXTENT__HAS_LENGTH_LENGTH;
        }
    }
    return TD_OK;
}

/* ---- Keys ---- */

/* Big-endian in n bytes, with the first n bits flipped, so that the bytes sort as the numbers do.
 * `number` is from -1 to TD_MAX_COUNT. */
static uint8_t *put_signed(uint8_t *at, int64_t number) {
    int size = 1;
    while (number >= (int64_t)1 << (7 * size - 1)) {
        size++;
    }
    for (int i = 0; i < size; i++) {
        int shift = 8 * (size - 1 - i);
        at[i] = shift < 64 ? (uint8_t)((uint64_t)number >> shift) : 0;
    }
    for (int bit = 0; bit < size; bit++) {
        at[bit / 8] ^= 0x80 >> bit % 8;
    }
    return at + size;
}

td_status td_slice_key(const td_slice *slice, td_string name, td_scratch *scratch,
                       td_string *out_key) {
    int rank = slice->whole.rank;
    uint8_t *key = td_scratch_array(scratch, name.size + (size_t)(rank + 1) * MAX_NUMBER_BYTES, 2);
    if (!key) {
        return td_out_of_memory();
    }
    uint8_t *at = key + 1; /* a zero, which no name starts with */
    for (size_t i = 0; i < name.size; i++) {
        uint8_t byte = *at++ = (uint8_t)name.data[i];
        if (byte == 0 || byte == 0xff) {
            *at++ = (uint8_t)~byte;
        }
    }
    const uint8_t end_of_name_and_rank[] = {0, 1, rank > 0, (uint8_t)rank};
    at = mempcpy(at, end_of_name_and_rank, rank > 0 ? 4 : 3);
    for (int axis = 0; axis < rank; axis++) {
        at = put_signed(at, slice->starts[axis]);
        at = put_signed(at, slice->is_open[axis] ? -1 : slice->shape.dims[axis]);
    }
    *out_key = (td_string){(const char *)key, (size_t)(at - key)};
    return TD_OK;
}

/* Of all the positions before this one, along one axis. */
static uint64_t weight_before(int axis, int64_t position) {
    return XXH3_64bits_withSeed(&position, sizeof position, (uint64_t)axis);
}

uint64_t td_slice_weight(const td_slice *slice) {
    uint64_t weight = 1;
    for (int axis = 0; axis < slice->whole.rank; axis++) {
        int64_t start = slice->starts[axis];
        weight *= weight_before(axis, start + slice->shape.dims[axis]) - weight_before(axis, start);
    }
    return weight;
}

void td_slice_intersect(const td_slice *a, const td_slice *b, td_slice *out_common) {
    td_slice_init_whole(out_common, &a->whole);
    for (int axis = 0; axis < a->whole.rank; axis++) {
        int64_t start = a->starts[axis] > b->starts[axis] ? a->starts[axis] : b->starts[axis];
        int64_t a_end = a->starts[axis] + a->shape.dims[axis];
        int64_t b_end = b->starts[axis] + b->shape.dims[axis];
        int64_t end = a_end < b_end ? a_end : b_end;
        narrow(out_common, axis, start, end > start ? end - start : 0);
    }
}
