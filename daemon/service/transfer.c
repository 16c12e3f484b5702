#include "daemon/service/transfer.h"

#include "daemon/log.h"
#include "proto/brief.h"
#include "proto/message.h"
#include "proto/string_codec.h"
#include "proto/uuid.h"

#include <string.h>
#include <unistd.h>

/* Above any page of a listing, so that a daemon at its memory limit can still be inspected. */
enum { LARGE_PACKET = 4 << 20 };
/* In its place for a client that is not reading, and may have thousands of calls yet to end. It is
 * above any failure. */
enum { LARGE_UNREAD_PACKET = 2 * TD_ERROR_SIZE };

/* A remote session's reply has tensors in it up to this many bytes, and parcels for the rest. So
 * its later replies never wait long behind it. */
enum { REMOTE_PAYLOAD_BUDGET = 256 << 10, TINY_TENSOR = 256 };

/* ---- Packets ---- */

/* One tensor's share of a reply. */
struct td_cargo_item {
    struct td_cargo_item *next;
    uint64_t hold, pin; /* 0 for none */
    td_value copied;    /* empty unless its bytes go in the payload */
    Td__Span span;
    Td__Region region;
    Td__Parcel parcel;
};

/* The notice that passes a chunk's descriptor. It is sent only if its reply is. */
struct td_cargo_offer {
    struct td_cargo_offer *next;
    Td__Chunk chunk;
    td_packet *packet; /* NULL once it is sent */
};

static td_status create_packet(td_client *client, size_t size, td_spare_packet *spare,
                               td_packet **out_packet) {
    td_memory *memory = td_service_host_memory(client->service);
    if (!td_connection_is_congested(client->connection)) {
        td_status status = td_packet_create(memory, size, LARGE_PACKET, out_packet);
        return status == TD_OK || (*out_packet = td_spare_packet_use(spare, size)) ? TD_OK : status;
    }
    td_account *previous = td_account_enter(client->account);
    td_status status = td_packet_create(memory, size, LARGE_UNREAD_PACKET, out_packet);
    td_account_enter(previous);
    return td_annotate(status, "the client is not reading its replies");
}

/* `spare` may be NULL. */
static td_status pack(td_client *client, uint32_t call, const Td__Reply *reply,
                      const td_cargo *cargo, td_spare_packet *spare, td_packet **out_packet) {
    uint8_t brief[TD_BRIEF_SIZE];
    size_t message_size;
    bool is_brief = td_brief_pack(&reply->base, brief, &message_size);
    message_size = is_brief ? message_size : td__reply__get_packed_size(reply);
    TD_TRY(td_annotate(td_frame_check(message_size, cargo->payload_size), "the reply"));
    TD_TRY(create_packet(client, TD_FRAME_HEADER_SIZE + message_size + cargo->payload_size, spare,
                         out_packet));
    uint8_t *bytes = (*out_packet)->bytes, *payload = bytes + TD_FRAME_HEADER_SIZE + message_size;
    td_frame_header_write(&(td_frame_header){(uint32_t)message_size, call, cargo->payload_size},
                          bytes);
    if (is_brief) {
        memcpy(bytes + TD_FRAME_HEADER_SIZE, brief, message_size);
    } else {
        td__reply__pack(reply, bytes + TD_FRAME_HEADER_SIZE);
    }
    for (const struct td_cargo_item *item = cargo->items; item; item = item->next) {
        const td_value *value = &item->copied;
        if (item->span.size && value->dtype == TD_STRING) {
            td_strings_encode(td_value_data(value), td_value_count(value),
                              payload + item->span.offset);
        } else if (item->span.size) {
            memcpy(payload + item->span.offset, td_value_data(value), item->span.size);
        }
    }
    return TD_OK;
}

void td_client_send_failure(td_client *client, uint32_t call, td_status status) {
    Td__Reply reply = TD__REPLY__INIT;
    reply.status = status;
    char message[TD_ERROR_SIZE]; /* which a failure to allocate must not replace */
    reply.message = strcpy(message, td_error_message());
    td_spare_packet spare;
    td_packet *packet;
    bool is_packed = pack(client, call, &reply, &(td_cargo){0}, &spare, &packet) == TD_OK;
    if (is_packed) {
        td_connection_send(client->connection, packet);
    }
    if (!is_packed || call == 0) { /* it must not wait for a reply that will never come */
        td_log(TD_LOG_WARNING, "disconnected %s: %s", td_process_text(&client->holder.process).text,
               td_error_message());
        td_connection_abandon(client->connection);
    }
}

