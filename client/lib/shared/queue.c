#include "client/lib/shared/shared.h"

#include <inttypes.h>

static const char kind[] = "queue";

enum { PUT = TD_FIRST_OWN_METHOD, PUT_MANY, TAKE, TAKE_MANY, TAKE_UP_TO, METHOD_END };

static td_status define(td_shared *queue, const void *context) {
    (void)context;
    size_t width = queue->component_count;
    TD_TRY(td_shared_reserve(queue, METHOD_END));
    td_output **element = td_scratch_array(&queue->kept, 1 + width, sizeof *element);
    if (!element) {
        return td_out_of_memory();
    }
    td_output *handle = element[0] = queue->handle;
    for (size_t i = 0; i < width; i++) {
        element[1 + i] = td_shared_component_input(queue, i);
    }
    td_output *count = td_shared_input(queue, "count", TD_INT32);
    td_attribute dtypes = td_attribute_dtypes("component_types", width, queue->components);
    const td_method_plan plans[METHOD_END] = {
        [TD_METHOD_SIZE] = {"QueueSizeV2", TD_OUTPUTS(handle), .fetch_count = 1},
        [PUT] = {"QueueEnqueueV2", 1 + width, element},
        [PUT_MANY] = {"QueueEnqueueManyV2", 1 + width, element},
        [TAKE] = {"QueueDequeueV2", TD_OUTPUTS(handle), 1, &dtypes, .fetch_count = width},
        [TAKE_MANY] = {"QueueDequeueManyV2", TD_OUTPUTS(handle, count), 1, &dtypes,
                       .fetch_count = width},
        [TAKE_UP_TO] = {"QueueDequeueUpToV2", TD_OUTPUTS(handle, count), 1, &dtypes,
                        .fetch_count = width},
    };
    td_shared_define_all(queue, METHOD_END, plans);
    td_shared_define_closing(queue, "QueueCloseV2", handle);
    return TD_OK;
}

static td_status check_options(const td_queue_options *options) {
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_QUEUE_OPTIONS"));
    if (options->capacity < 0) {
        return td_invalid("a queue's capacity cannot be %" PRId64, options->capacity);
    }
    if (options->pad && options->shuffle) {
        return td_invalid("a queue cannot both pad and shuffle");
    }
    if (!options->shuffle && (options->reserve || options->seed)) {
        return td_invalid("only a queue that shuffles has a reserve or a seed");
    }
    return TD_OK;
}

td_status td_queue_open(td_session *session, const char *name, const td_queue_options *options,
                        td_shared **out_queue) {
    td_shared_plan plan = {kind, .define = define};
    if (!options) {
        return td_shared_open(session, name, &plan, out_queue);
    }
    TD_TRY(check_options(options));
    td_attribute attributes[] = {
        [2] = td_attribute_int("capacity", options->capacity ? options->capacity : -1),
        td_attribute_int("min_after_dequeue", options->reserve),
        td_attribute_int("seed", options->seed),
    };
    TD_TRY(td_components_attributes(options->component_count, options->components, attributes));
    const char *in_order = options->pad ? "PaddingFIFOQueueV2" : "FIFOQueueV2";
    plan.op = options->shuffle ? "RandomShuffleQueueV2" : in_order;
    plan.attribute_count = TD_LENGTH(attributes);
    plan.attributes = attributes;
    return td_shared_open(session, name, &plan, out_queue);
}

static td_status put(td_shared *queue, size_t method, size_t count, const td_input *components,
                     double timeout) {
    td_status status = components || !count ? td_shared_check_components(queue, kind, count)
                                            : td_invalid("the components are NULL");
    if (status != TD_OK) {
        return td_inputs_spend(status, count, components);
    }
    return td_shared_call(queue, &(td_method_call){kind, method, count, components, timeout}, NULL);
}

td_status td_queue_put(td_shared *queue, size_t component_count, const td_input *components,
                       double timeout) {
    return put(queue, PUT, component_count, components, timeout);
}

td_status td_queue_put_many(td_shared *queue, size_t component_count, const td_input *components,
                            double timeout) {
    return put(queue, PUT_MANY, component_count, components, timeout);
}

td_status td_queue_take(td_shared *queue, double timeout, size_t component_count,
                        td_tensor **out_components) {
    TD_TRY(td_shared_check_components(queue, kind, component_count));
    return td_shared_take(queue, kind, TAKE, 1, timeout, out_components);
}

td_status td_queue_take_many(td_shared *queue, int64_t count, bool allow_fewer, double timeout,
                             size_t component_count, td_tensor **out_components) {
    TD_TRY(td_shared_check_components(queue, kind, component_count));
    return td_shared_take(queue, kind, allow_fewer ? TAKE_UP_TO : TAKE_MANY, count, timeout,
                          out_components);
}
