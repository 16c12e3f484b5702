/* Describing what is in the store. */
#include "handles/store_internal.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <stdio.h>
#include <string.h>

td_store_counts td_store_count(td_store *store) {
    td_store_lock(store);
    td_store_counts counts = {
        .handles = store->handles.count,
        .names = td_map_count(&store->shared.names),
        .bundles = store->name_counts[TD_NAMES_BUNDLE],
        .variables = store->variable_count,
        .other_resources = store->name_counts[TD_NAMES_RESOURCE] - store->variable_count,
    };
    td_store_unlock(store);
    return counts;
}

static td_status summarise_name(const td_name *name, const char *key, td_scratch *scratch,
                                td_summary *summary) {
    char text[2 * TD_MAX_NAME_SIZE + 2];
    snprintf(text, sizeof text, "%s%s%s", name->text, key ? "/" : "", key ? key : "");
    summary->name = td_scratch_string(scratch, text);
    summary->expiry = name->expiry == TD_NEVER ? 0 : name->expiry;
    return summary->name ? TD_OK : td_out_of_memory();
}

static td_status identify(td_store *store, const td_found *found, td_scratch *scratch,
                          td_summary *summary) {
    summary->handle = td_scratch_string(scratch, td_store_handle_text(store, found).text);
    if (!summary->handle) {
        return td_out_of_memory();
    }
    const td_handle *handle = td_slots_find(&store->handles, found->number);
    summary->is_deleted = !handle;
    summary->is_member = handle && handle->key;
    return handle && handle->name ? summarise_name(handle->name, handle->key, scratch, summary)
                                  : TD_OK;
}

td_status td_store_identify(td_store *store, const td_found *found, td_scratch *scratch,
                            td_summary *summary) {
    td_store_lock(store);
    td_status status = identify(store, found, scratch, summary);
    td_store_unlock(store);
    return status;
}

static td_status summarise_handle(td_store *store, void *item, td_scratch *scratch,
                                  td_summary *summary) {
    const td_handle *handle = item;
    td_found found = td_handle_peek(handle);
    *summary = (td_summary){.kind = "tensor",
                            .device = handle->buffer->memory->device,
                            .dtype = handle->dtype,
                            .shape = found.value.shape,
                            .bytes = handle->buffer->size,
                            .created = handle->created};
    size_t count = 0;
    TD_LIST_EACH (link, &handle->holds) {
        count++;
    }
    summary->holders = td_scratch_array(scratch, count, sizeof *summary->holders);
    if (!summary->holders) {
        return td_out_of_memory();
    }
    TD_LIST_EACH (link, &handle->holds) {
        const td_hold *hold = TD_CONTAINER(link, td_hold, in_handle);
        summary->holders[summary->holder_count++] = hold->holder->process;
    }
    return identify(store, &found, scratch, summary);
}

static td_status summarise_listed_name(td_store *store, void *item, td_scratch *scratch,
                                       td_summary *summary) {
    const td_name *name = item;
    *summary = (td_summary){.kind = td_name_kind_text(name), .created = name->created};
    if (name->kind == TD_NAMES_BUNDLE) {
        summary->bytes = name->bundle->bytes;
        summary->version = name->bundle->number;
        summary->member_count = name->bundle->count;
    } else {
        name->resource->type->summarise(name->resource, summary);
    }
    if (name->space != &store->shared) {
        summary->holders = td_scratch_allocate(scratch, sizeof *summary->holders);
        if (!summary->holders) {
            return td_out_of_memory();
        }
        summary->holders[summary->holder_count++] = name->space->owner;
        summary->is_private = true;
    }
    return summarise_name(name, NULL, scratch, summary);
}

typedef td_status summariser(td_store *store, void *item, td_scratch *scratch, td_summary *summary);

static td_status list(td_store *store, const td_slots *table, summariser *summarise,
                      uint32_t *cursor, td_listing *listing) {
    td_status status = TD_OK;
    td_store_lock(store);
    for (void *item; status == TD_OK && listing->count < listing->capacity &&
                     (item = td_slots_next(table, cursor));) {
        status = summarise(store, item, listing->scratch, &listing->summaries[listing->count++]);
        td_store_breathe(store, listing->count);
    }
    td_store_unlock(store);
    return status;
}

td_status td_store_list_handles(td_store *store, uint32_t *cursor, td_listing *listing) {
    return list(store, &store->handles, summarise_handle, cursor, listing);
}

td_status td_store_list_names(td_store *store, uint32_t *cursor, td_listing *listing) {
    return list(store, &store->listed_names, summarise_listed_name, cursor, listing);
}
