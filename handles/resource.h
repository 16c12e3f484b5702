/* State that ops change and that lasts between runs: the part common to every kind. Any thread. */
#pragma once

#include "handles/summary.h"
#include "handles/value.h"

typedef struct td_resource_type {
    const char *kind; /* "variable" */
    /* It was deleted: free the contents now, though runs may still refer to it, and wake those that
     * wait for it. Unless it `is_slow_to_empty`, this has the store's lock, and must not block. */
    void (*retire)(td_resource *resource);
    void (*destroy)(td_resource *resource);
    /* Fills in the dtype, shape, bytes and device, and any count of items and waiters. Does not
     * block. */
    void (*summarise)(td_resource *resource, td_summary *summary);
    /* What `get` of its name gives. NULL if it has no one value. */
    td_status (*read)(td_resource *resource, bool may_block, td_value *out_value);
    /* Whether `retire` would take long, or use the store. It then comes a little later, without the
     * store's lock. Does not block. NULL if it never would. */
    bool (*is_slow_to_empty)(td_resource *resource);
} td_resource_type;

/* Freeing this many buffers takes under a millisecond, whatever their size. */
enum { TD_MOST_FREED_AT_ONCE = 4096 };

/* One of the tensors that make up an item: a queue's element, or a table's key and value. */
typedef struct td_component {
    td_dtype dtype;
    td_shape shape; /* a pattern */
} td_component;

/* The first member of each kind's structure. */
struct td_resource {
    atomic_int references;
    atomic_bool is_deleted;
    const td_resource_type *type;
    char *name;
    struct td_resource *next_to_retire; /* the store's */
    uint64_t serial;                    /* tells it from every other that has had its name */
    const td_component *components;     /* the kind's, and constant; a variable has none */
    int component_count;
    /* Set once, and never NULL again: what a table gives native clients for a missing key. */
    _Atomic(td_value *) default_value;
};

/* Leaves the caller with the one reference. */
TD_CHECKED td_status td_resource_init(td_resource *resource, const td_resource_type *type,
                                      const char *name);

static inline td_resource *td_resource_retain(td_resource *resource) {
    atomic_fetch_add_explicit(&resource->references, 1, memory_order_relaxed);
    return resource;
}

/* Accepts NULL. */
void td_resource_release(td_resource *resource);

/* A scalar that holds a reference of its own. */
static inline td_value td_resource_value(td_resource *resource, bool is_ref) {
    return (td_value){TD_RESOURCE, is_ref, .resource = td_resource_retain(resource)};
}

/* How to make a resource that does not exist yet. It must not block. */
typedef struct td_resource_recipe {
    const td_resource_type *type;
    td_status (*create)(const void *context, const char *name, td_resource **out_resource);
    const void *context;
    /* Fails if one that exists is not what `create` would have made. May be NULL. */
    td_status (*check)(const void *context, const td_resource *resource);
} td_resource_recipe;
