#include "client/lib/connection.h"

#include "client/lib/backlog.h"
#include "client/lib/decline.h"
#include "client/lib/interrupt.h"
#include "proto/base/clock.h"
#include "proto/message.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* How often a blocked sender looks whether the reader has left, and it must read in its place. */
#define SENDER_RECHECK (2 * TD_MILLISECOND)
/* How long to look for the daemon's reason after it has stopped taking bytes. */
#define LAST_WORDS_PATIENCE TD_SECOND

enum { RELEASES_SPACE = TD_BATCH_MOST * sizeof(uint64_t) + 16 };

typedef struct follower {
    td_list link;
    const td_pending *pending;
    pthread_cond_t bell;
} follower;

typedef struct abandoned_call {
    td_list link;
    uint32_t number;
} abandoned_call;

static void lock(td_connection *connection) {
    pthread_mutex_lock(&connection->lock);
}

static void unlock(td_connection *connection) {
    pthread_mutex_unlock(&connection->lock);
}

static void wake(td_list *link) {
    td_list_remove(link);
    pthread_cond_signal(&TD_CONTAINER(link, follower, link)->bell);
}

/* ---- Ending ---- */

static bool has_ended(const td_connection *connection) {
    return connection->is_inherited || connection->failure.status != TD_OK;
}

static void forget_pending(td_connection *connection) {
    for (size_t i = 0; i < TD_PENDING_BUCKETS; i++) {
        td_list_init(&connection->pending[i]);
    }
}

static void drop_leftovers(td_connection *connection) {
    TD_LIST_EACH (link, &connection->abandoned) {
        free(TD_CONTAINER(link, abandoned_call, link));
    }
    td_list_init(&connection->abandoned);
    td_backlog_clear(&connection->backlog);
    td_batch_deinit(&connection->releases);
}

static void end_with(td_connection *connection, td_status status, const char *reason) {
    lock(connection);
    if (!has_ended(connection)) {
        connection->failure = (td_error){status, strdup(reason)};
        td_channel_shut_down(&connection->channel);
        forget_pending(connection);
        drop_leftovers(connection);
        TD_LIST_EACH (link, &connection->followers) {
            wake(link);
        }
    }
    unlock(connection);
}

void td_connection_end(td_connection *connection, const char *reason) {
    end_with(connection, TD_UNAVAILABLE, reason);
}

void td_connection_lose(td_connection *connection) {
    td_error_prefix("lost the daemon at %s", connection->channel.address.local.sun_path);
    end_with(connection, TD_UNAVAILABLE, td_error_message());
}

static td_status check_locked(const td_connection *connection) {
    if (connection->is_inherited) {
        return td_fail(TD_UNAVAILABLE,
                       "this session belongs to the parent process: connect again after a fork");
    }
    return td_error_raise(&connection->failure);
}

td_status td_connection_check(td_connection *connection) {
    lock(connection);
    td_status status = check_locked(connection);
    unlock(connection);
    return status;
}

bool td_connection_is_open(td_connection *connection) {
    lock(connection);
    bool is_open = !has_ended(connection);
    unlock(connection);
    return is_open;
}

/* ---- Receiving ---- */

static td_pending *find_pending(td_connection *connection, uint32_t number) {
    TD_LIST_EACH (link, &connection->pending[number % TD_PENDING_BUCKETS]) {
        td_pending *pending = TD_CONTAINER(link, td_pending, link);
        if (pending->number == number) {
            return pending;
        }
    }
    return NULL;
}

static abandoned_call *find_abandoned(td_connection *connection, uint32_t number) {
    TD_LIST_EACH (link, &connection->abandoned) {
        abandoned_call *call = TD_CONTAINER(link, abandoned_call, link);
        if (call->number == number) {
            return call;
        }
    }
    return NULL;
}

/* Moves the frame to its call. Unpacking is left to the thread that wants it. */
static td_status deliver(td_connection *connection, td_frame *frame) {
    td_pending *pending = find_pending(connection, frame->header.call);
    if (!pending) {
        return td_fail(TD_INTERNAL, "it answered call %u, which is not under way",
                       frame->header.call);
    }
    td_frame reply = *frame;
    if (!frame->is_owned) {
        size_t size = td_frame_size(frame);
        reply.is_owned = size > sizeof pending->space;
        reply.bytes = reply.is_owned ? malloc(size) : pending->space;
        if (!reply.bytes) {
            return td_out_of_memory();
        }
        memcpy(reply.bytes, frame->bytes, size);
    }
    frame->is_owned = false;
    pending->reply = reply;
    connection->has_answered = true;
    td_list_remove(&pending->link);
    TD_LIST_EACH (link, &connection->followers) {
        if (TD_CONTAINER(link, follower, link)->pending == pending) {
            wake(link);
        }
    }
    return TD_OK;
}

