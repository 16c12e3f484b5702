/* Making, measuring and closing queues, and the declarations of all their ops. */
#include "kernels/ops/queue.h"
#include "kernels/ops/families.h"
#include "kernels/ops/queue_order.h"
#include "proto/base/entropy.h"

#include <inttypes.h>
#include <string.h>

/* ---- Making ---- */

enum { TYPES, SHAPES, CAPACITY, CONTAINER, SHARED_NAME, MIN_AFTER_DEQUEUE, SEED, SEED2 };

typedef struct queue_kind {
    const char *title;
    const td_queue_order *order;
    bool pads;
} queue_kind;

static const queue_kind fifo = {"FIFOQueue", &td_oldest_first};
static const queue_kind padding = {"PaddingFIFOQueue", &td_oldest_first, .pads = true};
static const queue_kind shuffling = {"RandomShuffleQueue", &td_shuffled};
static const queue_kind priority = {"PriorityQueue", &td_by_priority};

/* What a node asks for. */
typedef struct request {
    const queue_kind *kind;
    td_queue_rules rules;
    td_component *components;
    int component_count;
} request;

static td_status check_pattern(const queue_kind *kind, int index, const td_shape *pattern) {
    bool is_known = pattern->rank != TD_UNKNOWN_SIZE;
    for (int axis = 0; !kind->pads && axis < pattern->rank; axis++) {
        is_known &= pattern->dims[axis] != TD_UNKNOWN_SIZE;
    }
    if (is_known) {
        return TD_OK;
    }
    return td_invalid("shape %d of a %s %s: %s", index, kind->title,
                      kind->pads ? "must have known rank" : "is not fully defined",
                      td_shape_text(pattern).text);
}

static td_status check_components(const queue_kind *kind, const td_component *components, int count,
                                  bool has_shapes) {
    bool has_priority = kind == &priority;
    if ((has_priority && (components[0].dtype != TD_INT64 || components[0].shape.rank != 0)) ||
        (kind->pads && !has_shapes)) {
        return td_invalid("a %s cannot have such components", kind->title);
    }
    for (int i = has_priority; has_shapes && i < count; i++) {
        TD_TRY(check_pattern(kind, i, &components[i].shape));
    }
    return TD_OK;
}

td_status td_queue_complete_rules(const char *title, const td_component *components, int count,
                                  td_queue_rules *rules) {
    static const queue_kind *const kinds[] = {&fifo, &padding, &shuffling, &priority};
    for (size_t i = 0; i < TD_LENGTH(kinds); i++) {
        if (strcmp(kinds[i]->title, title) == 0) {
            rules->title = kinds[i]->title;
            rules->order = kinds[i]->order;
            return check_components(kinds[i], components, count, rules->has_shapes);
        }
    }
    return td_invalid("\"%s\" is no kind of queue", title);
}

static td_status read_components(td_kernel *kernel, request *wanted) {
    const td_attr *types = &kernel->attrs[TYPES], *shapes = &kernel->attrs[SHAPES];
    size_t count = types->list.count;
    bool has_priority = wanted->kind == &priority;
    if (count == 0 && !has_priority) {
        return td_invalid("Empty component types: a queue needs at least one");
    }
    wanted->rules.has_shapes = shapes->list.count > 0;
    if (shapes->list.count != count && (wanted->rules.has_shapes || wanted->kind->pads)) {
        return td_invalid("%s: there are %zu dtypes and %zu shapes",
                          wanted->kind->pads ? "Shapes must be provided for all components"
                                             : "Different number of component types and shapes",
                          count, shapes->list.count);
    }
    wanted->component_count = (int)count + has_priority;
    td_component *next =
        td_scratch_allocate(&kernel->scratch, wanted->component_count * sizeof *next);
    if (!next) {
        return td_out_of_memory();
    }
    wanted->components = next;
    if (has_priority) {
        *next++ = (td_component){TD_INT64};
    }
    for (int i = 0; i < (int)count; i++, next++) {
        *next = (td_component){types->list.items[i].dtype, {TD_UNKNOWN_SIZE}};
        if (wanted->rules.has_shapes) {
            next->shape = *shapes->list.items[i].shape;
            TD_TRY(check_pattern(wanted->kind, i, &next->shape));
        }
    }
    return TD_OK;
}

static td_status read_shuffling(const td_attr *attrs, td_queue_rules *rules) {
    rules->min_after_dequeue = attrs[MIN_AFTER_DEQUEUE].integer;
    rules->seeds[0] = attrs[SEED].integer;
    rules->seeds[1] = attrs[SEED2].integer;
    if (rules->min_after_dequeue < 0) {
        return td_invalid("min_after_dequeue %" PRId64 " must be >= 0", rules->min_after_dequeue);
    }
    if (rules->min_after_dequeue >= rules->capacity) {
        return td_invalid("min_after_dequeue %" PRId64 " must be < capacity %" PRId64,
                          rules->min_after_dequeue, rules->capacity);
    }
    return TD_OK;
}

