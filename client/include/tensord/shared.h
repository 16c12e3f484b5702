/* State that processes share by name: tables, accumulators, queues and barriers.
 *
 * Opening one with its parameters makes it, or checks them against the one that exists. Opening it
 * with NULL options finds the one that exists, or fails with NotFound. It lasts until td_delete of
 * its name, after which calls on the objects that were open fail with NotFound.
 *
 * A call that is still waiting after its `timeout` fails with DeadlineExceeded. A take that fails
 * has taken nothing, unless the daemon could not allocate its reply. If one is interrupted too late
 * to stop it, or this process has no memory for its results, the object keeps what it took for its
 * next take with the same arguments. The caller releases the tensors that it gets. */
#ifndef TENSORD_SHARED_H
#define TENSORD_SHARED_H

#include <stdbool.h>
#include <tensord/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

/* One session's way to a table, an accumulator, a queue or a barrier. */
typedef struct td_shared td_shared;

/* In the options of a queue or a barrier: TD_COMPONENTS({TD_INT64}, {TD_FLOAT32, TD_SHAPE(3)}). */
#define TD_COMPONENTS(...)                                                                         \
    .component_count = sizeof((const td_spec[]){__VA_ARGS__}) / sizeof(td_spec),                   \
    .components = ((const td_spec[]){__VA_ARGS__})

/* A count and a list, as two arguments: td_queue_put(queue, TD_INPUTS(a, b), TD_FOREVER). */
#define TD_INPUTS(...)                                                                             \
    sizeof((const td_input[]){__VA_ARGS__}) / sizeof(td_input), (const td_input[]) {               \
        __VA_ARGS__                                                                                \
    }

/* ---- Every kind ---- */

/* Ends this object, and leaves what it stands for as it is. */
TD_API void td_shared_destroy(td_shared *shared);

/* What these return lasts as long as the object. The kind is "table", "accumulator", "sparse
 * accumulator", "queue" or "barrier". */
TD_API const char *td_shared_kind(const td_shared *shared);
/* A table's key and value, an accumulator's gradient, or the parts of an element. */
TD_API size_t td_shared_component_count(const td_shared *shared);
TD_API const td_spec *td_shared_components(const td_shared *shared);

/* A table's keys, an accumulator's gradients since its last take, a queue's elements, or a
 * barrier's complete ones. */
TD_API TD_CHECKED td_status td_shared_size(td_shared *shared, int64_t *out_size);

/* Closes a queue or a barrier for everyone: a new element fails with Cancelled, and a take that can
 * no longer be met with OutOfRange. `cancel` also fails the puts that wait for room in a queue, and
 * drops a barrier's incomplete elements. */
TD_API TD_CHECKED td_status td_shared_close(td_shared *shared, bool cancel);

/* ---- Tables ---- */

/* With no `key`, they open a table that exists. */
typedef struct td_table_options {
    size_t size;
    td_dtype key;  /* int32, int64 or string */
    td_spec value; /* a scalar or a vector */
    /* What a missing key gives: a value, or a scalar to fill one with. The first that a table is
     * opened with is also that of the objects that give none. Until then it is zero, or "". */
    td_input default_value;
} td_table_options;

#define TD_TABLE_OPTIONS(...)                                                                      \
    (&(const td_table_options){.size = sizeof(td_table_options), __VA_ARGS__})

TD_API TD_CHECKED td_status td_table_open(td_session *session, const char *name,
                                          const td_table_options *options, td_shared **out_table);

/* `keys` has any shape. The values' shape is that, followed by the shape of one value. */
TD_API TD_CHECKED td_status td_table_insert(td_shared *table, td_input keys, td_input values);
TD_API TD_CHECKED td_status td_table_lookup(td_shared *table, td_input keys,
                                            td_tensor **out_values);
TD_API TD_CHECKED td_status td_table_remove(td_shared *table, td_input keys);

/* All the contents at one moment, in no order. */
TD_API TD_CHECKED td_status td_table_export(td_shared *table, td_tensor **out_keys,
                                            td_tensor **out_values);
/* Replaces all the contents in one step. */
TD_API TD_CHECKED td_status td_table_import(td_shared *table, td_input keys, td_input values);

/* ---- Accumulators ---- */

typedef struct td_accumulator_options {
    size_t size;
    td_spec gradient; /* float16, float32 or float64 */
    bool sparse;      /* gradients are some rows of that shape */
    bool sum;         /* a take gives the sum, and not the mean */
} td_accumulator_options;

#define TD_ACCUMULATOR_OPTIONS(...)                                                                \
    (&(const td_accumulator_options){.size = sizeof(td_accumulator_options), __VA_ARGS__})

