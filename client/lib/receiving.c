/* A connection's calls under way, and reading their replies. */
#include "client/lib/connection_internal.h"

#include "client/lib/decline.h"
#include "client/lib/interrupt.h"
#include "proto/base/clock.h"
#include "proto/message.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

/* How often a blocked sender looks whether the reader has left, and it must read in its place. */
#define SENDER_RECHECK (2 * TD_MILLISECOND)

typedef struct follower {
    td_list link;
    const td_pending *pending;
    pthread_cond_t bell;
} follower;

typedef struct abandoned_call {
    td_list link;
    uint32_t number;
} abandoned_call;

static void wake(td_list *link) {
    td_list_remove(link);
    pthread_cond_signal(&TD_CONTAINER(link, follower, link)->bell);
}

void td_connection_forget_calls(td_connection *connection) {
    for (size_t i = 0; i < TD_PENDING_BUCKETS; i++) {
        td_list_init(&connection->pending[i]);
    }
    TD_LIST_EACH (link, &connection->abandoned) {
        free(TD_CONTAINER(link, abandoned_call, link));
    }
    td_list_init(&connection->abandoned);
}

void td_connection_wake_followers(td_connection *connection) {
    TD_LIST_EACH (link, &connection->followers) {
        wake(link);
    }
}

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

uint32_t td_connection_add_pending(td_connection *connection, td_pending *pending) {
    do {
        pending->number = ++connection->last_number;
    } while (pending->number == 0 || find_pending(connection, pending->number) ||
             find_abandoned(connection, pending->number));
    pending->reply = (td_frame){0};
    td_list_append(&connection->pending[pending->number % TD_PENDING_BUCKETS], &pending->link);
    return pending->number;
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
                        connection->channel.address.text, notice->message);
        td_connection_end_with(connection, notice->status, td_error_message());
    } else if (notice->status == TD_ABORTED) {
        td_connection_end(connection, notice->message); /* the session was killed */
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

bool td_connection_settle_by(td_connection *connection, const td_pending *pending,
                             int64_t deadline) {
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
    while (!td_connection_settle_by(connection, pending, td_interrupt_deadline(deadline))) {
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

void td_connection_read_late_replies(td_connection *connection) {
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

void td_connection_await_room(td_connection *connection, int64_t deadline) {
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
