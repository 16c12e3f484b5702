/* Sending a remote session's large arrays, straight from where they are to a side connection. */
#include "client/lib/upload_internal.h"

#include "client/lib/parcels.h"

typedef struct shipment {
    td_upload *upload;
    bool is_for_computing;
    td_move *moves; /* one for each of the upload's pins */
} shipment;

static td_status receive_parcel(void *context, allocation *call) {
    const shipment *self = context;
    td_upload *upload = self->upload;
    item *input = call->input;
    td_status status = td_exchange_receive(&call->exchange, TD__REPLY__RESULT_PARCEL);
    if (status == TD_PERMISSION_DENIED && self->is_for_computing) {
        td_upload_add_span(upload, input); /* a read-only token may compute, but has no drafts */
        return TD_OK;
    }
    TD_TRY(status);
    Td__Parcel *parcel = call->exchange.reply->parcel;
    refer_to_draft(input, parcel->pin);
    self->moves[upload->pin_count] =
        (td_move){parcel->shelf, parcel->pin, (uint8_t *)input->data, input->size};
    upload->pins[upload->pin_count++] = parcel->pin;
    parcel->pin = 0;
    return TD_OK;
}

/* All are reserved first, so that what cannot fit is refused before a byte is sent. */
td_status td_upload_fill_parcels(td_upload *upload, const Td__Request *request) {
    td_scratch *scratch = &upload->exchange.scratch;
    size_t count = upload->parcel_count;
    Td__Request__CallCase call = request->call_case;
    shipment self = {upload, call == TD__REQUEST__CALL_RUN || call == TD__REQUEST__CALL_EXTEND,
                     td_scratch_array(scratch, count, sizeof *self.moves)};
    upload->pins = td_scratch_array(scratch, count, sizeof *upload->pins);
    if (!upload->pins || !self.moves) {
        return td_out_of_memory();
    }
    TD_TRY(td_upload_allocate(upload, count, receive_parcel, &self));
    return upload->pin_count ? td_parcels_move(upload->exchange.session, td_bulk_write, self.moves,
                                               upload->pin_count)
                             : TD_OK;
}
