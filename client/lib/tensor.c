#include "client/lib/tensor.h"

#include "client/lib/parcels.h"

#include <stdlib.h>
#include <string.h>

static td_status create(const td_layout *layout, const char *device, const char *handle,
                        td_tensor **out_tensor) {
    size_t device_size = strlen(device) + 1, handle_size = strlen(handle) + 1;
    td_tensor *tensor = malloc(sizeof *tensor + device_size + handle_size);
    if (!tensor) {
        return td_out_of_memory();
    }
    *tensor = (td_tensor){.references = 1, .layout = *layout};
    memcpy(tensor->device, device, device_size);
    if (*handle) {
        tensor->handle = memcpy(tensor->device + device_size, handle, handle_size);
    }
    *out_tensor = tensor;
    return TD_OK;
}

/* `parcel` has its contents, if they came that way. */
static td_status from_reply(td_exchange *exchange, Td__Tensor *message, td_contents *parcel,
                            td_tensor **out_tensor) {
    td_layout layout;
    td_tensor *tensor;
    TD_TRY(td_layout_from_reply(&layout, message));
    TD_TRY(create(&layout, message->device, message->handle, &tensor));
    if (parcel) {
        tensor->contents = td_contents_retain(parcel);
    } else if (!tensor->handle || message->contents_case != TD__TENSOR__CONTENTS__NOT_SET) {
        td_status status = td_contents_from_reply(exchange, message, &tensor->contents);
        if (status != TD_OK) {
            free(tensor);
            return status;
        }
    }
    if (tensor->handle) {
        tensor->session = td_session_retain(exchange->session);
        atomic_init(&tensor->hold, message->hold);
        message->hold = 0;
    }
    *out_tensor = tensor;
    return TD_OK;
}

td_status td_tensors_from_reply(td_exchange *exchange, Td__Tensor *const *messages, size_t count,
                                td_tensor ***out_tensors) {
    td_tensor **tensors = td_scratch_array(&exchange->scratch, count, sizeof *tensors);
    td_contents **parcels = td_scratch_array(&exchange->scratch, count, sizeof *parcels);
    if (!tensors || !parcels) {
        return td_out_of_memory();
    }
    td_status status = exchange->session->connection.dialer
                           ? td_contents_from_parcels(exchange, messages, count, parcels)
                           : TD_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = from_reply(exchange, messages[i], parcels[i], &tensors[i]);
        }
        td_contents_release(parcels[i]);
    }
    for (size_t i = 0; status != TD_OK && i < count && tensors[i]; i++) {
        messages[i]->hold = atomic_exchange(&tensors[i]->hold, 0);
        td_contents_give_back(tensors[i]->contents, messages[i]->region);
        td_tensor_release(tensors[i]);
    }
    *out_tensors = tensors;
    return status;
}

static td_status receive_count(td_exchange *exchange, size_t count) {
    TD_TRY(td_exchange_receive(exchange, count ? TD__REPLY__RESULT_TENSORS : TD_NO_RESULT));
    if (count && exchange->reply->tensors->n_tensors != count) {
        return td_fail(TD_INTERNAL, "the daemon sent %zu tensors, not %zu",
                       exchange->reply->tensors->n_tensors, count);
    }
    return TD_OK;
}

td_status td_tensors_receive(td_exchange *exchange, size_t count, td_tensor **out_tensors) {
    TD_TRY(receive_count(exchange, count));
    if (!out_tensors || count == 0) {
        return TD_OK;
    }
    td_tensor **tensors;
    TD_TRY(td_tensors_from_reply(exchange, exchange->reply->tensors->tensors, count, &tensors));
    memcpy(out_tensors, tensors, count * sizeof *tensors);
    return TD_OK;
}

td_status td_tensor_copy_array(const td_layout *layout, const void *data, td_tensor **out_tensor) {
    td_tensor *tensor;
    TD_TRY(create(layout, "", "", &tensor));
    td_status status = td_contents_copy(layout, data, &tensor->contents);
    if (status != TD_OK) {
        free(tensor);
        return status;
    }
    *out_tensor = tensor;
    return TD_OK;
}

