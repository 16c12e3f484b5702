/* Elements are stored as they lie in the ring, so a heap stays one, and a shuffle goes on as it
 * would have. */
#include "handles/snapshot/object.h"

#include <stdlib.h>

enum { MAX_TITLE = 32 };
enum { PREFETCHED_ELEMENTS = 16 }; /* enough to cover a miss */

typedef struct queue_details {
    uint64_t draws;
    bool is_closed;
    int64_t count;
    td_buffer *elements[];
} queue_details;

static uint64_t revision(td_resource *resource) {
    return ((td_queue *)resource)->revision;
}

static td_status share_contents(void *context, const td_queue_contents *contents, bool is_closed) {
    td_object *object = context;
    const td_ring *ring = &contents->ring;
    TD_TRY(td_object_allocate(object, 0,
                              sizeof(queue_details) + (size_t)ring->count * sizeof(td_buffer *)));
    queue_details *details = object->details;
    *details = (queue_details){contents->draws, is_closed, ring->count};
    for (int64_t i = 0; i < ring->count; i++) {
        if (i + PREFETCHED_ELEMENTS < ring->count) {
            __builtin_prefetch(td_ring_at(ring, i + PREFETCHED_ELEMENTS), true);
        }
        details->elements[i] = td_buffer_retain(td_ring_at(ring, i));
    }
    return TD_OK;
}

static void release(td_object *object) {
    const queue_details *details = object->details;
    for (int64_t i = 0; i < details->count; i++) {
        td_element_destroy(details->elements[i]);
    }
}

static td_status capture(td_object *object, td_memory *staging) {
    (void)staging;
    return td_queue_inspect((td_queue *)object->resource, share_contents, object);
}

static void encode(td_object *object, td_encoder *body) {
    const td_queue_rules *rules = &((td_queue *)object->resource)->rules;
    const queue_details *details = object->details;
    td_encode_text(body, rules->title);
    td_encode_number(body, rules->capacity);
    td_encode_number(body, rules->min_after_dequeue);
    td_encode_number(body, rules->seeds[0]);
    td_encode_number(body, rules->seeds[1]);
    td_encode_byte(body, rules->has_shapes);
    td_encode_components(body, object->resource);
    td_encode_number(body, (int64_t)details->draws);
    td_encode_byte(body, details->is_closed);
    td_encode_number(body, details->count);
    for (int64_t i = 0; i < details->count; i++) {
        for (int component = 0; component < object->resource->component_count; component++) {
            td_encode_tensor(body, &td_element_values(details->elements[i])[component]);
        }
    }
}

static td_status decode_rules(td_decoder *body, char *out_title, td_queue_rules *out_rules) {
    TD_TRY(td_decode_text(body, out_title, MAX_TITLE));
    TD_TRY(td_decode_number(body, 0, TD_QUEUE_UNBOUNDED, &out_rules->capacity));
    TD_TRY(td_decode_number(body, 0, out_rules->capacity, &out_rules->min_after_dequeue));
    TD_TRY(td_decode_number(body, INT64_MIN, INT64_MAX, &out_rules->seeds[0]));
    TD_TRY(td_decode_number(body, INT64_MIN, INT64_MAX, &out_rules->seeds[1]));
    return td_decode_flag(body, &out_rules->has_shapes);
}

static td_status create(td_decoder *body, const char *name, td_resource **out_resource) {
    char title[MAX_TITLE];
    td_queue_rules rules = {0};
    TD_TRY(decode_rules(body, title, &rules));
    td_component *components;
    int count = 0;
    td_status status = td_decode_components(body, &components, &count);
    if (status == TD_OK) {
        status = body->reading->site->complete_queue_rules(title, components, count, &rules);
    }
    if (status == TD_OK) {
        status = td_queue_create(name, &rules, components, count, out_resource);
    }
    free(components);
    return status;
}

static td_status decode_element(td_decoder *body, td_queue *queue) {
    td_buffer *element;
    int width = queue->resource.component_count;
    TD_TRY(td_element_create(body->reading->site->host, width, &element));
    for (int i = 0; i < width; i++) {
        td_status status = td_decode_tensor(body, &queue->components[i], TD_NEEDS_HOST,
                                            &td_element_values(element)[i]);
        if (status != TD_OK) {
            td_element_destroy(element);
            return status;
        }
    }
    td_ring_push(&queue->contents.ring, element);
    return TD_OK;
}

static td_status decode(td_decoder *body, const char *name, td_resource **out_resource) {
    TD_TRY(create(body, name, out_resource));
    td_queue *queue = (td_queue *)*out_resource;
    int64_t draws, count;
    TD_TRY(td_decode_number(body, 0, INT64_MAX, &draws));
    queue->contents.draws = (uint64_t)draws;
    TD_TRY(td_decode_flag(body, &queue->is_closed));
    TD_TRY(td_decode_count(body, &count));
    TD_TRY(td_ring_reserve(&queue->contents.ring, body->reading->site->host, count));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(decode_element(body, queue));
    }
    return TD_OK;
}

const td_kind td_queue_kind = {TD_RECORD_QUEUE, encode,  &td_queue_type, revision,
                               capture,         release, decode};
