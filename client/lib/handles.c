/* The calls that make, hold and delete handles and names. */
#include "client/lib/draft.h"
#include "client/lib/tensor.h"
#include "client/lib/upload.h"

static td_status put(td_upload *upload, td_input value, const td_put_options *options,
                     td_tensor **out_tensor) {
    Td__Put message = TD__PUT__INIT;
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_PUT_OPTIONS"));
    TD_TRY(td_duration_from_seconds(options->ttl, "ttl", &message.ttl));
    td_upload_set_device(upload, options->device);
    TD_TRY(td_upload_add(upload, value, &message.input));
    message.name = (char *)options->name;
    message.device = (char *)options->device;
    if (!options->device && value.kind == TD_INPUT_DRAFT) {
        message.device = ((td_draft *)value.source)->device; /* an empty draft has no region */
    }
    TD_TRY(td_upload_send(upload, TD_REQUEST(PUT, .put = &message)));
    return td_tensors_receive(&upload->exchange, 1, out_tensor);
}

td_status td_put(td_session *session, td_input value, const td_put_options *options,
                 td_tensor **out_tensor) {
    static const td_put_options defaults = {.size = sizeof defaults};
    td_upload upload;
    td_upload_init(&upload, session);
    td_status status = put(&upload, value, options ? options : &defaults, out_tensor);
    td_upload_deinit(&upload);
    td_input_spend(value);
    return status;
}

td_status td_get_session_handle(td_session *session, td_input value, td_tensor **out_tensor) {
    return td_put(session, value, NULL, out_tensor);
}

td_status td_get_session_tensor(td_session *session, const char *handle, td_tensor **out_tensor) {
    TD_TRY(td_text_require(handle, "handle"));
    Td__Get get = TD__GET__INIT;
    get.handle = (char *)handle;
    get.hold = true;
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_send(&exchange, TD_REQUEST(GET, .get = &get));
    if (status == TD_OK) {
        status = td_tensors_receive(&exchange, 1, out_tensor);
    }
    td_exchange_deinit(&exchange);
    return status;
}

static td_status delete_handle(td_session *session, const char *handle, bool for_everyone) {
    TD_TRY(td_text_require(handle, "handle"));
    Td__Delete message = TD__DELETE__INIT;
    message.handle = (char *)handle;
    message.for_everyone = for_everyone;
    return td_session_call(session, TD_REQUEST(DELETE, .delete_ = &message));
}

td_status td_delete_session_tensor(td_session *session, const char *handle) {
    return delete_handle(session, handle, false);
}

td_status td_delete(td_session *session, const char *handle) {
    return delete_handle(session, handle, true);
}
