#include "proto/remote/link.h"

#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

enum {
    BEATS_IN_GRACE = 10,
    BEATS_OF_SILENCE = 4, /* after which a stream is given up, leaving time to find another */
    /* Acknowledgements ride on other records, unless the writer could soon run out of room. */
    MOST_UNACKNOWLEDGED = TD_LINK_WINDOW / 4,
    BURST = 128 << 10, /* for one call: about 100 µs of encryption */
    INPUT_SIZE = 64 << 10,
};

#define LONGEST_BEAT TD_SECOND

typedef enum record_kind { RECORD_RESUME = 1, RECORD_DATA = 2, RECORD_END = 3 } record_kind;

typedef struct record {
    uint32_t kind;
    uint32_t size;         /* DATA: of the bytes that follow. RESUME: of those held but not read. */
    uint64_t acknowledged; /* how many bytes the record's sender has read in all */
} record;

/* The bytes of one direction from offset `begin` to `end`. */
typedef struct ring {
    uint64_t begin, end;
    uint64_t origin; /* an offset that lies at bytes[0] */
    uint8_t *bytes;
} ring;

/* How far one direction of the current stream has got. */
typedef struct progress {
    bool has_resumed;
    record header;
    size_t header_left, body_left;
} progress;

struct td_link {
    int64_t grace, heard_at, spoke_at;
    td_link_state state;
    bool is_ending;
    ring outgoing, incoming;
    uint64_t acknowledged; /* as the peer was last told */

    td_stream *stream; /* NULL once it has failed */
    progress sending, receiving;
    uint64_t sent; /* an offset in `outgoing`, known once the peer has resumed */
    bool owes_heartbeat, has_sent_end;

    uint8_t input[INPUT_SIZE];
    uint8_t windows[2][TD_LINK_WINDOW];
};

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* ---- Tickets ---- */

td_detail td_ticket_write(const td_ticket *ticket) {
    td_detail detail = {sizeof *ticket};
    memcpy(detail.bytes, ticket, sizeof *ticket);
    return detail;
}

td_status td_ticket_read(const td_detail *detail, td_ticket *out_ticket) {
    memcpy(out_ticket, detail->bytes, sizeof *out_ticket);
    bool is_sound = detail->size >= sizeof *out_ticket && out_ticket->grace >= TD_MIN_GRACE &&
                    out_ticket->grace <= TD_NEVER / 2;
    return is_sound ? TD_OK : td_invalid("the session's ticket is malformed");
}

/* ---- Rings ---- */

static size_t ring_size(const ring *self) {
    return self->end - self->begin;
}

/* As many of `size` bytes from `offset` as lie in one piece. */
static struct iovec ring_span(const ring *self, uint64_t offset, size_t size) {
    size_t position = (offset - self->origin) % TD_LINK_WINDOW;
    return (struct iovec){self->bytes + position, least(size, TD_LINK_WINDOW - position)};
}

static size_t ring_put(ring *self, const uint8_t *bytes, size_t size) {
    if (ring_size(self) == 0) {
        self->origin = self->end; /* so that small calls keep to one page */
    }
    size = least(size, TD_LINK_WINDOW - ring_size(self));
    for (size_t done = 0; done < size;) {
        struct iovec span = ring_span(self, self->end, size - done);
        memcpy(span.iov_base, bytes + done, span.iov_len);
        done += span.iov_len;
        self->end += span.iov_len;
    }
    return size;
}

static size_t ring_take(ring *self, uint8_t *bytes, size_t size) {
    size = least(size, ring_size(self));
    for (size_t done = 0; done < size;) {
        struct iovec span = ring_span(self, self->begin, size - done);
        memcpy(bytes + done, span.iov_base, span.iov_len);
        done += span.iov_len;
        self->begin += span.iov_len;
    }
    return size;
}

/* ---- The session's side ---- */

td_status td_link_create(int64_t grace, td_link **out_link) {
    td_link *link = malloc(sizeof *link);
    if (!link) {
        return td_out_of_memory();
    }
    memset(link, 0, offsetof(td_link, input));
    link->grace = grace;
    link->heard_at = td_now();
    link->outgoing.bytes = link->windows[0];
    link->incoming.bytes = link->windows[1];
    *out_link = link;
    return TD_OK;
}

void td_link_destroy(td_link *link) {
    free(link);
}

void td_link_attach(td_link *link, td_stream *stream) {
    link->stream = stream;
    link->sending = (progress){0};
    link->receiving = (progress){.header_left = sizeof(record)};
    link->has_sent_end = false;
    if (link->state == TD_LINK_UP || link->state == TD_LINK_DOWN) {
        link->state = stream ? TD_LINK_UP : TD_LINK_DOWN;
    }
    if (stream) {
        link->heard_at = td_now();
    }
}

td_link_state td_link_state_of(const td_link *link) {
    return link->state;
}

size_t td_link_write(td_link *link, const struct iovec *parts, size_t count) {
    size_t written = 0;
    for (size_t i = 0; i < count && td_link_is_writable(link); i++) {
        written += ring_put(&link->outgoing, parts[i].iov_base, parts[i].iov_len);
    }
    return written;
}

size_t td_link_read(td_link *link, void *bytes, size_t size) {
    return ring_take(&link->incoming, bytes, size);
}

bool td_link_is_writable(const td_link *link) {
    return ring_size(&link->outgoing) < TD_LINK_WINDOW;
}

bool td_link_is_readable(const td_link *link) {
    return ring_size(&link->incoming) > 0;
}

void td_link_end(td_link *link) {
    link->is_ending = true;
}

/* ---- Receiving ---- */

