#include "handles/accumulator.h"

#include <stdlib.h>

void td_gradient_sum_clear(td_gradient_sum *sum) {
    for (int64_t i = 0; sum->waiting && i < sum->count; i++) {
        td_value_deinit(&sum->waiting[i].indices);
        td_value_deinit(&sum->waiting[i].rows);
    }
    free(sum->waiting);
    td_value_deinit(&sum->values);
    td_row_index_deinit(&sum->index);
    *sum = (td_gradient_sum){.index = sum->index};
}

size_t td_gradient_sum_bytes(const td_gradient_sum *sum) {
    size_t bytes = (sum->values.buffer ? sum->values.buffer->size : 0) +
                   (sum->index.buffer ? sum->index.buffer->size : 0);
    for (int64_t i = 0; sum->waiting && i < sum->count; i++) {
        bytes += sum->waiting[i].indices.buffer->size + sum->waiting[i].rows.buffer->size;
    }
    return bytes;
}

/* With the lock, while no op has the turn. */
static void publish(td_accumulator *accumulator) {
    td_gradient_sum *sum = &accumulator->sum;
    if (accumulator->resource.is_deleted) {
        td_gradient_sum_clear(sum);
    }
    accumulator->count = sum->count;
    accumulator->bytes = td_gradient_sum_bytes(sum);
}

static void retire(td_resource *resource) {
    td_accumulator *accumulator = (td_accumulator *)resource;
    pthread_mutex_lock(&accumulator->mutex);
    if (!accumulator->is_busy) {
        publish(accumulator);
    }
    td_line_wake_all(&accumulator->takers);
    td_line_wake_all(&accumulator->givers);
    pthread_mutex_unlock(&accumulator->mutex);
}

static void destroy(td_resource *resource) {
    td_accumulator *accumulator = (td_accumulator *)resource;
    td_gradient_sum_clear(&accumulator->sum);
    pthread_cond_destroy(&accumulator->turn_ended);
    pthread_mutex_destroy(&accumulator->mutex);
    free(accumulator);
}

static void summarise(td_resource *resource, td_summary *summary) {
    td_accumulator *accumulator = (td_accumulator *)resource;
    summary->dtype = accumulator->options.gradient.dtype;
    summary->shape = accumulator->options.gradient.shape;
    pthread_mutex_lock(&accumulator->mutex);
    summary->bytes = accumulator->bytes;
    summary->item_count = (size_t)accumulator->count;
    summary->waiter_count = accumulator->takers.count + accumulator->givers.count;
    pthread_mutex_unlock(&accumulator->mutex);
}

const td_resource_type td_accumulator_type = {"accumulator", retire, destroy, summarise};
const td_resource_type td_sparse_accumulator_type = {"sparse accumulator", retire, destroy,
                                                     summarise};

static const td_resource_type *type_for(const td_accumulator_options *options) {
    return options->is_sparse ? &td_sparse_accumulator_type : &td_accumulator_type;
}

static td_status create(const void *context, const char *name, td_resource **out_resource) {
    const td_accumulator_options *options = context;
    td_accumulator *accumulator = malloc(sizeof *accumulator);
    if (!accumulator) {
        return td_out_of_memory();
    }
    *accumulator = (td_accumulator){.options = *options,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .turn_ended = PTHREAD_COND_INITIALIZER};
    td_status status = td_resource_init(&accumulator->resource, type_for(options), name);
    if (status != TD_OK) {
        free(accumulator);
        return status;
    }
    accumulator->resource.components = &accumulator->options.gradient;
    accumulator->resource.component_count = 1;
    td_line_init(&accumulator->takers, &accumulator->mutex);
    td_line_init(&accumulator->givers, &accumulator->mutex);
    accumulator->takers.yielding = &accumulator->givers;
    accumulator->takers.supply = &accumulator->count;
    *out_resource = &accumulator->resource;
    return TD_OK;
}

