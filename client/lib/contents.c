#include "client/lib/contents.h"

#include "client/lib/parcels.h"
#include "proto/base/pages.h"
#include "proto/string_codec.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* Memory this large is fresh from the system, and is several times faster to fill in huge pages. */
enum { SMALLEST_FRESH = 2 * TD_HUGE_PAGE };

static void prefer_huge_pages(char *bytes, size_t size) {
    size_t lead = -(uintptr_t)bytes % TD_HUGE_PAGE;
    madvise(bytes + lead, (size - lead) / TD_HUGE_PAGE * TD_HUGE_PAGE, MADV_HUGEPAGE);
}

td_status td_contents_create(const td_layout *layout, size_t heap_size,
                             td_contents **out_contents) {
    td_contents *contents = malloc(sizeof *contents + heap_size);
    if (!contents) {
        return td_out_of_memory();
    }
    if (heap_size >= SMALLEST_FRESH) {
        prefer_huge_pages((char *)contents->heap, heap_size);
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

static td_status check_wire_size(const td_layout *layout, uint64_t size) {
    if (layout->dtype == TD_STRING ? size < layout->count || size > INT64_MAX / 2
                                   : size != layout->size) {
        return td_fail(TD_INTERNAL, "the daemon sent %" PRIu64 " bytes for %s %s", size,
                       td_dtype_name(layout->dtype), td_shape_text(&layout->shape).text);
    }
    return TD_OK;
}

static td_status from_span(const td_exchange *exchange, const td_layout *layout,
                           const Td__Span *span, td_contents **out_contents) {
    const uint8_t *bytes;
    TD_TRY(td_exchange_locate(exchange, span, &bytes));
    TD_TRY(check_wire_size(layout, span->size));
    if (layout->dtype != TD_STRING) {
        return td_contents_copy(layout, bytes, out_contents);
    }
    td_contents *contents;
    TD_TRY(td_contents_create(layout, layout->size + span->size, &contents));
    memcpy(encoding_of(contents), bytes, span->size);
    return conclude(index_strings(contents, span->size), contents, out_contents);
}

void td_contents_give_back(td_contents *contents, Td__Region *region) {
    if (contents && contents->pin.lease) {
        region->pin = contents->pin.number;
        contents->pin.number = 0;
    }
}

static td_status from_region(td_lease *lease, const td_layout *layout, Td__Region *region,
                             td_contents **out_contents) {
    td_contents *contents;
    TD_TRY(td_contents_create(layout, 0, &contents));
    td_status status = td_pin_init(&contents->pin, lease, region, layout->size);
    if (status == TD_OK) {
        status = td_range_locate(&contents->pin.range, &contents->data);
    }
    if (status != TD_OK) {
        td_contents_give_back(contents, region);
    }
    return conclude(status, contents, out_contents);
}

static td_status await_parcel(const Td__Tensor *message, td_contents **out_contents,
                              td_move *out_move) {
    const Td__Parcel *parcel = message->parcel;
    td_layout layout;
    TD_TRY(td_layout_from_reply(&layout, message));
    TD_TRY(check_wire_size(&layout, parcel->size));
    size_t index_size = layout.dtype == TD_STRING ? layout.size : 0;
    TD_TRY(td_contents_create(&layout, index_size + parcel->size, out_contents));
    *out_move = (td_move){parcel->shelf, parcel->pin, (uint8_t *)(*out_contents)->heap + index_size,
                          parcel->size, .is_cold = parcel->size >= SMALLEST_FRESH};
    return TD_OK;
}

static td_status read_parcels(td_exchange *exchange, Td__Tensor *const *messages, size_t count,
                              td_contents **contents) {
    td_move *moves = td_scratch_array(&exchange->scratch, count, sizeof *moves);
    if (!moves) {
        return td_out_of_memory();
    }
    size_t move_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (messages[i]->contents_case == TD__TENSOR__CONTENTS_PARCEL) {
            TD_TRY(await_parcel(messages[i], &contents[i], &moves[move_count++]));
        }
    }
    TD_TRY(move_count ? td_parcels_move(exchange->session, td_bulk_read, moves, move_count)
                      : TD_OK);
    for (size_t i = 0; i < count; i++) {
        if (contents[i] && contents[i]->layout.dtype == TD_STRING) {
            TD_TRY(index_strings(contents[i], messages[i]->parcel->size));
        }
    }
    return TD_OK;
}

td_status td_contents_from_parcels(td_exchange *exchange, Td__Tensor *const *messages, size_t count,
                                   td_contents **out_contents) {
    td_status status = read_parcels(exchange, messages, count, out_contents);
    for (size_t i = 0; status != TD_OK && i < count; i++) {
        td_contents_release(out_contents[i]);
        out_contents[i] = NULL;
    }
    return status;
}

td_status td_contents_from_reply(td_exchange *exchange, Td__Tensor *message,
                                 td_contents **out_contents) {
    if (message->contents_case == TD__TENSOR__CONTENTS_PARCEL) {
        *out_contents = NULL;
        return td_contents_from_parcels(exchange, &message, 1, out_contents);
    }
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
    if (!original->pin.lease && original->references == 1) { /* a copy for this caller already */
        *out_contents = td_contents_retain(original);
        return TD_OK;
    }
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
