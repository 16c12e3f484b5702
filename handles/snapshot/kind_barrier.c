#include "handles/barrier.h"
#include "handles/snapshot/object.h"

#include <stdlib.h>

/* It has references to the buffers of its key and its parts. */
typedef struct saved_tuple {
    int64_t index;
    uint64_t serial;
    td_buffer *key_buffer;
    td_string key;
    td_tuple_part *parts;
} saved_tuple;

typedef struct barrier_details {
    td_barrier_phase phase;
    int64_t next_index;
    uint64_t next_serial;
    int width;
    int64_t count;
    td_tuple_part *free_parts; /* they follow the tuples */
    saved_tuple tuples[];
} barrier_details;

static uint64_t revision(td_resource *resource) {
    return td_barrier_revision((td_barrier *)resource);
}

static void share_tuple(void *context, const td_tuple *tuple) {
    barrier_details *details = context;
    details->tuples[details->count++] =
        (saved_tuple){tuple->index, tuple->serial, td_buffer_retain(tuple->key_buffer), tuple->key,
                      details->free_parts};
    for (int i = 0; i < details->width; i++) {
        *details->free_parts++ = tuple->parts[i];
        if (tuple->parts[i].buffer) {
            td_buffer_retain(tuple->parts[i].buffer);
        }
    }
}

static td_status share_contents(td_object *object, const td_barrier_contents *contents) {
    int width = object->resource->component_count;
    size_t count = (size_t)(contents->tuples.ready_count + contents->tuples.incomplete_count);
    size_t tuple_size = sizeof(saved_tuple) + width * sizeof(td_tuple_part);
    TD_TRY(td_object_allocate(object, 0, sizeof(barrier_details) + count * tuple_size));
    barrier_details *details = object->details;
    *details = (barrier_details){contents->phase, contents->next_index, contents->next_serial,
                                 width, .free_parts = (td_tuple_part *)(details->tuples + count)};
    td_tuples_visit(&contents->tuples, share_tuple, details);
    return TD_OK;
}

static td_status capture(td_object *object, td_memory *staging) {
    (void)staging;
    td_barrier *barrier = (td_barrier *)object->resource;
    td_barrier_contents contents;
    TD_TRY(td_barrier_check_out(barrier, true, &contents));
    td_status status = share_contents(object, &contents);
    td_barrier_check_in(barrier, &contents);
    return status;
}

static void release(td_object *object) {
    const barrier_details *details = object->details;
    for (int64_t i = 0; i < details->count; i++) {
        td_buffer_release(details->tuples[i].key_buffer);
        for (int part = 0; part < details->width; part++) {
            td_buffer_release(details->tuples[i].parts[part].buffer);
        }
    }
}

static const td_component key_type = {TD_STRING};

static void encode(td_object *object, td_encoder *body) {
    const barrier_details *details = object->details;
    td_encode_components(body, object->resource);
    td_encode_byte(body, details->phase);
    td_encode_number(body, details->next_index);
    td_encode_number(body, (int64_t)details->next_serial);
    td_encode_number(body, details->count);
    for (const saved_tuple *tuple = details->tuples; tuple < details->tuples + details->count;
         tuple++) {
        td_encode_elements(body, &key_type, tuple->key_buffer->memory, &tuple->key);
        td_encode_number(body, tuple->index);
        td_encode_number(body, (int64_t)tuple->serial);
        for (int i = 0; i < details->width; i++) {
            const td_tuple_part *part = &tuple->parts[i];
            td_encode_byte(body, part->buffer != NULL);
            if (part->buffer) {
                td_encode_elements(body, &object->resource->components[i], part->buffer->memory,
                                   part->data);
            }
        }
    }
}

