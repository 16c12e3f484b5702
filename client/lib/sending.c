/* Writing a connection's requests and releases. */
#include "client/lib/connection_internal.h"

#include "client/lib/backlog.h"
#include "client/lib/interrupt.h"
#include "proto/base/clock.h"
#include "proto/brief.h"

#include <errno.h>

/* How long to look for the daemon's reason after it has stopped taking bytes. */
#define LAST_WORDS_PATIENCE TD_SECOND

enum { RELEASES_SPACE = TD_BATCH_MOST * sizeof(uint64_t) + 16 };

/* ---- With the send lock held ---- */

static void fail_to_write(td_connection *connection, int error) {
    if (error == EPIPE || error == ECONNRESET) {
        td_connection_settle_by(connection, NULL, td_now() + LAST_WORDS_PATIENCE);
    }
    if (td_connection_is_open(connection)) {
        errno = error;
        td_error_format_errno("cannot write to it");
        td_connection_lose(connection);
    }
}

static bool put_off(td_connection *connection, const struct iovec *parts, size_t count) {
    lock(connection);
    bool is_kept = !has_ended(connection) && td_backlog_prepend(&connection->backlog, parts, count);
    unlock(connection);
    td_process_schedule_collection();
    return is_kept;
}

/* Returns 0 or an errno. A thread cannot consult its interrupt check in the middle of a frame, so
 * if the socket stays full until that is due, the rest goes to the backlog and this gives EAGAIN.
 */
static int write_frame(td_connection *connection, struct iovec *parts, size_t count,
                       int descriptor) {
    const void *stuck_at = NULL;
    int64_t due = TD_NEVER;
    int error;
    while ((error = td_channel_send(&connection->channel, &parts, &count, &descriptor)) == EAGAIN) {
        bool is_overdue = parts->iov_base == stuck_at && td_now() >= due;
        if (is_overdue && descriptor < 0 && put_off(connection, parts, count)) {
            return EAGAIN;
        }
        if (is_overdue || parts->iov_base != stuck_at) {
            stuck_at = parts->iov_base;
            due = td_interrupt_deadline(TD_NEVER);
        }
        td_connection_await_room(connection, due);
    }
    if (error) {
        fail_to_write(connection, error);
    }
    return error;
}

/* What starts a frame: its header, and a Request with releases alone. The call's own Request can
 * follow it, since two protobuf messages end to end read as one. */
typedef struct frame_head {
    td_frame_header header;
    uint8_t releases[RELEASES_SPACE];
} frame_head;

/* With the lock held. Returns the head as a part to send. */
static struct iovec fill_head(td_connection *connection, frame_head *head, bool with_releases) {
    Td__Request request = TD__REQUEST__INIT;
    request.n_release = with_releases ? td_batch_peek(&connection->releases, &request.release) : 0;
    size_t size = 0;
    if (request.n_release && !td_brief_pack(&request.base, head->releases, &size)) {
        size = td__request__pack(&request, head->releases);
    }
    td_batch_drop(&connection->releases, request.n_release);
    head->header = (td_frame_header){.message_size = size};
    return (struct iovec){head, sizeof head->header + size};
}

/* With the lock held, and no backlog. Only what the socket does not take needs memory. */
static int send_releases(td_connection *connection) {
    frame_head head;
    struct iovec part = fill_head(connection, &head, true), *rest = &part;
    int error = td_channel_send(&connection->channel, &rest, &(size_t){1}, &(int){-1});
    return error == EAGAIN && !td_backlog_append(&connection->backlog, rest, 1) ? ENOMEM : error;
}

/* Sends the backlog, then all but `spared` of the releases. False if the socket fills first. */
static bool catch_up(td_connection *connection, size_t spared) {
    lock(connection);
    int error =
        has_ended(connection) ? 0 : td_backlog_send(&connection->backlog, &connection->channel);
    while (!error && !has_ended(connection) && connection->releases.count > spared) {
        error = send_releases(connection);
    }
    unlock(connection);
    if (error && error != EAGAIN) {
        fail_to_write(connection, error);
    }
    return error != EAGAIN;
}

