/* What the upload*.c files share. */
#pragma once

#include "client/lib/draft.h"
#include "client/lib/upload.h"

typedef struct device_array {
    td_input value;
    td_layout layout;
    uint8_t gpu[TD_UUID_SIZE];
    bool goes_through_host;
} device_array;

typedef struct item {
    td_list link;
    Td__Input message;
    Td__Span span;
    const void *data; /* of a span, or for a region */
    size_t size;
    td_pin *region; /* for a copy of `data`, or of `on_gpu` */
    device_array *on_gpu;
    bool is_parcel; /* what a remote session has in place of a region */
    /* Unpins and another session's releases could overtake the request, so these are kept until
     * its reply. An abandoned request lets go of them sooner, and at worst fails. */
    td_contents *contents;
    td_tensor *tensor;
} item;

/* Puts the item's bytes in the frame's payload. */
void td_upload_add_span(td_upload *upload, item *input);

/* The Allocate call for an item's region or parcel. */
typedef struct allocation {
    td_exchange exchange;
    item *input;
} allocation;

typedef td_status allocation_receiver(void *context, allocation *call);

TD_CHECKED td_status td_allocation_request(allocation *call);
/* Requests the `count` regions or parcels, a few ahead of the one whose reply `receive` takes. */
TD_CHECKED td_status td_upload_allocate(td_upload *upload, size_t count,
                                        allocation_receiver *receive, void *context);

/* Each reserves memory in the daemon for the items that go its way, and fills that. */
TD_CHECKED td_status td_upload_fill_regions(td_upload *upload);
TD_CHECKED td_status td_upload_fill_parcels(td_upload *upload, const Td__Request *request);

static inline bool stays_on_gpu(const item *input) {
    return input->on_gpu && !input->on_gpu->goes_through_host;
}

static inline void refer_to_draft(item *input, uint64_t pin) {
    input->message.source_case = TD__INPUT__SOURCE_DRAFT;
    input->message.draft = pin;
}
