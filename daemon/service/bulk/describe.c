#include "daemon/service/bulk/describe.h"

#include "proto/base/error.h"
#include "proto/message.h"

#include <inttypes.h>

static td_status describe_tensor(td_shelf *shelf, td_store *store, const td_found *found,
                                 td_scratch *scratch, Td__Tensor *tensor) {
    const td_shape *shape = &found->value.shape;
    tensor->dtype = found->value.dtype;
    tensor->n_shape = shape->rank;
    tensor->shape = (int64_t *)td_scratch_copy(scratch, shape->dims, shape->rank * sizeof(int64_t));
    if (found->number) {
        tensor->handle = td_scratch_string(scratch, td_store_handle_text(store, found).text);
    }
    tensor->contents_case = TD__TENSOR__CONTENTS_PARCEL;
    tensor->parcel = td_scratch_allocate(scratch, sizeof *tensor->parcel);
    return tensor->shape && tensor->handle && tensor->parcel
               ? td_shelf_pin(shelf, found, tensor->parcel)
               : td_out_of_memory();
}

static td_status make_room(Td__BulkReply *reply, size_t count, td_scratch *scratch) {
    reply->tensors = td_message_create_array(&td__tensor__descriptor, count, scratch);
    reply->n_tensors = count;
    return reply->tensors ? TD_OK : td_out_of_memory();
}

static td_status describe_bundle(td_shelf *shelf, td_store *store, const Td__Describe *describe,
                                 td_scratch *scratch, Td__BulkReply *reply) {
    td_found_bundle bundle;
    TD_TRY(
        td_store_get_bundle(store, NULL, &(td_watcher){describe->bundle}, true, scratch, &bundle));
    reply->version = bundle.version;
    td_status status =
        describe->version && describe->version != bundle.version
            ? td_fail(TD_NOT_FOUND, "bundle \"%s\" is at version %" PRIu64 ", not %" PRIu64,
                      describe->bundle, bundle.version, describe->version)
            : make_room(reply, bundle.count, scratch);
    for (size_t i = 0; i < bundle.count; i++) {
        if (status == TD_OK) {
            reply->tensors[i]->key = (char *)bundle.keys[i];
            status = describe_tensor(shelf, store, &bundle.members[i], scratch, reply->tensors[i]);
        }
        td_value_deinit(&bundle.members[i].value);
    }
    return status;
}

td_status td_shelf_describe(td_shelf *shelf, td_store *store, const Td__Describe *describe,
                            td_scratch *scratch, Td__BulkReply *reply) {
    if (*describe->bundle) {
        return describe_bundle(shelf, store, describe, scratch, reply);
    }
    if (describe->n_handles > TD_MAX_MEMBERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "%zu tensors are over the limit of %d for one call",
                       describe->n_handles, TD_MAX_MEMBERS);
    }
    TD_TRY(make_room(reply, describe->n_handles, scratch));
    for (size_t i = 0; i < describe->n_handles; i++) {
        td_found found;
        TD_TRY(td_store_get(store, NULL, describe->handles[i], true, &found));
        td_status status = describe_tensor(shelf, store, &found, scratch, reply->tensors[i]);
        td_value_deinit(&found.value);
        TD_TRY(status);
    }
    return TD_OK;
}
