/* Looking at a daemon without changing it.
 *
 * Each function calls a visitor for each item. The item lasts for that call, and later versions may
 * add fields at its end. A visitor may call the library; if it fails, so does the walk. Strings are
 * never NULL. */
#ifndef TENSORD_INSPECT_H
#define TENSORD_INSPECT_H

#include <stdbool.h>
#include <stdint.h>
#include <tensord/dtype.h>
#include <tensord/session.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_process_info {
    int pid;
    const char *command;
} td_process_info;

typedef struct td_entry_info {
    /* "tensor", "bundle", "variable", "table", "accumulator", "sparse accumulator", "queue" or
     * "barrier"; "pin" or "draft" for bytes that a process has mapped. */
    const char *kind;
    const char *name;   /* of a bundle's member: "bundle/key" */
    const char *handle; /* of a pin: the handle that was mapped, if there was one */
    td_dtype dtype;     /* TD_NO_DTYPE for a bundle, a draft, or a variable with no value yet */
    int rank;
    const int64_t *shape;
    uint64_t bytes;
    const char *device;
    double age;
    double ttl;            /* what is left of it; 0 for none */
    uint64_t version;      /* of a bundle */
    uint64_t member_count; /* of a bundle */
    size_t holder_count;
    const td_process_info *const
        *holders;    /* of a pin, its process; of something private, its owner */
    bool is_member;  /* of a bundle's current version */
    bool is_private; /* only its own graph can reach it */
    bool is_deleted; /* a pin whose handle is gone */

    /* Of a table, accumulator, queue or barrier. Its dtype and shape are those of its first
     * component, with -1 for a size that is not fixed. */
    uint64_t item_count;
    uint64_t waiter_count;
    bool is_rank_unknown; /* then `rank` is 0 */
} td_entry_info;

typedef struct td_device_info {
    const char *name;
    const char *kind;
    const char *description;
    uint64_t bytes_in_use;
    uint64_t memory_limit;
    const char *fault; /* why it has stopped working; empty while it works */
} td_device_info;

typedef struct td_op_info {
    const char *name;
    const char *summary;
    const char *inputs, *outputs, *attributes;
    bool has_gradient;
    bool is_cpu_only; /* it runs on the CPU even if its node is on a GPU */
} td_op_info;

typedef td_status td_entry_visitor(void *context, const td_entry_info *entry);
typedef td_status td_stat_visitor(void *context, const char *name, uint64_t value);
typedef td_status td_device_visitor(void *context, const td_device_info *device);
typedef td_status td_op_visitor(void *context, const td_op_info *op);

/* Everything resident. It is fetched in pages, so what comes or goes meanwhile may be missed. */
TD_API TD_CHECKED td_status td_list_entries(td_session *session, td_entry_visitor *visit,
                                            void *context);
TD_API TD_CHECKED td_status td_list_devices(td_session *session, td_device_visitor *visit,
                                            void *context);
TD_API TD_CHECKED td_status td_list_ops(td_session *session, td_op_visitor *visit, void *context);

/* The N of the first "GPU:N" that works. With none, it fails with NotFound, and says why. */
TD_API TD_CHECKED td_status td_find_gpu(td_session *session, int *out_index);

/* Counters: "handles", "bytes_in_use", "sessions" and more. docs/tensorctl.md lists them. */
TD_API TD_CHECKED td_status td_list_stats(td_session *session, td_stat_visitor *visit,
                                          void *context);
/* One of them, or NotFound. */
TD_API TD_CHECKED td_status td_get_stat(td_session *session, const char *name, uint64_t *out_value);

#ifdef __cplusplus
}
#endif

#endif
