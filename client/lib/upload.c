#include "client/lib/upload.h"

#include "client/lib/draft.h"
#include "client/lib/tensor.h"
#include "proto/message.h"
#include "proto/string_codec.h"

#include <stdlib.h>
#include <string.h>

enum {
    /* The daemon buffers a whole frame. Past this, only strings and tiny arrays join its payload.
     */
    PAYLOAD_BUDGET = 16 << 20,
    TINY_ARRAY = 256,
    /* Allocate calls that are sent before the first is awaited. */
    ALLOCATIONS_AHEAD = 32,
};

typedef struct device_array {
    td_input value;
    td_layout layout;
    uint8_t gpu[TD_UUID_SIZE];
    bool goes_through_host;
} device_array;

typedef struct item {
    td_list link;
    Td__Input message;
    Td__Span span;
    const void *data; /* of a span, or for a region */
    size_t size;
    td_pin *region; /* for a copy of `data`, or of `on_gpu` */
    device_array *on_gpu;
    /* Unpins and another session's releases could overtake the request, so these are kept until
     * its reply. An abandoned request lets go of them sooner, and at worst fails. */
    td_contents *contents;
    td_tensor *tensor;
} item;

td_input td_input_array(td_dtype dtype, int rank, const int64_t *shape, const void *data) {
    return (td_input){TD_INPUT_ARRAY, dtype, rank, shape, data};
}

td_input td_input_scalar(td_dtype dtype, const void *data) {
    return td_input_array(dtype, 0, NULL, data);
}

td_input td_input_device_array(td_dtype dtype, int rank, const int64_t *shape,
                               const int64_t *strides, const void *data, void *stream) {
    return (td_input){TD_INPUT_DEVICE_ARRAY, dtype, rank, shape, data, strides, stream};
}

td_input td_input_tensor(const td_tensor *tensor) {
    return (td_input){TD_INPUT_TENSOR, .source = tensor};
}

td_input td_input_handle(const char *handle) {
    return (td_input){TD_INPUT_HANDLE, .source = handle};
}

td_input td_input_draft(td_draft *draft) {
    return (td_input){TD_INPUT_DRAFT, .source = draft};
}

td_status td_input_layout(td_input array, td_layout *out_layout) {
    TD_TRY(td_layout_init(out_layout, array.dtype, array.rank, array.shape));
    if (out_layout->count && !array.source) {
        return td_invalid("the data of an array of shape %s is NULL",
                          td_shape_text(&out_layout->shape).text);
    }
    return TD_OK;
}

td_status td_input_describe(td_session *session, td_input value, td_layout *out_layout) {
    if (value.kind == TD_INPUT_HANDLE) {
        td_tensor *tensor;
        TD_TRY(td_get_session_tensor(session, value.source, &tensor));
        *out_layout = tensor->layout;
        td_tensor_release(tensor);
    } else if (value.kind == TD_INPUT_TENSOR && value.source) {
        *out_layout = ((const td_tensor *)value.source)->layout;
    } else if (value.kind == TD_INPUT_DRAFT && value.source) {
        *out_layout = ((const td_draft *)value.source)->contents->layout;
    } else {
        return td_input_layout(value, out_layout);
    }
    return TD_OK;
}

void td_input_spend(td_input value) {
    td_draft *draft = value.kind == TD_INPUT_DRAFT ? (td_draft *)value.source : NULL;
    if (draft && !draft->is_committed) {
        td_status ignored = td_draft_commit(draft);
        (void)ignored;
    }
}

void td_upload_init(td_upload *upload, td_session *session) {
    td_exchange_init(&upload->exchange, session);
    td_list_init(&upload->items);
    upload->span_count = upload->region_count = upload->payload_size = 0;
    upload->is_for_host = false;
}

void td_upload_set_device(td_upload *upload, const char *device) {
    upload->is_for_host = device && strcasestr(device, "cpu");
}