TD_API TD_CHECKED td_status td_accumulator_open(td_session *session, const char *name,
                                                const td_accumulator_options *options,
                                                td_shared **out_accumulator);

/* Adds a gradient that was computed at `step`, or drops it if the accumulator's step is later. */
TD_API TD_CHECKED td_status td_accumulator_apply(td_shared *accumulator, td_input gradient,
                                                 int64_t step);
/* `indices` is an int32 or int64 vector, in any order, and `rows` has a row for each. */
TD_API TD_CHECKED td_status td_accumulator_apply_sparse(td_shared *accumulator, td_input indices,
                                                        td_input rows, int64_t step);

/* Waits for at least `count` gradients, takes all that there are, and adds one to the step, which
 * starts at 0. `out_count`, which may be NULL, says how many there were. */
TD_API TD_CHECKED td_status td_accumulator_take(td_shared *accumulator, int64_t count,
                                                double timeout, td_tensor **out_gradient,
                                                int64_t *out_count);
/* The indices are int64, and ascend. A row's mean is over the gradients that held that row. */
TD_API TD_CHECKED td_status td_accumulator_take_sparse(td_shared *accumulator, int64_t count,
                                                       double timeout, td_tensor **out_indices,
                                                       td_tensor **out_rows, int64_t *out_count);

TD_API TD_CHECKED td_status td_accumulator_set_step(td_shared *accumulator, int64_t step);

/* ---- Queues ---- */

typedef struct td_queue_options {
    size_t size;
    /* Their shapes are all fully known, or all of unknown rank. Batches need the first. */
    size_t component_count;
    const td_spec *components;
    int64_t capacity; /* 0 for no bound */
    bool pad;         /* dimensions may be -1, and a batch is padded with zeros to its largest */
    bool shuffle;     /* takes are in random order */
    int64_t reserve;  /* with `shuffle`: how many elements a take leaves, until the close */
    int64_t seed;     /* with `shuffle`; 0 picks one */
} td_queue_options;

#define TD_QUEUE_OPTIONS(...)                                                                      \
    (&(const td_queue_options){.size = sizeof(td_queue_options), __VA_ARGS__})

TD_API TD_CHECKED td_status td_queue_open(td_session *session, const char *name,
                                          const td_queue_options *options, td_shared **out_queue);

/* Adds one element, given as a value for each component. A resident tensor or a draft in host
 * memory is not copied, here or by td_queue_take. */
TD_API TD_CHECKED td_status td_queue_put(td_shared *queue, size_t component_count,
                                         const td_input *components, double timeout);
/* Adds a batch: one element for each index of the components' first dimension. Rows go in as room
 * is made, and those that have stay there if the call fails. */
TD_API TD_CHECKED td_status td_queue_put_many(td_shared *queue, size_t component_count,
                                              const td_input *components, double timeout);

/* `component_count` is the room in `out_components`, and must be the queue's. */
TD_API TD_CHECKED td_status td_queue_take(td_shared *queue, double timeout, size_t component_count,
                                          td_tensor **out_components);
/* A batch of `count`. With `allow_fewer`, the last one of a closed queue may be short. */
TD_API TD_CHECKED td_status td_queue_take_many(td_shared *queue, int64_t count, bool allow_fewer,
                                               double timeout, size_t component_count,
                                               td_tensor **out_components);

/* ---- Barriers ---- */

typedef struct td_barrier_options {
    size_t size;
    size_t component_count;
    const td_spec *components; /* their shapes are fully known */
} td_barrier_options;

#define TD_BARRIER_OPTIONS(...)                                                                    \
    (&(const td_barrier_options){.size = sizeof(td_barrier_options), __VA_ARGS__})

TD_API TD_CHECKED td_status td_barrier_open(td_session *session, const char *name,
                                            const td_barrier_options *options,
                                            td_shared **out_barrier);

/* Sets one component of some elements. `keys` is a string vector; `values` has a row for each. */
TD_API TD_CHECKED td_status td_barrier_insert(td_shared *barrier, size_t component, td_input keys,
                                              td_input values);

/* td_queue_take_many of the elements that have every component, oldest first. */
TD_API TD_CHECKED td_status td_barrier_take(td_shared *barrier, int64_t count, bool allow_fewer,
                                            double timeout, td_tensor **out_keys,
                                            size_t component_count, td_tensor **out_components);

/* The elements that still lack a component. */
TD_API TD_CHECKED td_status td_barrier_incomplete_size(td_shared *barrier, int64_t *out_size);

#ifdef __cplusplus
}
#endif

#endif
