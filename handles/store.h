/* Everything that outlives a run and has a handle or a name. docs/lifetimes.md gives the rules.
 *
 * Any thread may call it. One lock guards it, and no call keeps that for long. Where a function
 * takes a `reference`, that is a handle, a name, or "bundle/key". */
#pragma once

#include "handles/host_pool.h"
#include "handles/resource.h"
#include "proto/base/map.h"

enum { TD_MAX_NAME_SIZE = 1024, TD_MAX_MEMBERS = 1 << 16 };

typedef struct td_store td_store;

/* Its records count against `host`. `wakeup` asks for a call to td_store_expire. */
TD_CHECKED td_status td_store_create(td_memory *host, td_wakeup wakeup, td_store **out_store);
/* Every holder and namespace must have ended. */
void td_store_destroy(td_store *store);

/* Random, so it tells this store from any other. */
uint64_t td_store_id(const td_store *store);

/* Removes the names whose time is up, and empties large resources that were deleted. Returns when
 * the next name's time is, or TD_NEVER. */
int64_t td_store_expire(td_store *store, int64_t now);

/* ---- Handles ---- */

/* A session, as the store knows it. */
typedef struct td_holder {
    td_process process;
    td_list holds;
    size_t handle_limit; /* 0, as td_holder_init leaves it, for none */
    /* Read with no lock. A buffer that several of its handles share counts for each. */
    atomic_size_t handle_count, held_bytes;
} td_holder;

void td_holder_init(td_holder *holder, td_process process);
/* Gives up all its holds, however many: not for the loop thread. */
void td_holder_deinit(td_holder *holder, td_store *store);

/* What a look-up gives. The caller deinitialises `value`. */
typedef struct td_found {
    td_value value;
    uint64_t number; /* of the handle; 0 for a variable's value that was read with no holder */
    uint64_t hold;   /* 0 with no holder */
} td_found;

typedef struct td_handle_string {
    char text[128];
} td_handle_string;

/* "float32;ID;DEVICE". */
td_handle_string td_store_handle_text(const td_store *store, const td_found *found);

/* Makes a handle that shares the value's buffer, held by `holder`. `name` may be NULL. */
TD_CHECKED td_status td_store_put(td_store *store, td_holder *holder, const td_value *value,
                                  const char *name, int64_t expiry, td_found *out_found);

/* Adds a hold unless `holder` is NULL. A variable's value gets a new handle for it. */
TD_CHECKED td_status td_store_get(td_store *store, td_holder *holder, const char *reference,
                                  bool may_block, td_found *out_found);

/* Takes back one td_found's worth of each hold. Numbers that are stale or another's are ignored. */
void td_store_release(td_store *store, td_holder *holder, const uint64_t *holds, size_t count);

/* Undoes a look-up: its value, and its hold if it has one. */
void td_store_close(td_store *store, td_holder *holder, td_found *found);

/* Ends the holder's hold or, if it has none, the creator's. */
TD_CHECKED td_status td_store_give_up(td_store *store, td_holder *holder, const char *reference);

/* Removes a handle, name, bundle or shared resource for everyone. */
TD_CHECKED td_status td_store_delete(td_store *store, const char *reference);

/* ---- Bundles ---- */

typedef struct td_publication {
    const char *name;
    const char *const *keys;
    const td_value *values;
    size_t count;
    int64_t expiry;
    bool is_conditional;
    uint64_t expected_version;
} td_publication;

TD_CHECKED td_status td_store_publish(td_store *store, const td_publication *publication,
                                      uint64_t *out_version);

/* Hears of the next version of a bundle, once. In the caller's storage. */
typedef struct td_watcher {
    const char *name;
    uint64_t newer_than;
    void (*notify)(struct td_watcher *watcher); /* called with the store locked */
    td_list link;
} td_watcher;

/* One version, with a hold on each member. The arrays are in the caller's scratch. */
typedef struct td_found_bundle {
    uint64_t version;
    size_t count;
    const char **keys;
    td_found *members;
} td_found_bundle;

/* Fails with NotFound unless the bundle has a version above `watcher->newer_than`. In that case,
 * if the watcher has a `notify`, it starts to watch. */
TD_CHECKED td_status td_store_get_bundle(td_store *store, td_holder *holder, td_watcher *watcher,
                                         bool may_block, td_scratch *scratch,
                                         td_found_bundle *out_bundle);

/* After this it is not notified, whether or not it was watching. */
void td_store_unwatch(td_store *store, td_watcher *watcher);

/* ---- Resources ---- */

/* The names of resources that are private to one owner. Zeroed is empty. */
typedef struct td_namespace {
    td_map names;
    td_process owner;
} td_namespace;

/* Deletes its resources. */
void td_namespace_deinit(td_namespace *space, td_store *store);

/* Finds or makes a resource, and gives the caller a reference. A NULL `space` is the shared one,
 * where tensors and bundles also have their names. */
TD_CHECKED td_status td_store_open_resource(td_store *store, td_namespace *space, const char *name,
                                            const td_resource_recipe *recipe,
                                            td_resource **out_resource);

/* Gives a reference to a shared resource that exists, of whatever kind. */
TD_CHECKED td_status td_store_find_resource(td_store *store, const char *name,
                                            td_resource **out_resource);

/* Deletes every shared resource whose name starts with "container/" or, if that is empty, has no
 * slash. Not for the loop thread. */
void td_store_clear_container(td_store *store, const char *container);

/* Deletes a resource that is in `space`, which may be NULL, or is shared. Returns false if it was
 * in neither, as after another deletion. */
bool td_store_delete_resource(td_store *store, td_namespace *space, const td_resource *resource);

/* ---- Inspection ---- */

typedef struct td_store_counts {
    size_t handles, names, bundles, variables, other_resources;
} td_store_counts;

td_store_counts td_store_count(td_store *store);

/* Each fills a listing, from a cursor that starts at 0. If room is left, it reached the end. */
TD_CHECKED td_status td_store_list_handles(td_store *store, uint32_t *cursor, td_listing *listing);
/* Bundles and resources. A named tensor is listed with its handle. */
TD_CHECKED td_status td_store_list_names(td_store *store, uint32_t *cursor, td_listing *listing);

/* Whether the handle with this number still lives. */
bool td_store_has_handle(td_store *store, uint64_t number);

/* Fills in `handle`, `name` and `is_deleted` for something that came from a handle. */
TD_CHECKED td_status td_store_identify(td_store *store, const td_found *found, td_scratch *scratch,
                                       td_summary *summary);