/* Notices of kinds that this version does not know are skipped. */
static td_status heed(td_connection *connection, const Td__Reply *notice) {
    if (notice->status != TD_OK && !connection->has_answered) {
        td_error_format("the daemon at %s refused the session: %s",
                        connection->channel.address.local.sun_path, notice->message);
        end_with(connection, notice->status, td_error_message());
    } else if (notice->status != TD_OK) {
        return td_fail(TD_UNAVAILABLE, "%s", notice->message);
    } else if (notice->result_case == TD__REPLY__RESULT_ARENA) {
        int descriptor = td_channel_take_descriptor(&connection->channel);
        return descriptor < 0 ? td_fail(TD_INTERNAL, "an arena came without its descriptor")
                              : td_lease_add_arena(connection->lease, notice->arena, descriptor);
    } else if (notice->result_case == TD__REPLY__RESULT_OFFER) {
        int descriptor = td_channel_take_descriptor(&connection->channel);
        return descriptor < 0 ? td_fail(TD_INTERNAL, "an offer came without its descriptor")
                              : td_lease_add_offer(connection->lease, notice->offer, descriptor);
    }
    return TD_OK;
}

/* A notice, or the reply to an abandoned call. */
static td_status absorb(td_connection *connection, const td_frame *frame) {
    td_scratch scratch = {0};
    Td__Reply *reply;
    td_status status = td_message_unpack(&td__reply__descriptor, frame->bytes,
                                         frame->header.message_size, &scratch, &reply);
    if (status == TD_OK && frame->header.call) {
        td_decline_reply(connection, reply);
    } else if (status == TD_OK) {
        status = heed(connection, reply);
    }
    td_scratch_deinit(&scratch);
    return status;
}

static td_status dispatch(td_connection *connection, td_frame *frame) {
    lock(connection);
    abandoned_call *abandoned = find_abandoned(connection, frame->header.call);
    bool is_awaited = frame->header.call && !abandoned;
    td_status status = is_awaited ? deliver(connection, frame) : TD_OK;
    if (abandoned) {
        td_list_remove(&abandoned->link);
        free(abandoned);
    }
    unlock(connection);
    if (!is_awaited) {
        status = absorb(connection, frame);
    }
    if (frame->is_owned) {
        free(frame->bytes);
    }
    return status;
}

static td_status read_frames(td_connection *connection) {
    TD_TRY(td_channel_read(&connection->channel));
    for (;;) {
        td_frame frame;
        TD_TRY(td_channel_next(&connection->channel, &frame));
        if (!frame.bytes) {
            return TD_OK;
        }
        TD_TRY(dispatch(connection, &frame));
    }
}

/* One turn as the reader, which also ends on `other_events`. Lets go of the lock meanwhile. */
static void lead(td_connection *connection, int other_events, int64_t deadline) {
    connection->has_reader = true;
    unlock(connection);
    int events = td_channel_wait(&connection->channel, POLLIN | other_events, deadline);
    if ((events & ~POLLOUT) && read_frames(connection) != TD_OK) {
        td_connection_lose(connection);
    }
    lock(connection);
    connection->has_reader = false;
}

/* Sleeps until the reply comes or the reader leaves. Lets go of the lock meanwhile. */
static void follow(td_connection *connection, const td_pending *pending, int64_t deadline) {
    follower self = {.pending = pending};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&self.bell, &attributes);
    pthread_condattr_destroy(&attributes);
    td_list_append(&connection->followers, &self.link);
    if (deadline == TD_NEVER) {
        pthread_cond_wait(&self.bell, &connection->lock);
    } else {
        struct timespec until = td_timespec(deadline);
        pthread_cond_timedwait(&self.bell, &connection->lock, &until);
    }
    td_list_remove(&self.link);
    pthread_cond_destroy(&self.bell);
}

