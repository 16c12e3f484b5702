/* The calls that concern a session as a whole. */
#include "daemon/log.h"
#include "daemon/service/commands.h"

#include <signal.h>
#include <unistd.h>

/* A session does as well without them, only more slowly. */
static bool give_rings(td_request *request) {
    td_client *client = request->client;
    if (client->is_remote || request->job.may_block) {
        return false;
    }
    if (td_connection_add_rings(client->connection, &request->cargo.descriptor) != TD_OK) {
        td_log(TD_LOG_DEBUG, "%s gets no rings: %s", td_process_text(&client->holder.process).text,
               td_error_message());
        return false;
    }
    request->cargo.has_descriptor = true;
    return true;
}

td_status td_command_hello(td_request *request) {
    td_client *client = request->client;
    if (client->is_greeted) {
        return td_fail(TD_FAILED_PRECONDITION, "the session has already said Hello");
    }
    if (request->message->hello->version < TD_PROTOCOL_VERSION) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "the client speaks protocol version %u, and the daemon needs %d",
                       request->message->hello->version, TD_PROTOCOL_VERSION);
    }
    Td__Welcome *welcome = td_request_result(request, TD__REPLY__RESULT_WELCOME);
    if (!welcome) {
        return td_out_of_memory();
    }
    welcome->version = TD_PROTOCOL_VERSION;
    welcome->daemon_version = TD_VERSION;
    welcome->daemon_id = td_store_id(td_request_store(request));
    int lease = td_connection_take_descriptor(client->connection);
    if (lease >= 0) {
        TD_TRY(td_lease_socket_open(&request->job.service->leases, lease, client->holder.process,
                                    &client->lease));
        td_lease_socket_lease(client->lease)->session = client->entry.actor.session;
    }
    if (client->is_remote) {
        TD_TRY(td_shelf_create(&request->job.service->depot, client->holder.process,
                               client->entry.actor.session, &client->shelf));
    }
    welcome->rings = request->message->hello->rings && give_rings(request);
    client->is_greeted = true;
    return TD_OK;
}

/* Unpins travel on the lease, and this is how a client waits for them. */
td_status td_command_ping(td_request *request) {
    td_lease_socket *lease = request->client->lease;
    return lease ? td_lease_socket_drain(lease, request->job.may_block) : TD_OK;
}

td_status td_command_cancel(td_request *request) {
    td_job_group_cancel(&request->client->jobs, request->message->cancel->call);
    return TD_OK;
}

/* It saves first, while it can still refuse. */
td_status td_command_stop(td_request *request) {
    if (request->job.service->persistence.snapshots) {
        TD_TRY(td_annotate(td_request_await_snapshot(request),
                           "the daemon is still running (SIGTERM stops it regardless)"));
    }
    kill(getpid(), SIGTERM); /* the loop hears of it on its next turn, after the reply */
    return TD_OK;
}
