#include "client/lib/lease.h"

#include "client/lib/batch.h"
#include "client/lib/interrupt.h"
#include "client/lib/process.h"
#include "proto/base/error.h"
#include "proto/frame.h"
#include "proto/socket.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

/* How long a fork waits for a daemon that has stopped reading the lease. */
enum { FORK_PATIENCE_MILLISECONDS = 1000 };

/* How often a flush that waits for room looks for an interrupt. */
enum { FLUSH_RECHECK_MILLISECONDS = 50 };

static_assert(TD_BATCH_MOST * 10 + 32 <= TD_MAX_LEASE_PACKET, "a batch of varints fits a packet");

struct td_lease {
    atomic_size_t references;
    td_resident resident;
    pthread_mutex_t lock;
    int socket;       /* -1 in a child that inherited no pin */
    int child_socket; /* during a fork: the child's own lease, or -1 */
    td_arena **arenas;
    size_t arena_count;
    size_t pin_count;
    uint64_t newest_pin;
    /* Pins up to this one are never dropped singly, because a parent and a child that could not be
     * given a lease of its own share the socket. They end when both have closed it. */
    uint64_t shared_through;
    td_batch unpins;
    td_list drafts;
    td_list offers;
};

typedef struct offer {
    td_list link;
    uint64_t pin;
    int descriptor;
} offer;

static td_lease *lease_of(td_resident *resident) {
    return TD_CONTAINER(resident, td_lease, resident);
}

/* ---- Offers, with the lock held ---- */

/* Returns the descriptor that came for the pin, or -1. */
static int take_offer(td_lease *lease, uint64_t pin) {
    TD_LIST_EACH (link, &lease->offers) {
        offer *each = TD_CONTAINER(link, offer, link);
        if (each->pin == pin) {
            int descriptor = each->descriptor;
            td_list_remove(link);
            free(each);
            return descriptor;
        }
    }
    return -1;
}

static void close_offer(int descriptor) {
    if (descriptor >= 0) {
        close(descriptor);
    }
}

static void drop_offers(td_lease *lease) {
    for (td_list *link; (link = td_list_pop(&lease->offers));) {
        offer *each = TD_CONTAINER(link, offer, link);
        close(each->descriptor);
        free(each);
    }
}

/* ---- Sending, with the lock held ---- */

static bool send_packet(td_lease *lease, const Td__LeaseRequest *request, int descriptor) {
    uint8_t packet[TD_MAX_LEASE_PACKET];
    struct iovec part = {packet, td__lease_request__pack(request, packet)};
    return td_socket_send(lease->socket, &part, 1, descriptor) >= 0;
}

/* False if the socket is full. Other failures mean that the daemon, and its pins, are gone. */
static bool send_unpins(td_lease *lease) {
    Td__LeaseRequest request = TD__LEASE_REQUEST__INIT;
    while ((request.n_unpin = td_batch_peek(&lease->unpins, &request.unpin)) > 0) {
        if (!send_packet(lease, &request, -1) &&
            (errno == EAGAIN || errno == ENOBUFS || errno == ENOMEM)) {
            td_process_schedule_collection();
            return false;
        }
        td_batch_drop(&lease->unpins, request.n_unpin);
    }
    return true;
}

static void unpin(td_lease *lease, uint64_t number, uint64_t size) {
    if (number > lease->shared_through && td_batch_add(&lease->unpins, number, size)) {
        send_unpins(lease);
    }
}

static bool await_room(const td_lease *lease, int milliseconds) {
    struct pollfd watch = {lease->socket, POLLOUT};
    return TEMP_FAILURE_RETRY(poll(&watch, 1, milliseconds)) > 0;
}

static void collect(td_resident *resident) {
    td_lease *lease = lease_of(resident);
    pthread_mutex_lock(&lease->lock);
    send_unpins(lease);
    pthread_mutex_unlock(&lease->lock);
}

/* ---- Forks ---- */

/* The daemon reads a lease in order, so the copies exist before any unpin that the parent sends
 * later, and nobody need wait for them. Returns the child's end, or -1. */
static int open_child_lease(td_lease *lease) {
    while (!send_unpins(lease)) {
        if (!await_room(lease, FORK_PATIENCE_MILLISECONDS)) {
            return -1;
        }
    }
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
        return -1;
    }
    Td__LeaseRequest request = TD__LEASE_REQUEST__INIT;
    request.inherit_through = lease->newest_pin;
    bool sent = send_packet(lease, &request, ends[1]) ||
                (errno == EAGAIN && await_room(lease, FORK_PATIENCE_MILLISECONDS) &&
                 send_packet(lease, &request, ends[1]));
    close(ends[1]);
    if (!sent) {
        close(ends[0]);
    }
    return sent ? ends[0] : -1;
}

