/* What the files that implement the store share. Every function here needs the store's lock. */
#pragma once

#include "handles/journal.h"
#include "handles/store.h"
#include "proto/base/segments.h"
#include "proto/base/slots.h"

#include <pthread.h>

/* Work that grows with a client's data lets go of the lock after this many items. */
enum { TD_STORE_BATCH = 256 };

typedef struct td_name td_name;

/* One session's claim on one handle. */
typedef struct td_hold {
    uint64_t number;
    uint64_t count;
    struct td_handle *handle;
    td_holder *holder;
    td_list in_handle, in_holder;
} td_hold;

/* It lives while it has a hold or a name. There may be millions, so it has no whole td_value. */
typedef struct td_handle {
    uint64_t number;
    int64_t created;
    td_list holds;
    td_hold *creator;
    td_name *name;   /* its own, or its bundle's */
    const char *key; /* in that bundle */
    td_buffer *buffer;
    td_dtype dtype;
    int rank;
    int64_t dims[];
} td_handle;

typedef struct td_bundle_member {
    td_map_entry by_key;
    const char *key;
    td_handle *handle;
} td_bundle_member;

typedef struct td_bundle_version {
    uint64_t number;
    size_t bytes;
    size_t record_size; /* what has been charged for it */
    td_map by_key;
    td_scratch keys;
    size_t count;
    td_bundle_member members[];
} td_bundle_version;

typedef enum td_name_kind {
    TD_NAMES_TENSOR,
    TD_NAMES_BUNDLE,
    TD_NAMES_RESOURCE,
    TD_NAME_KINDS
} td_name_kind;

struct td_name {
    td_map_entry by_text;
    td_namespace *space;
    uint64_t number; /* in `listed_names`; 0 for a tensor's */
    td_name_kind kind;
    union { /* NULL only between td_name_open and the caller's filling it */
        td_handle *handle;
        td_bundle_version *bundle;
        td_resource *resource;
    };
    int64_t created, expiry;
    size_t expiry_index;
    uint64_t last_cut; /* that has seen it */
    char text[];
};

struct td_store {
    uint64_t id;
    char id_prefix[16]; /* from `id`: so no handle of another daemon, or an earlier one, is ours */
    td_memory *host;
    td_wakeup wakeup;
    td_journal journal;

    pthread_mutex_t mutex;
    atomic_uint waiting, admitted; /* threads that wait for it now, and that ever have got it so */
    td_slots handles, holds, listed_names;
    td_namespace shared;
    size_t name_counts[TD_NAME_KINDS];
    size_t variable_count; /* among the resources */
    td_segments expiries;  /* a binary heap of the names that have a TTL: see expiry.c */
    td_list watchers;
    td_resource *to_retire; /* deleted, and too large to empty under the lock */
    struct td_cut *cut;     /* that is under way, or NULL */
    uint64_t cut_count;
    bool has_new_resource; /* a shared one, since a cut began to list them */
};

/* store_lock.c */

void td_store_lock(td_store *store);
void td_store_unlock(td_store *store);
/* Lets a waiting thread in, if `done` items of a long job make a batch. */
void td_store_breathe(td_store *store, size_t done);

/* handle.c */

/* With no hold and no name yet: give it one, or pass it to td_handle_collect. */
TD_CHECKED td_status td_handle_create(td_store *store, const td_value *value,
                                      td_handle **out_handle);
/* Destroys it if nothing keeps it. */
void td_handle_collect(td_store *store, td_handle *handle);
/* Ends every hold, then collects it. */
void td_handle_revoke(td_store *store, td_handle *handle);
TD_CHECKED td_status td_handle_parse(td_store *store, const char *text, td_handle **out_handle);
/* Borrows the handle's buffer. */
td_found td_handle_peek(const td_handle *handle);
/* Shares the buffer, and adds a hold unless `holder` is NULL. */
TD_CHECKED td_status td_handle_open(td_store *store, td_handle *handle, td_holder *holder,
                                    td_found *out_found);
/* Undoes td_handle_open. */
void td_handle_close(td_store *store, td_holder *holder, td_found *found);
td_hold *td_handle_hold_of(const td_handle *handle, const td_holder *holder);
void td_hold_end(td_store *store, td_hold *hold);

/* name.c */

/* With no lock. */
void td_store_retire_resources(td_store *store);
/* `what` is "name" or "key". Needs no lock. */
TD_CHECKED td_status td_name_check(const char *what, const char *text);
td_name *td_name_find(td_namespace *space, const char *text, size_t size);
/* "tensor", "bundle", or a resource's kind. */
const char *td_name_kind_text(const td_name *name);
/* Finds a name of that kind, or makes one that stands for nothing yet. After it,
 * td_name_set_expiry cannot fail. */
TD_CHECKED td_status td_name_open(td_store *store, td_namespace *space, const char *text,
                                  td_name_kind kind, td_name **out_name);
/* Lets go of what the name stands for: of its handles for everyone, if `revoke`. */
void td_name_clear(td_store *store, td_name *name, bool revoke);
void td_name_remove(td_store *store, td_name *name, bool revoke);
/* Takes the name from a handle, and collects or revokes that. */
void td_name_detach(td_store *store, td_handle *handle, bool revoke);

/* expiry.c */

TD_CHECKED td_status td_expiries_reserve(td_store *store);
void td_expiries_prefetch(const td_store *store, const td_name *name);
/* Also starts the name's age anew. */
void td_name_set_expiry(td_store *store, td_name *name, int64_t expiry);

/* store_events.c: each does nothing unless someone watches. */

/* Does nothing if the name stands for nothing. */
void td_name_report(td_store *store, const td_name *name, const char *action);
/* For a handle that has no name. */
void td_handle_report(td_store *store, const td_handle *handle, const char *action);

/* bundle.c */

void td_bundle_version_destroy(td_store *store, td_bundle_version *bundle, bool revoke);
/* The member that "bundle/key" means, or NULL. */
td_handle *td_bundle_find_member(td_store *store, const char *path);

/* snapshot/cut.c */

/* During a cut: before a shared name changes or goes, and when one is made. */
void td_cut_visit(td_store *store, td_name *name);
