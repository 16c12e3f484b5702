/* Tensors on their way in and out of the native protocol, and the sending of replies. */
#pragma once

#include "daemon/service/request.h"

/* Fills `request->inputs`, which the request owns. Bytes go to `memory`; a draft or a handle stays
 * where it is. After TD_DEFERRED it goes on where it stopped, as a draft commits only once. */
TD_CHECKED td_status td_request_read_inputs(td_request *request, Td__NamedInput *const *inputs,
                                            size_t count, td_memory *memory);

/* Brings the inputs that were read to a device, unless its name is empty, and waits for that. */
TD_CHECKED td_status td_request_move_inputs(td_request *request, const char *device);

/* Fails unless the session can map memory. */
TD_CHECKED td_status td_request_find_lease(const td_request *request, td_lease **out_lease);

/* The memory of the device with this name. */
TD_CHECKED td_status td_request_find_memory(td_request *request, const char *device,
                                            td_memory **out_memory);

/* Before work that cannot be taken back, such as a dequeue: sets aside the scratch that a reply of
 * this many tensors needs. */
TD_CHECKED td_status td_request_reserve_tensors(td_request *request, size_t count);

/* Makes the reply a list of tensors, for td_request_give_tensor to fill. */
TD_CHECKED td_status td_request_result_tensors(td_request *request, size_t count,
                                               Td__Tensor ***out_tensors);

/* Describes what was found in `tensor`: with its handle if it was held, and with its contents if
 * asked. Takes the value and the hold, on failure too. */
TD_CHECKED td_status td_request_give_tensor(td_request *request, td_found *found, bool contents,
                                            Td__Tensor *tensor);

/* Describes what was found, with no hold, as a region on its GPU. Takes the value. */
TD_CHECKED td_status td_request_give_on_gpu(td_request *request, td_found *found,
                                            Td__Tensor *tensor);

/* Pins a buffer for the client to fill, and describes it in `region`. */
TD_CHECKED td_status td_request_give_draft(td_request *request, td_buffer *buffer,
                                           Td__Region *region);

/* Makes the reply a parcel in host memory, for a remote client to fill. */
TD_CHECKED td_status td_request_give_parcel_draft(td_request *request, size_t size);

/* Waits for the GPUs that the reply has regions on. Their pending work may be writing a tensor, or
 * still using what was in a draft's bytes before. */
TD_CHECKED td_status td_request_finish_gpus(td_request *request);

/* Empties the reply, and takes back the holds and pins in it. */
void td_request_undo_reply(td_request *request);

/* Sends the reply or, for a failure, this thread's error message. */
void td_request_reply(td_request *request, td_status status);

/* A failure that has no request. Under call 0 it ends the session. */
void td_client_send_failure(td_client *client, uint32_t call, td_status status);