void td_upload_deinit(td_upload *upload) {
    td_exchange_settle(&upload->exchange);
    TD_LIST_EACH (link, &upload->items) {
        item *input = TD_CONTAINER(link, item, link);
        if (input->region) {
            td_pin_deinit(input->region);
        }
        td_contents_release(input->contents);
        td_tensor_release(input->tensor);
    }
    td_exchange_deinit(&upload->exchange);
}

/* ---- Choosing each input's way ---- */

static void describe(item *input, td_dtype dtype, int rank, const int64_t *shape) {
    input->message.dtype = dtype;
    input->message.n_shape = rank;
    input->message.shape = (int64_t *)shape;
}

static void add_span(td_upload *upload, item *input) {
    td__span__init(&input->span);
    input->span.offset = upload->payload_size;
    input->span.size = input->size;
    input->message.source_case = TD__INPUT__SOURCE_SPAN;
    input->message.span = &input->span;
    upload->span_count++;
    upload->payload_size += input->size;
}

static td_status add_strings(td_upload *upload, item *input, const td_string *strings,
                             size_t count) {
    input->size = td_strings_encoded_size(strings, count);
    TD_TRY(td_frame_check(0, input->size));
    uint8_t *encoding = td_scratch_allocate(&upload->exchange.scratch, input->size);
    if (!encoding) {
        return td_out_of_memory();
    }
    td_strings_encode(strings, count, encoding);
    input->data = encoding;
    add_span(upload, input);
    return TD_OK;
}

static td_status add_region(td_upload *upload, item *input) {
    input->region = td_scratch_array(&upload->exchange.scratch, 1, sizeof *input->region);
    upload->region_count++;
    return input->region ? TD_OK : td_out_of_memory();
}

static td_status add_elements(td_upload *upload, item *input, const td_layout *layout,
                              const void *data) {
    if (layout->dtype == TD_STRING) {
        return add_strings(upload, input, data, layout->count);
    }
    input->data = data;
    input->size = layout->size;
    if (upload->exchange.session->connection.dialer ||
        input->size <= (upload->payload_size < PAYLOAD_BUDGET ? TD_LARGEST_SPAN : TINY_ARRAY)) {
        add_span(upload, input);
        return TD_OK;
    }
    return add_region(upload, input);
}

static td_status add_array(td_upload *upload, item *input, td_input array) {
    td_layout layout;
    TD_TRY(td_input_layout(array, &layout));
    describe(input, array.dtype, array.rank, array.shape);
    return add_elements(upload, input, &layout, array.source);
}

static td_status add_device_array(td_upload *upload, item *input, td_input value) {
    device_array *array = td_scratch_allocate(&upload->exchange.scratch, sizeof *array);
    TD_TRY(array ? td_input_layout(value, &array->layout) : td_out_of_memory());
    if (value.dtype == TD_STRING) {
        return td_invalid("an array on a GPU cannot hold strings");
    }
    if (array->layout.count == 0) {
        return add_array(upload, input, value); /* it has no address to tell its GPU by */
    }
    TD_TRY(td_gpu_identify(value.source, array->gpu));
    describe(input, value.dtype, value.rank, value.shape);
    array->value = value;
    array->goes_through_host = upload->is_for_host;
    input->on_gpu = array;
    input->size = array->layout.size;
    return add_region(upload, input);
}

static void describe_contents(item *input) {
    const td_layout *layout = &input->contents->layout;
    describe(input, layout->dtype, layout->shape.rank, layout->shape.dims);
}

static td_status add_contents(td_upload *upload, item *input) {
    const td_layout *layout = &input->contents->layout;
    const void *data = input->contents->data;
    if (td_pin_gpu(&input->contents->pin) >= 0) {
        return add_device_array(upload, input,
                                td_input_device_array(layout->dtype, layout->shape.rank,
                                                      layout->shape.dims, NULL, data, NULL));
    }
    describe_contents(input);
    return add_elements(upload, input, layout, data);
}

