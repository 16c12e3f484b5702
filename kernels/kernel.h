/* One execution of one op, as its shape rule and kernel see it. It belongs to the calling thread.
 */
#pragma once

#include "kernels/attr.h"
#include "kernels/cpu/pool.h"
#include "kernels/op.h"
#include "proto/base/cancel.h"
#include "proto/base/error.h"
#include "proto/base/scratch.h"

typedef struct td_scope td_scope;
typedef struct td_waiter td_waiter;

struct td_kernel {
    const td_op *op;
    const char *node;     /* its name; errors get it as a prefix, so kernels need not add it */
    const td_attr *attrs; /* in the order of the op's declaration */
    td_device *device;

    /* Lists are flattened. Inputs are read-only, variables that the op writes aside. Outputs come
     * with their dtypes set. An element of a string output may point into an input or `scratch`:
     * so code that only moves elements can treat strings like any 16-byte type. */
    td_value *inputs, *outputs;
    int input_count, output_count;

    td_scratch scratch; /* for small things; freed when the op ends */
    const td_cancel
        *cancel; /* NULL while a variable is being written: that must not stop halfway */

    /* For stateful ops. */
    td_scope *scope;           /* the run's handles and resources */
    _Atomic uint64_t *counter; /* the node's, from 0, shared by all runs of its graph */
    td_resource **resource;    /* a reference that the op may keep there for its next run */
    td_waiter *waiter;         /* for an op that may wait */

    struct td_temporary *temporaries; /* private */
};

/* Makes an output share the buffer of `value`, under `shape`, which has as many elements. A NULL
 * shape keeps the value's. The output keeps its own dtype. */
void td_kernel_forward(td_kernel *kernel, int output, const td_value *value, const td_shape *shape);

/* Allocates an output whose shape the shape rule left unknown. */
TD_CHECKED td_status td_kernel_allocate(td_kernel *kernel, int output, const td_shape *shape);

/* Working space on the kernel's device that grows with the data: it counts against the memory
 * limit, is not cleared, and is freed when the op ends. `out_data` points at a pointer. */
TD_CHECKED td_status td_kernel_temporary(td_kernel *kernel, int64_t count, size_t size,
                                         void *out_data);
/* The same, in host memory whatever the device. */
TD_CHECKED td_status td_kernel_host_temporary(td_kernel *kernel, int64_t count, size_t size,
                                              void *out_data);

/* td_value_move, which shares the copy with the other ops of the run. */
TD_CHECKED td_status td_kernel_move(const td_kernel *kernel, td_value *value, td_memory *memory);

/* Counts a buffer that was allocated for the kernel against its session's share of a GPU. */
TD_CHECKED td_status td_kernel_charge(const td_kernel *kernel, td_buffer *buffer);

/* Read an int32 or int64 `host` input. `what` names it in errors. */
TD_CHECKED td_status td_kernel_read_scalar(const td_kernel *kernel, int input, const char *what,
                                           int64_t *out_number);
/* A vector of at most TD_MAX_RANK numbers, of any sign. */
TD_CHECKED td_status td_kernel_read_vector(const td_kernel *kernel, int input, const char *what,
                                           td_shape *out_numbers);
/* A vector that passes td_shape_check. */
TD_CHECKED td_status td_kernel_read_shape(const td_kernel *kernel, int input, const char *what,
                                          td_shape *out_shape);

TD_CHECKED td_status td_kernel_expect_rank(const td_kernel *kernel, int input, const char *what,
                                           int rank);

/* A shape rule: every output has the shape of input 0. */
TD_CHECKED td_status td_shape_like_input(td_kernel *kernel);
/* A shape rule that needs no kernel: output 0 is input 0. */
TD_CHECKED td_status td_shape_identity(td_kernel *kernel);

/* td_pool_for, with the kernel's threads and cancellation. */
TD_CHECKED static inline td_status td_kernel_for(const td_kernel *kernel, int64_t count,
                                                 int64_t grain, td_range_function *function,
                                                 void *context) {
    return td_pool_for(kernel->device->pool, kernel->cancel, count, grain, function, context);
}

/* The same, where any cut gives the same results: see td_pool_grain. */
TD_CHECKED static inline td_status td_kernel_share(const td_kernel *kernel, int64_t count,
                                                   int64_t waking_grain,
                                                   td_range_function *function, void *context) {
    int64_t grain = td_pool_grain(kernel->device->pool, count, waking_grain);
    return td_kernel_for(kernel, count, grain, function, context);
}

/* A cost function, for a kernel that touches no elements. */
double td_cost_constant(const td_kernel *kernel);
/* And one for a kernel that may block, or whose work is unknown until it runs. */
double td_cost_blocking(const td_kernel *kernel);

/* Frees `scratch` and the temporaries, for the kernel's caller. */
void td_kernel_free_temporaries(td_kernel *kernel);
