/* The ops that go through datasets. */
#include "kernels/data/iterator.h"

#include "kernels/data/drain.h"
#include "kernels/ops/families.h"
#include "kernels/ops/optional.h"
#include "kernels/ops/state.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DTYPES, SHAPES, CONTAINER, SHARED_NAME, FACTORY };
enum { REDUCER = 2, CAPTURED_DTYPES };

/* What a run is charged for a pull on the loop thread, which may take up to twice that. */
enum { PULL_NANOSECONDS = 8 * 1000 };

#define STRING_HANDLE_PREFIX "iterator;"

static td_status iterator_shape(td_kernel *kernel) {
    return td_state_open(kernel, kernel->attrs[CONTAINER].text, kernel->attrs[SHARED_NAME].text,
                         &(td_resource_recipe){&td_iterator_type, td_iterator_create});
}

static td_status anonymous_shape(td_kernel *kernel) {
    return td_iterator_create(NULL, "", &kernel->outputs[0].resource);
}

static td_status start(const td_kernel *kernel, td_resource *iterator, const td_value *value,
                       bool replaces) {
    td_dataset *dataset;
    TD_TRY(td_dataset_from(value, &dataset));
    return td_iterator_start((td_iterator *)iterator, dataset, kernel->scope, replaces);
}

static td_status make_run(td_kernel *kernel) {
    const td_value *handle = &kernel->inputs[1];
    if (handle->resource->type != &td_iterator_type) {
        return td_invalid("input 1 must be an iterator");
    }
    return start(kernel, handle->resource, &kernel->inputs[0], true);
}

