/* Sending a local session's large arrays, through memory that it shares with the daemon. */
#include "client/lib/upload_internal.h"

#include "client/lib/fill.h"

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
    TD_TRY(td_allocation_request(call));
    return td_region_receive(&call->exchange, input->size, TD_GPU_FILL, input->region);
}

static td_status download(td_pin *region, const device_array *array) {
    TD_TRY(td_pin_open(region));
    td_range_populate(&region->range, region->writable);
    return td_gpu_download(array->gpu, region->writable, &array->layout, array->value);
}

static td_status fill_region(void *context, allocation *call) {
    (void)context;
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

/* Only now, so that the GPU copies one array while the next is reserved. */
static td_status finish_device_copies(td_upload *upload) {
    TD_LIST_EACH (link, &upload->items) {
        const item *input = TD_CONTAINER(link, item, link);
        TD_TRY(stays_on_gpu(input) ? td_pin_seal(input->region) : TD_OK);
    }
    return TD_OK;
}

td_status td_upload_fill_regions(td_upload *upload) {
    TD_TRY(td_upload_allocate(upload, upload->region_count, fill_region, NULL));
    return finish_device_copies(upload);
}
