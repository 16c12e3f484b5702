/* The tensors that a request brings. */
#include "daemon/service/transfer.h"

#include "kernels/tensor_proto.h"

td_status td_request_find_lease(const td_request *request, td_lease **out_lease) {
    if (request->client->shelf) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "a remote session cannot map a GPU's memory: read a copy on the host");
    }
    if (!request->client->lease) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "drafts need a lease, as does mapping a GPU, and Hello brought none");
    }
    *out_lease = td_lease_socket_lease(request->client->lease);
    return TD_OK;
}

static td_status read_span(td_request *request, const Td__Span *span, td_memory *memory,
                           td_dtype dtype, const td_shape *shape, td_value *out_value) {
    TD_TRY(td_frame_check_span(request->frame.header.payload_size, span->offset, span->size));
    /* Spans may overlap, so the payload's size does not bound this. */
    request->bytes_read += span->size * (dtype == TD_STRING ? sizeof(td_string) : 1);
    if (request->bytes_read > TD_MAX_COPY_ON_LOOP) {
        TD_TRY(td_job_leave_loop(&request->job));
    }
    return td_value_decode(out_value, memory, dtype, shape, request->frame.payload + span->offset,
                           span->size);
}

/* Strings come as their encoding, since nothing can change a parcel once it is full. */
static td_status read_parcel(td_request *request, uint64_t pin, td_memory *memory, td_dtype dtype,
                             const td_shape *shape, td_value *out_value) {
    td_lease *lease = &request->client->shelf->lease;
    if (dtype != TD_STRING) {
        return td_lease_commit(lease, pin, dtype, shape, out_value);
    }
    TD_TRY(td_job_leave_loop(&request->job));
    size_t size = td_lease_pin_size(lease, pin);
    td_value encoding;
    TD_TRY(td_lease_commit(lease, pin, TD_UINT8, &(td_shape){.rank = 1, .dims = {(int64_t)size}},
                           &encoding));
    td_status status =
        td_value_decode(out_value, memory, dtype, shape, td_value_data(&encoding), size);
    td_value_deinit(&encoding);
    return status;
}

static td_status read_input(td_request *request, const Td__Input *input, td_memory *memory,
                            td_value *out_value) {
    if (!input || input->source_case == TD__INPUT__SOURCE__NOT_SET) {
        return td_invalid("no value was given");
    }
    if (input->source_case == TD__INPUT__SOURCE_HANDLE) {
        td_found found;
        TD_TRY(td_store_get(td_request_store(request), NULL, input->handle, request->job.may_block,
                            &found));
        *out_value = found.value;
        return TD_OK;
    }
    td_dtype dtype;
    td_shape shape;
    TD_TRY(td_dtype_import(input->dtype, &dtype));
    TD_TRY(td_shape_init(&shape, input->n_shape, input->shape));
    if (input->source_case == TD__INPUT__SOURCE_SPAN) {
        return read_span(request, input->span, memory, dtype, &shape, out_value);
    }
    if (request->client->shelf) {
        return read_parcel(request, input->draft, memory, dtype, &shape, out_value);
    }
    td_lease *lease;
    TD_TRY(td_request_find_lease(request, &lease));
    return td_lease_commit(lease, input->draft, dtype, &shape, out_value);
}

static td_status read_and_place(td_request *request, const Td__Input *input, td_memory *memory,
                                td_value *out_value) {
    if (!input || !*input->device) {
        return read_input(request, input, memory, out_value);
    }
    td_memory *destination;
    TD_TRY(td_request_find_memory(request, input->device, &destination));
    TD_TRY(td_job_leave_loop(&request->job));
    TD_TRY(read_input(request, input, memory, out_value));
    td_status status = td_value_move(out_value, destination, &request->job.cancel);
    if (status != TD_OK) {
        td_value_deinit(out_value);
    }
    return status;
}

td_status td_request_read_inputs(td_request *request, Td__NamedInput *const *inputs, size_t count,
                                 td_memory *memory) {
    if (!request->inputs) {
        request->inputs = td_scratch_array(&request->scratch, count, sizeof *request->inputs);
    }
    if (!request->inputs) {
        return td_out_of_memory();
    }
    for (; request->inputs_read < count; request->inputs_read++) {
        const Td__NamedInput *named = inputs[request->inputs_read];
        td_status status =
            read_and_place(request, named->input, memory, &request->inputs[request->inputs_read]);
        TD_TRY(*named->name ? td_annotate(status, "the value for \"%s\"", named->name) : status);
    }
    return TD_OK;
}

td_status td_request_find_memory(td_request *request, const char *device, td_memory **out_memory) {
    td_device *found;
    TD_TRY(
        td_devices_find(&request->job.service->runtime.devices, device, &TD_EVERY_DEVICE, &found));
    *out_memory = &found->memory;
    return TD_OK;
}

td_status td_request_move_inputs(td_request *request, const char *device) {
    if (!*device) {
        return TD_OK;
    }
    td_memory *memory;
    TD_TRY(td_request_find_memory(request, device, &memory));
    size_t moved = 0;
    for (size_t i = 0; i < request->inputs_read; i++) {
        td_value *value = &request->inputs[i];
        if (value->buffer->memory == memory) {
            continue;
        }
        moved += value->buffer->size;
        if (moved > TD_MAX_COPY_ON_LOOP || !td_value_is_on_host(value) ||
            !td_memory_is_host(memory)) {
            TD_TRY(td_job_leave_loop(&request->job));
        }
        TD_TRY(td_value_move(value, memory, &request->job.cancel));
    }
    return moved ? td_memory_finish(memory, &request->job.cancel, request->job.may_block) : TD_OK;
}
