/* Reserving the daemon's memory for an upload's large arrays, with several calls under way. */
#include "client/lib/upload_internal.h"

#include <stdlib.h>

enum { MOST_UNDER_WAY = 32 };

td_status td_allocation_request(allocation *call) {
    const item *input = call->input;
    return td_region_request(&call->exchange, input->size, NULL,
                             stays_on_gpu(input) ? input->on_gpu->gpu : NULL);
}

/* Sees to the next few items from `*link` on, and moves that past them. */
static td_status allocate_some(td_upload *upload, td_list **link, allocation *calls,
                               allocation_receiver *receive, void *context) {
    td_status status = TD_OK;
    size_t count = 0;
    for (; status == TD_OK && count < MOST_UNDER_WAY && *link != &upload->items;
         *link = (*link)->next) {
        item *input = TD_CONTAINER(*link, item, link);
        if (input->region || input->is_parcel) {
            allocation *call = &calls[count++];
            call->input = input;
            td_exchange_init(&call->exchange, upload->exchange.session);
            status = td_allocation_request(call);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = receive(context, &calls[i]);
        }
        if (status == TD_CANCELLED) {
            td_exchange_abandon(&calls[i].exchange);
        }
        td_exchange_deinit(&calls[i].exchange);
    }
    return status;
}

td_status td_upload_allocate(td_upload *upload, size_t count, allocation_receiver *receive,
                             void *context) {
    allocation *calls = malloc((count < MOST_UNDER_WAY ? count : MOST_UNDER_WAY) * sizeof *calls);
    td_status status = calls ? TD_OK : td_out_of_memory();
    for (td_list *link = upload->items.next; status == TD_OK && link != &upload->items;) {
        status = allocate_some(upload, &link, calls, receive, context);
    }
    free(calls);
    return status;
}
