/* Publishing bundles, and holding one version of one. */
#include "client/lib/bundle.h"

#include "client/lib/tensor.h"
#include "client/lib/upload.h"
#include "proto/base/map.h"

#include <stdlib.h>
#include <string.h>

typedef struct member {
    td_map_entry entry;
    const char *key;
    td_tensor *tensor;
} member;

struct td_bundle {
    uint64_t version;
    td_scratch keys;
    td_map by_key;
    size_t count;
    member members[];
};

/* ---- Publishing ---- */

static td_status add_members(td_upload *upload, size_t count, const td_member *members,
                             Td__Publish *message) {
    message->n_members = count;
    message->members = td_scratch_array(&upload->exchange.scratch, count, sizeof *message->members);
    if (!message->members) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        const char *key = members[i].key;
        TD_TRY(td_annotate(td_text_require(key, "key"), "member %zu", i));
        TD_TRY(td_annotate(td_upload_add_named(upload, key, members[i].value, &message->members[i]),
                           "member \"%s\"", key));
    }
    return TD_OK;
}

static td_status publish(td_upload *upload, const char *name, size_t count,
                         const td_member *members, const td_publish_options *options) {
    Td__Publish message = TD__PUBLISH__INIT;
    TD_TRY(td_text_require(name, "bundle's name"));
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_PUBLISH_OPTIONS"));
    TD_TRY(td_duration_from_seconds(options->ttl, "ttl", &message.ttl));
    message.name = (char *)name;
    message.device = (char *)options->device;
    message.conditional = options->conditional;
    message.expected_version = options->expected_version;
    td_upload_set_device(upload, options->device);
    TD_TRY(add_members(upload, count, members, &message));
    TD_TRY(td_upload_send(upload, TD_REQUEST(PUBLISH, .publish = &message)));
    return td_exchange_receive(&upload->exchange, TD__REPLY__RESULT_BUNDLE);
}

td_status td_publish(td_session *session, const char *name, size_t count, const td_member *members,
                     const td_publish_options *options, uint64_t *out_version) {
    static const td_publish_options defaults = {.size = sizeof defaults};
    td_upload upload;
    td_upload_init(&upload, session);
    td_status status = publish(&upload, name, count, members, options ? options : &defaults);
    if (status == TD_OK && out_version) {
        *out_version = upload.exchange.reply->bundle->version;
    }
    td_upload_deinit(&upload);
    for (size_t i = 0; status != TD_OK && i < count; i++) {
        td_input_spend(members[i].value);
    }
    return status;
}

/* ---- Reading ---- */

static td_status add_member(td_bundle *bundle, const char *key, td_tensor *tensor) {
    member *next = &bundle->members[bundle->count];
    if (td_bundle_find(bundle, key)) {
        return td_fail(TD_INTERNAL, "the daemon sent member \"%s\" twice", key);
    }
    next->key = td_scratch_string(&bundle->keys, key);
    if (!next->key) {
        return td_out_of_memory();
    }
    TD_TRY(td_map_insert(&bundle->by_key, &next->entry, next->key, strlen(next->key)));
    next->tensor = td_tensor_retain(tensor);
    bundle->count++;
    return TD_OK;
}

static td_status take_bundle(td_exchange *exchange, td_bundle **out_bundle) {
    const Td__Bundle *message = exchange->reply->bundle;
    td_tensor **tensors;
    TD_TRY(td_tensors_from_reply(exchange, message->members, message->n_members, &tensors));
    td_bundle *bundle = calloc(1, sizeof *bundle + message->n_members * sizeof(member));
    td_status status = bundle ? TD_OK : td_out_of_memory();
    for (size_t i = 0; i < message->n_members; i++) {
        if (status == TD_OK) {
            status = add_member(bundle, message->members[i]->key, tensors[i]);
        }
        td_tensor_release(tensors[i]);
    }
    if (status != TD_OK) {
        td_bundle_destroy(bundle);
        return status;
    }
    bundle->version = message->version;
    *out_bundle = bundle;
    return TD_OK;
}

td_status td_bundle_call(td_session *session, const Td__Request *request, td_bundle **out_bundle) {
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_call(&exchange, request, TD__REPLY__RESULT_BUNDLE);
    if (status == TD_OK) {
        status = take_bundle(&exchange, out_bundle);
    }
    td_exchange_deinit(&exchange);
    return status;
}

static td_status fetch(td_session *session, const char *name, Td__Wait *wait,
                       td_bundle **out_bundle) {
    TD_TRY(td_text_require(name, "bundle's name"));
    wait->name = (char *)name;
    return td_bundle_call(session, TD_REQUEST(WAIT, .wait = wait), out_bundle);
}

td_status td_get_bundle(td_session *session, const char *name, td_bundle **out_bundle) {
    Td__Wait wait = TD__WAIT__INIT;
    wait.immediate = true;
    return fetch(session, name, &wait, out_bundle);
}

td_status td_wait_bundle(td_session *session, const char *name, uint64_t newer_than, double timeout,
                         td_bundle **out_bundle) {
    Td__Wait wait = TD__WAIT__INIT;
    wait.newer_than = newer_than;
    TD_TRY(td_duration_from_seconds(timeout, "timeout", &wait.timeout));
    return fetch(session, name, &wait, out_bundle);
}

void td_bundle_destroy(td_bundle *bundle) {
    if (!bundle) {
        return;
    }
    for (size_t i = 0; i < bundle->count; i++) {
        td_map_remove(&bundle->by_key, &bundle->members[i].entry);
        td_tensor_release(bundle->members[i].tensor);
    }
    td_scratch_deinit(&bundle->keys);
    free(bundle);
}

uint64_t td_bundle_version(const td_bundle *bundle) {
    return bundle->version;
}

size_t td_bundle_count(const td_bundle *bundle) {
    return bundle->count;
}

const char *td_bundle_key(const td_bundle *bundle, size_t index) {
    return index < bundle->count ? bundle->members[index].key : NULL;
}

td_tensor *td_bundle_tensor(const td_bundle *bundle, size_t index) {
    return index < bundle->count ? bundle->members[index].tensor : NULL;
}

td_tensor *td_bundle_find(const td_bundle *bundle, const char *key) {
    td_map_entry *entry = key ? td_map_find(&bundle->by_key, key, strlen(key)) : NULL;
    return entry ? TD_CONTAINER(entry, member, entry)->tensor : NULL;
}
