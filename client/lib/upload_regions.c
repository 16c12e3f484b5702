/* Sending a local session's large arrays, through memory that it shares with the daemon. */
#include "client/lib/upload_internal.h"

#include "client/lib/fill.h"

#include <stdlib.h>

typedef struct allocation {
    td_exchange exchange;
    item *input;
} allocation;

static bool stays_on_gpu(const item *input) {
    return input->on_gpu && !input->on_gpu->goes_through_host;
}

static td_status request_region(allocation *call) {
    const item *input = call->input;
    return td_region_request(&call->exchange, input->size, NULL,
                             stays_on_gpu(input) ? input->on_gpu->gpu : NULL);
}

static td_status receive_region(allocation *call) {
    item *input = call->input;
    td_status status = td_region_receive(&call->exchange, input->size, TD_GPU_FILL, input->region);
    if (status != TD_FAILED_PRECONDITION || !stays_on_gpu(input)) {
        return status;
    }
    input->on_gpu->goes_through_host = true; /* the daemon does not have that GPU */
    td_session *session = call->exchange.session;
    td_exchange_deinit(&call->exchange);
    td_exchange_init(&call->exchange, session);
    TD_TRY(request_region(call));
    return td_region_receive(&call->exchange, input->size, TD_GPU_FILL, input->region);
}

static td_status download(td_pin *region, const device_array *array) {
    TD_TRY(td_pin_open(region));
    td_range_populate(&region->range, region->writable);
    return td_gpu_download(array->gpu, region->writable, &array->layout, array->value);
}

static td_status fill_region(allocation *call) {
    item *input = call->input;
    TD_TRY(receive_region(call));
    refer_to_draft(input, input->region->number);
    if ((td_pin_gpu(input->region) >= 0) != stays_on_gpu(input)) {
        return td_fail(TD_INTERNAL, "the daemon reserved memory on the wrong device");
    }
    const device_array *array = input->on_gpu;
    if (!array) {
        return td_range_fill(&input->region->range, input->data);
    }
    return array->goes_through_host
               ? download(input->region, array)
               : td_gpu_range_fill(&input->region->on_gpu, &array->layout, array->value);
}

/* Fills the next few regions from `*link` on, and moves that past them. */
static td_status fill_some_regions(td_upload *upload, allocation *calls, td_list **link) {
    td_status status = TD_OK;
    size_t count = 0;
    for (; status == TD_OK && count < ALLOCATIONS_AHEAD && *link != &upload->items;
         *link = (*link)->next) {
        item *input = TD_CONTAINER(*link, item, link);
        if (input->region) {
            allocation *call = &calls[count++];
            call->input = input;
            td_exchange_init(&call->exchange, upload->exchange.session);
            status = request_region(call);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = fill_region(&calls[i]);
        }
        if (status == TD_CANCELLED) {
            td_exchange_abandon(&calls[i].exchange);
        }
        td_exchange_deinit(&calls[i].exchange);
    }
    return status;
}

static td_status fill_regions(td_upload *upload) {
    size_t most =
        upload->region_count < ALLOCATIONS_AHEAD ? upload->region_count : ALLOCATIONS_AHEAD;
    allocation *calls = malloc(most * sizeof *calls);
    td_status status = calls ? TD_OK : td_out_of_memory();
    for (td_list *link = upload->items.next; status == TD_OK && link != &upload->items;) {
        status = fill_some_regions(upload, calls, &link);
    }
    free(calls);
    return status;
}

/* Only now, so that the GPU copies one array while the next is reserved. */
static td_status finish_device_copies(td_upload *upload) {
    TD_LIST_EACH (link, &upload->items) {
        const item *input = TD_CONTAINER(link, item, link);
        TD_TRY(stays_on_gpu(input) ? td_pin_seal(input->region) : TD_OK);
    }
    return TD_OK;
}

td_status td_upload_fill_regions(td_upload *upload) {
    TD_TRY(fill_regions(upload));
    return finish_device_copies(upload);
}