/* Only the first run has anything left for the kernel. */
static td_status one_shot_shape(td_kernel *kernel) {
    TD_TRY(iterator_shape(kernel));
    if (!td_iterator_has_dataset((td_iterator *)*kernel->resource)) {
        td_value_deinit(&kernel->outputs[0]);
        kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}

static td_status one_shot_run(td_kernel *kernel) {
    td_function *factory = kernel->attrs[FACTORY].function;
    if (factory->result_count != 1) {
        return td_invalid("function \"%s\" must return one dataset", factory->name);
    }
    td_value dataset = {0};
    TD_TRY(td_function_call(factory, kernel->scope, kernel->cancel, NULL, 0, &dataset));
    td_status status = start(kernel, *kernel->resource, &dataset, false);
    td_value_deinit(&dataset);
    kernel->outputs[0] = td_resource_value(*kernel->resource, false);
    return status;
}

/* Takes the element, which is checked against the attributes. */
static td_status output_element(td_kernel *kernel, td_buffer *element) {
    td_status status = td_element_check(element, &kernel->attrs[DTYPES], &kernel->attrs[SHAPES]);
    for (int i = 0; status == TD_OK && i < kernel->output_count; i++) {
        kernel->outputs[i] = td_value_take(&td_element_values(element)[i]);
    }
    td_element_destroy(element);
    return status;
}

static td_status pull(td_kernel *kernel, td_buffer **out_element) {
    td_iterator *iterator;
    TD_TRY(td_state_from(kernel, &td_iterator_type, &iterator));
    td_effort effort = {kernel->cancel, kernel->scope->may_block, 2 * PULL_NANOSECONDS,
                        kernel->scope->call_depth};
    return td_iterator_next(iterator, kernel->waiter, &effort, out_element);
}

static td_status get_next_run(td_kernel *kernel) {
    td_buffer *element;
    TD_TRY(pull(kernel, &element));
    return element ? output_element(kernel, element) : td_fail(TD_OUT_OF_RANGE, "End of sequence");
}

static td_status get_optional_run(td_kernel *kernel) {
    td_buffer *element;
    TD_TRY(pull(kernel, &element));
    if (!element) {
        return td_optional_output(kernel, NULL, 0);
    }
    td_values values = td_element_view(element);
    td_status status = td_element_check(element, &kernel->attrs[DTYPES], &kernel->attrs[SHAPES]);
    if (status == TD_OK) {
        status = td_optional_output(kernel, values.items, values.count);
    }
    td_element_destroy(element);
    return status;
}

static double pull_cost(const td_kernel *kernel) {
    (void)kernel;
    return PULL_NANOSECONDS;
}

/* "iterator;SERIAL;NAME". The serial tells it from another session's iterator of the same name. */
static td_status to_string_run(td_kernel *kernel) {
    td_resource *iterator;
    TD_TRY(td_state_from(kernel, &td_iterator_type, &iterator));
    if (td_is_anonymous_iterator(iterator)) {
        return td_invalid("an anonymous iterator has no string handle");
    }
    size_t room = sizeof STRING_HANDLE_PREFIX "18446744073709551615;" + strlen(iterator->name);
    char *text = td_scratch_allocate(&kernel->scratch, room);
    if (!text) {
        return td_out_of_memory();
    }
    int size = snprintf(text, room, STRING_HANDLE_PREFIX "%" PRIu64 ";%s", iterator->serial,
                        iterator->name);
    *(td_string *)td_value_data(&kernel->outputs[0]) = (td_string){text, size};
    return TD_OK;
}

static td_status refuse_to_create(const void *context, const char *name,
                                  td_resource **out_resource) {
    (void)context, (void)name, (void)out_resource;
    return TD_NOT_FOUND;
}

static td_status check_serial(const void *serial, const td_resource *resource) {
    return resource->serial == *(const uint64_t *)serial ? TD_OK : TD_NOT_FOUND;
}

static td_status from_string_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "string_handle", 0));
    const td_string *handle = td_value_data(&kernel->inputs[0]);
    char text[TD_MAX_NAME_SIZE + 64], *name = text;
    snprintf(text, sizeof text, "%.*s", (int)(handle->size < sizeof text ? handle->size : 0),
             handle->size ? handle->data : "");
    size_t skipped = strlen(STRING_HANDLE_PREFIX);
    uint64_t serial =
        strncmp(text, STRING_HANDLE_PREFIX, skipped) == 0 ? strtoull(text + skipped, &name, 10) : 0;
    if (serial == 0 || *name++ != ';') {
        return td_invalid("\"%s\" is not the string handle of an iterator", text);
    }
    const td_scope *scope = kernel->scope;
    td_resource_recipe recipe = {&td_iterator_type, refuse_to_create, &serial, check_serial};
    td_resource **found = &kernel->outputs[0].resource;
    if (td_store_open_resource(scope->store, scope->private_names, name, &recipe, found) == TD_OK ||
        td_store_open_resource(scope->store, NULL, name, &recipe, found) == TD_OK) {
        return TD_OK;
    }
    return td_fail(TD_NOT_FOUND, "iterator \"%s\" was deleted, or is private to another session",
                   name);
}

static td_status take_only(td_drain *drain, td_buffer **out_element) {
    td_buffer *extra;
    TD_TRY(td_drain_next(drain, out_element));
    if (!*out_element) {
        return td_invalid("the dataset is empty");
    }
    TD_TRY(td_drain_next(drain, &extra));
    td_status status = extra ? td_invalid("the dataset has more than one element") : TD_OK;
    td_element_clear(&extra);
    return status;
}

static td_status reduce(td_kernel *kernel, td_drain *drain, td_buffer **state) {
    td_memory *memory = kernel->device->host_memory;
    int captured_count = (int)kernel->attrs[CAPTURED_DTYPES].list.count;
    td_values initial = {kernel->inputs + 1, kernel->input_count - 1 - captured_count};
    td_closure reducer = {kernel->attrs[REDUCER].function,
                          {initial.items + initial.count, captured_count}};
    TD_TRY(td_element_of(memory, initial, state));
    for (;;) {
        td_buffer *element, *next;
        TD_TRY(td_drain_next(drain, &element));
        if (!element) {
            return TD_OK;
        }
        td_status status =
            td_element_call(&reducer, kernel->scope, kernel->cancel, memory,
                            td_element_view(*state), td_element_view(element), &next);
        td_element_destroy(element);
        TD_TRY(status);
        td_element_destroy(*state);
        *state = next;
    }
}

