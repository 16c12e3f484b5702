#include "client/lib/connection_internal.h"

#include "client/lib/backlog.h"
#include "proto/base/clock.h"

#include <string.h>
#include <unistd.h>

/* ---- Ending ---- */

static void drop_leftovers(td_connection *connection) {
    td_connection_forget_calls(connection);
    td_backlog_clear(&connection->backlog);
    td_batch_deinit(&connection->releases);
}

void td_connection_end_with(td_connection *connection, td_status status, const char *reason) {
    lock(connection);
    if (!has_ended(connection)) {
        connection->failure = (td_error){status, strdup(reason)};
        td_channel_shut_down(&connection->channel);
        drop_leftovers(connection);
        td_connection_wake_followers(connection);
    }
    unlock(connection);
}

void td_connection_end(td_connection *connection, const char *reason) {
    td_connection_end_with(connection, TD_UNAVAILABLE, reason);
}

void td_connection_lose(td_connection *connection) {
    td_error_prefix("lost the daemon at %s", connection->channel.address.text);
    td_connection_end_with(connection, TD_UNAVAILABLE, td_error_message());
}

static td_status check_locked(const td_connection *connection) {
    if (connection->is_inherited) {
        return td_fail(TD_UNAVAILABLE,
                       "this session belongs to the parent process: connect again after a fork");
    }
    return td_error_raise(&connection->failure);
}

td_status td_connection_check(td_connection *connection) {
    if (connection->channel.tether && td_tether_is_over(connection->channel.tether)) {
        /* What is left to read may say why. */
        td_connection_settle_by(connection, NULL, td_now() + TD_SECOND);
    }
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

/* ---- The process's hooks ---- */

static td_connection *connection_of(td_resident *resident) {
    return TD_CONTAINER(resident, td_connection, resident);
}

static void collect(td_resident *resident) {
    td_connection *connection = connection_of(resident);
    td_connection_read_late_replies(connection);
    lock(connection);
    bool is_behind = connection->releases.count > 0 || !td_list_is_empty(&connection->backlog);
    unlock(connection);
    if (is_behind) {
        td_connection_catch_up_soon(connection);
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

/* Its lease has no far end, and so refuses every region. */
static td_status open_tether(td_connection *connection, int64_t patience) {
    int lease_end;
    TD_TRY(td_lease_create(&connection->lease, &lease_end));
    close(lease_end);
    return td_tether_open(connection->dialer, td_now() + patience, &connection->channel.tether);
}

td_status td_connection_init(td_connection *connection, const td_address *address,
                             td_dialer *dialer, int64_t patience, int *out_lease_end) {
    static const td_resident_hooks hooks = {collect, before_fork, in_parent, in_child};
    memset(connection, 0, offsetof(td_connection, channel));
    pthread_mutex_init(&connection->send_lock, NULL);
    pthread_mutex_init(&connection->lock, NULL);
    td_list_init(&connection->followers);
    td_list_init(&connection->abandoned);
    td_list_init(&connection->backlog);
    td_connection_forget_calls(connection);
    td_channel_init(&connection->channel, address);
    TD_TRY(td_process_add(&connection->resident, &hooks));
    connection->dialer = dialer ? td_dialer_retain(dialer) : NULL;
    *out_lease_end = -1;
    td_status status = dialer ? open_tether(connection, patience)
                              : open_sockets(connection, patience, out_lease_end);
    if (status != TD_OK) {
        td_connection_deinit(connection);
    }
    return status;
}

td_status td_connection_add_rings(td_connection *connection) {
    lock(connection); /* so that no child is forked with a mapping that it does not know of */
    td_status status = td_channel_add_rings(&connection->channel);
    unlock(connection);
    return status;
}

void td_connection_deinit(td_connection *connection) {
    td_process_remove(&connection->resident);
    td_channel_deinit(&connection->channel);
    td_lease_release(connection->lease);
    td_dialer_release(connection->dialer);
    drop_leftovers(connection);
    td_error_deinit(&connection->failure);
    pthread_mutex_destroy(&connection->lock);
    pthread_mutex_destroy(&connection->send_lock);
}