static td_status announce_arena(td_client *client, uint32_t id) {
    td_arena arena = td_host_pool_arena(client->service->host.pool, id);
    Td__Arena notice = TD__ARENA__INIT;
    notice.id = id;
    notice.size = arena.size;
    Td__Reply reply = TD__REPLY__INIT;
    reply.result_case = TD__REPLY__RESULT_ARENA;
    reply.arena = &notice;
    td_spare_packet spare;
    td_packet *packet;
    TD_TRY(pack(client, 0, &reply, &(td_cargo){0}, &spare, &packet));
    packet->descriptor = arena.descriptor;
    td_connection_send(client->connection, packet);
    return TD_OK;
}

static td_status pack_offer(td_client *client, uint64_t pin, td_packet **out_packet) {
    Td__Offer notice = TD__OFFER__INIT;
    notice.pin = pin;
    Td__Reply reply = TD__REPLY__INIT;
    reply.result_case = TD__REPLY__RESULT_OFFER;
    reply.offer = &notice;
    return pack(client, 0, &reply, &(td_cargo){0}, NULL, out_packet);
}

static void send_offers(td_client *client, const td_cargo *cargo) {
    for (struct td_cargo_offer *offer = cargo->offers; offer; offer = offer->next) {
        td_connection_send(client->connection, offer->packet);
        offer->packet = NULL;
    }
}

/* ---- Out ---- */

/* Points the region at its chunk, which the reply offers once. */
static td_status offer_chunk(td_request *request, td_buffer *buffer, const td_gpu_region *place,
                             Td__Region *region) {
    td_cargo *cargo = &request->cargo;
    struct td_cargo_offer *offer = cargo->offers;
    while (offer && offer->chunk.id != place->chunk) {
        offer = offer->next;
    }
    if (!offer) {
        offer = td_scratch_array(&request->scratch, 1, sizeof *offer);
        TD_TRY(offer ? pack_offer(request->client, region->pin, &offer->packet)
                     : td_out_of_memory());
        offer->packet->descriptor = place->descriptor;
        offer->packet->buffer = td_buffer_retain(buffer);
        td__chunk__init(&offer->chunk);
        offer->chunk.id = place->chunk;
        offer->chunk.size = place->chunk_size;
        offer->chunk.gpu = (ProtobufCBinaryData){TD_UUID_SIZE, (uint8_t *)buffer->memory->uuid};
        offer->next = cargo->offers;
        cargo->offers = offer;
        cargo->offer_count++;
    }
    region->chunk = &offer->chunk;
    return TD_OK;
}

static td_status describe_gpu_region(td_request *request, td_buffer *buffer, uint64_t pin,
                                     Td__Region *region) {
    td_gpu_region place;
    TD_TRY(buffer->memory->interface->share(buffer, request->job.may_block, &place));
    td__region__init(region);
    region->offset = place.offset;
    region->size = buffer->size;
    region->pin = pin;
    return offer_chunk(request, buffer, &place, region);
}

static td_status describe_region(td_client *client, const td_buffer *buffer, td_region place,
                                 uint64_t pin, Td__Region *region) {
    td__region__init(region);
    region->arena = place.arena;
    region->offset = place.offset;
    region->size = buffer->size;
    region->pin = pin;
    td_status status = TD_OK;
    pthread_mutex_lock(&client->mutex);
    while (status == TD_OK && client->arenas_announced <= place.arena) {
        status = announce_arena(client, client->arenas_announced);
        client->arenas_announced += status == TD_OK;
    }
    pthread_mutex_unlock(&client->mutex);
    return status;
}

static struct td_cargo_item *add_item(td_request *request) {
    struct td_cargo_item *item = td_scratch_array(&request->scratch, 1, sizeof *item);
    if (item) {
        item->next = request->cargo.items;
        request->cargo.items = item;
    }
    return item;
}

static td_status give_copy(td_request *request, const td_value *value, struct td_cargo_item *item,
                           Td__Tensor *tensor) {
    td_cargo *cargo = &request->cargo;
    tensor->contents_case = TD__TENSOR__CONTENTS_SPAN;
    tensor->span = &item->span;
    if (cargo->payload_size + value->buffer->size > TD_MAX_COPY_ON_LOOP) {
        TD_TRY(td_job_leave_loop(&request->job));
    }
    td__span__init(&item->span);
    item->span.offset = cargo->payload_size;
    item->span.size = td_value_wire_size(value);
    item->copied = td_value_share(value);
    cargo->payload_size += item->span.size;
    return TD_OK;
}

