#include "tests/fuzz/snapshot_objects.h"

#include "handles/accumulator.h"
#include "handles/barrier.h"
#include "handles/queue.h"
#include "handles/store_internal.h"
#include "handles/table.h"
#include "handles/variable.h"
#include "proto/base/clock.h"

enum { MOST_COMPONENTS = 8, MOST_TAKES = 4, LARGE = 1025 /* int32s that make a file */ };

/* One object in use. */
typedef struct usage {
    td_store *store;
    td_value *handle;
    uint64_t hash;
} usage;

static void note(usage *use, uint64_t number) {
    use->hash = (use->hash ^ number) * 0x9e3779b97f4a7c15 + 1;
}

/* Gives no outputs if the op fails, or an input could not be made. */
static local_values run(usage *use, const char *op, local_values inputs, td_attrs attrs) {
    local_values outputs = {0};
    for (size_t i = 0; i < inputs.count; i++) {
        if (!inputs.items[i]) {
            return outputs;
        }
    }
    td_status status = local_run(use->store, op, inputs, attrs, &outputs);
    fuzz_require(status != TD_INTERNAL && status != TD_DEFERRED);
    note(use, status);
    for (size_t i = 0; i < outputs.count; i++) {
        note(use, local_hash(outputs.items[i]));
    }
    return outputs;
}

static td_value *count_of(int32_t count) {
    return local_tensor(TD_INT32, SCALAR, &count);
}

/* A tensor that fits the component, or with `rows` of 0 or more a batch of them. */
static td_value *sample_of(const td_component *component, int64_t rows, int first) {
    td_shape shape = {rows >= 0, {rows}};
    for (int axis = 0; axis < component->shape.rank; axis++) {
        int64_t size = component->shape.dims[axis];
        if (td_shape_append(&shape, size == TD_UNKNOWN_SIZE ? 1 + first % 3 : size) != TD_OK) {
            return NULL;
        }
    }
    return local_sample(component->dtype, shape, first);
}

enum { ALONE = -1 };

/* ---- Using each kind. `first` picks the elements that are added. ---- */

static void use_variable(usage *use) {
    const td_variable *variable = (td_variable *)use->handle->resource;
    td_attrs dtype = TD_ATTRS({"dtype", TD_TYPE_ATTR(variable->dtype)});
    td_value *other = sample_of(&(td_component){variable->dtype, variable->value.shape}, ALONE, 1);
    if (td_dtype_in(variable->dtype, TD_INDICES)) {
        run(use, "AssignSubVariableOp", INPUTS(use->handle, other), dtype);
    }
    run(use, "ReadVariableOp", INPUTS(use->handle), dtype);
    run(use, "AssignVariableOp", INPUTS(use->handle, other), dtype);
}

static void add_to_table(usage *use, int first) {
    const td_table *table = (td_table *)use->handle->resource;
    run(use, table->is_static ? "LookupTableImportV2" : "LookupTableInsertV2",
        INPUTS(use->handle, sample_of(&table->components[TD_TABLE_KEY], 3, first),
               sample_of(&table->components[TD_TABLE_VALUE], 3, first)),
        TD_NO_ATTRS);
}

static void use_table(usage *use) {
    const td_resource *table = use->handle->resource;
    const td_component *key = &table->components[TD_TABLE_KEY], *value = key + 1;
    td_value *fallback = table->default_value ? table->default_value : sample_of(value, ALONE, 0);
    run(use, "LookupTableFindV2", INPUTS(use->handle, sample_of(key, 4, 0), fallback), TD_NO_ATTRS);
    run(use, "LookupTableRemoveV2", INPUTS(use->handle, sample_of(key, 1, 1)), TD_NO_ATTRS);
    add_to_table(use, 2);
    run(use, "LookupTableExportV2", INPUTS(use->handle),
        TD_ATTRS({"Tkeys", TD_TYPE_ATTR(key->dtype)}, {"Tvalues", TD_TYPE_ATTR(value->dtype)}));
}

static void add_to_queue(usage *use, int first) {
    const td_resource *queue = use->handle->resource;
    td_value *inputs[1 + MOST_COMPONENTS] = {use->handle};
    for (int i = 0; i < queue->component_count; i++) {
        inputs[1 + i] = sample_of(&queue->components[i], ALONE, first);
    }
    run(use, "QueueEnqueueV2", (local_values){inputs, 1 + queue->component_count}, TD_NO_ATTRS);
}

static void use_queue(usage *use) {
    const td_resource *queue = use->handle->resource;
    td_attrs types =
        TD_ATTRS({"component_types", local_dtypes(queue->components, queue->component_count)});
    run(use, "QueueDequeueV2", INPUTS(use->handle), types);
    add_to_queue(use, 5);
    run(use, "QueueCloseV2", INPUTS(use->handle), TD_NO_ATTRS);
    run(use, "QueueDequeueUpToV2", INPUTS(use->handle, count_of(MOST_TAKES)), types);
    run(use, "QueueSizeV2", INPUTS(use->handle), TD_NO_ATTRS);
}

