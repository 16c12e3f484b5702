/* Sending a remote session's large arrays, straight from where they are to a side connection. */
#include "client/lib/upload_internal.h"

#include "client/lib/parcels.h"

#include <stdlib.h>

typedef struct reservation {
    td_exchange exchange;
    item *input;
} reservation;

static td_status receive_parcel(td_upload *upload, reservation *call, const Td__Request *request,
                                td_move *moves) {
    item *input = call->input;
    td_status status = td_exchange_receive(&call->exchange, TD__REPLY__RESULT_PARCEL);
    if (status == TD_PERMISSION_DENIED && (request->call_case == TD__REQUEST__CALL_RUN ||
                                           request->call_case == TD__REQUEST__CALL_EXTEND)) {
        td_upload_add_span(upload, input); /* a read-only token may compute, but has no drafts */
        return TD_OK;
    }
    TD_TRY(status);
    Td__Parcel *parcel = call->exchange.reply->parcel;
    refer_to_draft(input, parcel->pin);
    moves[upload->pin_count] =
        (td_move){parcel->shelf, parcel->pin, (uint8_t *)input->data, input->size};
    upload->pins[upload->pin_count++] = parcel->pin;
    parcel->pin = 0;
    return TD_OK;
}

/* Reserves the next few parcels from `*link` on, and moves that past them. */
static td_status reserve_some(td_upload *upload, const Td__Request *request, reservation *calls,
                              td_list **link, td_move *moves) {
    td_status status = TD_OK;
    size_t count = 0;
    for (; status == TD_OK && count < ALLOCATIONS_AHEAD && *link != &upload->items;
         *link = (*link)->next) {
        item *input = TD_CONTAINER(*link, item, link);
        if (input->is_parcel) {
            reservation *call = &calls[count++];
            call->input = input;
            td_exchange_init(&call->exchange, upload->exchange.session);
            status = td_region_request(&call->exchange, input->size, NULL, NULL);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = receive_parcel(upload, &calls[i], request, moves);
        }
        if (status == TD_CANCELLED) {
            td_exchange_abandon(&calls[i].exchange);
        }
        td_exchange_deinit(&calls[i].exchange);
    }
    return status;
}

/* All are reserved first, so that what cannot fit is refused before a byte is sent. */
td_status td_upload_fill_parcels(td_upload *upload, const Td__Request *request) {
    td_scratch *scratch = &upload->exchange.scratch;
    size_t count = upload->parcel_count;
    upload->pins = td_scratch_array(scratch, count, sizeof *upload->pins);
    td_move *moves = td_scratch_array(scratch, count, sizeof *moves);
    reservation *calls =
        malloc((count < ALLOCATIONS_AHEAD ? count : ALLOCATIONS_AHEAD) * sizeof *calls);
    td_status status = upload->pins && moves && calls ? TD_OK : td_out_of_memory();
    for (td_list *link = upload->items.next; status == TD_OK && link != &upload->items;) {
        status = reserve_some(upload, request, calls, &link, moves);
    }
    free(calls);
    if (status != TD_OK || upload->pin_count == 0) {
        return status;
    }
    return td_parcels_move(upload->exchange.session, td_bulk_write, moves, upload->pin_count);
}