static td_status add_handle(item *input, const char *handle) {
    input->message.source_case = TD__INPUT__SOURCE_HANDLE;
    input->message.handle = (char *)handle;
    return td_text_require(handle, "handle");
}

/* Whether another session's handle is good here. If that session has ended, so may the handle. */
static bool shares_handle(td_session *session, const td_tensor *tensor) {
    td_connection *holder = &tensor->session->connection;
    return tensor->session->daemon_id == session->daemon_id &&
           (!tensor->contents || td_connection_is_open(holder));
}

static td_status add_tensor(td_upload *upload, item *input, const td_tensor *tensor) {
    td_session *session = upload->exchange.session;
    if (!tensor) {
        return td_invalid("the tensor is NULL");
    }
    if (tensor->session == session) {
        return add_handle(input, tensor->handle);
    }
    if (tensor->session && shares_handle(session, tensor)) {
        input->tensor = td_tensor_retain((td_tensor *)tensor);
        return add_handle(input, tensor->handle);
    }
    td_contents *contents;
    TD_TRY(td_tensor_contents(tensor, &contents));
    input->contents = contents;
    return add_contents(upload, input);
}

static void refer_to_pin(item *input, const td_pin *pin) {
    input->message.source_case = TD__INPUT__SOURCE_DRAFT;
    input->message.draft = pin->number;
}

static td_status add_draft(td_upload *upload, item *input, td_draft *draft) {
    if (!draft) {
        return td_invalid("the draft is NULL");
    }
    TD_TRY(td_draft_commit(draft));
    const td_pin *pin = &draft->contents->pin;
    if (pin->lease && pin->number == 0) {
        return td_fail(TD_FAILED_PRECONDITION, "the draft belongs to the parent process");
    }
    input->contents = td_contents_retain(draft->contents);
    if (pin->lease != upload->exchange.session->connection.lease) {
        return add_contents(upload, input);
    }
    describe_contents(input);
    refer_to_pin(input, pin);
    return TD_OK;
}

td_status td_upload_add(td_upload *upload, td_input value, Td__Input **out_message) {
    item *input = td_scratch_array(&upload->exchange.scratch, 1, sizeof *input);
    if (!input) {
        return td_out_of_memory();
    }
    td__input__init(&input->message);
    td_list_append(&upload->items, &input->link);
    *out_message = &input->message;
    switch (value.kind) {
    case TD_INPUT_ARRAY:
        return add_array(upload, input, value);
    case TD_INPUT_DEVICE_ARRAY:
        return add_device_array(upload, input, value);
    case TD_INPUT_TENSOR:
        return add_tensor(upload, input, value.source);
    case TD_INPUT_HANDLE:
        return add_handle(input, value.source);
    case TD_INPUT_DRAFT:
        return add_draft(upload, input, (td_draft *)value.source);
    default:
        return td_invalid("the value was not made by a td_input function");
    }
}

td_status td_upload_add_named(td_upload *upload, const char *name, td_input value,
                              Td__NamedInput **out_message) {
    Td__NamedInput *message =
        td_message_create(&td__named_input__descriptor, &upload->exchange.scratch);
    if (!message) {
        return td_out_of_memory();
    }
    message->name = (char *)name;
    *out_message = message;
    return td_upload_add(upload, value, &message->input);
}

/* ---- Sending ---- */

typedef struct allocation {
    td_exchange exchange;
    item *input;
} allocation;

static bool stays_on_gpu(const item *input) {
    return input->on_gpu && !input->on_gpu->goes_through_host;
}

static td_status request_region(allocation *call) {
    const item *input = call->input;
    return td_region_request(&call->exchange, input->size, NULL,
                             stays_on_gpu(input) ? input->on_gpu->gpu : NULL);
}