static void pass_the_lead(td_connection *connection) {
    if (!connection->has_reader && !td_list_is_empty(&connection->followers)) {
        wake(connection->followers.next);
    }
}

static bool is_settled(const td_connection *connection, const td_pending *pending) {
    return (pending && pending->reply.bytes) || has_ended(connection);
}

static bool settle_by(td_connection *connection, const td_pending *pending, int64_t deadline) {
    lock(connection);
    bool in_time = true;
    while (in_time && !is_settled(connection, pending)) {
        if (connection->has_reader) {
            follow(connection, pending, deadline);
        } else {
            lead(connection, 0, deadline);
        }
        in_time = deadline == TD_NEVER || td_now() < deadline;
    }
    bool settled = is_settled(connection, pending);
    pass_the_lead(connection);
    unlock(connection);
    return settled;
}

td_status td_connection_wait(td_connection *connection, td_pending *pending, int64_t deadline) {
    while (!settle_by(connection, pending, td_interrupt_deadline(deadline))) {
        if (td_now() >= deadline) {
            return TD_DEADLINE_EXCEEDED;
        }
        TD_TRY(td_interrupt_poll());
    }
    return TD_OK;
}

bool td_connection_abandon(td_connection *connection, td_pending *pending) {
    lock(connection);
    bool is_due = !is_settled(connection, pending);
    abandoned_call *call = is_due ? malloc(sizeof *call) : NULL;
    if (call) {
        call->number = pending->number;
        td_list_remove(&pending->link);
        td_list_append(&connection->abandoned, &call->link);
    }
    unlock(connection);
    if (call) {
        td_process_schedule_collection();
    } else if (is_due) {
        td_connection_end(connection, "the session ran out of memory in an interrupted call");
    }
    return call != NULL;
}

/* An idle session has no reader, and must not keep what a late reply holds. */
static void read_late_replies(td_connection *connection) {
    lock(connection);
    while (!td_list_is_empty(&connection->abandoned) && !connection->has_reader &&
           td_channel_wait(&connection->channel, POLLIN, 0)) {
        lead(connection, 0, 0);
        pass_the_lead(connection);
    }
    bool some_left = !td_list_is_empty(&connection->abandoned);
    unlock(connection);
    if (some_left) {
        td_process_schedule_collection();
    }
}

/* ---- Sending, with the send lock held ---- */

/* The daemon stops reading a client whose replies pile up, so a sender that waits for room sees to
 * it that they are read. */
static void await_room(td_connection *connection, int64_t deadline) {
    lock(connection);
    bool leads = !connection->has_reader;
    if (leads) {
        lead(connection, POLLOUT, deadline);
        pass_the_lead(connection);
    }
    unlock(connection);
    if (!leads && deadline != 0) {
        td_channel_wait(&connection->channel, POLLOUT, td_now() + SENDER_RECHECK);
    }
}

