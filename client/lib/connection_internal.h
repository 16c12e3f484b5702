/* What connection.c, receiving.c and sending.c share. */
#pragma once

#include "client/lib/connection.h"

static inline void lock(td_connection *connection) {
    pthread_mutex_lock(&connection->lock);
}

static inline void unlock(td_connection *connection) {
    pthread_mutex_unlock(&connection->lock);
}

static inline bool has_ended(const td_connection *connection) {
    return connection->is_inherited || connection->failure.status != TD_OK;
}

void td_connection_end_with(td_connection *connection, td_status status, const char *reason);

/* receiving.c. The first three need the lock. */

/* Returns the call's number. */
uint32_t td_connection_add_pending(td_connection *connection, td_pending *pending);
void td_connection_forget_calls(td_connection *connection);
void td_connection_wake_followers(td_connection *connection);

/* Whether the reply came, or the connection ended, by the deadline. `pending` may be NULL. */
bool td_connection_settle_by(td_connection *connection, const td_pending *pending,
                             int64_t deadline);
/* An idle session has no reader, and must not keep what a late reply holds. */
void td_connection_read_late_replies(td_connection *connection);
/* The daemon stops reading a client whose replies pile up, so a sender that waits for room sees to
 * it that they are read. */
void td_connection_await_room(td_connection *connection, int64_t deadline);

/* sending.c */

/* Catches up as far as it can without waiting, and leaves the rest to a collection. */
void td_connection_catch_up_soon(td_connection *connection);