/* Gives three keys one component. */
static void add_to_barrier(usage *use, int component, int first) {
    run(use, "BarrierInsertMany",
        INPUTS(use->handle, local_sample(TD_STRING, SHAPE(3), first),
               sample_of(&use->handle->resource->components[component], 3, first)),
        TD_ATTRS({"component_index", TD_INT_ATTR(component)}));
}

static void use_barrier(usage *use) {
    const td_resource *barrier = use->handle->resource;
    add_to_barrier(use, barrier->component_count - 1, 3);
    run(use, "BarrierIncompleteSize", INPUTS(use->handle), TD_NO_ATTRS);
    run(use, "BarrierClose", INPUTS(use->handle),
        TD_ATTRS({"cancel_pending_enqueues", TD_BOOL_ATTR(true)}));
    td_attrs types =
        TD_ATTRS({"component_types", local_dtypes(barrier->components, barrier->component_count)});
    /* A sum, since tuples with one index and one serial may leave in either order. */
    for (usage one = {use->store, use->handle};
         run(&one, "BarrierTakeMany", INPUTS(one.handle, count_of(1)), types).count; one.hash = 0) {
        use->hash += one.hash;
    }
}

static void add_to_accumulator(usage *use, int first) {
    const td_accumulator *accumulator = (td_accumulator *)use->handle->resource;
    td_value *step = local_tensor(TD_INT64, SCALAR, &(int64_t){1});
    td_component gradient = accumulator->options.gradient;
    gradient.shape =
        accumulator->sum.count ? *td_gradient_sum_shape(&accumulator->sum) : gradient.shape;
    if (!accumulator->options.is_sparse) {
        run(use, "ResourceAccumulatorApplyGradient",
            INPUTS(use->handle, step, sample_of(&gradient, ALONE, first)), TD_NO_ATTRS);
        return;
    }
    gradient.shape.rank = gradient.shape.rank > 0 ? gradient.shape.rank : 1;
    gradient.shape.dims[0] = 2;
    run(use, "SparseAccumulatorApplyGradient",
        INPUTS(use->handle, step, local_sample(TD_INT64, SHAPE(2), first),
               sample_of(&gradient, ALONE, first), local_sample(TD_INT64, SHAPE(0), 0)),
        TD_ATTRS({"has_known_shape", TD_BOOL_ATTR(false)}));
}

static void use_accumulator(usage *use) {
    const td_accumulator_options *options = &((td_accumulator *)use->handle->resource)->options;
    add_to_accumulator(use, 2);
    run(use, options->is_sparse ? "_SparseAccumulatorTake" : "_AccumulatorTake",
        INPUTS(use->handle, count_of(1)),
        TD_ATTRS({"dtype", TD_TYPE_ATTR(options->gradient.dtype)}));
    add_to_accumulator(use, 1);
}

static void use_resource(usage *use, td_resource *resource) {
    td_summary summary = {0};
    resource->type->summarise(resource, &summary);
    note(use, summary.item_count);
    if (resource->component_count > MOST_COMPONENTS) {
        return;
    }
    use->handle = local_keep(td_resource_value(resource, false));
    const td_resource_type *type = resource->type;
    (type == &td_variable_type  ? use_variable
     : type == &td_table_type   ? use_table
     : type == &td_queue_type   ? use_queue
     : type == &td_barrier_type ? use_barrier
                                : use_accumulator)(use);
}

static void use_handle(usage *use, const td_handle *handle) {
    td_found found = td_handle_peek(handle);
    note(use, local_hash(&found.value));
}

static uint64_t use_name(td_store *store, const td_name *name) {
    usage use = {store, .hash = local_hash(local_text(name->text))};
    if (name->kind == TD_NAMES_RESOURCE) {
        use_resource(&use, name->resource);
    } else if (name->kind == TD_NAMES_TENSOR) {
        use_handle(&use, name->handle);
    } else {
        note(&use, name->bundle->number);
        for (size_t i = 0; i < name->bundle->count; i++) {
            note(&use, local_hash(local_text(name->bundle->members[i].key)));
            use_handle(&use, name->bundle->members[i].handle);
        }
    }
    return name->expiry == TD_NEVER ? use.hash : 0; /* its time may run out between two restores */
}

uint64_t use_objects(td_store *store) {
    uint64_t hash = 0;
    for (td_map_entry *at = td_map_first(&store->shared.names); at; at = td_map_next(at)) {
        hash += use_name(store, TD_CONTAINER(at, td_name, by_text));
    }
    return hash;
}

/* ---- Samples ---- */

#define SHARED                                                                                     \
    { "shared_name", TD_STRING_ATTR("shared") }

static usage open_resource(td_store *store, const char *op, td_attrs attrs) {
    local_values outputs;
    fuzz_require_ok(local_run(store, op, (local_values){0}, attrs, &outputs));
    return (usage){store, outputs.items[0]};
}

