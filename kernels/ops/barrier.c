/* The ops on barriers. */
#include "handles/barrier.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <inttypes.h>

/* Nanoseconds to allocate, find and order a tuple, or to free one. */
enum { TUPLE_COST = 200 };

/* ---- Barrier ---- */

enum { COMPONENT_TYPES, SHAPES, CAPACITY, CONTAINER, SHARED_NAME };

static td_status read_component(const td_attr *attrs, size_t index, td_component *component) {
    *component = (td_component){attrs[COMPONENT_TYPES].list.items[index].dtype,
                                *attrs[SHAPES].list.items[index].shape};
    if (component->shape.rank == TD_UNKNOWN_SIZE) {
        component->shape = (td_shape){0}; /* as TensorFlow reads it */
    }
    td_shape batch = component->shape;
    if (td_shape_check(&batch) != TD_OK) {
        return td_invalid("shape %s is not fully defined, or is too large",
                          td_shape_text(&batch).text);
    }
    return td_array_insert_axis(&batch, 0, 1);
}

typedef struct description {
    td_component *components;
    int count;
    td_memory *memory;
} description;

static td_status describe(td_kernel *kernel, description *out_wanted) {
    const td_attr *attrs = kernel->attrs;
    size_t count = attrs[COMPONENT_TYPES].list.count;
    if (attrs[CAPACITY].integer != -1) {
        return td_invalid("Barrier only accepts capacity=-1: put a queue before it to set a bound");
    }
    if (count == 0) {
        return td_invalid("a barrier needs at least one component");
    }
    if (attrs[SHAPES].list.count != count) {
        return td_invalid("All of the component shapes must be specified: it has %zu types, but "
                          "%zu shapes",
                          count, attrs[SHAPES].list.count);
    }
    td_component *components = td_scratch_array(&kernel->scratch, count, sizeof *components);
    if (!components) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_annotate(read_component(attrs, i, &components[i]), "component %zu", i));
    }
    *out_wanted = (description){components, (int)count, kernel->device->host_memory};
    return TD_OK;
}

static td_status create(const void *context, const char *name, td_resource **out_resource) {
    const description *wanted = context;
    return td_barrier_create(name, wanted->components, wanted->count, wanted->memory, out_resource);
}

static td_status check_same(const void *context, const td_resource *resource) {
    const description *wanted = context;
    if (resource->component_count != wanted->count) {
        return td_invalid("Shared barrier \"%s\" has component types for %d components, not %d",
                          resource->name, resource->component_count, wanted->count);
    }
    for (int i = 0; i < wanted->count; i++) {
        const td_component *has = &resource->components[i], *asked = &wanted->components[i];
        if (has->dtype != asked->dtype) {
            return td_invalid("Shared barrier \"%s\" has component types that differ: component %d "
                              "is %s, not %s",
                              resource->name, i, td_dtype_name(has->dtype),
                              td_dtype_name(asked->dtype));
        }
        if (!td_shape_equal(&has->shape, &asked->shape)) {
            return td_invalid("Shared barrier \"%s\" has component shapes that differ: component "
                              "%d is %s, not %s",
                              resource->name, i, td_shape_text(&has->shape).text,
                              td_shape_text(&asked->shape).text);
        }
    }
    return TD_OK;
}

static td_status open_barrier(td_kernel *kernel) {
    description wanted;
    TD_TRY(describe(kernel, &wanted));
    return td_state_open(kernel, kernel->attrs[CONTAINER].text, kernel->attrs[SHARED_NAME].text,
                         &(td_resource_recipe){&td_barrier_type, create, &wanted, check_same});
}

/* ---- BarrierInsertMany ---- */

enum { COMPONENT_INDEX };
enum { KEYS = 1, VALUES };

static td_status check_rows(const td_component *component, int64_t count, const td_value *values) {
    if (values->dtype != component->dtype) {
        return td_invalid("Signature mismatch: the values are %s, but must be %s",
                          td_dtype_name(values->dtype), td_dtype_name(component->dtype));
    }
    td_shape expected = component->shape;
    TD_TRY(td_array_insert_axis(&expected, 0, count));
    if (count > 0 && td_value_count(values) == 0) {
        return td_invalid("Tensors with no elements are not supported: the values have shape %s",
                          td_shape_text(&values->shape).text);
    }
    if (count > 0 && !td_shape_equal(&values->shape, &expected)) {
        return td_invalid("Shape mismatch: the values have shape %s, but the keys call for %s",
                          td_shape_text(&values->shape).text, td_shape_text(&expected).text);
    }
    return TD_OK;
}

static td_status insert_run(td_kernel *kernel) {
    td_barrier *barrier;
    TD_TRY(td_state_from(kernel, &td_barrier_type, &barrier));
    const td_resource *resource = kernel->inputs[0].resource;
    const td_value *keys = &kernel->inputs[KEYS], *values = &kernel->inputs[VALUES];
    int64_t index = kernel->attrs[COMPONENT_INDEX].integer;
    if (index < 0 || index >= resource->component_count) {
        return td_invalid("The component ID is out of range: %" PRId64 " is not in [0, %d)", index,
                          resource->component_count);
    }
    TD_TRY(td_kernel_expect_rank(kernel, KEYS, "keys", 1));
    TD_TRY(td_annotate(check_rows(&resource->components[index], td_value_count(keys), values),
                       "component %" PRId64, index));
    double tuple_cost = TUPLE_COST + resource->component_count;
    double string_count = values->dtype == TD_STRING ? (double)td_value_count(values) : 0;
    TD_TRY(td_state_afford(kernel, (double)td_value_count(keys) * tuple_cost +
                                       (double)keys->buffer->size + string_count));
    return td_barrier_add_rows(barrier, (int)index, keys, values, kernel->scope->may_block);
}