static td_status check(const void *context, const td_resource *resource) {
    const td_accumulator_options *wanted = context;
    const td_accumulator_options *held = &((const td_accumulator *)resource)->options;
    if (held->gradient.dtype == wanted->gradient.dtype && held->is_mean == wanted->is_mean &&
        td_shape_equal(&held->gradient.shape, &wanted->gradient.shape)) {
        return TD_OK;
    }
    return td_invalid(
        "%s \"%s\" exists as a %s of %s %s, but a %s of %s %s was requested", resource->type->kind,
        resource->name, held->is_mean ? "MEAN" : "SUM", td_dtype_name(held->gradient.dtype),
        td_shape_text(&held->gradient.shape).text, wanted->is_mean ? "MEAN" : "SUM",
        td_dtype_name(wanted->gradient.dtype), td_shape_text(&wanted->gradient.shape).text);
}

td_resource_recipe td_accumulator_recipe(const td_accumulator_options *options) {
    return (td_resource_recipe){type_for(options), create, options, check};
}

/* With the lock. */
static td_status claim_turn(td_accumulator *accumulator, td_line *line, td_waiter *waiter,
                            bool is_ready) {
    const td_resource *resource = &accumulator->resource;
    if (resource->is_deleted) {
        return td_fail(TD_CANCELLED, "%s \"%s\" was deleted during the run", resource->type->kind,
                       resource->name);
    }
    if (!is_ready || accumulator->is_busy || !td_line_is_first(line, waiter)) {
        return td_line_wait(line, waiter);
    }
    accumulator->is_busy = true;
    accumulator->revision++;
    return TD_OK;
}

td_status td_accumulator_begin_update(td_accumulator *accumulator, td_waiter *waiter) {
    pthread_mutex_lock(&accumulator->mutex);
    const td_waiter *taker = td_line_first(&accumulator->takers);
    td_status status = claim_turn(accumulator, &accumulator->givers, waiter,
                                  !taker || taker->demand > accumulator->count);
    pthread_mutex_unlock(&accumulator->mutex);
    return status;
}

td_status td_accumulator_begin_take(td_accumulator *accumulator, td_waiter *waiter,
                                    int64_t required) {
    pthread_mutex_lock(&accumulator->mutex);
    td_line_join(&accumulator->takers, waiter); /* to keep its place if it is deferred */
    td_status status =
        claim_turn(accumulator, &accumulator->takers, waiter, accumulator->count >= required);
    /* Updates hold back until it has left the line, and the next take's demand can be seen. */
    waiter->demand = status == TD_OK ? 0 : required;
    pthread_mutex_unlock(&accumulator->mutex);
    return status;
}

void td_accumulator_begin_inspection(td_accumulator *accumulator) {
    pthread_mutex_lock(&accumulator->mutex);
    while (accumulator->is_busy) {
        pthread_cond_wait(&accumulator->turn_ended, &accumulator->mutex);
    }
    accumulator->is_busy = true;
    pthread_mutex_unlock(&accumulator->mutex);
}

void td_accumulator_advance(td_accumulator *accumulator) {
    td_gradient_sum_clear(&accumulator->sum);
    accumulator->global_step += accumulator->global_step < INT64_MAX;
}

void td_accumulator_end_turn(td_accumulator *accumulator) {
    pthread_mutex_lock(&accumulator->mutex);
    accumulator->is_busy = false;
    pthread_cond_signal(&accumulator->turn_ended);
    publish(accumulator);
    const td_waiter *taker = td_line_first(&accumulator->takers);
    bool can_take = taker && taker->demand <= accumulator->count;
    td_line_wake(can_take ? &accumulator->takers : &accumulator->givers);
    pthread_mutex_unlock(&accumulator->mutex);
}

int64_t td_accumulator_count(td_accumulator *accumulator) {
    pthread_mutex_lock(&accumulator->mutex);
    int64_t count = accumulator->count;
    pthread_mutex_unlock(&accumulator->mutex);
    return count;
}
