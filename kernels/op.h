/* The declaration of an op: all that validation, execution, gradients and the docs know of it.
 *
 * `inputs`, `outputs` and `attrs` are comma-separated lists, with TensorFlow's names and order of
 * arguments. An argument is `name: [qualifiers] [N *] type`. The type is a dtype's name, a type
 * attribute, or a list-of-types attribute; `N *` repeats it as an int attribute says. Qualifiers:
 *
 *     host       kept in host memory on any device: shapes, axes, and the like
 *     shape      only its dtype and shape are read
 *     ref        a ref variable; as an output, the first variable input again, if it has one
 *     resource   a resource variable that holds the type; with a use but no type, of any dtype
 *
 * A variable input also says how it is used, and the kernel sees the variable's value:
 *
 *     peek       read; it may be empty, if the variable has no value yet
 *     read       read; it is an error if the variable has no value
 *     update     written in place; the kernel has the only reference to the buffer
 *     assign     replaced: the kernel deinitialises it, empty or not, and stores another
 *
 * What TensorFlow calls a variant (a tensor list, an optional, a dataset) is a resource with no
 * name here, and its edges have the dtype `resource`.
 *
 * An attribute is `name: kind [= default]`. The kinds are bool, int, float, string, shape, tensor,
 * function, `list of KIND`, and sets of dtypes: any, real, floating, integer, signed, unsigned,
 * index, complex, float8 and dtypes' names, joined with `|`; `type` allows resources as well as
 * `any`. (A set of just bool or just string is no use: name the dtype in the argument.) Defaults
 * look like true, -1, 0.5, "text", int32, unknown (a shape), [] and [1,1]. A node may leave out the
 * types and counts that its inputs imply. Attributes that an op does not declare are ignored.
 *
 * Kernels find attributes by position, so declare those that they read first. */
#pragma once

#include "kernels/device.h"
#include "proto/base/dtype.h"

typedef struct td_kernel td_kernel;
typedef struct td_gradient td_gradient;
typedef struct td_binding td_binding;
typedef struct td_element_rule td_element_rule;

typedef enum td_op_flags {
    /* Two runs with equal inputs may differ, or it has an effect: never folded. An op with a
     * variable input need not say so. */
    TD_OP_STATEFUL = 1 << 0,
    /* Output 0 may take the buffer of an input with its dtype and count that nothing else needs. */
    TD_OP_IN_PLACE = 1 << 1,
    /* If input 0 is a ref it stays one, and the op hands it on unread. */
    TD_OP_FORWARDS_REF = 1 << 2,
    /* It runs unless it has inputs and all are dead. Those from a branch not taken are empty. */
    TD_OP_MERGES = 1 << 3,
    /* Its outputs do not vary smoothly with its inputs, so gradients end here with no error. */
    TD_OP_STOPS_GRADIENT = 1 << 4,
    /* It cannot run: a run that needs it feeds it a value that fits its `shape` attribute. */
    TD_OP_MUST_BE_FED = 1 << 5,
    /* Its output is a new handle, which a fetch of it keeps for the session. */
    TD_OP_MAKES_HANDLE = 1 << 6,
    /* On a GPU, an input of one element that is in host memory stays there: the kernel passes it
     * by value. */
    TD_OP_TAKES_HOST_SCALARS = 1 << 7,
    /* Its kernel may return TD_PARKED: see handles/line.h. The rest of its run goes on meanwhile.
     */
    TD_OP_MAY_WAIT = 1 << 8,
    /* It only stores its inputs, so those that are not `host` stay on whatever device has them. */
    TD_OP_KEEPS_INPUTS = 1 << 9,
    /* Input 0 is a variable with no declared use, which the kernel opens itself. */
    TD_OP_READS_UNOPENED = 1 << 14,
    TD_OP_WRITES_UNOPENED = 1 << 15,
} td_op_flags;

/* The part that an op has in control flow, which the executor carries out. */
typedef enum td_flow {
    TD_FLOW_NONE,
    /* These hand a value on: into a loop, out of it, or to its next iteration. */
    TD_FLOW_ENTER,
    TD_FLOW_EXIT,
    TD_FLOW_NEXT,
    /* These have no kernel. They run other steps: the functions in their first attributes, or for
     * the last, the nodes between a loop's Enters and Exits. */
    TD_FLOW_CALL,
    TD_FLOW_IF,
    TD_FLOW_CASE,
    TD_FLOW_WHILE,
    TD_FLOW_LOOP,
} td_flow;

typedef struct td_op {
    const char *name;
    const char *summary;                  /* one sentence, for the manual */
    const char *inputs, *outputs, *attrs; /* NULL for none */
    unsigned flags;

    /* The shape rule. It checks the inputs and sets each output's shape, reading the elements of
     * `host` inputs only. It runs on the loop thread, so it does no work that grows with the data.
     * It may finish an output itself with td_kernel_forward, or leave a rank of TD_UNKNOWN_SIZE
     * for the kernel to allocate. If it finishes every output of an op with no variable to write,
     * no kernel runs. NULL leaves every output a scalar. */
    td_status (*shape)(td_kernel *kernel);

    /* Fills the outputs. It also runs when they have no elements. One that writes a variable must
     * fail before it writes, or not at all. An op with no kernel for its node's GPU runs on the
     * CPU, as does one that has a string or a `cpu_only` dtype among its arguments. */
    td_status (*run[TD_BACKEND_COUNT])(td_kernel *kernel);

    /* Roughly the nanoseconds that the kernel will take on one core, which decides where it runs.
     * NULL counts one for each element of the inputs and outputs. */
    double (*cost)(const td_kernel *kernel);

    void (*gradient)(td_gradient *gradient);

    const void *data; /* tells apart the ops that share a function */

    /* How it fails on a resource variable with no value, if not with NotFound. TensorFlow's ops
     * differ in this, and programs catch what each one raises. */
    td_status if_uninitialised;

    td_dtype_set cpu_only;

    /* Lets a plan fuse the op with its neighbours: see fusion.h. It returns false for a binding
     * whose kernel can fail, or whose shape rule forwards an input. */
    bool (*rule)(const td_binding *binding, td_element_rule *out_rule);

    td_flow flow;
} td_op;

/* The `run` of an op whose kernel suits every device: it reaches elements, other than those of
 * `host` arguments, only through kernels/primitives. */
#define TD_ANY_DEVICE(function)                                                                    \
    { function, function }

/* The ops of one file in kernels/ops. */
typedef struct td_op_family {
    const char *title;
    const td_op *ops;
    size_t count;
} td_op_family;

/* Defines td_NAME_ops, for the list in kernels/ops/families.h. */
#define TD_OP_FAMILY(name, title, ops)                                                             \
    const td_op_family td_##name##_ops = {title, ops, sizeof(ops) / sizeof *(ops)}
