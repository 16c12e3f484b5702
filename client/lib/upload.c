#include "client/lib/upload_internal.h"

#include "client/lib/draft.h"
#include "client/lib/parcels.h"
#include "client/lib/tensor.h"
#include "proto/message.h"
#include "proto/string_codec.h"

#include <string.h>

enum {
    /* The daemon buffers a whole frame. Past this, only strings and tiny arrays join its payload.
     */
    PAYLOAD_BUDGET = 16 << 20,
    TINY_ARRAY = 256,
    /* The same for a remote session, whose later calls wait behind the frame. */
    REMOTE_PAYLOAD_BUDGET = 256 << 10,
};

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
    upload->parcel_count = upload->pin_count = 0;
    upload->pins = NULL;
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
    td_parcels_unpin(&upload->exchange.session->connection, upload->pins, upload->pin_count);
    td_exchange_deinit(&upload->exchange);
}

/* ---- Choosing each input's way ---- */

static void describe(item *input, td_dtype dtype, int rank, const int64_t *shape) {
    input->message.dtype = dtype;
    input->message.n_shape = rank;
    input->message.shape = (int64_t *)shape;
}

void td_upload_add_span(td_upload *upload, item *input) {
    td__span__init(&input->span);
    input->span.size = input->size;
    input->message.source_case = TD__INPUT__SOURCE_SPAN;
    input->message.span = &input->span;
    upload->span_count++;
    upload->payload_size += input->size;
}

static bool is_remote(const td_upload *upload) {
    return upload->exchange.session->connection.dialer;
}

static void add_remote_bytes(td_upload *upload, item *input) {
    input->is_parcel =
        input->size > TINY_ARRAY && upload->payload_size + input->size > REMOTE_PAYLOAD_BUDGET;
    if (input->is_parcel) {
        upload->parcel_count++;
    } else {
        td_upload_add_span(upload, input);
    }
}

static td_status add_strings(td_upload *upload, item *input, const td_string *strings,
                             size_t count) {
    input->size = td_strings_encoded_size(strings, count);
    TD_TRY(is_remote(upload) ? TD_OK : td_frame_check(0, input->size));
    uint8_t *encoding = td_scratch_allocate(&upload->exchange.scratch, input->size);
    if (!encoding) {
        return td_out_of_memory();
    }
    td_strings_encode(strings, count, encoding);
    input->data = encoding;
    (is_remote(upload) ? add_remote_bytes : td_upload_add_span)(upload, input);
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
    if (is_remote(upload)) {
        add_remote_bytes(upload, input);
        return TD_OK;
    }
    if (input->size <= (upload->payload_size < PAYLOAD_BUDGET ? TD_LARGEST_SPAN : TINY_ARRAY)) {
        td_upload_add_span(upload, input);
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
    if (is_remote(upload)) {
        void *copy = td_scratch_allocate(&upload->exchange.scratch, array->layout.size);
        TD_TRY(copy ? td_gpu_download(array->gpu, copy, &array->layout, value)
                    : td_out_of_memory());
        return add_elements(upload, input, &array->layout, copy);
    }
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
    if (!pin->lease && draft->contents->layout.size) {
        input->message.device = draft->device;
    }
    if (pin->lease != upload->exchange.session->connection.lease) {
        return add_contents(upload, input);
    }
    describe_contents(input);
    refer_to_draft(input, pin->number);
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

static td_status gather_spans(td_upload *upload) {
    struct iovec *part = td_exchange_add_payload(&upload->exchange, upload->span_count);
    if (!part) {
        return td_out_of_memory();
    }
    size_t offset = 0;
    TD_LIST_EACH (link, &upload->items) {
        item *input = TD_CONTAINER(link, item, link);
        if (input->message.source_case == TD__INPUT__SOURCE_SPAN) {
            input->span.offset = offset;
            offset += input->size;
            *part++ = (struct iovec){(void *)input->data, input->size};
        }
    }
    return TD_OK;
}

td_status td_upload_send(td_upload *upload, const Td__Request *request) {
    if (upload->region_count) {
        TD_TRY(td_upload_fill_regions(upload));
    }
    if (upload->parcel_count) {
        TD_TRY(td_upload_fill_parcels(upload, request));
    }
    if (upload->span_count) {
        TD_TRY(gather_spans(upload));
    }
    return td_exchange_send(&upload->exchange, request);
}
