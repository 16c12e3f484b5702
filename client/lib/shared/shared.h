/* A td_shared's insides: a hidden graph, with one node for each of its calls. The daemon has all
 * of it once the object is open, so that a call is one request. Any thread. */
#pragma once

#include "client/lib/arguments.h"
#include "client/lib/graph.h"

#include <tensord/run.h>
#include <tensord/shared.h>

/* How one call runs its node. */
typedef struct td_method {
    td_output *node;
    size_t feed_count, fetch_count;
    td_output **feeds, **fetches;
} td_method;

/* Positions in `methods`. Each kind numbers its own from TD_FIRST_OWN_METHOD. */
enum { TD_METHOD_SIZE, TD_METHOD_CLOSE, TD_METHOD_CANCEL, TD_FIRST_OWN_METHOD };

struct td_shared {
    td_graph *graph;
    td_scratch kept; /* holds what the fields below point to */
    const char *name, *kind;
    size_t component_count;
    td_spec *components;
    td_output *handle, *ref; /* the resource, in each of TensorFlow's forms */
    td_method *methods;

    pthread_mutex_t lock; /* guards the list, and is never held for long */
    td_list interrupted;  /* takes that were cancelled, and may have succeeded all the same */
};

/* ---- Opening ---- */

typedef struct td_shared_plan {
    const char *kind, *other_kind; /* that it may turn out to be; the second may be NULL */
    /* The op that makes it, or NULL to find one that exists. Its name is added to these. */
    const char *op;
    size_t attribute_count;
    const td_attribute *attributes;
    td_status (*define)(td_shared *shared, const void *context); /* its methods */
    const void *context;
} td_shared_plan;

TD_CHECKED td_status td_shared_open(td_session *session, const char *name,
                                    const td_shared_plan *plan, td_shared **out_shared);

/* The two attributes that give the components of a queue or a barrier. */
TD_CHECKED td_status td_components_attributes(size_t count, const td_spec *components,
                                              td_attribute out_attributes[2]);

/* ---- Defining methods. Like a builder's, a failure is kept by the graph ---- */

typedef struct td_method_plan {
    const char *op;
    size_t input_count;
    td_output *const *inputs; /* the resource, those that a call feeds, and `fixed_count` more */
    size_t attribute_count;
    const td_attribute *attributes;
    size_t fixed_count;
    size_t first_fetch, fetch_count; /* of the node's outputs */
} td_method_plan;

/* Makes room for the methods before position `end`. */
TD_CHECKED td_status td_shared_reserve(td_shared *shared, size_t end);
void td_shared_define(td_shared *shared, size_t method, const td_method_plan *plan);
/* Each plan that has an op, as the method of its position. */
void td_shared_define_all(td_shared *shared, size_t count, const td_method_plan *plans);
void td_shared_define_closing(td_shared *shared, const char *op, td_output *handle);

/* A placeholder of any shape, which leaves the checks to the op. Errors show its name. */
td_output *td_shared_input(td_shared *shared, const char *name, td_dtype dtype);
/* One for a component of a queue or a barrier. */
td_output *td_shared_component_input(td_shared *shared, size_t component);

/* ---- Calling ---- */

/* Which method to run. It fails if the object is not of `kind`, unless that is NULL. */
typedef struct td_method_call {
    const char *kind;
    size_t method;
    size_t input_count;
    const td_input *inputs;
    double timeout;
} td_method_call;

TD_CHECKED td_status td_shared_check(const td_shared *shared, const char *kind);
/* For a call that gives, or has room for, `count` components. */
TD_CHECKED td_status td_shared_check_components(const td_shared *shared, const char *kind,
                                                size_t count);
/* Puts the object's kind and name before a failure's message, in place of a hidden node's, unless
 * they are there. */
TD_CHECKED td_status td_shared_explain(const char *kind, const char *name, td_status status);

td_step td_method_step(const td_method *method, const td_feed *feeds, double timeout);
TD_CHECKED td_status td_shared_call(td_shared *shared, const td_method_call *call,
                                    td_tensor **out_results);
/* For a method that gives one integer. */
TD_CHECKED td_status td_shared_count(td_shared *shared, const char *kind, size_t method,
                                     int64_t *out_count);
/* For a method whose results must not be lost. It is fed `count`, if it has an input. */
TD_CHECKED td_status td_shared_take(td_shared *shared, const char *kind, size_t method,
                                    int64_t count, double timeout, td_tensor **out_results);
/* Drops what interrupted takes have kept. */
void td_shared_forget_takes(td_shared *shared);

/* td_input_spend for each input of a call that is refused. Returns `status`. */
TD_CHECKED td_status td_inputs_spend(td_status status, size_t count, const td_input *inputs);

/* Reads an int32 or int64 scalar, and releases it. */
TD_CHECKED td_status td_integer_consume(td_tensor *tensor, int64_t *out_integer);
