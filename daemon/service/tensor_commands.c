/* The calls on single tensors. */
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"

static td_status find_memory(td_request *request, const char *name, td_memory **out_memory) {
    td_device *device;
    TD_TRY(
        td_devices_find(&request->job.service->runtime.devices, name, &TD_EVERY_DEVICE, &device));
    *out_memory = &device->memory;
    return TD_OK;
}

td_status td_command_allocate(td_request *request) {
    TD_TRY(td_command_ping(request)); /* what the client has just unmapped may make the room */
    const Td__Allocate *allocate = request->message->allocate;
    Td__Region *region = td_request_result(request, TD__REPLY__RESULT_REGION);
    if (!region) {
        return td_out_of_memory();
    }
    td_memory *memory;
    td_buffer *buffer;
    TD_TRY(find_memory(request, allocate->device, &memory));
    memory = td_memory_is_host(memory) ? memory : memory->host; /* the client fills host pages */
    TD_TRY(td_buffer_allocate_shareable(memory, allocate->size, &buffer));
    td_status status = td_request_give_draft(request, buffer, region);
    td_buffer_release(buffer);
    return status;
}

static td_status move(td_request *request, td_value *value, td_memory *memory) {
    if (value->buffer->size > TD_MAX_COPY_ON_LOOP || !td_value_is_on_host(value) ||
        !td_memory_is_host(memory)) {
        TD_TRY(td_job_leave_loop(&request->job));
    }
    TD_TRY(td_value_move(value, memory));
    return td_memory_finish(memory, NULL, true);
}

td_status td_command_put(td_request *request) {
    const Td__Put *put = request->message->put;
    if (put->ttl && !*put->name) {
        return td_invalid("a TTL needs a name: a handle lasts as long as it is held");
    }
    td_memory *memory;
    TD_TRY(find_memory(request, put->device, &memory));
    Td__NamedInput input = {.name = "", .input = put->input}, *inputs = &input;
    TD_TRY(td_request_read_inputs(request, &inputs, 1,
                                  td_memory_is_host(memory) ? memory : memory->host));
    td_value *value = request->inputs;
    if (*put->device && value->buffer->memory != memory) {
        TD_TRY(move(request, value, memory));
    }
    Td__Tensor **tensors;
    td_found found;
    TD_TRY(td_request_result_tensors(request, 1, &tensors));
    TD_TRY(td_store_put(td_request_store(request), &request->client->holder, value,
                        *put->name ? put->name : NULL, td_deadline_after(put->ttl), &found));
    return td_request_give_tensor(request, &found, false, tensors[0]);
}

td_status td_command_get(td_request *request) {
    const Td__Get *get = request->message->get;
    Td__Tensor **tensors;
    td_found found;
    TD_TRY(td_request_result_tensors(request, 1, &tensors));
    TD_TRY(td_store_get(td_request_store(request), get->hold ? &request->client->holder : NULL,
                        get->handle, request->job.may_block, &found));
    return td_request_give_tensor(request, &found, get->contents, tensors[0]);
}

td_status td_command_delete(td_request *request) {
    const Td__Delete *deletion = request->message->delete_;
    td_store *store = td_request_store(request);
    return deletion->for_everyone
               ? td_store_delete(store, deletion->handle)
               : td_store_give_up(store, &request->client->holder, deletion->handle);
}
