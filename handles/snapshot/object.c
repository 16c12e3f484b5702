/* What is common to the kinds, and the two that are only values: tensors and bundles. */
#include "handles/snapshot/object.h"

#include "handles/store_internal.h"

#include <stdlib.h>
#include <string.h>

static const td_kind *const kinds[] = {
    &td_tensor_kind, &td_bundle_kind,  &td_variable_kind,    &td_table_kind,
    &td_queue_kind,  &td_barrier_kind, &td_accumulator_kind, &td_sparse_accumulator_kind,
};

const td_kind *td_kind_with_code(int code) {
    for (size_t i = 0; i < TD_LENGTH(kinds); i++) {
        if ((int)kinds[i]->code == code) {
            return kinds[i];
        }
    }
    return NULL;
}

const td_kind *td_kind_of(const td_resource *resource) {
    for (size_t i = 0; i < TD_LENGTH(kinds); i++) {
        if (kinds[i]->type == resource->type) {
            return kinds[i];
        }
    }
    return NULL;
}

bool td_snapshot_holds(const td_resource *resource) {
    return td_kind_of(resource) != NULL;
}

td_status td_object_allocate(td_object *object, size_t value_count, size_t details_size) {
    if (value_count > 0 && !(object->values = calloc(value_count, sizeof *object->values))) {
        return td_out_of_memory();
    }
    object->value_count = value_count;
    if (details_size > 0 && !(object->details = calloc(1, details_size))) {
        return td_out_of_memory();
    }
    return TD_OK;
}

void td_object_release(td_object *object) {
    if (object->details && object->kind->release) {
        object->kind->release(object);
    }
    td_values_deinit(object->values, object->value_count);
    free(object->values);
    free(object->details);
    td_resource_release(object->resource);
    *object = (td_object){object->next, object->kind, object->name, object->expiry, object->stamp};
}

/* ---- Saving ---- */

td_stamp td_stamp_of(const td_name *name) {
    if (name->kind == TD_NAMES_TENSOR) {
        return (td_stamp){TD_RECORD_TENSOR, name->handle->number};
    }
    if (name->kind == TD_NAMES_BUNDLE) { /* each version has handles of its own */
        const td_bundle_version *bundle = name->bundle;
        return (td_stamp){TD_RECORD_BUNDLE, bundle->count ? bundle->members[0].handle->number : 0,
                          bundle->number};
    }
    const td_kind *kind = td_kind_of(name->resource);
    return (td_stamp){kind->code, name->resource->serial, kind->revision(name->resource)};
}

static td_value share_handle(const td_handle *handle) {
    td_found found = td_handle_peek(handle);
    return td_value_share(&found.value);
}

td_status td_object_capture_name(td_object *object, const td_name *name, td_scratch *scratch) {
    if (name->kind == TD_NAMES_TENSOR) {
        TD_TRY(td_object_allocate(object, 1, 0));
        object->values[0] = share_handle(name->handle);
        return TD_OK;
    }
    const td_bundle_version *bundle = name->bundle;
    TD_TRY(td_object_allocate(object, bundle->count, bundle->count * sizeof(char *)));
    const char **keys = object->details;
    for (size_t i = 0; i < bundle->count; i++) {
        object->values[i] = share_handle(bundle->members[i].handle);
        if (!(keys[i] = td_scratch_string(scratch, bundle->members[i].key))) {
            return td_out_of_memory();
        }
    }
    return TD_OK;
}

static void encode_tensor(td_object *object, td_encoder *body) {
    td_encode_tensor(body, &object->values[0]);
}

static void encode_bundle(td_object *object, td_encoder *body) {
    const char **keys = object->details;
    td_encode_number(body, (int64_t)object->stamp.revision);
    td_encode_number(body, (int64_t)object->value_count);
    for (size_t i = 0; i < object->value_count; i++) {
        td_encode_text(body, keys[i]);
        td_encode_tensor(body, &object->values[i]);
    }
}

const td_kind td_tensor_kind = {TD_RECORD_TENSOR, encode_tensor};
const td_kind td_bundle_kind = {TD_RECORD_BUNDLE, encode_bundle};

/* ---- Restoring ---- */