static td_status create(td_decoder *body, const char *name, td_resource **out_resource) {
    td_component *components;
    int count = 0;
    td_status status = td_decode_components(body, &components, &count);
    for (int i = 0; status == TD_OK && i < count; i++) {
        if (!td_shape_is_a_row(&components[i].shape)) {
            status =
                td_damaged("a component cannot be %s", td_shape_text(&components[i].shape).text);
        }
    }
    if (status == TD_OK) {
        status =
            td_barrier_create(name, components, count, body->reading->site->host, out_resource);
    }
    free(components);
    return status;
}

static td_status fill_tuple(td_decoder *body, const td_component *components,
                            const td_barrier_contents *contents, td_tuple *tuple) {
    int64_t serial;
    TD_TRY(td_decode_number(body, INT64_MIN, contents->next_index, &tuple->index));
    TD_TRY(td_decode_number(body, 0, (int64_t)contents->next_serial, &serial));
    tuple->serial = (uint64_t)serial;
    for (int i = 0; i < tuple->part_count; i++) {
        bool is_present;
        TD_TRY(td_decode_flag(body, &is_present));
        if (is_present) {
            td_value value;
            TD_TRY(td_decode_tensor(body, &components[i], TD_NEEDS_HOST, &value));
            tuple->parts[i] = (td_tuple_part){value.buffer, td_value_data(&value)};
            tuple->bytes += value.buffer->size;
            tuple->missing_count--;
        }
    }
    return tuple->missing_count < tuple->part_count ? TD_OK : td_damaged("an element has no parts");
}

/* Takes the tuple, if it succeeds. */
static td_status place_tuple(td_barrier_contents *contents, td_memory *memory, td_tuple *tuple) {
    if (tuple->missing_count == 0) {
        td_tuples_push_ready(&contents->tuples, tuple);
    } else {
        TD_TRY(td_tuples_reserve(&contents->tuples, memory, 1));
        if (td_tuples_find(&contents->tuples, tuple->key)) {
            return td_damaged("an incomplete key is there twice");
        }
        td_tuples_add(&contents->tuples, tuple);
    }
    contents->bytes += tuple->bytes;
    return TD_OK;
}

static td_status decode_tuple(td_decoder *body, const td_resource *barrier,
                              td_barrier_contents *contents) {
    td_memory *memory = body->reading->site->host;
    td_value key;
    td_tuple *tuple;
    TD_TRY(td_decode_tensor(body, &key_type, TD_NEEDS_HOST, &key));
    td_status status = td_tuple_create(memory, barrier->component_count, key.buffer,
                                       *(td_string *)td_value_data(&key), &tuple);
    td_value_deinit(&key);
    TD_TRY(status);
    status = fill_tuple(body, barrier->components, contents, tuple);
    status = status == TD_OK ? place_tuple(contents, memory, tuple) : status;
    if (status != TD_OK) {
        td_tuple_destroy(tuple);
    }
    return status;
}

static td_status decode_contents(td_decoder *body, const td_resource *barrier,
                                 td_barrier_contents *contents) {
    uint8_t phase;
    int64_t next_serial, count;
    TD_TRY(td_decode_byte(body, TD_BARRIER_CANCELLED, &phase));
    TD_TRY(td_decode_number(body, INT64_MIN, 0, &contents->next_index));
    TD_TRY(td_decode_number(body, 0, INT64_MAX, &next_serial));
    TD_TRY(td_decode_count(body, &count));
    contents->phase = phase;
    contents->next_serial = (uint64_t)next_serial;
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(decode_tuple(body, barrier, contents));
    }
    return TD_OK;
}

static td_status decode(td_decoder *body, const char *name, td_resource **out_resource) {
    TD_TRY(create(body, name, out_resource));
    td_barrier *barrier = (td_barrier *)*out_resource;
    td_barrier_contents contents;
    TD_TRY(td_barrier_check_out(barrier, true, &contents));
    td_status status = decode_contents(body, *out_resource, &contents);
    td_barrier_check_in(barrier, &contents);
    return status;
}

const td_kind td_barrier_kind = {TD_RECORD_BARRIER, encode, &td_barrier_type, revision, capture,
                                 release,           decode};
