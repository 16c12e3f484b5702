#include "client/lib/session.h"

#include "client/lib/arguments.h"
#include "client/lib/exchange.h"
#include "client/lib/interrupt.h"
#include "client/lib/parcels.h"
#include "client/lib/starter.h"
#include "proto/base/clock.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A live daemon answers at once, however busy. This is for a stopped one, or another program. */
enum { CONNECT_PATIENCE_SECONDS = 30 };

static const td_connect_options defaults = {.size = sizeof defaults};

const char *td_version(void) {
    return TD_VERSION;
}

td_session *td_session_retain(td_session *session) {
    if (session) {
        atomic_fetch_add_explicit(&session->references, 1, memory_order_relaxed);
    }
    return session;
}

void td_session_release(td_session *session) {
    if (session && atomic_fetch_sub(&session->references, 1) == 1) {
        td_parcels_hang_up(session);
        td_connection_deinit(&session->connection);
        free(session);
    }
}

uint64_t td_daemon_id(const td_session *session) {
    return session->daemon_id;
}

static bool wants_rings(void) {
    const char *choice = getenv("TENSORD_RINGS");
    return !choice || strcmp(choice, "0") != 0;
}

static td_status greet(td_exchange *exchange) {
    Td__Hello hello = TD__HELLO__INIT;
    hello.version = TD_PROTOCOL_VERSION;
    hello.rings = wants_rings();
    TD_TRY(td_exchange_send(exchange, TD_REQUEST(HELLO, .hello = &hello)));
    td_status status = td_exchange_wait(exchange, td_now() + CONNECT_PATIENCE_SECONDS * TD_SECOND);
    if (status == TD_CANCELLED) {
        td_exchange_abandon(exchange);
        return status;
    }
    if (status == TD_DEADLINE_EXCEEDED) {
        td_error_format("it did not answer in %d seconds", CONNECT_PATIENCE_SECONDS);
        td_connection_lose(&exchange->session->connection);
    }
    TD_TRY(td_exchange_receive(exchange, TD__REPLY__RESULT_WELCOME));
    const Td__Welcome *welcome = exchange->reply->welcome;
    if (welcome->version != TD_PROTOCOL_VERSION) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "tensord %s speaks protocol %u, and libtensord %s speaks %d: install the "
                       "same version of both",
                       welcome->daemon_version, welcome->version, TD_VERSION, TD_PROTOCOL_VERSION);
    }
    exchange->session->daemon_id = welcome->daemon_id;
    return welcome->rings ? td_connection_add_rings(&exchange->session->connection) : TD_OK;
}

static td_status open_session(const td_address *address, td_dialer *dialer,
                              td_session **out_session) {
    td_session *session = malloc(sizeof *session);
    if (!session) {
        return td_out_of_memory();
    }
    atomic_init(&session->references, 1);
    atomic_init(&session->last_graph, 0);
    for (size_t i = 0; i < TD_LENGTH(session->idle_streams); i++) {
        atomic_init(&session->idle_streams[i], NULL);
    }
    int lease_end;
    td_status status = td_connection_init(&session->connection, address, dialer,
                                          CONNECT_PATIENCE_SECONDS * TD_SECOND, &lease_end);
    if (status != TD_OK) {
        free(session);
        return status;
    }
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    exchange.descriptor = lease_end;
    status = greet(&exchange);
    td_exchange_deinit(&exchange);
    if (lease_end >= 0) {
        close(lease_end);
    }
    if (status != TD_OK) {
        td_session_release(session);
        return status;
    }
    *out_session = session;
    return TD_OK;
}

static td_status open_existing(const td_address *address, const td_connect_options *options,
                               td_session **out_session) {
    td_dialer *dialer = NULL;
    if (td_address_is_remote(address)) {
        td_dialer_options credentials = {options->token, options->token_file, options->ca_file};
        TD_TRY(td_dialer_create(address, &credentials, &dialer));
    }
    td_status status = open_session(address, dialer, out_session);
    td_dialer_release(dialer);
    return status;
}

td_status td_connect_existing(const char *address, td_session **out_session) {
    td_address resolved;
    TD_TRY(td_address_resolve(address, &resolved));
    return open_existing(&resolved, &defaults, out_session);
}

/* No socket, a stale one, and a daemon that exits before its Welcome all give Unavailable. */
static td_status open_on_demand(td_starter *starter, td_session **out_session) {
    td_status status;
    while ((status = open_session(starter->address, NULL, out_session)) == TD_UNAVAILABLE) {
        TD_TRY(td_starter_advance(starter));
        TD_TRY(td_interrupt_poll());
    }
    return status;
}

td_status td_connect_with(const char *address, const td_connect_options *options,
                          td_session **out_session) {
    options = options ? options : &defaults;
    TD_TRY(td_options_check(options->size, sizeof *options, "TD_CONNECT_OPTIONS"));
    td_address resolved;
    TD_TRY(td_address_resolve(address, &resolved));
    if (!resolved.is_private) {
        return open_existing(&resolved, options, out_session);
    }
    td_starter starter;
    td_starter_init(&starter, &resolved, CONNECT_PATIENCE_SECONDS * TD_SECOND);
    td_status status = open_on_demand(&starter, out_session);
    td_starter_deinit(&starter);
    return status;
}

td_status td_connect(const char *address, td_session **out_session) {
    return td_connect_with(address, NULL, out_session);
}

void td_disconnect(td_session *session) {
    if (session) {
        td_connection_end(&session->connection, "the session has been disconnected");
        td_parcels_hang_up(session);
        td_session_release(session);
    }
}

td_status td_flush(td_session *session) {
    Td__Empty empty = TD__EMPTY__INIT;
    TD_TRY(td_lease_flush(session->connection.lease));
    return td_session_call(session, TD_REQUEST(PING, .ping = &empty));
}

td_status td_stop_daemon(td_session *session) {
    Td__Empty empty = TD__EMPTY__INIT;
    TD_TRY(td_session_call(session, TD_REQUEST(STOP, .stop = &empty)));
    return td_connection_wait(&session->connection, NULL, TD_NEVER);
}