static void before_fork(td_resident *resident) {
    td_lease *lease = lease_of(resident);
    pthread_mutex_lock(&lease->lock);
    lease->child_socket = lease->pin_count ? open_child_lease(lease) : -1;
    if (lease->pin_count && lease->child_socket < 0) {
        lease->shared_through = lease->newest_pin;
    }
}

static void in_parent(td_resident *resident) {
    td_lease *lease = lease_of(resident);
    if (lease->child_socket >= 0) {
        close(lease->child_socket);
    }
    pthread_mutex_unlock(&lease->lock);
}

static void in_child(td_resident *resident) {
    td_lease *lease = lease_of(resident);
    bool shares_socket = lease->pin_count && lease->child_socket < 0;
    if (!shares_socket && lease->socket >= 0) {
        close(lease->socket);
        lease->socket = lease->child_socket;
        lease->shared_through = 0;
    }
    td_batch_drop(&lease->unpins, lease->unpins.count);
    drop_offers(lease);
    for (size_t i = 0; i < lease->arena_count; i++) {
        td_arena_reset_in_child(lease->arenas[i]);
    }
    for (td_list *link; (link = td_list_pop(&lease->drafts));) {
        td_pin *pin = TD_CONTAINER(link, td_pin, link);
        pin->number = 0; /* it stays the parent's alone */
        if (td_range_map_private(&pin->range, &pin->writable) != TD_OK) {
            mprotect(pin->writable, pin->range.size, PROT_READ);
        }
    }
    pthread_mutex_unlock(&lease->lock);
}

/* ---- Leases ---- */

td_status td_lease_create(td_lease **out_lease, int *out_far_end) {
    static const td_resident_hooks hooks = {collect, before_fork, in_parent, in_child};
    td_lease *lease = malloc(sizeof *lease);
    if (!lease) {
        return td_out_of_memory();
    }
    *lease = (td_lease){.references = 1, .lock = PTHREAD_MUTEX_INITIALIZER, .socket = -1};
    td_list_init(&lease->drafts);
    td_list_init(&lease->offers);
    td_status status = td_process_add(&lease->resident, &hooks);
    if (status != TD_OK) {
        free(lease);
        return status;
    }
    /* Under the lock, so that no child is forked with a copy that it does not know to close. */
    pthread_mutex_lock(&lease->lock);
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) == 0) {
        lease->socket = ends[0];
        *out_far_end = ends[1];
        *out_lease = lease;
    } else {
        status = td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot make a socket pair");
    }
    pthread_mutex_unlock(&lease->lock);
    if (status != TD_OK) {
        td_lease_release(lease);
    }
    return status;
}

void td_lease_release(td_lease *lease) {
    if (!lease || atomic_fetch_sub(&lease->references, 1) > 1) {
        return;
    }
    pthread_mutex_lock(&lease->lock);
    if (lease->socket >= 0) {
        send_unpins(lease); /* the daemon cannot reuse a GPU's draft that ends with the lease */
        close(lease->socket);
    }
    lease->socket = -1;
    drop_offers(lease);
    pthread_mutex_unlock(&lease->lock);
    td_process_remove(&lease->resident);
    for (size_t i = 0; i < lease->arena_count; i++) {
        td_arena_destroy(lease->arenas[i]);
    }
    free(lease->arenas);
    td_batch_deinit(&lease->unpins);
    pthread_mutex_destroy(&lease->lock);
    free(lease);
}

static td_status append_arena(td_lease *lease, uint32_t id, td_arena *arena) {
    if (id != lease->arena_count) {
        return td_fail(TD_INTERNAL, "arena %" PRIu32 " was announced out of order", id);
    }
    td_arena **arenas = reallocarray(lease->arenas, lease->arena_count + 1, sizeof *arenas);
    if (!arenas) {
        return td_out_of_memory();
    }
    arenas[lease->arena_count++] = arena;
    lease->arenas = arenas;
    return TD_OK;
}

td_status td_lease_add_arena(td_lease *lease, const Td__Arena *notice, int descriptor) {
    td_arena *arena;
    TD_TRY(td_arena_create(descriptor, notice->size, &arena));
    pthread_mutex_lock(&lease->lock);
    td_status status = append_arena(lease, notice->id, arena);
    pthread_mutex_unlock(&lease->lock);
    if (status != TD_OK) {
        td_arena_destroy(arena);
    }
    return status;
}

td_status td_lease_add_offer(td_lease *lease, const Td__Offer *notice, int descriptor) {
    offer *added = malloc(sizeof *added);
    if (!added) {
        close(descriptor);
        return td_out_of_memory();
    }
    *added = (offer){.pin = notice->pin, .descriptor = descriptor};
    pthread_mutex_lock(&lease->lock);
    td_list_append(&lease->offers, &added->link);
    pthread_mutex_unlock(&lease->lock);
    return TD_OK;
}