/* `data` is not NULL for the op that reduces. */
static td_status drain_run(td_kernel *kernel) {
    td_drain drain;
    td_buffer *result = NULL;
    td_status status = td_drain_init(&drain, &kernel->inputs[0], kernel->scope, kernel->cancel);
    if (status == TD_OK) {
        status = kernel->op->data ? reduce(kernel, &drain, &result) : take_only(&drain, &result);
    }
    td_drain_deinit(&drain);
    TD_TRY(td_element_deliver(status, result, &result));
    return output_element(kernel, result);
}

#define ELEMENT_ATTRS "output_types: list of type, output_shapes: list of shape"
#define COMPONENTS "components: output_types"
#define PULLER(name, summary, outputs, kernel)                                                     \
    {                                                                                              \
        name, summary, "iterator: resource", outputs, ELEMENT_ATTRS,                               \
            TD_OP_STATEFUL | TD_OP_MAY_WAIT, td_shape_left_to_kernel, {kernel}, pull_cost          \
    }

static const td_op ops[] = {
    {"IteratorV2", "An iterator, which has no dataset until MakeIterator gives it one.", NULL,
     "handle: resource", ELEMENT_ATTRS ", container: string, shared_name: string", TD_OP_STATEFUL,
     iterator_shape},
    {"OneShotIterator", "An iterator that gets its dataset from a function, on its first run.",
     NULL, "handle: resource", ELEMENT_ATTRS ", " TD_STATE_NAME_ATTRS ", dataset_factory: function",
     TD_OP_STATEFUL, one_shot_shape, .run = {one_shot_run}, td_cost_blocking},
    {"AnonymousIteratorV3", "A new iterator on each run, which lasts as long as its edges.", NULL,
     "handle: resource", NULL, TD_OP_STATEFUL, anonymous_shape},
    {"MakeIterator", "Puts an iterator at the start of a dataset.",
     "dataset: resource, iterator: resource", .flags = TD_OP_STATEFUL, .run = {make_run},
     td_cost_blocking},
    PULLER("IteratorGetNext", "The next element. At the end it fails with OutOfRange.", COMPONENTS,
           get_next_run),
    PULLER("IteratorGetNextSync", "The same as IteratorGetNext.", COMPONENTS, get_next_run),
    PULLER("IteratorGetNextAsOptional",
           "The next element, or at the end an optional with no value.", "optional: resource",
           get_optional_run),
    {"IteratorToStringHandle", "A string that can be fed to choose this iterator.",
     "resource_handle: resource", "string_handle: string", NULL, TD_OP_STATEFUL,
     .run = {to_string_run}},
    {"IteratorFromStringHandleV2", "The iterator that a string handle stands for.",
     "string_handle: string", "resource_handle: resource", NULL, TD_OP_STATEFUL, from_string_shape},
    {"DatasetToSingleElement", "The element of a dataset that has just one.", "dataset: resource",
     COMPONENTS, ELEMENT_ATTRS, TD_OP_STATEFUL, td_shape_left_to_kernel, .run = {drain_run},
     td_cost_blocking},
    {"ReduceDataset", "Folds every element into a state, with a function.",
     "input_dataset: resource, initial_state: Tstate, other_arguments: Targuments", COMPONENTS,
     ELEMENT_ATTRS ", f: function, Targuments: list of type, Tstate: list of type", TD_OP_STATEFUL,
     td_shape_left_to_kernel, .run = {drain_run}, td_cost_blocking, .data = "reduce"},
};

TD_OP_FAMILY(iterator, "Iterators", ops);
