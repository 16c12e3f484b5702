#include "client/lib/contents.h"

#include "proto/string_codec.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

td_status td_contents_create(const td_layout *layout, size_t heap_size,
                             td_contents **out_contents) {
    td_contents *contents = malloc(sizeof *contents + heap_size);
    if (!contents) {
        return td_out_of_memory();
    }
    *contents = (td_contents){.references = 1, .layout = *layout, .data = contents->heap};
    *out_contents = contents;
    return TD_OK;
}

td_contents *td_contents_retain(td_contents *contents) {
    atomic_fetch_add_explicit(&contents->references, 1, memory_order_relaxed);
    return contents;
}

void td_contents_release(td_contents *contents) {
    if (!contents || atomic_fetch_sub(&contents->references, 1) > 1) {
        return;
    }
    if (contents->original) {
        munmap((void *)contents->data, contents->layout.size);
        td_contents_release(contents->original);
    }
    td_pin_deinit(&contents->pin);
    free(contents);
}

td_view td_contents_view(td_contents *contents) {
    const td_layout *layout = &contents->layout;
    return (td_view){.data = contents->data,
                     .count = layout->count,
                     .dtype = layout->dtype,
                     .rank = layout->shape.rank,
                     .shape = layout->shape.dims,
                     .gpu = td_pin_gpu(&contents->pin),
                     .mapping = contents};
}

/* Hands over contents whose making ended with `status`. */
static td_status conclude(td_status status, td_contents *contents, td_contents **out_contents) {
    if (status == TD_OK) {
        *out_contents = contents;
    } else {
        td_contents_release(contents);
    }
    return status;
}

/* Strings are kept as their td_string array, followed by the encoding that it points into. */
static uint8_t *encoding_of(td_contents *contents) {
    return (uint8_t *)contents->heap + contents->layout.size;
}

static td_status index_strings(td_contents *contents, size_t encoded_size) {
    return td_strings_decode(encoding_of(contents), encoded_size, contents->layout.count,
                             (td_string *)contents->heap);
}

td_status td_contents_copy(const td_layout *layout, const void *data, td_contents **out_contents) {
    td_contents *contents;
    if (layout->dtype == TD_STRING) {
        size_t encoded_size = td_strings_encoded_size(data, layout->count);
        TD_TRY(td_contents_create(layout, layout->size + encoded_size, &contents));
        td_strings_encode(data, layout->count, encoding_of(contents));
        return conclude(index_strings(contents, encoded_size), contents, out_contents);
    }
    TD_TRY(td_contents_create(layout, layout->size, &contents));
    if (layout->size) {
        memcpy(contents->heap, data, layout->size);
    }
    *out_contents = contents;
    return TD_OK;
}

td_status td_layout_from_reply(td_layout *layout, const Td__Tensor *message) {
    /* A message is too short to have more dimensions than an int counts. */
    if (td_layout_init(layout, message->dtype, (int)message->n_shape, message->shape) != TD_OK) {
        return td_annotate(TD_INTERNAL, "the daemon's reply");
    }
    return TD_OK;
}

static td_status from_span(const td_exchange *exchange, const td_layout *layout,
                           const Td__Span *span, td_contents **out_contents) {
    const uint8_t *bytes;
    TD_TRY(td_exchange_locate(exchange, span, &bytes));
    bool is_text = layout->dtype == TD_STRING;
    if (is_text ? span->size < layout->count : span->size != layout->size) {
        return td_fail(TD_INTERNAL, "the daemon sent %" PRIu64 " bytes for %s %s", span->size,
                       td_dtype_name(layout->dtype), td_shape_text(&layout->shape).text);
    }
    if (!is_text) {
        return td_contents_copy(layout, bytes, out_contents);
    }
    td_contents *contents;
    TD_TRY(td_contents_create(layout, layout->size + span->size, &contents));
    memcpy(encoding_of(contents), bytes, span->size);
    return conclude(index_strings(contents, span->size), contents, out_contents);
}

static td_status from_region(td_lease *lease, const td_layout *layout, Td__Region *region,
                             td_contents **out_contents) {
    td_contents *contents;
    TD_TRY(td_contents_create(layout, 0, &contents));
    td_status status = td_pin_init(&contents->pin, lease, region, layout->size);
    if (status == TD_OK) {
        status = td_range_locate(&contents->pin.range, &contents->data);
    }
    return conclude(status, contents, out_contents);
}

td_status td_contents_from_reply(td_exchange *exchange, Td__Tensor *message,
                                 td_contents **out_contents) {
    td_layout layout;
    TD_TRY(td_layout_from_reply(&layout, message));
    if (message->contents_case == TD__TENSOR__CONTENTS_SPAN) {
        return from_span(exchange, &layout, message->span, out_contents);
    }
    if (message->contents_case == TD__TENSOR__CONTENTS_REGION && layout.dtype != TD_STRING) {
        return from_region(exchange->session->connection.lease, &layout, message->region,
                           out_contents);
    }
    return td_fail(TD_INTERNAL, "the daemon sent a tensor without its contents");
}

td_status td_contents_make_private(td_contents *original, td_contents **out_contents) {
    if (!original->pin.lease) {
        return td_contents_copy(&original->layout, original->data, out_contents);
    }
    td_contents *contents;
    TD_TRY(td_contents_create(&original->layout, 0, &contents));
    void *mapping = NULL;
    td_status status = td_range_map_private(&original->pin.range, &mapping);
    if (status == TD_OK) {
        contents->data = mapping;
        contents->original = td_contents_retain(original);
    }
    return conclude(status, contents, out_contents);
}
