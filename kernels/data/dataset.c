#include "kernels/data/dataset.h"

#include "kernels/data/background.h"
#include "proto/base/article.h"

#include <inttypes.h>
#include <stdlib.h>

static size_t footprint(int argument_count) {
    return sizeof(td_dataset) + argument_count * sizeof(td_value);
}

static void free_dataset(td_dataset *dataset) {
    td_background_discard(&dataset->kept);
    td_values_deinit(dataset->arguments, dataset->argument_count);
    for (int i = 0; i < TD_MAX_CALLEES; i++) {
        td_function_release(dataset->callees[i].function);
    }
    td_memory_refund(dataset->memory, footprint(dataset->argument_count));
    free(dataset);
}

/* Not recursive: `depth` does not see the datasets inside windows, caches and other variants. */
static void destroy(td_resource *resource) {
    static _Thread_local td_dataset *to_free;
    static _Thread_local bool is_freeing;
    td_dataset *dataset = (td_dataset *)resource;
    dataset->next_to_free = to_free;
    to_free = dataset;
    if (!is_freeing) {
        is_freeing = true;
        while ((dataset = to_free)) {
            to_free = dataset->next_to_free;
            free_dataset(dataset);
        }
        is_freeing = false;
    }
}

const td_resource_type td_dataset_type = {"dataset", .destroy = destroy};

td_status td_dataset_from(const td_value *value, td_dataset **out_dataset) {
    if (value->dtype != TD_RESOURCE) {
        return td_invalid("a dataset is expected, not a tensor of %s", td_dtype_name(value->dtype));
    }
    const char *kind = value->resource->type->kind;
    if (value->resource->type != &td_dataset_type) {
        return td_invalid("a dataset is expected, not %s %s", td_article(kind), kind);
    }
    *out_dataset = (td_dataset *)value->resource;
    return TD_OK;
}

/* A table holds only tensors. Any other resource with no name is an iterator, or a tape. */
static unsigned keepers_of(const td_resource *resource) {
    if (resource->type == &td_dataset_type) {
        return ((const td_dataset *)resource)->keepers;
    }
    return !*resource->name && resource->component_count == 0 ? TD_KEEPER_ITERATOR : 0;
}

unsigned td_keepers_in(td_values values) {
    unsigned keepers = 0;
    for (int i = 0; i < values.count; i++) {
        keepers |= values.items[i].dtype == TD_RESOURCE ? keepers_of(values.items[i].resource) : 0;
    }
    return keepers;
}

static td_status measure(td_dataset *dataset) {
    for (int i = 0; i < dataset->input_count; i++) {
        td_dataset *input;
        TD_TRY(td_dataset_from(&dataset->arguments[i], &input));
        dataset->depth = input->depth < dataset->depth ? dataset->depth : input->depth + 1;
        dataset->size += input->size;
    }
    if (dataset->depth > TD_MAX_DATASET_DEPTH) {
        return td_invalid("datasets are nested more than %d deep", TD_MAX_DATASET_DEPTH);
    }
    if (dataset->size > TD_MAX_DATASET_SIZE) {
        return td_invalid("the dataset has %d stages, but the limit is %d", dataset->size,
                          TD_MAX_DATASET_SIZE);
    }
    return TD_OK;
}

static td_status allocate(td_memory *memory, int argument_count, td_dataset **out_dataset) {
    TD_TRY(td_memory_charge(memory, footprint(argument_count)));
    td_dataset *dataset = calloc(1, footprint(argument_count));
    td_status status =
        dataset ? td_resource_init(&dataset->resource, &td_dataset_type, "") : td_out_of_memory();
    if (status != TD_OK) {
        td_memory_refund(memory, footprint(argument_count));
        free(dataset);
        return status;
    }
    *out_dataset = dataset;
    return TD_OK;
}

td_status td_dataset_create(const td_stage *stage, const td_device *device, td_values arguments,
                            const td_attr *attrs, td_value *out_value) {
    td_dataset *dataset;
    TD_TRY(allocate(device->host_memory, arguments.count, &dataset));
    dataset->stage = stage;
    dataset->device = device->host ? device->host : device;
    dataset->memory = device->host_memory;
    dataset->depth = dataset->size = 1;
    dataset->cardinality = TD_UNKNOWN_CARDINALITY;
    dataset->input_count =
        stage->input_count == TD_ALL_ARGUMENTS ? arguments.count : stage->input_count;
    dataset->argument_count = arguments.count;
    for (int i = 0; i < arguments.count; i++) {
        dataset->arguments[i] = td_value_share(&arguments.items[i]);
    }
    dataset->keepers = td_keepers_in(arguments);
    td_status status = measure(dataset);
    if (status == TD_OK && stage->configure) {
        status = stage->configure(dataset, attrs);
    }
    if (status != TD_OK) {
        td_resource_release(&dataset->resource);
        return status;
    }
    *out_value = (td_value){TD_RESOURCE, .resource = &dataset->resource};
    return TD_OK;
}

td_status td_dataset_read(const td_dataset *dataset, int argument, const char *what, int64_t least,
                          int64_t *out_number) {
    const td_value *value =
        &dataset->arguments[argument < 0 ? dataset->argument_count + argument : argument];
    if (value->shape.rank != 0) {
        return td_invalid("%s must be a scalar, not of shape %s", what,
                          td_shape_text(&value->shape).text);
    }
    *out_number =
        value->dtype == TD_BOOL ? *(const uint8_t *)td_value_data(value) : td_value_index(value, 0);
    return *out_number >= least ? TD_OK
                                : td_invalid("%s must be at least %" PRId64 ", not %" PRId64, what,
                                             least, *out_number);
}

td_status td_dataset_read_flag(const td_dataset *dataset, int argument, const char *what,
                               bool *out_flag) {
    int64_t number;
    TD_TRY(td_dataset_read(dataset, argument, what, 0, &number));
    *out_flag = number != 0;
    return TD_OK;
}

td_status td_dataset_read_parallelism(const td_dataset *dataset, int argument, const char *what,
                                      int64_t *out_number) {
    TD_TRY(td_dataset_read(dataset, argument, what, INT64_MIN, out_number));
    if (*out_number == TD_AUTOTUNE) {
        *out_number = td_pool_threads(dataset->device->pool);
    }
    return *out_number > 0
               ? TD_OK
               : td_invalid("%s must be positive or AUTOTUNE, not %" PRId64, what, *out_number);
}

void td_dataset_bind(td_dataset *dataset, int callee, const td_attr *function, int first) {
    dataset->callees[callee] =
        (td_closure){td_function_retain(function[0].function),
                     {dataset->arguments + first, (int)function[1].list.count}};
}

td_status td_dataset_expect_result(const td_dataset *dataset, int callee, td_dtype dtype) {
    const td_function *function = dataset->callees[callee].function;
    if (function->result_count != 1 || function->result_dtypes[0] != dtype) {
        return td_invalid("function \"%s\" must return one %s", function->name,
                          dtype == TD_RESOURCE ? "dataset" : td_dtype_name(dtype));
    }
    return TD_OK;
}

td_status td_dataset_keep_cardinality(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    dataset->cardinality = td_dataset_input(dataset, 0)->cardinality;
    return TD_OK;
}

void td_dataset_keep(td_dataset *dataset, td_ring *elements) {
    if (!atomic_exchange(&dataset->is_claimed, true)) {
        dataset->kept = *elements;
        *elements = (td_ring){0};
        dataset->is_kept = true;
    }
}