static void put(td_store *store, const char *name, const td_value *value, int64_t expiry) {
    td_holder holder;
    td_found found;
    td_holder_init(&holder, (td_process){0});
    fuzz_require_ok(td_store_put(store, &holder, value, name, expiry, &found));
    td_store_close(store, &holder, &found);
    td_holder_deinit(&holder, store);
}

static void make_tensors(td_store *store, int form) {
    put(store, "tensor", local_sample(form ? TD_INT32 : TD_STRING, SHAPE(form ? LARGE : 3), 0),
        TD_NEVER);
    put(store, "brief", local_sample(TD_BOOL, SHAPE(2, 0), 0), td_now() + 3600 * TD_SECOND);
}

static void make_bundle(td_store *store, int form) {
    td_value *tied = local_sample(TD_STRING, form ? SHAPE(LARGE / 2) : SHAPE(1, 2), 0);
    td_publication publication = {"bundle", (const char *[]){"a", "b/c", "step"},
                                  (td_value[]){*tied, *tied, *local_sample(TD_INT64, SCALAR, 9)}, 3,
                                  TD_NEVER};
    fuzz_require_ok(td_store_publish(store, &publication, &(uint64_t){0}));
}

static void make_variable(td_store *store, int has_value) {
    usage use = open_resource(store, "VarHandleOp",
                              TD_ATTRS(SHARED, {"container", TD_STRING_ATTR("model")},
                                       {"dtype", TD_TYPE_ATTR(TD_INT32)},
                                       {"shape", TD_SHAPE_ATTR(&SHAPE(2))}));
    if (has_value) {
        use_variable(&use);
    }
}

static void make_table(td_store *store, int form) {
    td_attr key = TD_TYPE_ATTR(form == 1 ? TD_STRING : form ? TD_INT32 : TD_INT64);
    td_attr value = TD_TYPE_ATTR(form == 1 ? TD_STRING : TD_FLOAT32);
    usage use = form == 2
                    ? open_resource(store, "HashTableV2",
                                    TD_ATTRS(SHARED, {"key_dtype", key}, {"value_dtype", value}))
                    : open_resource(store, "MutableHashTableOfTensorsV2",
                                    TD_ATTRS(SHARED, {"key_dtype", key}, {"value_dtype", value},
                                             {"value_shape", TD_SHAPE_ATTR(&SHAPE(2))}));
    add_to_table(&use, 0);
    if (form == 0) {
        td_value *fallback = malloc(sizeof *fallback);
        fuzz_require(fallback);
        *fallback = td_value_share(local_sample(TD_FLOAT32, SHAPE(2), 0));
        use.handle->resource->default_value = fallback;
    }
}

static void make_queue(td_store *store, int form) {
    static const char *const ops[] = {"FIFOQueueV2", "PaddingFIFOQueueV2", "RandomShuffleQueueV2",
                                      "PriorityQueueV2"};
    td_component components[] = {{TD_INT32, SHAPE(form == 1 ? TD_UNKNOWN_SIZE : 2)}, {TD_STRING}};
    usage use = open_resource(store, ops[form],
                              TD_ATTRS(SHARED, {"component_types", local_dtypes(components, 2)},
                                       {"shapes", local_shapes(components, form ? 2 : 0)},
                                       {"capacity", TD_INT_ATTR(4)}));
    for (int first = 3; first > 0; first--) {
        add_to_queue(&use, first);
    }
}

static void make_barrier(td_store *store, int is_large) {
    td_component components[] = {{TD_INT32, SHAPE(is_large ? LARGE / 3 : 2)}, {TD_STRING}};
    usage use = open_resource(store, "Barrier",
                              TD_ATTRS(SHARED, {"component_types", local_dtypes(components, 2)},
                                       {"shapes", local_shapes(components, 2)}));
    add_to_barrier(&use, 0, 1);
    add_to_barrier(&use, 1, 0);
}

static void make_accumulator(td_store *store, int is_sparse) {
    usage use = open_resource(
        store, is_sparse ? "SparseConditionalAccumulator" : "ResourceConditionalAccumulator",
        TD_ATTRS(SHARED, {"dtype", TD_TYPE_ATTR(TD_FLOAT32)},
                 {"shape", TD_SHAPE_ATTR(&SHAPE(5, 2))}));
    add_to_accumulator(&use, 0);
    add_to_accumulator(&use, 1);
}

bool make_sample_object(td_store *store, int number) {
    static const struct {
        void (*make)(td_store *store, int form);
        int form_count;
    } makers[] = {{make_tensors, 2}, {make_bundle, 2},  {make_variable, 2},   {make_table, 3},
                  {make_queue, 4},   {make_barrier, 2}, {make_accumulator, 2}};
    for (size_t i = 0; i < TD_LENGTH(makers); number -= makers[i++].form_count) {
        if (number < makers[i].form_count) {
            makers[i].make(store, number);
            return true;
        }
    }
    return false;
}