static td_status give_parcel(td_request *request, const td_found *found, struct td_cargo_item *item,
                             Td__Tensor *tensor) {
    tensor->contents_case = TD__TENSOR__CONTENTS_PARCEL;
    tensor->parcel = &item->parcel;
    TD_TRY(found->value.dtype == TD_STRING ? td_job_leave_loop(&request->job) : TD_OK);
    TD_TRY(td_shelf_pin(request->client->shelf, found, &item->parcel));
    item->pin = item->parcel.pin;
    return TD_OK;
}

static bool goes_as_parcel(const td_request *request, const td_value *value) {
    size_t size = value->buffer->size;
    return request->client->shelf && size > TINY_TENSOR &&
           request->cargo.payload_size + size > REMOTE_PAYLOAD_BUDGET;
}

static td_status give_contents(td_request *request, td_found *found, struct td_cargo_item *item,
                               Td__Tensor *tensor) {
    TD_TRY(td_value_move_to_host(&found->value, &request->job.cancel, request->job.may_block));
    td_client *client = request->client;
    const td_buffer *buffer = found->value.buffer;
    td_region place;
    if (!client->lease || found->value.dtype == TD_STRING || buffer->size < TD_SHARED_MINIMUM ||
        !td_buffer_export(buffer, &place)) {
        return give_copy(request, &found->value, item, tensor);
    }
    td_status status = td_lease_pin(td_lease_socket_lease(client->lease), found, &item->pin);
    if (status == TD_RESOURCE_EXHAUSTED && request->job.is_run) { /* it cannot be asked for again */
        return give_copy(request, &found->value, item, tensor);
    }
    TD_TRY(status);
    tensor->contents_case = TD__TENSOR__CONTENTS_REGION;
    tensor->region = &item->region;
    return describe_region(client, buffer, place, item->pin, &item->region);
}

static td_status describe_tensor(td_request *request, const td_found *found, Td__Tensor *tensor) {
    const td_value *value = &found->value;
    tensor->dtype = value->dtype;
    tensor->n_shape = value->shape.rank;
    tensor->shape = (int64_t *)td_scratch_copy(&request->scratch, value->shape.dims,
                                               value->shape.rank * sizeof *tensor->shape);
    tensor->device = (char *)value->buffer->memory->device;
    tensor->hold = found->hold;
    if (found->hold) {
        tensor->handle = td_scratch_string(
            &request->scratch, td_store_handle_text(td_request_store(request), found).text);
    }
    return tensor->shape && tensor->handle ? TD_OK : td_out_of_memory();
}

td_status td_request_reserve_tensors(td_request *request, size_t count) {
    size_t each = sizeof(Td__Tensor) + sizeof(struct td_cargo_item) + sizeof(td_shape) +
                  4 * alignof(max_align_t);
    size_t size = sizeof(Td__Tensors) + count * each;
    if (size <= request->scratch.left) {
        return TD_OK;
    }
    void *room = td_scratch_allocate(&request->scratch, size);
    if (!room) {
        return td_out_of_memory();
    }
    td_scratch earlier = request->scratch;
    td_scratch_init(&request->scratch, room, size);
    td_scratch_adopt(&request->scratch, &earlier);
    return TD_OK;
}

td_status td_request_result_tensors(td_request *request, size_t count, Td__Tensor ***out_tensors) {
    Td__Tensors *result = td_request_result(request, TD__REPLY__RESULT_TENSORS);
    *out_tensors = td_message_create_array(&td__tensor__descriptor, count, &request->scratch);
    if (!result || !*out_tensors) {
        return td_out_of_memory();
    }
    result->tensors = *out_tensors;
    result->n_tensors = count;
    return TD_OK;
}

td_status td_request_give_tensor(td_request *request, td_found *found, bool contents,
                                 Td__Tensor *tensor) {
    struct td_cargo_item *item = add_item(request);
    if (!item) {
        td_store_close(td_request_store(request), &request->client->holder, found);
        return td_out_of_memory();
    }
    item->hold = found->hold;
    td_status status = describe_tensor(request, found, tensor);
    if (status == TD_OK && contents) {
        status = goes_as_parcel(request, &found->value)
                     ? give_parcel(request, found, item, tensor)
                     : give_contents(request, found, item, tensor);
    }
    td_value_deinit(&found->value);
    return status;
}

