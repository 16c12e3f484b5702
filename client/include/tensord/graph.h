/* Building graphs.
 *
 * Builders return no status, so that they nest: td_add(td_matmul(x, w), b). One that fails returns
 * NULL, as does any that is given NULL, and the graph keeps the first failure for every later call
 * that returns a status. New nodes reach the daemon with the next such call. A node that the daemon
 * cannot run, such as an unknown op, fails only the runs that need it. */
#ifndef TENSORD_GRAPH_H
#define TENSORD_GRAPH_H

#include <stdbool.h>
#include <tensord/tensor.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_graph td_graph;

/* One output of a node; as a target or a control dependency, the node. It belongs to its graph. */
typedef struct td_output td_output;

TD_API TD_CHECKED td_status td_graph_create(td_session *session, td_graph **out_graph);
/* Also frees the graph's private variables. */
TD_API void td_graph_destroy(td_graph *graph);

/* The failure that the graph keeps, if a builder has failed. It sends nothing. */
TD_API TD_CHECKED td_status td_graph_status(td_graph *graph);

/* Places the nodes built from now on. NULL restores the default device. */
TD_API void td_graph_set_device(td_graph *graph, const char *device);

/* A count and a list, as two arguments: td_group(graph, TD_OUTPUTS(a, b)). */
#define TD_OUTPUTS(...)                                                                            \
    sizeof((td_output *const[]){__VA_ARGS__}) / sizeof(td_output *), (td_output *const[]) {        \
        __VA_ARGS__                                                                                \
    }

/* ---- Any op ---- */

/* Made by the functions below, and borrows what it was made from. Its fields are the library's. */
typedef struct td_attribute {
    const char *name;
    int kind;
    int64_t integer;
    double real;
    const void *data;
} td_attribute;

TD_API td_attribute td_attribute_bool(const char *name, bool value);
TD_API td_attribute td_attribute_int(const char *name, int64_t value);
TD_API td_attribute td_attribute_float(const char *name, double value);
TD_API td_attribute td_attribute_string(const char *name, const char *value);
TD_API td_attribute td_attribute_dtype(const char *name, td_dtype value);
/* -1, as the rank or a dimension, is unknown. */
TD_API td_attribute td_attribute_shape(const char *name, int rank, const int64_t *shape);
TD_API td_attribute td_attribute_ints(const char *name, size_t count, const int64_t *values);
TD_API td_attribute td_attribute_strings(const char *name, size_t count, const char *const *values);
/* A list of the specs' dtypes, and one of their shapes. */
TD_API td_attribute td_attribute_dtypes(const char *name, size_t count, const td_spec *specs);
TD_API td_attribute td_attribute_shapes(const char *name, size_t count, const td_spec *specs);
/* By the names that td_define_function gave them. */
TD_API td_attribute td_attribute_function(const char *name, const char *function);
TD_API td_attribute td_attribute_functions(const char *name, size_t count,
                                           const char *const *functions);

#define TD_ATTRIBUTES(...)                                                                         \
    sizeof((const td_attribute[]){__VA_ARGS__}) / sizeof(td_attribute), (const td_attribute[]) {   \
        __VA_ARGS__                                                                                \
    }

/* Adds a node for any op that `tensorctl ops` lists, and returns its first output. Types and counts
 * that the inputs imply may be left out. A NULL `name` picks one; a name in use is a failure.
 *
 *     td_apply(graph, "Pack", NULL, TD_OUTPUTS(a, b), TD_ATTRIBUTES(td_attribute_int("axis", 1)))
 */
TD_API td_output *td_apply(td_graph *graph, const char *op, const char *name, size_t input_count,
                           td_output *const *inputs, size_t attribute_count,
                           const td_attribute *attributes);

/* Another output of the same node. */
TD_API td_output *td_output_at(td_output *output, int index);
/* "node" or "node:1". */
TD_API const char *td_output_name(const td_output *output);

/* Makes a node wait for others, and returns it. The node must not have reached the daemon yet. */
TD_API td_output *td_after(td_output *node, size_t count, td_output *const *dependencies);
/* td_apply and td_after in one step, so that another thread's run cannot send the node between
 * them. */
TD_API td_output *td_apply_after(td_graph *graph, const char *op, const char *name,
                                 size_t input_count, td_output *const *inputs,
                                 size_t attribute_count, const td_attribute *attributes,
                                 size_t dependency_count, td_output *const *dependencies);
/* A target that stands for several. */
TD_API td_output *td_group(td_graph *graph, size_t count, td_output *const *nodes);

/* ---- Graphs from elsewhere ---- */

