/* One object as it was at the cut, and how each kind is captured, written and brought back. */
#pragma once

#include "handles/snapshot/decoder.h"
#include "handles/snapshot/encoder.h"

/* Equal stamps mean equal contents, within one daemon's life. It keeps nothing alive. */
typedef struct td_stamp {
    uint64_t code;     /* the kind's */
    uint64_t identity; /* a handle's number or a resource's serial */
    uint64_t revision;
} td_stamp;

typedef struct td_object {
    struct td_object *next;
    const struct td_kind *kind;
    const char *name;
    int64_t expiry;
    td_stamp stamp;
    td_resource *resource; /* a reference, or NULL */

    /* These are zero if the last snapshot has the object already. The arrays are on the heap. */
    td_value *values;
    size_t value_count;
    void *details; /* the kind's own */
} td_object;

typedef struct td_kind {
    td_record_code code;
    void (*encode)(td_object *object, td_encoder *body);

    /* A resource's kind has these. */
    const td_resource_type *type;
    /* It has grown by the end of every change. */
    uint64_t (*revision)(td_resource *resource);
    /* Takes references, and little else: runs that change things wait for it. */
    td_status (*capture)(td_object *object, td_memory *staging);
    /* Ends what `details` refers to. May be NULL. */
    void (*release)(td_object *object);
    /* The caller releases what it leaves in `out_resource`, after a failure too. */
    td_status (*decode)(td_decoder *body, const char *name, td_resource **out_resource);
} td_kind;

extern const td_kind td_tensor_kind, td_bundle_kind, td_variable_kind, td_table_kind, td_queue_kind,
    td_barrier_kind, td_accumulator_kind, td_sparse_accumulator_kind;

/* Each gives NULL if there is none. */
const td_kind *td_kind_with_code(int code);
const td_kind *td_kind_of(const td_resource *resource);

/* Gives it empty values, and zeroed details. */
TD_CHECKED td_status td_object_allocate(td_object *object, size_t value_count, size_t details_size);
/* Drops every reference. It may be called again. */
void td_object_release(td_object *object);

/* ---- Tensors and bundles, which have no resource. These need the store's lock. ---- */

struct td_name;

td_stamp td_stamp_of(const struct td_name *name);
/* A bundle's keys are copied to `scratch`. */
TD_CHECKED td_status td_object_capture_name(td_object *object, const struct td_name *name,
                                            td_scratch *scratch);

/* Without the lock. Reads an object of any kind, and gives it its name. */
TD_CHECKED td_status td_kind_restore(const td_kind *kind, td_decoder *body, const char *name,
                                     int64_t expiry, td_stamp *out_stamp);
