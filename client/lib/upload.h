/* An exchange whose request carries tensors. Each goes the cheapest way: by handle, in the frame's
 * payload, through shared memory, within a GPU, or on a side connection. One thread at a time. */
#pragma once

#include "client/lib/arguments.h"
#include "client/lib/exchange.h"

#include <tensord/tensor.h>

/* Past this, an array goes through shared memory: one copy and one more call, against the socket's
 * three copies. */
enum { TD_LARGEST_SPAN = 256 << 10 };

/* What a td_input's `kind` holds. */
enum {
    TD_INPUT_ARRAY = 1,
    TD_INPUT_TENSOR,
    TD_INPUT_HANDLE,
    TD_INPUT_DRAFT,
    TD_INPUT_DEVICE_ARRAY
};

typedef struct td_upload {
    td_exchange exchange;
    td_list items;
    size_t span_count, region_count, parcel_count;
    uint64_t *pins; /* of the parcels that are reserved */
    size_t pin_count;
    size_t payload_size;
    bool is_for_host;
} td_upload;

void td_upload_init(td_upload *upload, td_session *session);
/* Waits for the reply, if one is due, and only then lets go of what the request refers to. */
void td_upload_deinit(td_upload *upload);

/* Where the values will be stored, or NULL. A GPU's array that is bound for the host then takes
 * none of the daemon's memory on that GPU. Call it before adding any. */
void td_upload_set_device(td_upload *upload, const char *device);

/* Gives the message to put in the request. The value is borrowed until td_upload_send returns. */
TD_CHECKED td_status td_upload_add(td_upload *upload, td_input value, Td__Input **out_message);
TD_CHECKED td_status td_upload_add_named(td_upload *upload, const char *name, td_input value,
                                         Td__NamedInput **out_message);

/* Copies the large arrays to shared memory and those of GPUs to the daemon's memory there, then
 * sends the request. */
TD_CHECKED td_status td_upload_send(td_upload *upload, const Td__Request *request);

/* Checks an array input. */
TD_CHECKED td_status td_input_layout(td_input array, td_layout *out_layout);

/* Asks the daemon, if the value is given by handle or by name. */
TD_CHECKED td_status td_input_describe(td_session *session, td_input value, td_layout *out_layout);

/* For each input of a call that failed, which commits a draft even if it never got to it. */
void td_input_spend(td_input value);
