#include "proto/ring.h"

#include "proto/base/error.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static_assert((TD_RING_CAPACITY & (TD_RING_CAPACITY - 1)) == 0, "counts wrap at a multiple of it");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "another process cannot take this one's locks");

#define OPEN (UINT64_C(1) << 63)

/* An open ring: the bytes written to it, and those that its reader had received by the socket when
 * it opened. They share a word so that one exchange checks all the conditions of a write and
 * publishes it: a write and a close cannot pass each other. No socket holds 2^31 bytes. */
static uint64_t state_of(uint32_t written, uint32_t received) {
    return OPEN | (uint64_t)received << 32 | written;
}

/* How many of `size` bytes from `position` lie before the ring's end. */
static size_t before_end(uint32_t position, size_t size) {
    size_t left = TD_RING_CAPACITY - position % TD_RING_CAPACITY;
    return size < left ? size : left;
}

/* ---- Writing ---- */

static bool fits(const td_ring_writer *writer, size_t size) {
    return (uint32_t)(writer->written - writer->taken) + size <= TD_RING_CAPACITY;
}

/* The reader's count is on a cache line of its own, which this seldom has to fetch. */
static bool has_room(td_ring_writer *writer, size_t size) {
    if (!fits(writer, size)) {
        writer->taken = atomic_load_explicit(&writer->control->taken, memory_order_acquire);
    }
    return fits(writer, size);
}

bool td_ring_write(td_ring_writer *writer, const struct iovec *parts, size_t count) {
    uint64_t expected = state_of(writer->written, writer->sent);
    if (!writer->control ||
        atomic_load_explicit(&writer->control->state, memory_order_relaxed) != expected) {
        return false;
    }
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        size += parts[i].iov_len;
    }
    if (!has_room(writer, size)) {
        return false;
    }
    uint32_t end = writer->written;
    for (const struct iovec *part = parts; part < parts + count; end += part++->iov_len) {
        size_t first = before_end(end, part->iov_len);
        if (first) {
            memcpy(writer->bytes + end % TD_RING_CAPACITY, part->iov_base, first);
        }
        if (first < part->iov_len) {
            memcpy(writer->bytes, (const uint8_t *)part->iov_base + first, part->iov_len - first);
        }
    }
    if (!atomic_compare_exchange_strong(&writer->control->state, &expected,
                                        state_of(end, writer->sent))) {
        return false;
    }
    writer->written = end;
    return true;
}

void td_ring_note_sent(td_ring_writer *writer, size_t size) {
    writer->sent += size;
    if (writer->control) {
        atomic_store_explicit(&writer->control->sent, writer->sent, memory_order_release);
    }
}

void td_ring_dismiss(td_ring_writer *writer) {
    if (writer->control) {
        atomic_fetch_and(&writer->control->state, ~OPEN);
    }
}

/* ---- Reading ---- */

static uint32_t unread(const td_ring_reader *reader, uint64_t state) {
    return (uint32_t)state - reader->taken;
}

td_ring_news td_ring_peek(const td_ring_reader *reader) {
    if (!reader->control) {
        return TD_RING_CLOSED;
    }
    uint64_t state = atomic_load_explicit(&reader->control->state, memory_order_relaxed);
    if (unread(reader, state)) {
        return TD_RING_READY;
    }
    /* The writer counts bytes after it has sent them, so its count may also be behind. */
    uint32_t sent = atomic_load_explicit(&reader->control->sent, memory_order_relaxed);
    if ((int32_t)(sent - reader->received) > 0) {
        return TD_RING_DIVERTED;
    }
    return state & OPEN ? TD_RING_QUIET : TD_RING_CLOSED;
}

td_status td_ring_read(td_ring_reader *reader, struct iovec space, size_t *out_size) {
    *out_size = 0;
    uint32_t present = reader->control ? unread(reader, atomic_load(&reader->control->state)) : 0;
    if (present > TD_RING_CAPACITY) {
        return td_fail(TD_DATA_LOSS,
                       "the ring is corrupt: it claims %" PRIu32 " bytes, and holds %d", present,
                       TD_RING_CAPACITY);
    }
    size_t size = present < space.iov_len ? present : space.iov_len;
    if (size) {
        size_t first = before_end(reader->taken, size);
        memcpy(space.iov_base, reader->bytes + reader->taken % TD_RING_CAPACITY, first);
        memcpy((uint8_t *)space.iov_base + first, reader->bytes, size - first);
        reader->taken += size;
        atomic_store_explicit(&reader->control->taken, reader->taken, memory_order_release);
        *out_size = size;
    }
    return TD_OK;
}

bool td_ring_close(td_ring_reader *reader) {
    reader->is_open = false;
    return !reader->control || !unread(reader, atomic_fetch_and(&reader->control->state, ~OPEN));
}

void td_ring_note_received(td_ring_reader *reader, size_t size) {
    assert(!reader->is_open);
    reader->received += size;
}

void td_ring_open(td_ring_reader *reader) {
    if (reader->control && !reader->is_open &&
        !unread(reader, atomic_load(&reader->control->state))) {
        reader->is_open = true;
        atomic_store(&reader->control->state, state_of(reader->taken, reader->received));
    }
}
