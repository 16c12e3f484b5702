/* A graph that a client has sent, with its cached plans and its private resources.
 *
 * Any thread may use it. Changing the graph, or walking it, needs its lock; running a plan does
 * not, since nodes never change or move. */
#pragma once

#include "daemon/graph/node.h"
#include "handles/account.h"
#include "handles/scope.h"
#include "kernels/registry.h"

#include <pthread.h>

/* A graph's nodes and size include those of its functions. */
enum { TD_MAX_NODES = 1 << 20, TD_MAX_GRAPH_SIZE = 1 << 30, TD_MAX_NODE_NAME_SIZE = 1024 };
enum { TD_MAX_FUNCTIONS = 1 << 16 };

typedef struct td_library td_library;

/* What all programs share. It outlives them. */
typedef struct td_runtime {
    td_registry registry;
    td_devices devices;
    td_store *store;
    struct td_gate *gate; /* NULL if no snapshots are taken */
    _Atomic uint64_t plans_compiled;
} td_runtime;

/* Tensors that nodes' attributes or plans borrow. They live in their owner's scratch. */
typedef struct td_constant {
    struct td_constant *next;
    td_value value;
} td_constant;

typedef struct td_program {
    atomic_int references;
    td_runtime *runtime;
    td_namespace private_names;
    td_library *library;
    bool is_body; /* of a function. It then borrows the library, and its caller's names. */
    const char *function_name; /* of a body */

    /* These start as a native client has them. Set them before the first extension. */
    td_scope_rules rules;
    td_device_view view;
    bool places_softly; /* a node for a device that it does not see goes on the first CPU */
    bool is_read_only;  /* see read_only.h */

    pthread_mutex_t mutex;
    td_map nodes;
    td_scratch scratch;
    td_constant *constants;
    uint64_t last_mark;
    td_graph_charge charge; /* for itself and its scratch */

    td_map plans;
    td_list plans_by_use; /* the most recent last */
    size_t plans_size;
} td_program;

/* It counts against this thread's account. */
TD_CHECKED td_status td_program_create(td_runtime *runtime, td_process owner,
                                       td_program **out_program);
TD_CHECKED td_status td_program_create_body(const td_program *owner, td_program **out_body);
td_program *td_program_retain(td_program *program);
/* Accepts NULL. */
void td_program_release(td_program *program);

/* These need the lock. */

/* What to charge for it, its plans and functions aside. */
size_t td_program_size(const td_program *program);

TD_CHECKED td_status td_program_find_node(td_program *program, const char *name,
                                          td_node **out_node);
/* "node" or "node:1". The index is not checked against the node. */
TD_CHECKED td_status td_program_find_edge(td_program *program, const char *name, td_edge *out_edge);
/* The name that finds it. NULL if memory runs out. */
char *td_edge_name(td_edge edge, td_scratch *scratch);

/* Moves `value` to a new constant at the head of `*list`. Deinitialises it on failure. */
TD_CHECKED td_status td_constant_add(td_constant **list, td_scratch *scratch, td_value *value);
void td_constants_deinit(td_constant *list);