static bool is_seeded(const td_queue_rules *rules) {
    return rules->seeds[0] || rules->seeds[1];
}

static td_status create_queue(const void *context, const char *name, td_resource **out_resource) {
    const request *wanted = context;
    td_queue_rules rules = wanted->rules;
    if (wanted->kind == &shuffling && !is_seeded(&rules)) {
        TD_TRY(td_entropy_fill(rules.seeds, sizeof rules.seeds));
    }
    return td_queue_create(name, &rules, wanted->components, wanted->component_count, out_resource);
}

static td_status compare_rules(const char *name, const td_queue_rules *has,
                               const td_queue_rules *wanted) {
    if (strcmp(has->title, wanted->title) != 0) {
        return td_invalid("Shared queue '%s': Expected %s, found %s", name, has->title,
                          wanted->title);
    }
    if (has->capacity != wanted->capacity) {
        return td_invalid("Shared queue '%s' has capacity %" PRId64
                          " but requested capacity was %" PRId64,
                          name, has->capacity, wanted->capacity);
    }
    if (has->min_after_dequeue != wanted->min_after_dequeue) {
        return td_invalid("Shared queue '%s' has min_after_dequeue %" PRId64
                          " but requested min_after_dequeue was %" PRId64,
                          name, has->min_after_dequeue, wanted->min_after_dequeue);
    }
    if (is_seeded(wanted) && memcmp(has->seeds, wanted->seeds, sizeof has->seeds) != 0) {
        return td_invalid("Shared queue '%s' has random seeds (%" PRId64 ", %" PRId64
                          ") but requested seeds are (%" PRId64 ", %" PRId64 ")",
                          name, has->seeds[0], has->seeds[1], wanted->seeds[0], wanted->seeds[1]);
    }
    return TD_OK;
}

/* Whether some shape fits both patterns. */
static bool are_compatible(const td_shape *a, const td_shape *b) {
    bool fits = a->rank == b->rank;
    for (int axis = 0; fits && axis < a->rank; axis++) {
        fits = a->dims[axis] == b->dims[axis] || a->dims[axis] == TD_UNKNOWN_SIZE ||
               b->dims[axis] == TD_UNKNOWN_SIZE;
    }
    return fits;
}

static td_status compare_components(const td_resource *resource, const request *wanted) {
    if (resource->component_count != wanted->component_count) {
        return td_invalid(
            "Shared queue '%s' has component types for %d tensors but %d were requested",
            resource->name, resource->component_count, wanted->component_count);
    }
    for (int i = 0; i < wanted->component_count; i++) {
        const td_component *has = &resource->components[i], *asked = &wanted->components[i];
        if (has->dtype != asked->dtype) {
            return td_invalid(
                "Shared queue '%s' has component types that differ: number %d is %s, not %s",
                resource->name, i, td_dtype_name(has->dtype), td_dtype_name(asked->dtype));
        }
        if (!are_compatible(&has->shape, &asked->shape)) {
            return td_invalid(
                "Shared queue '%s' has component shapes that differ: number %d is %s, not %s",
                resource->name, i, td_shape_text(&has->shape).text,
                td_shape_text(&asked->shape).text);
        }
    }
    return TD_OK;
}

static td_status check_queue(const void *context, const td_resource *resource) {
    const request *wanted = context;
    TD_TRY(compare_rules(resource->name, &((const td_queue *)resource)->rules, &wanted->rules));
    return compare_components(resource, wanted);
}

static td_status open_queue(td_kernel *kernel) {
    const td_attr *attrs = kernel->attrs;
    const queue_kind *kind = kernel->op->data;
    int64_t capacity = attrs[CAPACITY].integer;
    if (capacity < 0 || capacity > TD_QUEUE_UNBOUNDED) {
        capacity = TD_QUEUE_UNBOUNDED;
    }
    request wanted = {kind, {kind->order, kind->title, capacity}};
    TD_TRY(read_components(kernel, &wanted));
    TD_TRY(kind == &shuffling ? read_shuffling(attrs, &wanted.rules) : TD_OK);
    td_resource_recipe recipe = {&td_queue_type, create_queue, &wanted, check_queue};
    return td_state_open(kernel, attrs[CONTAINER].text, attrs[SHARED_NAME].text, &recipe);
}

/* ---- Using ---- */

td_status td_queue_for(const td_kernel *kernel, const td_value *values, int count,
                       td_queue **out_queue) {
    enum { TIMEOUT };
    if (kernel->attrs[TIMEOUT].integer != -1) {
        return td_invalid(
            "Timeout not supported yet: leave timeout_ms at -1, and give the run one");
    }
    TD_TRY(td_state_from(kernel, &td_queue_type, (void *)out_queue));
    const td_resource *queue = &(*out_queue)->resource;
    if (count != queue->component_count) {
        return td_invalid("Signature mismatch: queue \"%s\" has %d components, not %d", queue->name,
                          queue->component_count, count);
    }
    for (int i = 0; i < count; i++) {
        if (values[i].dtype != queue->components[i].dtype) {
            return td_invalid("Signature mismatch: component %d of queue \"%s\" is %s, not %s", i,
                              queue->name, td_dtype_name(queue->components[i].dtype),
                              td_dtype_name(values[i].dtype));
        }
    }
    return TD_OK;
}