/* ---- Taking the send lock ---- */

/* Takes the send lock, and catches up. */
static td_status take_turn(td_connection *connection, size_t spared) {
    for (;;) {
        TD_TRY(td_interrupt_lock(&connection->send_lock));
        if (catch_up(connection, spared)) {
            return TD_OK;
        }
        td_process_schedule_collection();
        td_connection_await_room(connection, td_interrupt_deadline(TD_NEVER));
        pthread_mutex_unlock(&connection->send_lock);
        TD_TRY(td_interrupt_poll());
    }
}

td_status td_connection_send(td_connection *connection, td_pending *pending, struct iovec *parts,
                             size_t part_count, int descriptor) {
    size_t message_size = parts[TD_FRAME_HEAD_PARTS].iov_len, payload_size = 0;
    for (size_t i = TD_FRAME_HEAD_PARTS + 1; i < part_count; i++) {
        payload_size += parts[i].iov_len;
    }
    TD_TRY(td_frame_check(message_size + RELEASES_SPACE, payload_size));
    bool is_small = sizeof(frame_head) + message_size + payload_size <= TD_SMALL_FRAME_SIZE;
    TD_TRY(take_turn(connection, is_small ? TD_BATCH_MOST : 0));
    lock(connection);
    frame_head head;
    bool sound = !has_ended(connection);
    if (sound) {
        parts[0] = fill_head(connection, &head, is_small);
        head.header.message_size += message_size;
        head.header.call = td_connection_add_pending(connection, pending);
        head.header.payload_size = payload_size;
    }
    unlock(connection);
    int error = sound ? write_frame(connection, parts, part_count, descriptor) : EPIPE;
    pthread_mutex_unlock(&connection->send_lock);
    if (error == EAGAIN) {
        TD_TRY(take_turn(connection, SIZE_MAX));
        pthread_mutex_unlock(&connection->send_lock);
        return TD_OK;
    }
    return error ? td_connection_check(connection) : TD_OK;
}

void td_connection_catch_up_soon(td_connection *connection) {
    if (pthread_mutex_trylock(&connection->send_lock) != 0) {
        td_process_schedule_collection();
        return;
    }
    if (!catch_up(connection, 0)) {
        td_connection_await_room(connection, 0);
        td_process_schedule_collection();
    }
    pthread_mutex_unlock(&connection->send_lock);
}

/* For a frame that there is no memory to keep. False if that would mean waiting for the lock, which
 * this very thread may have. */
static bool send_at_once(td_connection *connection, struct iovec *parts, size_t count) {
    if (pthread_mutex_trylock(&connection->send_lock) != 0) {
        return false;
    }
    bool is_sent = catch_up(connection, 0) && write_frame(connection, parts, count, -1) == 0;
    pthread_mutex_unlock(&connection->send_lock);
    return is_sent;
}

void td_connection_post(td_connection *connection, struct iovec message) {
    td_frame_header header = {.message_size = message.iov_len};
    struct iovec parts[] = {{&header, sizeof header}, message};
    lock(connection);
    bool is_open = !has_ended(connection);
    bool is_kept = is_open && td_backlog_append(&connection->backlog, parts, 2);
    unlock(connection);
    if (is_kept) {
        td_connection_catch_up_soon(connection);
    } else if (is_open && !send_at_once(connection, parts, 2)) {
        /* Only this frees what the frame was to free. */
        td_connection_end(connection, "the session ran out of memory");
    }
}

void td_connection_release(td_connection *connection, uint64_t hold, uint64_t bytes) {
    lock(connection);
    bool is_urgent = !has_ended(connection) && td_batch_add(&connection->releases, hold, bytes);
    unlock(connection);
    if (is_urgent) {
        td_connection_catch_up_soon(connection);
    }
}