void td_lease_decline(td_lease *lease, const Td__Region *region) {
    pthread_mutex_lock(&lease->lock);
    close_offer(take_offer(lease, region->pin));
    unpin(lease, region->pin, region->size);
    pthread_mutex_unlock(&lease->lock);
}

td_status td_lease_flush(td_lease *lease) {
    for (;;) {
        pthread_mutex_lock(&lease->lock);
        bool is_sent = send_unpins(lease);
        pthread_mutex_unlock(&lease->lock);
        if (is_sent) {
            return TD_OK;
        }
        await_room(lease, FLUSH_RECHECK_MILLISECONDS);
        TD_TRY(td_interrupt_poll());
    }
}

/* ---- Pins ---- */

static td_status check_size(const Td__Region *region, size_t size) {
    return region->size == size
               ? TD_OK
               : td_fail(TD_INTERNAL, "the daemon sent a region of %" PRIu64 " bytes, not %zu",
                         region->size, size);
}

static td_status check_region(const td_lease *lease, const Td__Region *region, size_t size) {
    if (region->chunk) {
        return td_fail(TD_INTERNAL, "the daemon sent a region of a GPU in place of the host's");
    }
    if (region->arena >= lease->arena_count) {
        return td_fail(TD_INTERNAL, "the daemon used arena %" PRIu32 " without announcing it",
                       region->arena);
    }
    TD_TRY(check_size(region, size));
    return td_arena_check(lease->arenas[region->arena], region->offset, size);
}

/* With the lock held. */
static void take_pin(td_pin *pin, td_lease *lease, Td__Region *region, td_range range) {
    *pin = (td_pin){lease, region->pin, range};
    td_list_init(&pin->link);
    region->pin = 0;
    lease->references++;
    lease->pin_count++;
    if (pin->number > lease->newest_pin) {
        lease->newest_pin = pin->number;
    }
}

td_status td_pin_init(td_pin *pin, td_lease *lease, Td__Region *region, size_t size) {
    pthread_mutex_lock(&lease->lock);
    td_status status = check_region(lease, region, size);
    if (status == TD_OK) {
        td_range range = {lease->arenas[region->arena], region->offset, size, region->cold};
        take_pin(pin, lease, region, range);
    }
    pthread_mutex_unlock(&lease->lock);
    return status;
}

td_status td_pin_init_on_gpu(td_pin *pin, td_lease *lease, uint64_t daemon_id, Td__Region *region,
                             size_t size, td_gpu_access access) {
    const Td__Chunk *chunk = region->chunk;
    TD_TRY(check_size(region, size));
    if (!chunk || chunk->gpu.len != TD_UUID_SIZE || region->offset > chunk->size ||
        size > chunk->size - region->offset) {
        return td_fail(TD_INTERNAL, "the daemon sent a region that is not within a GPU's chunk");
    }
    pthread_mutex_lock(&lease->lock);
    int descriptor = take_offer(lease, region->pin);
    pthread_mutex_unlock(&lease->lock);
    td_gpu_range mapped;
    td_status status = td_gpu_range_init(&mapped, daemon_id, region, descriptor, access);
    close_offer(descriptor);
    TD_TRY(status);
    pthread_mutex_lock(&lease->lock);
    take_pin(pin, lease, region, (td_range){.size = size});
    pthread_mutex_unlock(&lease->lock);
    pin->on_gpu = mapped;
    return TD_OK;
}

void td_pin_deinit(td_pin *pin) {
    td_lease *lease = pin->lease;
    if (!lease || (pin->on_gpu.import && !td_gpu_range_deinit(&pin->on_gpu))) {
        return; /* if the GPU may still be using it, the pin lasts as long as the process */
    }
    pthread_mutex_lock(&lease->lock);
    if (pin->writable) {
        td_list_remove(&pin->link);
        munmap(pin->writable, pin->range.size);
    }
    lease->pin_count--;
    unpin(lease, pin->number, pin->range.size);
    pthread_mutex_unlock(&lease->lock);
    td_lease_release(lease);
    *pin = (td_pin){0};
}

td_status td_pin_open(td_pin *pin) {
    pthread_mutex_lock(&pin->lease->lock);
    td_status status = td_range_map_shared(&pin->range, &pin->writable);
    if (status == TD_OK) {
        td_list_append(&pin->lease->drafts, &pin->link);
    }
    pthread_mutex_unlock(&pin->lease->lock);
    return status;
}

td_status td_pin_seal(td_pin *pin) {
    if (pin->on_gpu.import) {
        return td_gpu_range_seal(&pin->on_gpu);
    }
    pthread_mutex_lock(&pin->lease->lock);
    td_status status = TD_OK;
    if (!td_list_is_empty(&pin->link)) {
        status = td_range_map_private(&pin->range, &pin->writable);
    }
    if (status == TD_OK) {
        td_list_remove(&pin->link);
    }
    pthread_mutex_unlock(&pin->lease->lock);
    return status;
}
