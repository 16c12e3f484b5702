/* Mapping tensors where they lie on a GPU. */
#include "client/lib/tensor.h"

#include <string.h>

enum { MOST_IN_ONE_CALL = 1 << 16 };

static td_status take_view(td_exchange *exchange, const td_tensor *tensor, Td__Tensor *message,
                           td_view *out_view) {
    if (message->contents_case != TD__TENSOR__CONTENTS_REGION) {
        return td_fail(TD_INTERNAL, "the daemon sent a tensor without its region");
    }
    td_session *session = exchange->session;
    td_contents *contents;
    TD_TRY(td_contents_create(&tensor->layout, 0, &contents));
    td_status status =
        td_pin_init_on_gpu(&contents->pin, session->connection.lease, session->daemon_id,
                           message->region, tensor->layout.size, TD_GPU_READ);
    if (status != TD_OK) {
        td_contents_release(contents);
        return status;
    }
    contents->data = contents->pin.on_gpu.data;
    *out_view = td_contents_view(contents);
    return TD_OK;
}

/* Asks for the tensors from `*done` on that have one session, and moves that past those it maps. */
static td_status map_some(td_exchange *exchange, size_t count, td_tensor *const *tensors,
                          td_view *views, size_t *done) {
    size_t first = *done,
           most = count - first < MOST_IN_ONE_CALL ? count - first : MOST_IN_ONE_CALL;
    Td__Map map = TD__MAP__INIT;
    map.handles = td_scratch_array(&exchange->scratch, most, sizeof *map.handles);
    if (!map.handles) {
        return td_out_of_memory();
    }
    for (size_t i = first; i < first + most && tensors[i]->session == exchange->session; i++) {
        map.handles[map.n_handles++] = (char *)tensors[i]->handle;
    }
    TD_TRY(td_exchange_call(exchange, TD_REQUEST(MAP, .map = &map), TD__REPLY__RESULT_TENSORS));
    const Td__Tensors *reply = exchange->reply->tensors;
    if (reply->n_tensors == 0 || reply->n_tensors > map.n_handles) {
        return td_fail(TD_INTERNAL, "the daemon sent %zu tensors, not %zu", reply->n_tensors,
                       map.n_handles);
    }
    for (; *done < first + reply->n_tensors; ++*done) {
        TD_TRY(take_view(exchange, tensors[*done], reply->tensors[*done - first], &views[*done]));
    }
    return TD_OK;
}

static td_status check_on_gpu(const td_tensor *tensor) {
    if (!tensor) {
        return td_invalid("the tensor is NULL");
    }
    if (!tensor->handle) {
        return td_invalid("a run's result is in host memory: fetch a handle to keep it on its GPU");
    }
    if (!strstr(tensor->device, "GPU")) {
        return td_invalid("\"%s\" is in host memory: put it on a GPU first", tensor->handle);
    }
    return TD_OK;
}

td_status td_tensors_map_device(size_t count, td_tensor *const *tensors, td_view *out_views) {
    for (size_t i = 0; i < count; i++) {
        TD_TRY(check_on_gpu(tensors[i]));
    }
    td_status status = count ? td_gpu_check_usable() : TD_OK;
    size_t done = 0;
    while (status == TD_OK && done < count) {
        td_exchange exchange;
        td_exchange_init(&exchange, tensors[done]->session);
        status = map_some(&exchange, count, tensors, out_views, &done);
        td_exchange_deinit(&exchange);
    }
    while (status != TD_OK && done > 0) {
        td_view_unmap(&out_views[--done]);
    }
    return status;
}

td_status td_tensor_map_device(td_tensor *tensor, td_view *out_view) {
    return td_tensors_map_device(1, &tensor, out_view);
}