/* False if the header contradicts what has gone before. */
static bool heed(td_link *link, record header) {
    bool is_first = !link->receiving.has_resumed;
    uint64_t most = is_first ? link->outgoing.end : link->sent;
    if (is_first != (header.kind == RECORD_RESUME) || header.acknowledged < link->outgoing.begin ||
        header.acknowledged > most) {
        return false;
    }
    link->outgoing.begin = header.acknowledged;
    switch (header.kind) {
    case RECORD_RESUME:
        link->receiving.has_resumed = true;
        link->sent = header.acknowledged + header.size;
        return link->sent <= link->outgoing.end;
    case RECORD_DATA:
        link->receiving.body_left = header.size;
        return header.size <= TD_LINK_WINDOW - ring_size(&link->incoming);
    case RECORD_END:
        link->state = TD_LINK_ENDED;
        return true;
    default:
        return false;
    }
}

static void parse(td_link *link, const uint8_t *bytes, size_t size) {
    progress *at = &link->receiving;
    for (size_t used; size && link->state == TD_LINK_UP; bytes += used, size -= used) {
        if (at->body_left) {
            used = ring_put(&link->incoming, bytes, least(size, at->body_left));
            at->body_left -= used;
            continue;
        }
        used = least(size, at->header_left);
        memcpy((uint8_t *)&at->header + sizeof(record) - at->header_left, bytes, used);
        at->header_left -= used;
        if (at->header_left == 0) {
            at->header_left = sizeof(record);
            if (!heed(link, at->header)) {
                link->state = TD_LINK_FAULTY;
                td_link_attach(link, NULL);
            }
        }
    }
}

/* False if nothing more has arrived. */
static bool receive_once(td_link *link) {
    size_t size = 0;
    if (link->state == TD_LINK_UP &&
        td_stream_read(link->stream, link->input, INPUT_SIZE, &size) != TD_OK) {
        td_link_attach(link, NULL);
        return false;
    }
    if (size) {
        link->heard_at = td_now();
        parse(link, link->input, size);
    }
    return size == INPUT_SIZE || td_link_has_unreceived(link);
}

void td_link_receive(td_link *link) {
    for (int reads = 1; receive_once(link) && reads < BURST / INPUT_SIZE; reads++) {
    }
}

bool td_link_has_unreceived(const td_link *link) {
    return link->state == TD_LINK_UP && td_stream_has_unread(link->stream);
}

bool td_link_is_resuming(const td_link *link) {
    return !link->receiving.has_resumed;
}

/* ---- Sending ---- */

/* Its kind is 0 if there is nothing to say. */
static record next_record(const td_link *link) {
    uint64_t read = link->incoming.begin;
    if (!link->sending.has_resumed) {
        return (record){RECORD_RESUME, ring_size(&link->incoming), read};
    }
    bool may_send = link->receiving.has_resumed && !link->has_sent_end;
    size_t unsent = may_send ? link->outgoing.end - link->sent : 0;
    if (may_send && (link->state == TD_LINK_ENDED || (link->is_ending && unsent == 0))) {
        return (record){RECORD_END, 0, read};
    }
    if (unsent || link->owes_heartbeat || read - link->acknowledged >= MOST_UNACKNOWLEDGED) {
        size_t size = ring_span(&link->outgoing, link->sent, least(unsent, BURST)).iov_len;
        return (record){RECORD_DATA, size, read};
    }
    return (record){0};
}

static bool is_within_record(const td_link *link) {
    return link->sending.header_left || link->sending.body_left;
}

static bool begin_record(td_link *link) {
    record header = next_record(link);
    if (header.kind) {
        size_t body_size = header.kind == RECORD_DATA ? header.size : 0;
        link->sending = (progress){true, header, sizeof header, body_size};
        link->acknowledged = header.acknowledged;
        link->spoke_at = td_now();
        link->owes_heartbeat = false;
        link->has_sent_end |= header.kind == RECORD_END;
    }
    return header.kind != 0;
}

static td_status send_records(td_link *link) {
    progress *at = &link->sending;
    TD_TRY(td_stream_has_unsent(link->stream) ? td_stream_flush(link->stream) : TD_OK);
    for (size_t total = 0; total < BURST && (is_within_record(link) || begin_record(link));) {
        const struct iovec parts[] = {
            {(uint8_t *)&at->header + sizeof(record) - at->header_left, at->header_left},
            ring_span(&link->outgoing, link->sent, at->body_left)};
        size_t size;
        TD_TRY(td_stream_write(link->stream, parts, 2, &size));
        size_t of_header = least(size, at->header_left);
        at->header_left -= of_header;
        at->body_left -= size - of_header;
        link->sent += size - of_header;
        total += size;
        if (is_within_record(link)) {
            break;
        }
    }
    return TD_OK;
}

void td_link_send(td_link *link) {
    if (link->stream && send_records(link) != TD_OK) {
        td_link_receive(link); /* a peer that has hung up may have said why */
        td_link_attach(link, NULL);
    }
}

bool td_link_has_unsent(const td_link *link) {
    return link->stream &&
           (is_within_record(link) || next_record(link).kind || td_stream_has_unsent(link->stream));
}

/* ---- Time ---- */

int64_t td_link_beat(const td_link *link) {
    return (int64_t)least(link->grace / BEATS_IN_GRACE, LONGEST_BEAT);
}

int64_t td_link_lapse(const td_link *link) {
    return link->heard_at + link->grace;
}

void td_link_tend(td_link *link) {
    int64_t now = td_now(), beat = td_link_beat(link);
    td_link_receive(link); /* first, since it may be this end that was asleep */
    if (now - link->heard_at > BEATS_OF_SILENCE * beat) {
        td_link_attach(link, NULL);
    }
    link->owes_heartbeat |= now - link->spoke_at >= beat / 2;
    td_link_send(link);
}