static void fail_to_write(td_connection *connection, int error) {
    if (error == EPIPE || error == ECONNRESET) {
        settle_by(connection, NULL, td_now() + LAST_WORDS_PATIENCE);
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
        await_room(connection, due);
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
    size_t size = request.n_release ? td__request__pack(&request, head->releases) : 0;
    td_batch_drop(&connection->releases, request.n_release);
    head->header = (td_frame_header){.message_size = size};
    return (struct iovec){head, sizeof head->header + size};
}

/* Sends the backlog, then all but `spared` of the releases. False if the socket fills first. */
static bool catch_up(td_connection *connection, size_t spared) {
    int error = 0;
    lock(connection);
    while (!has_ended(connection)) {
        error = td_backlog_send(&connection->backlog, &connection->channel);
        if (error || connection->releases.count <= spared) {
            break;
        }
        frame_head head;
        struct iovec part = fill_head(connection, &head, true);
        td_backlog_append(&connection->backlog, &part, 1); /* failing, as td_batch_add does */
    }
    unlock(connection);
    if (error && error != EAGAIN) {
        fail_to_write(connection, error);
    }
    return error != EAGAIN;
}

/* ---- Sending ---- */

/* Takes the send lock, and catches up. */
static td_status take_turn(td_connection *connection, size_t spared) {
    for (;;) {
        TD_TRY(td_interrupt_lock(&connection->send_lock));
        if (catch_up(connection, spared)) {
            return TD_OK;
        }
        td_process_schedule_collection();
        await_room(connection, td_interrupt_deadline(TD_NEVER));
        pthread_mutex_unlock(&connection->send_lock);
        TD_TRY(td_interrupt_poll());
    }
}

static uint32_t add_pending(td_connection *connection, td_pending *pending) {
    do {
        pending->number = ++connection->last_number;
    } while (pending->number == 0 || find_pending(connection, pending->number) ||
             find_abandoned(connection, pending->number));
    pending->reply = (td_frame){0};
    td_list_append(&connection->pending[pending->number % TD_PENDING_BUCKETS], &pending->link);
    return pending->number;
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
        head.header.call = add_pending(connection, pending);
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

/* Catches up as far as it can without waiting, and leaves the rest to a collection. */
static void offer(td_connection *connection) {
    if (pthread_mutex_trylock(&connection->send_lock) != 0) {
        td_process_schedule_collection();
        return;
    }
    if (!catch_up(connection, 0)) {
        await_room(connection, 0);
        td_process_schedule_collection();
    }
    pthread_mutex_unlock(&connection->send_lock);
}

void td_connection_post(td_connection *connection, struct iovec message) {
    td_frame_header header = {.message_size = message.iov_len};
    const struct iovec parts[] = {{&header, sizeof header}, message};
    lock(connection);
    bool is_kept = !has_ended(connection) && td_backlog_append(&connection->backlog, parts, 2);
    unlock(connection);
    if (is_kept) {
        offer(connection);
    }
}

void td_connection_release(td_connection *connection, uint64_t hold, uint64_t bytes) {
    lock(connection);
    bool is_urgent = !has_ended(connection) && td_batch_add(&connection->releases, hold, bytes);
    unlock(connection);
    if (is_urgent) {
        offer(connection);
    }
}

/* ---- The process's hooks ---- */

static td_connection *connection_of(td_resident *resident) {
    return TD_CONTAINER(resident, td_connection, resident);
}

static void collect(td_resident *resident) {
    td_connection *connection = connection_of(resident);
    read_late_replies(connection);
    lock(connection);
    bool is_behind = connection->releases.count > 0 || !td_list_is_empty(&connection->backlog);
    unlock(connection);
    if (is_behind) {
        offer(connection);
    }
}

static void before_fork(td_resident *resident) {
    lock(connection_of(resident));
}

static void in_parent(td_resident *resident) {
    unlock(connection_of(resident));
}

static void in_child(td_resident *resident) {
    td_connection *connection = connection_of(resident);
    connection->is_inherited = true;
    td_channel_reset_in_child(&connection->channel);
    drop_leftovers(connection);
    td_list_init(&connection->followers);
    pthread_mutex_init(&connection->send_lock, NULL); /* its holder did not come along */
    unlock(connection);
}

/* ---- Starting and finishing ---- */

static td_status open_sockets(td_connection *connection, int64_t patience, int *out_lease_end) {
    /* Under the lock, so that no child is forked with a copy that it does not know to close. */
    lock(connection);
    td_status status = td_channel_open(&connection->channel);
    unlock(connection);
    TD_TRY(status);
    TD_TRY(td_channel_connect(&connection->channel, patience));
    return td_lease_create(&connection->lease, out_lease_end);
}

td_status td_connection_init(td_connection *connection, const td_address *address, int64_t patience,
                             int *out_lease_end) {
    static const td_resident_hooks hooks = {collect, before_fork, in_parent, in_child};
    memset(connection, 0, offsetof(td_connection, channel));
    pthread_mutex_init(&connection->send_lock, NULL);
    pthread_mutex_init(&connection->lock, NULL);
    td_list_init(&connection->followers);
    td_list_init(&connection->abandoned);
    td_list_init(&connection->backlog);
    forget_pending(connection);
    td_channel_init(&connection->channel, address);
    TD_TRY(td_process_add(&connection->resident, &hooks));
    td_status status = open_sockets(connection, patience, out_lease_end);
    if (status != TD_OK) {
        td_connection_deinit(connection);
    }
    return status;
}

void td_connection_deinit(td_connection *connection) {
    td_process_remove(&connection->resident);
    td_channel_deinit(&connection->channel);
    td_lease_release(connection->lease);
    drop_leftovers(connection);
    td_error_deinit(&connection->failure);
    pthread_mutex_destroy(&connection->lock);
    pthread_mutex_destroy(&connection->send_lock);
}
