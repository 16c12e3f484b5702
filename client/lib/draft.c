#include "client/lib/draft.h"

#include <stdlib.h>
#include <string.h>

/* Below this, a copy through the socket costs less than a call and two mappings. */
enum { SMALLEST_MAPPED_DRAFT = 16 << 10 };

td_status td_region_request(td_exchange *exchange, size_t size, const char *device,
                            const uint8_t *gpu) {
    Td__Allocate allocate = TD__ALLOCATE__INIT;
    allocate.size = size;
    allocate.device = (char *)device;
    allocate.gpu = (ProtobufCBinaryData){gpu ? TD_UUID_SIZE : 0, (uint8_t *)gpu};
    return td_exchange_send(exchange, TD_REQUEST(ALLOCATE, .allocate = &allocate));
}

td_status td_region_receive(td_exchange *exchange, size_t size, td_gpu_access access,
                            td_pin *out_pin) {
    TD_TRY(td_exchange_receive(exchange, TD__REPLY__RESULT_REGION));
    td_lease *lease = exchange->session->connection.lease;
    Td__Region *region = exchange->reply->region;
    return region->chunk ? td_pin_init_on_gpu(out_pin, lease, exchange->session->daemon_id, region,
                                              size, access)
                         : td_pin_init(out_pin, lease, region, size);
}

static td_status map_region(td_exchange *exchange, td_draft *draft) {
    td_contents *contents = draft->contents;
    TD_TRY(td_region_request(exchange, contents->layout.size, draft->device, NULL));
    TD_TRY(td_region_receive(exchange, contents->layout.size, TD_GPU_WRITE, &contents->pin));
    if (td_draft_gpu(draft) >= 0) {
        contents->data = contents->pin.on_gpu.data;
        return TD_OK;
    }
    TD_TRY(td_pin_open(&contents->pin));
    td_range_populate(&contents->pin.range, contents->pin.writable);
    contents->data = contents->pin.writable;
    return TD_OK;
}

static td_status reserve(td_session *session, const td_layout *layout, td_draft *draft) {
    /* A remote draft is sent at its commit. Of local ones, only a region carries its device
     * wherever it is sent. */
    if (session->connection.dialer || layout->size == 0 ||
        (layout->size < SMALLEST_MAPPED_DRAFT && !draft->device[0])) {
        return td_contents_create(layout, layout->size, &draft->contents);
    }
    TD_TRY(td_contents_create(layout, 0, &draft->contents));
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = map_region(&exchange, draft);
    td_exchange_deinit(&exchange);
    return status;
}

td_status td_draft_create(td_session *session, td_dtype dtype, int rank, const int64_t *shape,
                          const char *device, td_draft **out_draft) {
    td_layout layout;
    TD_TRY(td_layout_init(&layout, dtype, rank, shape));
    if (dtype == TD_STRING) {
        return td_invalid("a draft cannot hold strings: send them with td_input_array");
    }
    size_t device_length = device ? strlen(device) : 0;
    td_draft *draft = calloc(1, sizeof *draft + device_length + 1);
    if (!draft) {
        return td_out_of_memory();
    }
    if (device) {
        memcpy(draft->device, device, device_length + 1);
    }
    td_status status = reserve(session, &layout, draft);
    if (status != TD_OK) {
        td_draft_destroy(draft);
        return status;
    }
    *out_draft = draft;
    return TD_OK;
}

void *td_draft_data(td_draft *draft) {
    return (void *)draft->contents->data;
}

int td_draft_gpu(const td_draft *draft) {
    return td_pin_gpu(&draft->contents->pin);
}

td_status td_draft_commit(td_draft *draft) {
    if (atomic_exchange(&draft->is_committed, true)) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "the draft has been committed: it can be sent only once");
    }
    return draft->contents->pin.lease ? td_pin_seal(&draft->contents->pin) : TD_OK;
}

void td_draft_destroy(td_draft *draft) {
    if (draft) {
        td_contents_release(draft->contents);
        free(draft);
    }
}
