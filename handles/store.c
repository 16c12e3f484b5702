/* The store itself, and the calls that take a reference to any kind of thing. */
#include "handles/store_internal.h"

#include "proto/base/article.h"
#include "proto/base/clock.h"
#include "proto/base/entropy.h"
#include "proto/base/error.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_status td_store_create(td_memory *host, td_wakeup wakeup, td_store **out_store) {
    uint64_t nonce;
    TD_TRY(td_entropy_fill(&nonce, sizeof nonce));
    td_store *store = malloc(sizeof *store);
    if (!store) {
        return td_out_of_memory();
    }
    *store =
        (td_store){.host = host, .wakeup = wakeup, .mutex = PTHREAD_MUTEX_INITIALIZER, .id = nonce};
    snprintf(store->id_prefix, sizeof store->id_prefix, "%012" PRIx64 "-", nonce >> 16);
    td_list_init(&store->watchers);
    td_journal_init(&store->journal);
    *out_store = store;
    return TD_OK;
}

uint64_t td_store_id(const td_store *store) {
    return store->id;
}

void td_store_destroy(td_store *store) {
    if (!store) {
        return;
    }
    td_namespace_deinit(&store->shared, store);
    td_store_retire_resources(store);
    assert(store->handles.count == 0 && store->listed_names.count == 0);
    td_slots_deinit(&store->handles);
    td_slots_deinit(&store->holds);
    td_slots_deinit(&store->listed_names);
    td_segments_deinit(&store->expiries);
    td_journal_deinit(&store->journal);
    pthread_mutex_destroy(&store->mutex);
    free(store);
}

static td_status put(td_store *store, td_holder *holder, const td_value *value, const char *text,
                     int64_t expiry, td_found *out_found) {
    td_handle *handle;
    TD_TRY(td_handle_create(store, value, &handle));
    td_status status = td_handle_open(store, handle, holder, out_found);
    if (status != TD_OK) {
        td_handle_collect(store, handle);
        return status;
    }
    handle->creator = td_handle_hold_of(handle, holder);
    if (!text) {
        td_handle_report(store, handle, "put");
        return TD_OK;
    }
    td_name *name;
    status = td_name_open(store, &store->shared, text, TD_NAMES_TENSOR, &name);
    if (status != TD_OK) {
        td_handle_close(store, holder, out_found);
        return status;
    }
    td_name_clear(store, name, false);
    name->handle = handle;
    handle->name = name;
    td_name_set_expiry(store, name, expiry);
    td_name_report(store, name, "put");
    return TD_OK;
}

td_status td_store_put(td_store *store, td_holder *holder, const td_value *value, const char *name,
                       int64_t expiry, td_found *out_found) {
    if (name) {
        TD_TRY(td_name_check("name", name));
    }
    td_store_lock(store);
    td_status status = put(store, holder, value, name, expiry, out_found);
    td_store_unlock(store);
    return status;
}

/* What a reference means: a handle, or else the name of a bundle or a resource. */
typedef struct referent {
    td_handle *handle;
    td_name *name;
} referent;

static td_status resolve(td_store *store, const char *reference, referent *out_referent) {
    *out_referent = (referent){0};
    if (strchr(reference, ';')) {
        return td_handle_parse(store, reference, &out_referent->handle);
    }
    td_name *name = td_name_find(&store->shared, reference, strlen(reference));
    if (name && name->kind != TD_NAMES_TENSOR) {
        out_referent->name = name;
        return TD_OK;
    }
    out_referent->handle = name ? name->handle : td_bundle_find_member(store, reference);
    return out_referent->handle ? TD_OK
                                : td_fail(TD_NOT_FOUND, "nothing is named \"%s\"", reference);
}

/* Gives either a handle, opened, or a resource, retained. */
static td_status look_up(td_store *store, td_holder *holder, const char *reference,
                         td_found *out_found, td_resource **out_resource) {
    referent meant;
    TD_TRY(resolve(store, reference, &meant));
    if (meant.handle) {
        return td_handle_open(store, meant.handle, holder, out_found);
    }
    if (meant.name->kind == TD_NAMES_BUNDLE) {
        return td_invalid("\"%s\" names a bundle, not a tensor: ask for \"%s/KEY\"", reference,
                          reference);
    }
    *out_resource = td_resource_retain(meant.name->resource);
    return TD_OK;
}

td_status td_store_get(td_store *store, td_holder *holder, const char *reference, bool may_block,
                       td_found *out_found) {
    td_resource *resource = NULL;
    td_store_lock(store);
    td_status status = look_up(store, holder, reference, out_found, &resource);
    td_store_unlock(store);
    if (!resource) {
        return status;
    }
    td_found current = {0};
    status = resource->type->read
                 ? resource->type->read(resource, may_block, &current.value)
                 : td_invalid("\"%s\" is %s %s, not a tensor", reference,
                              td_article(resource->type->kind), resource->type->kind);
    td_resource_release(resource);
    if (status == TD_OK && holder) {
        status = td_store_put(store, holder, &current.value, NULL, TD_NEVER, out_found);
        td_value_deinit(&current.value);
    } else if (status == TD_OK) {
        *out_found = current;
    }
    return status;
}

static td_status give_up(td_store *store, td_holder *holder, const char *reference) {
    referent meant;
    TD_TRY(resolve(store, reference, &meant));
    if (!meant.handle) {
        const char *kind = td_name_kind_text(meant.name);
        return td_invalid("\"%s\" names %s %s, which sessions do not hold", reference,
                          td_article(kind), kind);
    }
    td_hold *hold = td_handle_hold_of(meant.handle, holder);
    hold = hold ? hold : meant.handle->creator;
    if (hold) {
        td_hold_end(store, hold);
    }
    return TD_OK;
}

td_status td_store_give_up(td_store *store, td_holder *holder, const char *reference) {
    td_store_lock(store);
    td_status status = give_up(store, holder, reference);
    td_store_unlock(store);
    return status;
}

static td_status delete_referent(td_store *store, const char *reference) {
    referent meant;
    TD_TRY(resolve(store, reference, &meant));
    if (!meant.handle) {
        td_name_remove(store, meant.name, true);
    } else if (meant.handle->key) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "\"%s\" is a member of bundle \"%s\": delete the bundle, or publish a "
                       "version without it",
                       reference, meant.handle->name->text);
    } else if (meant.handle->name) {
        td_name_remove(store, meant.handle->name, true);
    } else {
        td_handle_report(store, meant.handle, "delete");
        td_handle_revoke(store, meant.handle);
    }
    return TD_OK;
}

td_status td_store_delete(td_store *store, const char *reference) {
    td_store_lock(store);
    td_status status = delete_referent(store, reference);
    td_store_unlock(store);
    return status;
}

bool td_store_has_handle(td_store *store, uint64_t number) {
    td_store_lock(store);
    bool lives = td_slots_find(&store->handles, number) != NULL;
    td_store_unlock(store);
    return lives;
}
