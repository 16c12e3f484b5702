/* A recipe for a sequence of elements: one stage, over the datasets that feed it. It is a variant,
 * so an unnamed resource. Any thread. A cursor (cursor.h) goes through the sequence. */
#pragma once

#include "kernels/data/element.h"
#include "kernels/device.h"

enum {
    TD_MAX_DATASET_DEPTH = 256, /* stages from a source to the end: each takes some stack */
    TD_MAX_DATASET_SIZE = 4096, /* stages in all, where one that is used twice counts twice */
    TD_MAX_CALLEES = 3,
};

/* TensorFlow's numbers. */
enum { TD_INFINITE_CARDINALITY = -1, TD_UNKNOWN_CARDINALITY = -2, TD_AUTOTUNE = -1 };

typedef struct td_dataset td_dataset;
typedef struct td_cursor td_cursor;
typedef struct td_effort td_effort;

enum { TD_ALL_ARGUMENTS = -1 };

/* References are counted, so a cycle of them would never be freed. A resource holds only older
 * ones, and what has a name is deleted in the end. These are the exceptions: they have no name, and
 * take on values later. So neither may be given a value that could lead back to it. */
typedef enum td_keeper { TD_KEEPER_ITERATOR = 1 << 0, TD_KEEPER_CACHE = 1 << 1 } td_keeper;

/* Those that the values may lead to. */
unsigned td_keepers_in(td_values values);

typedef struct td_stage {
    int input_count; /* how many of its first arguments are its inputs, or TD_ALL_ARGUMENTS */
    /* Checks the arguments and fills in the dataset. It does no long work. May be NULL. */
    td_status (*configure)(td_dataset *dataset, const td_attr *attrs);
    /* See td_cursor_next. `out_element` is NULL on entry. */
    td_status (*next)(td_cursor *cursor, td_effort *effort, td_buffer **out_element);

    size_t state_size; /* of each cursor's own state, which starts zeroed */
    /* Neither does long work. With no `open`, a cursor is opened on each input. `close` is also
     * called if opening fails. */
    td_status (*open)(td_cursor *cursor);
    void (*close)(td_cursor *cursor);
} td_stage;

struct td_dataset {
    td_resource resource;
    const td_stage *stage;
    const td_device *device; /* a CPU */
    td_memory *memory;
    int depth, size;
    unsigned keepers; /* the td_keepers that it is or may hold */

    /* What `configure` sets. */
    int64_t cardinality; /* unknown, until it does */
    int64_t count;       /* the stage's main number, such as the size of a batch */
    bool option;         /* and its main choice, such as whether to drop the remainder */
    td_dtype dtype;      /* of a range */
    int64_t seeds[2];    /* of a shuffle */
    bool shares_passes;  /* every cursor counts its pass in `passes`: see td_site */
    td_closure callees[TD_MAX_CALLEES];

    /* Only these change afterwards. */
    _Atomic uint64_t passes;
    atomic_bool is_claimed, is_kept; /* `kept` is being written; it has been */
    td_ring kept;                    /* all its elements, for a cache or a window */
    td_dataset *next_to_free;

    int input_count, argument_count;
    td_value arguments[]; /* its op's inputs */
};

extern const td_resource_type td_dataset_type;

/* Shares the arguments. `out_value` gets the one reference. */
TD_CHECKED td_status td_dataset_create(const td_stage *stage, const td_device *device,
                                       td_values arguments, const td_attr *attrs,
                                       td_value *out_value);

/* Fails unless the value is a dataset, which lasts as long as it. */
TD_CHECKED td_status td_dataset_from(const td_value *value, td_dataset **out_dataset);

static inline td_dataset *td_dataset_input(const td_dataset *dataset, int input) {
    return (td_dataset *)dataset->arguments[input].resource;
}

/* These are for `configure`. A negative `argument` counts from the end. `what` names it. */

/* An integer or boolean scalar that is at least `least`. */
TD_CHECKED td_status td_dataset_read(const td_dataset *dataset, int argument, const char *what,
                                     int64_t least, int64_t *out_number);
TD_CHECKED td_status td_dataset_read_flag(const td_dataset *dataset, int argument, const char *what,
                                          bool *out_flag);
/* A count that is positive, or TD_AUTOTUNE, which gives the number of compute threads. */
TD_CHECKED td_status td_dataset_read_parallelism(const td_dataset *dataset, int argument,
                                                 const char *what, int64_t *out_number);
/* Sets a callee from a function attribute and the list of its captured dtypes, which follows it.
 * The captured arguments start at `first`. */
void td_dataset_bind(td_dataset *dataset, int callee, const td_attr *function, int first);
/* Fails unless a callee returns just one value, of this dtype. */
TD_CHECKED td_status td_dataset_expect_result(const td_dataset *dataset, int callee,
                                              td_dtype dtype);

/* An integer argument that `configure` has checked. */
static inline int64_t td_dataset_number(const td_dataset *dataset, int argument) {
    return td_value_index(&dataset->arguments[argument], 0);
}

/* A `configure`, and a part of others: it has as many elements as its input. */
TD_CHECKED td_status td_dataset_keep_cardinality(td_dataset *dataset, const td_attr *attrs);

/* Takes the elements, and leaves the ring empty, unless the dataset has kept some already. */
void td_dataset_keep(td_dataset *dataset, td_ring *elements);