/* Adds the nodes and functions of a serialised GraphDef, under their own names. Their inputs may
 * name nodes that the graph has already. Bytes that are no GraphDef change nothing; any other
 * failure, such as a name in use or an input that does not exist, is kept as a builder's is. */
TD_API TD_CHECKED td_status td_graph_import(td_graph *graph, const void *bytes, size_t size);

/* The output called "node" or "node:1", or NotFound. The graph stays usable. */
TD_API TD_CHECKED td_status td_graph_find(td_graph *graph, const char *name,
                                          td_output **out_output);

/* What a placeholder must be fed; TD_NO_DTYPE for any other node. */
TD_API td_dtype td_placeholder_dtype(const td_output *output);

/* ---- Sources ---- */

/* -1, as the rank or a dimension, accepts any. `name` may be NULL. */
TD_API td_output *td_placeholder(td_graph *graph, const char *name, td_dtype dtype, int rank,
                                 const int64_t *shape);
TD_API td_output *td_constant(td_graph *graph, td_input value);
/* A number as a scalar of a real dtype or bool. */
TD_API td_output *td_scalar(td_graph *graph, td_dtype dtype, double value);
/* An int64 vector, for shapes and axes: td_ints(graph, TD_SHAPE(784, 10)). */
TD_API td_output *td_ints(td_graph *graph, size_t count, const int64_t *values);
TD_API td_output *td_fill(td_output *shape, td_output *value);
/* In [0, 1), and new in each run. A `seed` of 0 picks one. */
TD_API td_output *td_random_uniform(td_output *shape, td_dtype dtype, int64_t seed);

/* ---- Variables ---- */

/* State that lasts between runs, with no value until it is assigned. An op reads it when that op
 * runs. Within a run, an op that updates nothing and depends on no update comes before every
 * update; order the rest with td_after. A fetch gives the value at the end. It is private to its
 * graph. */
TD_API td_output *td_variable(td_graph *graph, const char *name, td_dtype dtype, int rank,
                              const int64_t *shape);
/* The same, but every session reaches it, as "container/name", and it outlives this one. */
TD_API td_output *td_shared_variable(td_graph *graph, const char *container, const char *name,
                                     td_dtype dtype, int rank, const int64_t *shape);
/* Each gives the variable after its update. */
TD_API td_output *td_assign(td_output *variable, td_output *value);
TD_API td_output *td_assign_add(td_output *variable, td_output *value);
TD_API td_output *td_apply_adagrad(td_output *variable, td_output *squares, td_output *rate,
                                   td_output *gradient);

/* ---- Handles ---- */

/* Fetching this gives a tensor with a handle, and leaves the value in the daemon. */
TD_API td_output *td_get_session_handle_op(td_output *value);
/* `handle` is a string scalar. */
TD_API td_output *td_get_session_tensor_op(td_output *handle, td_dtype dtype);
TD_API td_output *td_delete_session_tensor_op(td_output *handle);

/* ---- Common maths ---- */

TD_API td_output *td_add(td_output *a, td_output *b);
TD_API td_output *td_subtract(td_output *a, td_output *b);
TD_API td_output *td_multiply(td_output *a, td_output *b);
TD_API td_output *td_divide(td_output *a, td_output *b);
TD_API td_output *td_matmul(td_output *a, td_output *b);
TD_API td_output *td_cast(td_output *x, td_dtype dtype);
TD_API td_output *td_reshape(td_output *x, td_output *shape);
TD_API td_output *td_elu(td_output *x);
/* `axes` is a scalar or a vector. */
TD_API td_output *td_sum(td_output *x, td_output *axes);
TD_API td_output *td_mean(td_output *x, td_output *axes);
/* The loss of each row. Both arguments are [batch, classes]. */
TD_API td_output *td_softmax_cross_entropy(td_output *logits, td_output *labels);

/* ---- Functions ---- */

/* Names a part of the graph, for ops such as If and While to call. A call is like a run that feeds
 * the arguments, fetches the results and has these targets: it executes all that they need, and
 * nothing else. Any output can be an argument. After a failure the graph stays usable. */
TD_API TD_CHECKED td_status td_define_function(td_graph *graph, const char *name,
                                               size_t argument_count, td_output *const *arguments,
                                               size_t result_count, td_output *const *results,
                                               size_t target_count, td_output *const *targets);

/* ---- Gradients ---- */

/* Adds, for each x, the gradient of the sum of y's elements. Fails, naming it and adding nothing,
 * if y does not depend on an x; the graph stays usable. */
TD_API TD_CHECKED td_status td_gradients(td_output *y, size_t count, td_output *const *xs,
                                         td_output **out_gradients);

#ifdef __cplusplus
}
#endif

#endif
