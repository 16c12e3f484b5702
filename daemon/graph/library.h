/* The functions of a graph. Each has a program of its own for its body, whose plan is compiled at
 * its first call.
 *
 * Functions call each other, and themselves, so they are counted together: to retain one is to
 * retain the library. Adding and finding them needs the lock of the graph's program. */
#pragma once

#include "daemon/graph/plan.h"
#include "kernels/function.h"

typedef struct td_definition {
    td_function function;
    td_library *library;
    td_map_entry by_name;
    td_program *body;      /* its scratch holds all that this points to */
    td_plan_request ends;  /* the arguments' nodes, the results, and what runs in any case */
    td_names result_names; /* by which another function's nodes refer to the outputs of a call */
    td_error failure;      /* of its import, kept for the runs that call it */
    _Atomic(td_plan *) plan;
    const td_ends *outline; /* if it is a part of its graph, with an empty body: outline.h */
    bool writes_nothing;    /* no variable; known only of an outline */
} td_definition;

struct td_library {
    atomic_int references;
    td_map definitions;
    size_t node_count, size; /* of the finished bodies, together */
    /* The graph's, once it has ended, since outlines borrow its nodes. */
    td_scratch nodes;
    td_constant *constants;
    td_graph_charge charge;
};

static inline td_definition *td_definition_of(td_function *function) {
    return TD_CONTAINER(function, td_definition, function);
}

/* NULL if memory runs out. */
td_library *td_library_create(void);
/* Accepts NULL. */
void td_library_release(td_library *library);

/* NULL if there is none. */
td_definition *td_library_find(const td_library *library, const char *name);

/* Adds a function to the library of `program`, with a name and an empty body whose nodes are placed
 * as that program's are. The caller fills in the rest, and then calls td_definition_finish. */
TD_CHECKED td_status td_library_add(td_program *program, const char *name,
                                    td_definition **out_definition);
/* Counts the body towards the graph's limits. */
void td_definition_finish(td_definition *definition);

/* Removes all but the first `count`. Nothing may refer to the rest. */
void td_library_truncate(td_library *library, size_t count);

/* Any thread, with no lock. The plan lasts as long as the function. */
TD_CHECKED td_status td_definition_plan(td_definition *definition, bool may_block,
                                        td_plan **out_plan);