static td_status ask_for_contents(td_exchange *exchange, const char *handle) {
    Td__Get get = TD__GET__INIT;
    get.handle = (char *)handle;
    get.contents = true;
    TD_TRY(td_exchange_send(exchange, TD_REQUEST(GET, .get = &get)));
    return receive_count(exchange, 1);
}

static td_status take_contents(td_exchange *exchange, const td_tensor *tensor,
                               td_contents **out_contents) {
    TD_TRY(td_contents_from_reply(exchange, exchange->reply->tensors->tensors[0], out_contents));
    if ((*out_contents)->layout.size != tensor->layout.size) {
        td_contents_release(*out_contents);
        return td_fail(TD_INTERNAL, "the daemon changed the size of \"%s\"", tensor->handle);
    }
    return TD_OK;
}

td_status td_tensor_contents(const td_tensor *tensor, td_contents **out_contents) {
    if (tensor->contents) {
        *out_contents = td_contents_retain(tensor->contents);
        return TD_OK;
    }
    td_exchange exchange;
    td_exchange_init(&exchange, tensor->session);
    td_status status = ask_for_contents(&exchange, tensor->handle);
    if (status == TD_OK) {
        status = take_contents(&exchange, tensor, out_contents);
    }
    td_exchange_deinit(&exchange);
    return status;
}

static void copy_out(const td_contents *contents, void *out_elements) {
    if (contents->layout.size) {
        memcpy(out_elements, contents->data, contents->layout.size);
    }
}

static td_status fetch_elements(td_exchange *exchange, const td_tensor *tensor,
                                void *out_elements) {
    TD_TRY(ask_for_contents(exchange, tensor->handle));
    const Td__Tensor *message = exchange->reply->tensors->tensors[0];
    if (message->contents_case == TD__TENSOR__CONTENTS_PARCEL) {
        td_move move = {message->parcel->shelf, message->parcel->pin, out_elements,
                        tensor->layout.size};
        return td_parcels_move(exchange->session, td_bulk_read, &move, 1);
    }
    td_contents *contents;
    TD_TRY(take_contents(exchange, tensor, &contents));
    copy_out(contents, out_elements);
    td_contents_release(contents);
    return TD_OK;
}

td_status td_tensor_copy_elements(const td_tensor *tensor, void *out_elements) {
    if (tensor->contents) {
        copy_out(tensor->contents, out_elements);
        return TD_OK;
    }
    td_exchange exchange;
    td_exchange_init(&exchange, tensor->session);
    td_status status = fetch_elements(&exchange, tensor, out_elements);
    td_exchange_deinit(&exchange);
    return status;
}

td_tensor *td_tensor_retain(td_tensor *tensor) {
    if (tensor) {
        atomic_fetch_add_explicit(&tensor->references, 1, memory_order_relaxed);
    }
    return tensor;
}

void td_tensor_release(td_tensor *tensor) {
    if (!tensor || atomic_fetch_sub(&tensor->references, 1) > 1) {
        return;
    }
    td_contents_release(tensor->contents);
    if (tensor->session) {
        if (tensor->hold) {
            td_connection_release(&tensor->session->connection, tensor->hold, tensor->layout.size);
        }
        td_session_release(tensor->session);
    }
    free(tensor);
}

const char *td_tensor_handle(const td_tensor *tensor) {
    return tensor->handle;
}

const char *td_tensor_raw_handle(td_tensor *tensor) {
    tensor->hold = 0;
    return tensor->handle;
}

const char *td_tensor_device(const td_tensor *tensor) {
    return tensor->device;
}

td_dtype td_tensor_dtype(const td_tensor *tensor) {
    return tensor->layout.dtype;
}

int td_tensor_rank(const td_tensor *tensor) {
    return tensor->layout.shape.rank;
}

const int64_t *td_tensor_shape(const td_tensor *tensor) {
    return tensor->layout.shape.dims;
}

size_t td_tensor_count(const td_tensor *tensor) {
    return tensor->layout.count;
}
