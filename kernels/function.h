/* A function from a graph's library, as the ops that name it in an attribute see it. The daemon's
 * executor implements it. It never changes, and any number of threads may call it at once.
 *
 * An attribute borrows it from the graph. What may outlive the graph, such as a dataset, retains
 * it. */
#pragma once

#include "handles/scope.h"

typedef struct td_function td_function;

typedef struct td_function_interface {
    void (*retain)(td_function *function);
    void (*release)(td_function *function);
    td_status (*call)(td_function *function, td_scope *scope, const td_cancel *cancel,
                      td_value *arguments, size_t argument_count, td_value *out_results);
} td_function_interface;

struct td_function {
    const td_function_interface *interface;
    const char *name;
    const td_dtype *argument_dtypes, *result_dtypes;
    size_t argument_count, result_count;
};

static inline td_function *td_function_retain(td_function *function) {
    function->interface->retain(function);
    return function;
}

/* Accepts NULL. */
static inline void td_function_release(td_function *function) {
    if (function) {
        function->interface->release(function);
    }
}

/* Runs it to its end on this thread, which must be one that may block. Checks the arguments' number
 * and dtypes, and takes them, on failure too. `out_results` has room for `result_count` values,
 * which are left empty on failure, and may be on a GPU. */
TD_CHECKED static inline td_status td_function_call(td_function *function, td_scope *scope,
                                                    const td_cancel *cancel, td_value *arguments,
                                                    size_t argument_count, td_value *out_results) {
    return function->interface->call(function, scope, cancel, arguments, argument_count,
                                     out_results);
}
