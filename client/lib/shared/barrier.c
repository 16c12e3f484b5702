#include "client/lib/shared/shared.h"

#include <stdlib.h>
#include <string.h>

static const char kind[] = "barrier";

/* Each component has a method that inserts it. */
enum { INCOMPLETE_SIZE = TD_FIRST_OWN_METHOD, TAKE, TAKE_UP_TO, FIRST_INSERT };

static void define_inserts(td_shared *barrier) {
    td_output *keys = td_shared_input(barrier, "keys", TD_STRING);
    for (size_t i = 0; i < barrier->component_count; i++) {
        td_output *values = td_shared_component_input(barrier, i);
        td_attribute index = td_attribute_int("component_index", (int64_t)i);
        td_shared_define(barrier, FIRST_INSERT + i,
                         &(td_method_plan){"BarrierInsertMany",
                                           TD_OUTPUTS(barrier->ref, keys, values), 1, &index});
    }
}

static td_status define(td_shared *barrier, const void *context) {
    (void)context;
    size_t width = barrier->component_count;
    TD_TRY(td_shared_reserve(barrier, FIRST_INSERT + width));
    td_output *ref = barrier->ref, *count = td_shared_input(barrier, "count", TD_INT32);
    const td_attribute attributes[] = {
        td_attribute_dtypes("component_types", width, barrier->components),
        td_attribute_bool("allow_small_batch", true),
    };
    /* A take's outputs are the elements' numbers, their keys, and the components. */
    const td_method_plan plans[FIRST_INSERT] = {
        [TD_METHOD_SIZE] = {"BarrierReadySize", TD_OUTPUTS(ref), .fetch_count = 1},
        [INCOMPLETE_SIZE] = {"BarrierIncompleteSize", TD_OUTPUTS(ref), .fetch_count = 1},
        [TAKE] = {"BarrierTakeMany", TD_OUTPUTS(ref, count), 1, attributes, .first_fetch = 1,
                  .fetch_count = 1 + width},
        [TAKE_UP_TO] = {"BarrierTakeMany", TD_OUTPUTS(ref, count), 2, attributes, .first_fetch = 1,
                        .fetch_count = 1 + width},
    };
    td_shared_define_all(barrier, FIRST_INSERT, plans);
    td_shared_define_closing(barrier, "BarrierClose", ref);
    define_inserts(barrier);
    return TD_OK;
}

td_status td_barrier_open(td_session *session, const char *name, const td_barrier_options *options,
                          td_shared **out_barrier) {
    td_attribute attributes[2];
    if (options) {
        TD_TRY(td_options_check(options->size, sizeof *options, "TD_BARRIER_OPTIONS"));
        TD_TRY(td_components_attributes(options->component_count, options->components, attributes));
    }
    return td_shared_open(session, name,
                          &(td_shared_plan){kind, NULL, options ? "Barrier" : NULL,
                                            TD_LENGTH(attributes), attributes, define},
                          out_barrier);
}

td_status td_barrier_insert(td_shared *barrier, size_t component, td_input keys, td_input values) {
    const td_input inputs[] = {keys, values};
    td_status status = td_shared_check(barrier, kind);
    if (status == TD_OK && component >= barrier->component_count) {
        status = td_shared_explain(kind, barrier->name,
                                   td_invalid("there is no component %zu among its %zu", component,
                                              barrier->component_count));
    }
    if (status != TD_OK) {
        return td_inputs_spend(status, TD_LENGTH(inputs), inputs);
    }
    return td_shared_call(
        barrier, &(td_method_call){kind, FIRST_INSERT + component, TD_LENGTH(inputs), inputs},
        NULL);
}

td_status td_barrier_take(td_shared *barrier, int64_t count, bool allow_fewer, double timeout,
                          td_tensor **out_keys, size_t component_count,
                          td_tensor **out_components) {
    TD_TRY(td_shared_check_components(barrier, kind, component_count));
    td_tensor **results = calloc(1 + component_count, sizeof *results);
    if (!results) {
        return td_out_of_memory();
    }
    td_status status =
        td_shared_take(barrier, kind, allow_fewer ? TAKE_UP_TO : TAKE, count, timeout, results);
    if (status == TD_OK) {
        *out_keys = results[0];
        memcpy(out_components, results + 1, component_count * sizeof *results);
    }
    free(results);
    return status;
}

td_status td_barrier_incomplete_size(td_shared *barrier, int64_t *out_size) {
    return td_shared_count(barrier, kind, INCOMPLETE_SIZE, out_size);
}