/* ---- BarrierTakeMany ---- */

enum { ALLOW_SMALL_BATCH, TIMEOUT_MS };
enum { FIRST_COMPONENT = 2 }; /* among the outputs, after the indices and the keys */

static td_status take_shape(td_kernel *kernel) {
    if (kernel->attrs[TIMEOUT_MS].integer != -1) {
        return td_invalid("Timeout not supported yet as an attribute: give the run a timeout");
    }
    for (int i = 0; i < kernel->output_count; i++) {
        kernel->outputs[i].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}

static td_status check_outputs(const td_kernel *kernel, const td_resource *resource) {
    int count = kernel->output_count - FIRST_COMPONENT;
    if (count != resource->component_count) {
        return td_invalid("Signature mismatch: barrier \"%s\" has %d components, not %d",
                          resource->name, resource->component_count, count);
    }
    for (int i = 0; i < count; i++) {
        td_dtype has = resource->components[i].dtype;
        td_dtype asked = kernel->outputs[FIRST_COMPONENT + i].dtype;
        if (has != asked) {
            return td_invalid("Signature mismatch: component %d of barrier \"%s\" is %s, not %s", i,
                              resource->name, td_dtype_name(has), td_dtype_name(asked));
        }
    }
    return TD_OK;
}

static td_status allocate_batch(td_kernel *kernel, const td_resource *resource, int64_t count) {
    double cost = 0;
    for (int i = 0; i < kernel->output_count; i++) {
        td_value *output = &kernel->outputs[i];
        td_shape shape =
            i < FIRST_COMPONENT ? (td_shape){0} : resource->components[i - FIRST_COMPONENT].shape;
        cost += (double)count * (double)td_shape_count(&shape) * td_dtype_size(output->dtype);
        TD_TRY(td_state_afford(kernel, (double)count * TUPLE_COST + cost));
        TD_TRY(td_array_insert_axis(&shape, 0, count));
        TD_TRY(td_kernel_allocate(kernel, i, &shape));
    }
    return TD_OK;
}

static td_status take_run(td_kernel *kernel) {
    td_barrier *barrier;
    TD_TRY(td_state_from(kernel, &td_barrier_type, &barrier));
    const td_resource *resource = kernel->inputs[0].resource;
    TD_TRY(check_outputs(kernel, resource));
    int64_t count;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "num_elements", &count));
    if (count < 0) {
        return td_invalid("num_elements is %" PRId64 ", but must not be negative", count);
    }
    TD_TRY(td_barrier_await(barrier, kernel->waiter, count, kernel->attrs[ALLOW_SMALL_BATCH].flag,
                            &count));
    TD_TRY(allocate_batch(kernel, resource, count));
    return td_barrier_move_out(barrier, kernel->outputs, kernel->cancel, kernel->scope->may_block);
}

/* ---- Closing and counting ---- */

static td_status close_run(td_kernel *kernel) {
    enum { CANCEL_PENDING_ENQUEUES };
    td_barrier *barrier;
    TD_TRY(td_state_from(kernel, &td_barrier_type, &barrier));
    return td_barrier_close(barrier, kernel->attrs[CANCEL_PENDING_ENQUEUES].flag,
                            kernel->scope->may_block);
}

static td_status write_size(td_kernel *kernel, bool is_ready) {
    td_barrier *barrier;
    td_barrier_sizes sizes;
    TD_TRY(td_state_from(kernel, &td_barrier_type, &barrier));
    TD_TRY(td_barrier_count(barrier, &sizes));
    return td_array_write_indices(&kernel->outputs[0], is_ready ? &sizes.ready : &sizes.incomplete);
}

static td_status ready_size_run(td_kernel *kernel) {
    return write_size(kernel, true);
}

static td_status incomplete_size_run(td_kernel *kernel) {
    return write_size(kernel, false);
}

#define HANDLE "handle: ref string"
#define KERNEL(function) .run = {function}, .cost = td_cost_constant

static const td_op ops[] = {
    {"Barrier", "A barrier, which gathers the components of tuples by key.", NULL, HANDLE,
     "component_types: list of any, shapes: list of shape = [], capacity: int = "
     "-1, " TD_STATE_NAME_ATTRS,
     TD_OP_STATEFUL, open_barrier},
    {"BarrierInsertMany", "Gives each key's tuple one of its components.",
     HANDLE ", keys: string, values: T", NULL, "component_index: int, T: any", TD_OP_STATEFUL,
     KERNEL(insert_run)},
    {"BarrierTakeMany", "Waits for complete tuples, and takes those whose keys came first.",
     HANDLE ", num_elements: host int32", "indices: int64, keys: string, values: component_types",
     "allow_small_batch: bool = false, timeout_ms: int = -1, component_types: list of any",
     TD_OP_STATEFUL | TD_OP_MAY_WAIT | TD_OP_STOPS_GRADIENT, take_shape, KERNEL(take_run)},
    {"BarrierClose", "Refuses new keys, and may drop the incomplete tuples.", HANDLE, NULL,
     "cancel_pending_enqueues: bool = false", TD_OP_STATEFUL, KERNEL(close_run)},
    {"BarrierReadySize", "The number of a barrier's complete tuples.", HANDLE, "size: host int32",
     NULL, TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT, KERNEL(ready_size_run)},
    {"BarrierIncompleteSize", "The number of a barrier's incomplete tuples.", HANDLE,
     "size: host int32", NULL, TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT, KERNEL(incomplete_size_run)},
};

TD_OP_FAMILY(barrier, "Barriers", ops);
