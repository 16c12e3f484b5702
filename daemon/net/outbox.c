#include "daemon/net/outbox.h"

#include "daemon/net/tether.h"
#include "proto/base/error.h"
#include "proto/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_BACKLOG = 4 << 20,
    /* Of all outboxes together. Past it, any that has a backlog is congested. */
    MAX_TOTAL_WEIGHT = 64 << 20,
};

static atomic_size_t total_weight;

/* ---- Packets ---- */

/* Takes the buffer, which may be NULL. */
static td_status wrap(td_buffer *buffer, size_t size, td_packet **out_packet) {
    td_packet *packet = malloc(sizeof *packet + (buffer ? 0 : size));
    if (!packet) {
        td_buffer_release(buffer);
        return td_out_of_memory();
    }
    *packet = (td_packet){.bytes = buffer ? buffer->data : (void *)(packet + 1),
                          .size = size,
                          .descriptor = -1,
                          .buffer = buffer};
    *out_packet = packet;
    return TD_OK;
}

td_status td_packet_create(td_memory *memory, size_t size, size_t large, td_packet **out_packet) {
    td_buffer *buffer = NULL;
    TD_TRY(size < large ? TD_OK : td_buffer_allocate(memory, size, &buffer));
    return wrap(buffer, size, out_packet);
}

td_status td_packet_reserve(td_memory *memory, size_t size, size_t large, td_packet **out_packet) {
    td_buffer *buffer = NULL;
    TD_TRY(size < large ? TD_OK : td_buffer_allocate_shareable(memory, size, &buffer));
    return wrap(buffer, size, out_packet);
}

td_packet *td_spare_packet_use(td_spare_packet *spare, size_t size) {
    if (!spare || size > sizeof spare->bytes) {
        return NULL;
    }
    spare->packet =
        (td_packet){.bytes = spare->bytes, .size = size, .descriptor = -1, .is_spare = true};
    return &spare->packet;
}

void td_packet_destroy(td_packet *packet) {
    if (packet) {
        if (packet->owns_descriptor) {
            close(packet->descriptor);
        }
        td_buffer_release(packet->buffer);
        free(packet->is_spare ? NULL : packet);
    }
}

/* ---- Outboxes ---- */

/* Only for a packet that has to wait, so that the others touch nothing shared. */
static void weigh(td_outbox *outbox, td_packet *packet) {
    bool is_on_heap = packet->bytes == (uint8_t *)(packet + 1);
    packet->weight = sizeof *packet + (is_on_heap ? packet->size : 0);
    outbox->weight += packet->weight;
    total_weight += packet->weight;
}

static void destroy_first(td_outbox *outbox) {
    td_packet *packet = TD_CONTAINER(td_list_pop(&outbox->packets), td_packet, link);
    outbox->backlog -= packet->size - packet->sent;
    if (packet->weight) {
        outbox->weight -= packet->weight;
        total_weight -= packet->weight;
    }
    td_packet_destroy(packet);
}

/* The kernel counts descriptors that are sent and not yet received against their sender's user,
 * and past `ulimit -n` lets none of that user's processes send any. So a descriptor goes only into
 * the smallest buffer that a socket can have, which holds about six messages. */
static void narrow(td_outbox *outbox) {
    if (!outbox->send_buffer && getsockopt(outbox->socket, SOL_SOCKET, SO_SNDBUF,
                                           &outbox->send_buffer, &(socklen_t){sizeof(int)}) == 0) {
        setsockopt(outbox->socket, SOL_SOCKET, SO_SNDBUF, &(int){0}, sizeof(int));
    }
}

static void widen(td_outbox *outbox) {
    if (outbox->send_buffer) {
        int size = outbox->send_buffer / 2; /* which the kernel doubles */
        setsockopt(outbox->socket, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
        outbox->send_buffer = 0;
    }
}

static ssize_t send_rest(td_outbox *outbox, const td_packet *packet) {
    struct iovec rest = {packet->bytes + packet->sent, packet->size - packet->sent};
    if (outbox->tether) {
        return td_tether_send(outbox->tether, rest);
    }
    int descriptor = packet->sent ? -1 : packet->descriptor;
    if (descriptor < 0 && td_ring_write(&outbox->ring, &rest, 1)) {
        return (ssize_t)rest.iov_len;
    }
    if (descriptor >= 0) {
        narrow(outbox);
    } else {
        widen(outbox);
    }
    ssize_t sent = td_socket_send(outbox->socket, &rest, 1, descriptor);
    td_ring_note_sent(&outbox->ring, sent > 0 ? sent : 0);
    return sent;
}

static void flush(td_outbox *outbox) {
    while (!td_list_is_empty(&outbox->packets)) {
        td_packet *packet = TD_CONTAINER(outbox->packets.next, td_packet, link);
        if (outbox->is_shut || packet->sent == packet->size) {
            destroy_first(outbox);
            continue;
        }
        ssize_t sent = send_rest(outbox, packet);
        if (sent < 0 && errno != EAGAIN) {
            outbox->is_shut = true;
            continue;
        }
        if (sent > 0) {
            packet->sent += sent;
            outbox->backlog -= sent;
        }
        if (packet->sent < packet->size) {
            return;
        }
    }
}

void td_outbox_init(td_outbox *outbox, int socket) {
    *outbox = (td_outbox){PTHREAD_MUTEX_INITIALIZER, socket};
    td_list_init(&outbox->packets);
}

void td_outbox_shut(td_outbox *outbox) {
    pthread_mutex_lock(&outbox->mutex);
    outbox->is_shut = true;
    flush(outbox);
    pthread_mutex_unlock(&outbox->mutex);
}

void td_outbox_deinit(td_outbox *outbox) {
    pthread_mutex_destroy(&outbox->mutex);
}

void td_outbox_add_ring(td_outbox *outbox, td_ring_control *control, uint8_t *bytes) {
    pthread_mutex_lock(&outbox->mutex);
    outbox->ring.control = control;
    outbox->ring.bytes = bytes;
    pthread_mutex_unlock(&outbox->mutex);
}

void td_outbox_dismiss_reader(td_outbox *outbox) {
    pthread_mutex_lock(&outbox->mutex);
    td_ring_dismiss(&outbox->ring);
    pthread_mutex_unlock(&outbox->mutex);
}

bool td_outbox_send(td_outbox *outbox, td_packet *packet) {
    bool can_wait = !packet->is_spare;
    pthread_mutex_lock(&outbox->mutex);
    td_list_append(&outbox->packets, &packet->link);
    outbox->backlog += packet->size;
    flush(outbox);
    bool must_wait = !td_list_is_empty(&outbox->packets);
    if (must_wait && can_wait) {
        weigh(outbox, TD_CONTAINER(outbox->packets.previous, td_packet, link));
    } else if (must_wait) {
        outbox->is_shut = true;
        flush(outbox);
    }
    bool is_open = !outbox->is_shut;
    pthread_mutex_unlock(&outbox->mutex);
    return is_open;
}

/* The backlog also has a packet that another thread is just sending, but the weight does not. */
bool td_outbox_is_congested(const td_outbox *outbox) {
    size_t weight = outbox->weight;
    return weight > 0 && (weight >= MAX_BACKLOG || outbox->backlog >= MAX_BACKLOG ||
                          total_weight >= MAX_TOTAL_WEIGHT);
}

void td_outbox_flush(td_outbox *outbox) {
    pthread_mutex_lock(&outbox->mutex);
    flush(outbox);
    pthread_mutex_unlock(&outbox->mutex);
}
