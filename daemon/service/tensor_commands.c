/* The calls on single tensors. */
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"

#include "proto/uuid.h"

#include <string.h>

enum {
    MAX_MAPS_ON_LOOP = 64,
    MAX_OFFERS = 64, /* in a reply: the client has a descriptor open for each, for a moment */
    FILLED_PER_NANOSECOND = 4, /* bytes that a client copies from outside its cache, at the least */
};

static td_status find_gpu(td_devices *devices, ProtobufCBinaryData uuid, td_memory **out_memory) {
    if (uuid.len != TD_UUID_SIZE) {
        return td_invalid("a GPU's UUID has %d bytes, not %zu", TD_UUID_SIZE, uuid.len);
    }
    for (int i = 0; i < devices->count; i++) {
        td_memory *memory = &devices->all[i].memory;
        if (memory->uuid && memcmp(memory->uuid, uuid.data, TD_UUID_SIZE) == 0) {
            *out_memory = memory;
            return TD_OK;
        }
    }
    return td_fail(TD_FAILED_PRECONDITION,
                   "the array is on %s, which the daemon does not have (%s): copy it to the host, "
                   "or start a daemon that has that GPU",
                   td_gpu_uuid_text(uuid.data).text,
                   *devices->gpu_absence
                       ? devices->gpu_absence
                       : "it keeps the CUDA_VISIBLE_DEVICES that it started with");
}

td_status td_command_allocate(td_request *request) {
    TD_TRY(td_command_ping(request)); /* what the client has just unmapped may make the room */
    const Td__Allocate *allocate = request->message->allocate;
    if (request->client->shelf) {
        return td_request_give_parcel_draft(request, allocate->size);
    }
    Td__Region *region = td_request_result(request, TD__REPLY__RESULT_REGION);
    if (!region) {
        return td_out_of_memory();
    }
    td_memory *memory;
    td_buffer *buffer;
    TD_TRY(allocate->gpu.len
               ? find_gpu(&request->job.service->runtime.devices, allocate->gpu, &memory)
               : td_request_find_memory(request, allocate->device, &memory));
    TD_TRY(td_memory_is_host(memory) ? TD_OK : td_job_leave_loop(&request->job));
    TD_TRY(td_buffer_allocate_shareable(memory, allocate->size, &buffer));
    td_status status = td_request_give_draft(request, buffer, region);
    td_buffer_release(buffer);
    if (status == TD_OK && !request->job.may_block) { /* the call that uses it comes next */
        td_connection_expect_request(request->client->connection,
                                     (int64_t)(allocate->size / FILLED_PER_NANOSECOND));
    }
    return status == TD_OK ? td_request_finish_gpus(request) : status;
}

td_status td_command_put(td_request *request) {
    const Td__Put *put = request->message->put;
    if (put->ttl && !*put->name) {
        return td_invalid("a TTL needs a name: a handle lasts as long as it is held");
    }
    td_memory *memory;
    TD_TRY(td_request_find_memory(request, put->device, &memory));
    Td__NamedInput input = {.name = "", .input = put->input}, *inputs = &input;
    TD_TRY(td_request_read_inputs(request, &inputs, 1,
                                  td_memory_is_host(memory) ? memory : memory->host));
    TD_TRY(td_request_move_inputs(request, put->device));
    Td__Tensor **tensors;
    td_found found;
    TD_TRY(td_request_result_tensors(request, 1, &tensors));
    TD_TRY(td_store_put(td_request_store(request), &request->client->holder, request->inputs,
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

static td_status map_one(td_request *request, const char *handle, Td__Tensor *tensor) {
    td_found found;
    TD_TRY(td_store_get(td_request_store(request), NULL, handle, request->job.may_block, &found));
    if (td_value_is_on_host(&found.value)) {
        td_value_deinit(&found.value);
        return td_invalid("\"%s\" is in host memory, not on a GPU", handle);
    }
    return td_request_give_on_gpu(request, &found, tensor);
}

td_status td_command_map(td_request *request) {
    const Td__Map *map = request->message->map;
    if (map->n_handles > TD_MAX_MEMBERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "%zu tensors are over the limit of %d for one call",
                       map->n_handles, TD_MAX_MEMBERS);
    }
    TD_TRY(map->n_handles > MAX_MAPS_ON_LOOP ? td_job_leave_loop(&request->job) : TD_OK);
    Td__Tensor **tensors;
    TD_TRY(td_request_result_tensors(request, map->n_handles, &tensors));
    size_t count = 0;
    for (; count < map->n_handles && request->cargo.offer_count < MAX_OFFERS; count++) {
        TD_TRY(map_one(request, map->handles[count], tensors[count]));
    }
    request->reply.tensors->n_tensors = count;
    return td_request_finish_gpus(request);
}

td_status td_command_delete(td_request *request) {
    const Td__Delete *deletion = request->message->delete_;
    td_store *store = td_request_store(request);
    return deletion->for_everyone
               ? td_store_delete(store, deletion->handle)
               : td_store_give_up(store, &request->client->holder, deletion->handle);
}
