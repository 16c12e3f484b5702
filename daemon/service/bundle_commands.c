/* The calls on bundles. */
#include "daemon/service/commands.h"
#include "daemon/service/transfer.h"
#include "proto/message.h"

#include <inttypes.h>

td_status td_command_publish(td_request *request) {
    const Td__Publish *publish = request->message->publish;
    size_t count = publish->n_members;
    if (count > TD_MAX_MEMBERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "%zu members are over a bundle's limit of %d", count,
                       TD_MAX_MEMBERS);
    }
    td_memory *memory;
    TD_TRY(td_request_find_memory(request, publish->device, &memory));
    TD_TRY(td_request_read_inputs(request, publish->members, count,
                                  td_memory_is_host(memory) ? memory : memory->host));
    TD_TRY(td_request_move_inputs(request, publish->device));
    Td__Bundle *result = td_request_result(request, TD__REPLY__RESULT_BUNDLE);
    const char **keys = td_scratch_array(&request->scratch, count, sizeof *keys);
    if (!result || !keys) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        keys[i] = publish->members[i]->name;
    }
    td_publication publication = {.name = publish->name,
                                  .keys = keys,
                                  .values = request->inputs,
                                  .count = count,
                                  .expiry = td_deadline_after(publish->ttl),
                                  .is_conditional = publish->conditional,
                                  .expected_version = publish->expected_version};
    return td_store_publish(td_request_store(request), &publication, &result->version);
}

static td_status give_bundle(td_request *request, const td_found_bundle *bundle) {
    Td__Bundle *result = td_request_result(request, TD__REPLY__RESULT_BUNDLE);
    Td__Tensor **members =
        td_message_create_array(&td__tensor__descriptor, bundle->count, &request->scratch);
    td_status status = result && members ? TD_OK : td_out_of_memory();
    for (size_t i = 0; i < bundle->count; i++) {
        if (status == TD_OK) {
            members[i]->key = (char *)bundle->keys[i];
            bool contents =
                !request->client->lease || td_value_is_on_host(&bundle->members[i].value);
            status = td_request_give_tensor(request, &bundle->members[i], contents, members[i]);
        } else {
            td_store_close(td_request_store(request), &request->client->holder,
                           &bundle->members[i]);
        }
    }
    TD_TRY(status);
    result->version = bundle->version;
    result->members = members;
    result->n_members = bundle->count;
    return TD_OK;
}

td_status td_command_wait(td_request *request) {
    const Td__Wait *wait = request->message->wait;
    td_store *store = td_request_store(request);
    td_watcher *watcher = &request->watcher;
    if (!watcher->name) {
        *watcher =
            (td_watcher){wait->name, wait->newer_than, wait->immediate ? NULL : td_request_notify};
        td_list_init(&watcher->link);
        td_job_set_timeout(&request->job, wait->timeout);
        TD_TRY(wait->immediate ? TD_OK : td_request_detach(request));
    }
    td_store_unwatch(store, watcher);
    td_found_bundle bundle;
    td_status status = td_store_get_bundle(store, &request->client->holder, watcher,
                                           request->job.may_block, &request->scratch, &bundle);
    if (status == TD_OK) {
        return give_bundle(request, &bundle);
    }
    if (status != TD_NOT_FOUND || wait->immediate) {
        return status;
    }
    status =
        td_annotate(td_cancel_check(&request->job.cancel),
                    "bundle \"%s\" has no version above %" PRIu64, wait->name, wait->newer_than);
    if (status != TD_OK) {
        td_store_unwatch(store, watcher);
        return status;
    }
    return TD_PARKED;
}
