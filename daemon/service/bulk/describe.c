#include "daemon/service/bulk/describe.h"

#include "proto/base/error.h"
#include "proto/message.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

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

/* Zero for the same elements in the same form. */
static int compare_values(const td_value *a, const td_value *b) {
    if (a->buffer != b->buffer) {
        return (uintptr_t)a->buffer < (uintptr_t)b->buffer ? -1 : 1;
    }
    if (a->dtype != b->dtype) {
        return a->dtype < b->dtype ? -1 : 1;
    }
    return a->shape.rank != b->shape.rank
               ? a->shape.rank - b->shape.rank
               : memcmp(a->shape.dims, b->shape.dims, a->shape.rank * sizeof(int64_t));
}

static int compare_members(const void *left, const void *right) {
    const td_found *a = *(td_found *const *)left, *b = *(td_found *const *)right;
    int order = compare_values(&a->value, &b->value);
    return order ? order : (a > b) - (a < b);
}

/* Gives tied members the handle of the first of them, since a puller copies each handle once. */
static td_status tie_members(td_found_bundle *bundle, td_scratch *scratch) {
    td_found **sorted = td_scratch_array(scratch, bundle->count, sizeof *sorted);
    if (!sorted) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < bundle->count; i++) {
        sorted[i] = &bundle->members[i];
    }
    qsort((void *)sorted, bundle->count, sizeof *sorted, compare_members);
    for (size_t i = 1; i < bundle->count; i++) {
        if (compare_values(&sorted[i - 1]->value, &sorted[i]->value) == 0) {
            sorted[i]->number = sorted[i - 1]->number;
        }
    }
    return TD_OK;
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
            : tie_members(&bundle, scratch);
    if (status == TD_OK) {
        status = make_room(reply, bundle.count, scratch);
    }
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
