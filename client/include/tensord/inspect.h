/* Looking at a daemon, and at its other sessions.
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
    /* "tensor", "bundle", "variable", "table", "accumulator", "sparse accumulator", "queue",
     * "barrier", "reader" or "iterator"; "pin" or "draft" for bytes that a process has mapped. */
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
     * component, with -1 for a size or a rank that is not fixed. */
    uint64_t item_count;
    uint64_t waiter_count;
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

/* Counters: "handles", "bytes_in_use", "sessions" and more. docs/monitoring.md lists them. */
TD_API TD_CHECKED td_status td_list_stats(td_session *session, td_stat_visitor *visit,
                                          void *context);
/* One of them, or NotFound. */
TD_API TD_CHECKED td_status td_get_stat(td_session *session, const char *name, uint64_t *out_value);

/* ---- Sessions ---- */

typedef struct td_memory_info {
    const char *device; /* the first CPU stands for them all */
    uint64_t bytes;
} td_memory_info;

typedef struct td_session_info {
    uint64_t id; /* counts up from 1; 0 for views that a forked child inherited */
    /* "native" or "tensorflow". "views" is no session, but a process's views that belong to none:
     * it has only an id, a process and pinned bytes. */
    const char *kind;
    const td_process_info *process; /* its pid is 0 if it is not known */
    double age;
    size_t memory_count;
    const td_memory_info *const *memory; /* that it allocated and that is still in use */
    uint64_t handle_count, bytes_held;
    uint64_t bytes_pinned;
    uint64_t bytes_pinned_deleted; /* those of them whose handles are gone */
    uint64_t run_count;
    uint64_t call_count;   /* under way */
    uint64_t waiter_count; /* those of them that wait for a resource or a bundle */
    bool is_caller;
} td_session_info;

typedef td_status td_session_visitor(void *context, const td_session_info *session);

TD_API TD_CHECKED td_status td_list_sessions(td_session *session, td_session_visitor *visit,
                                             void *context);

/* Ends another session, and waits until its runs have stopped and its holds are freed. Its views
 * stay valid. */
TD_API TD_CHECKED td_status td_kill_session(td_session *session, uint64_t id);

/* ---- Events ---- */

typedef struct td_event_info {
    /* "put", "publish", "create", "delete" or "expire"; of a session, "open", "kill" or "close". */
    const char *action;
    double time;      /* since 1970 */
    const char *kind; /* as in td_entry_info, or "session" */
    const char *name; /* of a tensor that has none, its handle */
    td_dtype dtype;   /* of a tensor, as is the shape */
    int rank;
    const int64_t *shape;
    uint64_t bytes;
    const char *device;
    uint64_t version, member_count; /* of a bundle */
    bool is_private;
    /* Who did it, or the session that it happened to. The id and the pid are 0 for the daemon. */
    uint64_t session;
    const td_process_info *process;
} td_event_info;

typedef td_status td_event_visitor(void *context, const td_event_info *event);

/* The daemon keeps events for the session from now until it stops or ends. Tensors that have no
 * name have events only `with_unnamed`. */
TD_API TD_CHECKED td_status td_start_watching(td_session *session, bool with_unnamed);
TD_API TD_CHECKED td_status td_stop_watching(td_session *session);

/* Waits for events, and visits the next few in order. The daemon keeps the latest 16,384. Before
 * the first visit, `out_missed`, which may be NULL, is set to how many it has dropped since the
 * last call. */
TD_API TD_CHECKED td_status td_next_events(td_session *session, double timeout,
                                           td_event_visitor *visit, void *context,
                                           uint64_t *out_missed);

#ifdef __cplusplus
}
#endif

#endif