/* With the lock. */
static td_status name_tensor(td_store *store, const char *text, const td_value *value) {
    td_handle *handle;
    td_name *name;
    TD_TRY(td_handle_create(store, value, &handle));
    td_status status = td_name_open(store, &store->shared, text, TD_NAMES_TENSOR, &name);
    if (status != TD_OK) {
        td_handle_collect(store, handle);
        return status;
    }
    name->handle = handle;
    handle->name = name;
    return TD_OK;
}

static td_status restore_tensor(td_store *store, td_decoder *body, const char *name) {
    td_value value;
    TD_TRY(td_decode_tensor(body, NULL, 0, &value));
    td_store_lock(store);
    td_status status = name_tensor(store, name, &value);
    td_store_unlock(store);
    td_value_deinit(&value);
    return status;
}

static td_status decode_members(td_decoder *body, td_object *object, td_scratch *scratch) {
    int64_t count;
    TD_TRY(td_decode_count(body, &count));
    if (count > TD_MAX_MEMBERS) {
        return td_damaged("it has over %d members", TD_MAX_MEMBERS);
    }
    TD_TRY(td_object_allocate(object, (size_t)count, (size_t)count * sizeof(char *)));
    const char **keys = object->details;
    for (int64_t i = 0; keys && i < count; i++) {
        char key[TD_MAX_NAME_SIZE + 1];
        TD_TRY(td_decode_text(body, key, sizeof key));
        if (!(keys[i] = td_scratch_string(scratch, key))) {
            return td_out_of_memory();
        }
        TD_TRY(td_decode_tensor(body, NULL, 0, &object->values[i]));
    }
    return TD_OK;
}

static td_status restore_bundle(td_store *store, td_decoder *body, const char *name) {
    td_object object = {.kind = &td_bundle_kind};
    td_scratch scratch = {0};
    td_status status = decode_members(body, &object, &scratch);
    if (status == TD_OK) {
        td_publication publication = {.name = name,
                                      .keys = object.details,
                                      .values = object.values,
                                      .count = object.value_count,
                                      .expiry = TD_NEVER};
        status = td_store_publish(store, &publication, &(uint64_t){0});
    }
    td_object_release(&object);
    td_scratch_deinit(&scratch);
    return status;
}

static td_status hand_over(const void *resource, const char *name, td_resource **out_resource) {
    (void)name;
    *out_resource = td_resource_retain((td_resource *)resource);
    return TD_OK;
}

static td_status restore_resource(td_store *store, const td_kind *kind, td_decoder *body,
                                  const char *name) {
    td_resource *resource = NULL, *named = NULL;
    td_status status = kind->decode(body, name, &resource);
    if (status == TD_OK) {
        td_resource_recipe recipe = {kind->type, hand_over, resource};
        status = td_store_open_resource(store, NULL, name, &recipe, &named);
    }
    td_resource_release(named);
    td_resource_release(resource);
    return status;
}

td_status td_kind_restore(const td_kind *kind, td_decoder *body, const char *name, int64_t expiry,
                          td_stamp *out_stamp) {
    td_store *store = body->reading->site->store;
    TD_TRY(td_name_check("name", name));
    td_store_lock(store);
    bool is_taken = td_name_find(&store->shared, name, strlen(name));
    td_store_unlock(store);
    if (is_taken || (kind->type && expiry != TD_NEVER)) {
        return td_damaged(is_taken ? "the name is there twice" : "a resource cannot expire");
    }
    int64_t version = 0;
    if (kind == &td_bundle_kind) {
        TD_TRY(td_decode_number(body, 1, INT64_MAX, &version));
        TD_TRY(restore_bundle(store, body, name));
    } else {
        TD_TRY(kind->type ? restore_resource(store, kind, body, name)
                          : restore_tensor(store, body, name));
    }
    td_store_lock(store);
    td_name *made = td_name_find(&store->shared, name, strlen(name));
    if (version) {
        made->bundle->number = (uint64_t)version;
    }
    *out_stamp = td_stamp_of(made);
    td_name_set_expiry(store, made, expiry);
    td_store_unlock(store);
    return td_decoder_check_end(body);
}