static td_status receive_region(allocation *call) {
    item *input = call->input;
    td_status status = td_region_receive(&call->exchange, input->size, TD_GPU_FILL, input->region);
    if (status != TD_FAILED_PRECONDITION || !stays_on_gpu(input)) {
        return status;
    }
    input->on_gpu->goes_through_host = true; /* the daemon does not have that GPU */
    td_session *session = call->exchange.session;
    td_exchange_deinit(&call->exchange);
    td_exchange_init(&call->exchange, session);
    TD_TRY(request_region(call));
    return td_region_receive(&call->exchange, input->size, TD_GPU_FILL, input->region);
}

static td_status download(td_pin *region, const device_array *array) {
    TD_TRY(td_pin_open(region));
    td_range_populate(&region->range, region->writable);
    return td_gpu_download(array->gpu, region->writable, &array->layout, array->value);
}

static td_status fill_region(allocation *call) {
    item *input = call->input;
    TD_TRY(receive_region(call));
    refer_to_pin(input, input->region);
    if ((td_pin_gpu(input->region) >= 0) != stays_on_gpu(input)) {
        return td_fail(TD_INTERNAL, "the daemon reserved memory on the wrong device");
    }
    const device_array *array = input->on_gpu;
    if (!array) {
        return td_range_fill(&input->region->range, input->data);
    }
    return array->goes_through_host
               ? download(input->region, array)
               : td_gpu_range_fill(&input->region->on_gpu, &array->layout, array->value);
}

/* Fills the next few regions from `*link` on, and moves that past them. */
static td_status fill_some_regions(td_upload *upload, allocation *calls, td_list **link) {
    td_status status = TD_OK;
    size_t count = 0;
    for (; status == TD_OK && count < ALLOCATIONS_AHEAD && *link != &upload->items;
         *link = (*link)->next) {
        item *input = TD_CONTAINER(*link, item, link);
        if (input->region) {
            allocation *call = &calls[count++];
            call->input = input;
            td_exchange_init(&call->exchange, upload->exchange.session);
            status = request_region(call);
        }
    }
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = fill_region(&calls[i]);
        }
        if (status == TD_CANCELLED) {
            td_exchange_abandon(&calls[i].exchange);
        }
        td_exchange_deinit(&calls[i].exchange);
    }
    return status;
}

static td_status fill_regions(td_upload *upload) {
    size_t most =
        upload->region_count < ALLOCATIONS_AHEAD ? upload->region_count : ALLOCATIONS_AHEAD;
    allocation *calls = malloc(most * sizeof *calls);
    td_status status = calls ? TD_OK : td_out_of_memory();
    for (td_list *link = upload->items.next; status == TD_OK && link != &upload->items;) {
        status = fill_some_regions(upload, calls, &link);
    }
    free(calls);
    return status;
}

/* Only now, so that the GPU copies one array while the next is reserved. */
static td_status finish_device_copies(td_upload *upload) {
    TD_LIST_EACH (link, &upload->items) {
        const item *input = TD_CONTAINER(link, item, link);
        TD_TRY(stays_on_gpu(input) ? td_pin_seal(input->region) : TD_OK);
    }
    return TD_OK;
}

static td_status gather_spans(td_upload *upload) {
    struct iovec *part = td_exchange_add_payload(&upload->exchange, upload->span_count);
    if (!part) {
        return td_out_of_memory();
    }
    TD_LIST_EACH (link, &upload->items) {
        const item *input = TD_CONTAINER(link, item, link);
        if (input->message.source_case == TD__INPUT__SOURCE_SPAN) {
            *part++ = (struct iovec){(void *)input->data, input->size};
        }
    }
    return TD_OK;
}

td_status td_upload_send(td_upload *upload, const Td__Request *request) {
    if (upload->region_count) {
        TD_TRY(fill_regions(upload));
        TD_TRY(finish_device_copies(upload));
    }
    if (upload->span_count) {
        TD_TRY(gather_spans(upload));
    }
    return td_exchange_send(&upload->exchange, request);
}