static td_status close_run(td_kernel *kernel) {
    enum { CANCEL_PENDING_ENQUEUES };
    td_queue *queue;
    TD_TRY(td_state_from(kernel, &td_queue_type, (void *)&queue));
    return td_queue_close(queue, kernel->waiter, kernel->attrs[CANCEL_PENDING_ENQUEUES].flag);
}

static td_status size_run(td_kernel *kernel) {
    td_queue *queue;
    TD_TRY(td_state_from(kernel, &td_queue_type, (void *)&queue));
    *(int32_t *)td_value_data(&kernel->outputs[0]) = (int32_t)td_queue_size(queue);
    return TD_OK;
}

static td_status is_closed_run(td_kernel *kernel) {
    td_queue *queue;
    TD_TRY(td_state_from(kernel, &td_queue_type, (void *)&queue));
    *(uint8_t *)td_value_data(&kernel->outputs[0]) = td_queue_is_closed(queue);
    return TD_OK;
}

/* ---- Declarations ---- */

#define LATER_ATTRS "capacity: int = -1, " TD_STATE_NAME_ATTRS
#define QUEUE_ATTRS "component_types: list of any, shapes: list of shape = [], " LATER_ATTRS
#define SHUFFLE_ATTRS QUEUE_ATTRS ", min_after_dequeue: int = 0, seed: int = 0, seed2: int = 0"
#define PRIORITY_ATTRS "component_types: list of any = [], shapes: list of shape, " LATER_ATTRS

/* clang-format off */
#define MAKER(name, summary, attrs, kind) \
    {name "V2", summary, NULL, "handle: resource", attrs, TD_OP_STATEFUL, open_queue, \
     .data = &(kind)}, \
    {name, "The older form of " name "V2.", NULL, "handle: ref string", attrs, \
     TD_OP_STATEFUL, open_queue, .data = &(kind)}
#define USER(name, summary, inputs, ...) \
    {name "V2", summary, "handle: resource" inputs, __VA_ARGS__, .cost = td_cost_constant}, \
    {name, "The older form of " name "V2.", "handle: ref string" inputs, __VA_ARGS__, \
     .cost = td_cost_constant}
/* clang-format on */

#define READS (TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT)
#define WAITS (READS | TD_OP_MAY_WAIT)
#define ENQUEUE(amount)                                                                            \
    NULL, "timeout_ms: int = -1, Tcomponents: list of any", WAITS,                                 \
        .run = {td_enqueue_run}, .data = (&(const td_queue_amount){amount})
#define DEQUEUE(amount)                                                                            \
    "components: component_types", "timeout_ms: int = -1, component_types: list of any", WAITS,    \
        td_dequeue_shape, .run = {td_dequeue_run}, .data = (&(const td_queue_amount){amount})

static const td_op ops[] = {
    MAKER("FIFOQueue", "A queue whose elements leave in the order in which they came.", QUEUE_ATTRS,
          fifo),
    MAKER("PaddingFIFOQueue", "A FIFO queue that pads a batch's elements to one shape.",
          QUEUE_ATTRS, padding),
    MAKER("RandomShuffleQueue", "A queue whose elements leave in random order.", SHUFFLE_ATTRS,
          shuffling),
    MAKER("PriorityQueue", "A queue whose element with the least int64 priority leaves first.",
          PRIORITY_ATTRS, priority),
    USER("QueueEnqueue", "Adds an element to a queue, when there is room.",
         ", components: Tcomponents", ENQUEUE(TD_QUEUE_ONE)),
    USER("QueueEnqueueMany", "Adds each row as an element, as room is made.",
         ", components: Tcomponents", ENQUEUE(TD_QUEUE_MANY)),
    USER("QueueDequeue", "Takes an element from a queue, when there is one.", "",
         DEQUEUE(TD_QUEUE_ONE)),
    USER("QueueDequeueMany", "Takes n elements as a batch, when there are that many.",
         ", n: host int32", DEQUEUE(TD_QUEUE_MANY)),
    USER("QueueDequeueUpTo", "Takes n elements as a batch, or the last few of a closed queue.",
         ", n: host int32", DEQUEUE(TD_QUEUE_UP_TO)),
    USER("QueueClose", "Closes a queue to new elements.", "", NULL,
         "cancel_pending_enqueues: bool = false", WAITS, .run = {close_run}),
    USER("QueueSize", "The number of elements in a queue.", "", "size: host int32", NULL, READS,
         .run = {size_run}),
    USER("QueueIsClosed", "Whether a queue is closed.", "", "is_closed: host bool", NULL, READS,
         .run = {is_closed_run}),
};

TD_OP_FAMILY(queue, "Queues", ops);
