/* A tensor's insides: a hold on a handle, its contents, or both. Any thread. */
#pragma once

#include "client/lib/contents.h"

#include <tensord/tensor.h>

struct td_tensor {
    atomic_size_t references;
    td_layout layout;
    td_session *session;   /* NULL without a handle */
    const char *handle;    /* or NULL */
    _Atomic uint64_t hold; /* 0 if there is none to give up */
    td_contents *contents; /* NULL unless they came with it */
    char device[];
};

/* Makes tensors from those in the exchange's reply, all or none, and takes their holds and pins.
 * A failure leaves those with the reply. The array is in its scratch. */
TD_CHECKED td_status td_tensors_from_reply(td_exchange *exchange, Td__Tensor *const *messages,
                                           size_t count, td_tensor ***out_tensors);

/* Waits for a reply of exactly `count` tensors, and takes all or none. A NULL `out_tensors` takes
 * none. */
TD_CHECKED td_status td_tensors_receive(td_exchange *exchange, size_t count,
                                        td_tensor **out_tensors);

/* A tensor with no handle, and a copy of the data. */
TD_CHECKED td_status td_tensor_copy_array(const td_layout *layout, const void *data,
                                          td_tensor **out_tensor);

/* A new reference, from the daemon if the tensor has none. */
TD_CHECKED td_status td_tensor_contents(const td_tensor *tensor, td_contents **out_contents);

/* Copies its elements, which are not strings, with no copy in between. */
TD_CHECKED td_status td_tensor_copy_elements(const td_tensor *tensor, void *out_elements);
