#include "client/lib/decline.h"

#include "client/lib/parcels.h"

#include <tensord/dtype.h>

/* The shape is unchecked, but the size only decides how soon the release is sent. */
static uint64_t rough_size(const Td__Tensor *tensor) {
    uint64_t size = td_dtype_size(tensor->dtype);
    for (size_t axis = 0; axis < tensor->n_shape; axis++) {
        size *= (uint64_t)tensor->shape[axis];
    }
    return size;
}

static void decline_tensors(td_connection *connection, Td__Tensor *const *tensors, size_t count) {
    uint64_t parcels[256];
    size_t parcel_count = 0;
    for (size_t i = 0; i < count; i++) {
        const Td__Tensor *tensor = tensors[i];
        if (tensor->hold) {
            td_connection_release(connection, tensor->hold, rough_size(tensor));
        }
        if (tensor->contents_case == TD__TENSOR__CONTENTS_REGION && tensor->region->pin) {
            td_lease_decline(connection->lease, tensor->region);
        }
        if (tensor->contents_case == TD__TENSOR__CONTENTS_PARCEL) {
            parcels[parcel_count++] = tensor->parcel->pin;
        }
        if (parcel_count == TD_LENGTH(parcels) || i + 1 == count) {
            td_parcels_unpin(connection, parcels, parcel_count);
            parcel_count = 0;
        }
    }
}

void td_decline_reply(td_connection *connection, const Td__Reply *reply) {
    if (reply->result_case == TD__REPLY__RESULT_TENSORS) {
        decline_tensors(connection, reply->tensors->tensors, reply->tensors->n_tensors);
    } else if (reply->result_case == TD__REPLY__RESULT_BUNDLE) {
        decline_tensors(connection, reply->bundle->members, reply->bundle->n_members);
    } else if (reply->result_case == TD__REPLY__RESULT_REGION && reply->region->pin) {
        td_lease_decline(connection->lease, reply->region);
    } else if (reply->result_case == TD__REPLY__RESULT_PARCEL && reply->parcel->pin) {
        td_parcels_unpin(connection, &reply->parcel->pin, 1);
    }
}