td_status td_request_finish_gpus(td_request *request) {
    uint64_t finished = 0;
    for (const struct td_cargo_offer *offer = request->cargo.offers; offer; offer = offer->next) {
        td_memory *memory = offer->packet->buffer->memory;
        if (!(finished >> memory->index & 1)) {
            TD_TRY(td_memory_finish(memory, &request->job.cancel, request->job.may_block));
            finished |= UINT64_C(1) << memory->index;
        }
    }
    return TD_OK;
}

static td_status give_gpu_region(td_request *request, const td_found *found, Td__Tensor *tensor) {
    td_lease *lease;
    TD_TRY(td_request_find_lease(request, &lease));
    struct td_cargo_item *item = add_item(request);
    TD_TRY(item ? describe_tensor(request, found, tensor) : td_out_of_memory());
    tensor->contents_case = TD__TENSOR__CONTENTS_REGION;
    tensor->region = &item->region;
    TD_TRY(td_lease_pin(lease, found, &item->pin));
    return describe_gpu_region(request, found->value.buffer, item->pin, &item->region);
}

td_status td_request_give_on_gpu(td_request *request, td_found *found, Td__Tensor *tensor) {
    td_status status = give_gpu_region(request, found, tensor);
    td_value_deinit(&found->value);
    return status;
}

td_status td_request_give_draft(td_request *request, td_buffer *buffer, Td__Region *region) {
    td_lease *lease;
    TD_TRY(td_request_find_lease(request, &lease));
    struct td_cargo_item *item = add_item(request);
    TD_TRY(item ? td_lease_pin_draft(lease, buffer, &item->pin) : td_out_of_memory());
    if (!td_memory_is_host(buffer->memory)) {
        return describe_gpu_region(request, buffer, item->pin, region);
    }
    td_region place;
    if (!td_buffer_export(buffer, &place)) {
        return td_out_of_memory();
    }
    TD_TRY(describe_region(request->client, buffer, place, item->pin, region));
    region->cold = place.cold;
    return TD_OK;
}

td_status td_request_give_parcel_draft(td_request *request, size_t size) {
    struct td_cargo_item *item = add_item(request);
    Td__Parcel *parcel = td_request_result(request, TD__REPLY__RESULT_PARCEL);
    td_buffer *buffer;
    TD_TRY(item && parcel
               ? td_buffer_allocate(td_service_host_memory(request->job.service), size, &buffer)
               : td_out_of_memory());
    td_status status = td_shelf_pin_draft(request->client->shelf, buffer, parcel);
    td_buffer_release(buffer);
    item->pin = parcel->pin;
    return status;
}

static void drop_copies(td_cargo *cargo) {
    for (struct td_cargo_item *item = cargo->items; item; item = item->next) {
        td_value_deinit(&item->copied);
    }
}

void td_request_undo_reply(td_request *request) {
    td_client *client = request->client;
    drop_copies(&request->cargo);
    for (const struct td_cargo_item *item = request->cargo.items; item; item = item->next) {
        td_store_release(td_request_store(request), &client->holder, &item->hold, item->hold != 0);
        if (item->pin) {
            td_lease_unpin(client->shelf ? &client->shelf->lease
                                         : td_lease_socket_lease(client->lease),
                           &item->pin, 1);
        }
    }
    for (const struct td_cargo_offer *offer = request->cargo.offers; offer; offer = offer->next) {
        td_packet_destroy(offer->packet);
    }
    if (request->cargo.has_descriptor) {
        close(request->cargo.descriptor);
    }
    request->cargo = (td_cargo){0};
    td__reply__init(&request->reply);
}

void td_request_reply(td_request *request, td_status status) {
    td_client *client = request->client;
    uint32_t call = request->frame.header.call;
    td_spare_packet spare;
    td_packet *packet = NULL;
    if (status == TD_OK && call != 0) {
        status = pack(client, call, &request->reply, &request->cargo, &spare, &packet);
    }
    drop_copies(&request->cargo);
    if (packet && request->cargo.has_descriptor) {
        packet->descriptor = request->cargo.descriptor;
        packet->owns_descriptor = true;
        request->cargo.has_descriptor = false;
    }
    if (packet) {
        send_offers(client, &request->cargo);
    }
    if (packet && td_connection_send(client->connection, packet)) {
        return;
    }
    td_request_undo_reply(request);
    /* No one waits for call 0, but bytes that are not a request mean that the peer is lost. */
    if (status != TD_OK && (call != 0 || !request->message)) {
        td_client_send_failure(client, call, status);
    }
}
