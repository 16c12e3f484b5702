/* Bundles: their versions, and those who wait for the next one. */
#include "handles/store_internal.h"

#include "proto/base/article.h"
#include "proto/base/error.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { EMPTY_MAP_SIZE = 352 }; /* what a td_map allocates for its first entry */

void td_bundle_version_destroy(td_store *store, td_bundle_version *bundle, bool revoke) {
    for (size_t i = 0; i < bundle->count; i++) {
        td_map_remove(&bundle->by_key, &bundle->members[i].by_key);
        if (bundle->members[i].handle) {
            td_name_detach(store, bundle->members[i].handle, revoke);
        }
    }
    td_memory_refund_record(store->host, bundle->record_size);
    td_scratch_deinit(&bundle->keys);
    free(bundle);
}

static td_status add_key(td_bundle_version *bundle, const char *key) {
    TD_TRY(td_name_check("key", key));
    size_t size = strlen(key);
    if (td_map_find(&bundle->by_key, key, size)) {
        return td_invalid("key \"%s\" is given twice", key);
    }
    td_bundle_member *member = &bundle->members[bundle->count];
    member->key = td_scratch_string(&bundle->keys, key);
    if (!member->key) {
        return td_out_of_memory();
    }
    TD_TRY(td_map_insert(&bundle->by_key, &member->by_key, member->key, size));
    bundle->count++;
    return TD_OK;
}

static td_status charge(td_store *store, td_bundle_version *bundle) {
    size_t size = sizeof *bundle + bundle->count * sizeof *bundle->members + bundle->keys.total +
                  EMPTY_MAP_SIZE;
    TD_TRY(td_memory_charge_record(store->host, size));
    bundle->record_size = size;
    return TD_OK;
}

static void notify_watchers(td_store *store, const td_name *name) {
    TD_LIST_EACH (link, &store->watchers) {
        td_watcher *watcher = TD_CONTAINER(link, td_watcher, link);
        if (name->bundle->number > watcher->newer_than && strcmp(watcher->name, name->text) == 0) {
            td_list_remove(link);
            watcher->notify(watcher);
        }
    }
}

static uint64_t current_version(const td_name *name) {
    return name && name->kind == TD_NAMES_BUNDLE ? name->bundle->number : 0;
}

/* On success the name owns the bundle. */
static td_status install(td_store *store, const td_publication *publication,
                         td_bundle_version *bundle) {
    td_name *name = td_name_find(&store->shared, publication->name, strlen(publication->name));
    uint64_t version = current_version(name);
    if (publication->is_conditional && publication->expected_version != version) {
        return td_fail(TD_ABORTED, "it is at version %" PRIu64 ", not %" PRIu64, version,
                       publication->expected_version);
    }
    TD_TRY(charge(store, bundle));
    for (size_t i = 0; i < bundle->count; i++) {
        TD_TRY(td_handle_create(store, &publication->values[i], &bundle->members[i].handle));
        bundle->bytes += publication->values[i].buffer->size;
    }
    TD_TRY(td_name_open(store, &store->shared, publication->name, TD_NAMES_BUNDLE, &name));
    td_name_clear(store, name, false);
    for (size_t i = 0; i < bundle->count; i++) {
        bundle->members[i].handle->name = name;
        bundle->members[i].handle->key = bundle->members[i].key;
    }
    bundle->number = version + 1;
    name->bundle = bundle;
    td_name_set_expiry(store, name, publication->expiry);
    td_name_report(store, name, "publish");
    notify_watchers(store, name);
    return TD_OK;
}

td_status td_store_publish(td_store *store, const td_publication *publication,
                           uint64_t *out_version) {
    TD_TRY(td_name_check("name", publication->name));
    td_bundle_version *bundle =
        calloc(1, sizeof *bundle + publication->count * sizeof *bundle->members);
    if (!bundle) {
        return td_out_of_memory();
    }
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < publication->count; i++) {
        status = add_key(bundle, publication->keys[i]);
    }
    td_store_lock(store);
    if (status == TD_OK) {
        status = install(store, publication, bundle);
    }
    if (status == TD_OK) {
        *out_version = bundle->number;
    } else {
        td_bundle_version_destroy(store, bundle, false);
    }
    td_store_unlock(store);
    return td_annotate(status, "bundle \"%s\"", publication->name);
}

static td_status open_members(td_store *store, const td_bundle_version *bundle, td_holder *holder,
                              td_scratch *scratch, td_found_bundle *out_bundle) {
    const char **keys = td_scratch_array(scratch, bundle->count, sizeof *keys);
    td_found *members = td_scratch_array(scratch, bundle->count, sizeof *members);
    if (!keys || !members) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < bundle->count; i++) {
        keys[i] = td_scratch_string(scratch, bundle->members[i].key);
        td_status status =
            keys[i] ? td_handle_open(store, bundle->members[i].handle, holder, &members[i])
                    : td_out_of_memory();
        if (status != TD_OK) {
            while (i-- > 0) {
                td_handle_close(store, holder, &members[i]);
            }
            return status;
        }
    }
    *out_bundle = (td_found_bundle){bundle->number, bundle->count, keys, members};
    return TD_OK;
}

td_status td_store_get_bundle(td_store *store, td_holder *holder, td_watcher *watcher,
                              bool may_block, td_scratch *scratch, td_found_bundle *out_bundle) {
    TD_TRY(td_name_check("name", watcher->name));
    td_status status;
    td_store_lock(store);
    const td_name *name = td_name_find(&store->shared, watcher->name, strlen(watcher->name));
    if (name && name->kind != TD_NAMES_BUNDLE) {
        status = td_invalid("\"%s\" names %s %s, not a bundle", name->text,
                            td_article(td_name_kind_text(name)), td_name_kind_text(name));
    } else if (!name || name->bundle->number <= watcher->newer_than) {
        status = td_fail(TD_NOT_FOUND,
                         name ? "bundle \"%s\" has no newer version" : "no bundle is named \"%s\"",
                         watcher->name);
        if (watcher->notify) {
            td_list_append(&store->watchers, &watcher->link);
        }
    } else if (name->bundle->count > TD_STORE_BATCH && !may_block) {
        status = TD_DEFERRED;
    } else {
        status = open_members(store, name->bundle, holder, scratch, out_bundle);
    }
    td_store_unlock(store);
    return status;
}

void td_store_unwatch(td_store *store, td_watcher *watcher) {
    td_store_lock(store);
    td_list_remove(&watcher->link);
    td_store_unlock(store);
}

td_handle *td_bundle_find_member(td_store *store, const char *path) {
    /* Both a name and a key may hold slashes, so try each: the shortest name first. */
    for (const char *slash = strchr(path, '/'); slash && slash - path <= TD_MAX_NAME_SIZE;
         slash = strchr(slash + 1, '/')) {
        const td_name *name = td_name_find(&store->shared, path, (size_t)(slash - path));
        td_map_entry *entry = current_version(name)
                                  ? td_map_find(&name->bundle->by_key, slash + 1, strlen(slash + 1))
                                  : NULL;
        if (entry) {
            return TD_CONTAINER(entry, td_bundle_member, by_key)->handle;
        }
    }
    return NULL;
}
