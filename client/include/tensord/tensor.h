/* Tensors: sending them, holding them by handle, and mapping them. */
#ifndef TENSORD_TENSOR_H
#define TENSORD_TENSOR_H

#include <stdint.h>
#include <tensord/dtype.h>
#include <tensord/session.h>

#ifdef __cplusplus
extern "C" {
#endif

/* A value that never changes. One with a handle lives in the daemon, and this object holds it
 * there; one without is the result of a run. */
typedef struct td_tensor td_tensor;

/* Memory that becomes a tensor with no copy. */
typedef struct td_draft td_draft;

/* ---- What can be sent ---- */

/* Made by the functions below. It borrows what it was made from until the call that takes it
 * returns. Its fields are the library's. */
typedef struct td_input {
    int kind;
    td_dtype dtype;
    int rank;
    const int64_t *shape;
    const void *source;
    const int64_t *strides;
    void *stream;
} td_input;

/* Dense row-major elements, which are copied once. */
TD_API td_input td_input_array(td_dtype dtype, int rank, const int64_t *shape, const void *data);
TD_API td_input td_input_scalar(td_dtype dtype, const void *data);
/* Elements on a GPU, which are copied once, on that GPU, after the work so far on `stream`: a
 * CUstream or cudaStream_t of the primary context. `strides` count elements; NULL is dense. They go
 * through the host instead if the daemon lacks that GPU. */
TD_API td_input td_input_device_array(td_dtype dtype, int rank, const int64_t *shape,
                                      const int64_t *strides, const void *data, void *stream);
/* The tensor's value. If it has a handle, no bytes move. */
TD_API td_input td_input_tensor(const td_tensor *tensor);
/* The value behind a handle or a name. */
TD_API td_input td_input_handle(const char *handle);
/* Sending this commits the draft, whether or not the call succeeds. */
TD_API td_input td_input_draft(td_draft *draft);

/* A rank and a shape, as two arguments: td_input_array(TD_FLOAT32, TD_SHAPE(10, 784), pixels). */
#define TD_SHAPE(...)                                                                              \
    (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)), (const int64_t[]) {           \
        __VA_ARGS__                                                                                \
    }

/* A dtype and a shape: {TD_FLOAT32, TD_SHAPE(-1, 3)}, or {TD_INT64} for a scalar. -1, as the rank
 * or a dimension, accepts any. */
typedef struct td_spec {
    td_dtype dtype;
    int rank;
    const int64_t *shape;
} td_spec;

/* ---- Handles ---- */

/* Stores a value, and returns it under a new handle. */
TD_API TD_CHECKED td_status td_get_session_handle(td_session *session, td_input value,
                                                  td_tensor **out_tensor);

/* Adds a hold on what a handle or a name stands for. "bundle/key" names a member of a bundle, and
 * "container/name" gives a shared variable's current value. */
TD_API TD_CHECKED td_status td_get_session_tensor(td_session *session, const char *handle,
                                                  td_tensor **out_tensor);

/* Gives up this session's hold on a handle or, if it has none, the creator's. Other holders keep
 * the tensor. */
TD_API TD_CHECKED td_status td_delete_session_tensor(td_session *session, const char *handle);

/* Removes a handle, name, bundle or shared variable for everyone. Views of it stay valid. */
TD_API TD_CHECKED td_status td_delete(td_session *session, const char *handle);

/* Write TD_PUT_OPTIONS(.name = "embeddings"). */
typedef struct td_put_options {
    size_t size;
    const char *name;   /* keeps the tensor after its session ends, replacing any of that name */
    const char *device; /* such as "GPU:0" */
    double ttl;         /* how long the name lasts */
} td_put_options;

#define TD_PUT_OPTIONS(...) (&(const td_put_options){.size = sizeof(td_put_options), __VA_ARGS__})

/* td_get_session_handle with options, which may be NULL. So may `out_tensor`, to hold nothing. */
TD_API TD_CHECKED td_status td_put(td_session *session, td_input value,
                                   const td_put_options *options, td_tensor **out_tensor);

/* ---- Tensors ---- */

TD_API td_tensor *td_tensor_retain(td_tensor *tensor);
/* The last release gives up the hold. */
TD_API void td_tensor_release(td_tensor *tensor);

/* What these return lasts as long as the tensor. The handle is NULL if there is none. */
TD_API const char *td_tensor_handle(const td_tensor *tensor);
TD_API const char *td_tensor_device(const td_tensor *tensor);
TD_API td_dtype td_tensor_dtype(const td_tensor *tensor);
TD_API int td_tensor_rank(const td_tensor *tensor);
TD_API const int64_t *td_tensor_shape(const td_tensor *tensor);
TD_API size_t td_tensor_count(const td_tensor *tensor);

/* td_tensor_handle, after which the library no longer collects the handle: the hold lasts until it
 * is deleted or the session ends. Copy the string to keep it past the tensor. */
TD_API const char *td_tensor_raw_handle(td_tensor *tensor);

/* Copies the elements out. Fails unless they are `count` of `dtype`. Not for strings. */
TD_API TD_CHECKED td_status td_tensor_read(td_tensor *tensor, td_dtype dtype, size_t count,
                                           void *out_elements);

/* ---- Views ---- */

/* A tensor's elements in this process. It stays valid and unchanged until it is unmapped, whatever
 * becomes of the tensor, the session or the daemon. */
typedef struct td_view {
    const void *data;
    size_t count; /* of elements */
    td_dtype dtype;
    int rank;
    const int64_t *shape;
    int gpu;       /* the CUDA ordinal, in this process, of the GPU that has `data`; or -1 */
    void *mapping; /* the library's */
} td_view;

/* Maps the daemon's own pages, read-only. Small tensors, strings and tensors on a GPU are copied.
 */
TD_API TD_CHECKED td_status td_tensor_map(td_tensor *tensor, td_view *out_view);

/* The same, for code that cannot honour read-only: `data` may be written, and a write changes this
 * view alone. A page is copied only when it is written. Not for strings. */
TD_API TD_CHECKED td_status td_tensor_map_private(td_tensor *tensor, td_view *out_view);

/* Maps a tensor that is on a GPU, read-only and with no copy: `data` is a device address in the
 * primary context, ready for any stream. */
TD_API TD_CHECKED td_status td_tensor_map_device(td_tensor *tensor, td_view *out_view);

/* The same for many, such as a bundle's, all or none, in one call to the daemon. */
TD_API TD_CHECKED td_status td_tensors_map_device(size_t count, td_tensor *const *tensors,
                                                  td_view *out_views);

/* Leaves the view zeroed, and accepts one that is. Like cudaFree, for a view on a GPU it first
 * waits for this process's work there. */
TD_API void td_view_unmap(td_view *view);

/* ---- Drafts ---- */

/* Reserves a tensor's memory, with undefined contents. Fill it, send it with td_input_draft, and
 * destroy it. `device` may be NULL. Not for strings. */
TD_API TD_CHECKED td_status td_draft_create(td_session *session, td_dtype dtype, int rank,
                                            const int64_t *shape, const char *device,
                                            td_draft **out_draft);

/* Valid until the draft is destroyed. A write after the commit, or in a forked child, changes only
 * the writer's own copy. On a GPU it is a device address: the commit waits for this process's work
 * there, and a later write faults. */
TD_API void *td_draft_data(td_draft *draft);

/* Like a view's `gpu`. A draft with no elements is on none. */
TD_API int td_draft_gpu(const td_draft *draft);

/* Before the commit, this abandons the memory. */
TD_API void td_draft_destroy(td_draft *draft);

#ifdef __cplusplus
}
#endif

#endif
