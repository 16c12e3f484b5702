#include "client/lib/parcels.h"

#include "client/lib/exchange.h"
#include "client/lib/interrupt.h"

enum {
    /* Connections in a row that may get no further, though the session itself gets through. */
    MOST_FRUITLESS_TRIES = 5,
    UNPINS_IN_A_REQUEST = 256,
};

static td_stream *take_idle(td_session *session) {
    for (size_t i = 0; i < TD_LENGTH(session->idle_streams); i++) {
        td_stream *stream = atomic_exchange(&session->idle_streams[i], NULL);
        if (stream && td_bulk_is_open(stream)) {
            return stream;
        }
        td_stream_destroy(stream);
    }
    return NULL;
}

static void keep_idle(td_session *session, td_stream *stream) {
    for (size_t i = 0; stream && i < TD_LENGTH(session->idle_streams); i++) {
        stream = atomic_exchange(&session->idle_streams[i], stream);
    }
    td_stream_destroy(stream);
}

void td_parcels_hang_up(td_session *session) {
    for (size_t i = 0; i < TD_LENGTH(session->idle_streams); i++) {
        td_stream *stream = atomic_exchange(&session->idle_streams[i], NULL);
        (session->connection.is_inherited ? td_stream_destroy_in_child : td_stream_destroy)(stream);
    }
}

static td_status check_session(void *connection) {
    TD_TRY(td_connection_check(connection));
    return td_interrupt_poll();
}

static td_status try_once(td_session *session, td_bulk_mover *mover, td_move *moves, size_t count) {
    td_connection *connection = &session->connection;
    TD_TRY(td_connection_check(connection));
    td_patience patience = {TD_NEVER, TD_BULK_SILENCE, check_session, connection};
    td_stream *stream = take_idle(session);
    TD_TRY(stream ? TD_OK : td_bulk_dial(connection->dialer, &patience, &stream));
    td_status status = mover(stream, moves, count, &patience);
    if (status == TD_OK) {
        keep_idle(session, stream);
    } else {
        td_stream_destroy(stream);
    }
    return status;
}

static size_t bytes_done(const td_move *moves, size_t count) {
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        done += moves[i].done;
    }
    return done;
}

/* A ping returns when the network is back, or fails when the session is lost. */
static td_status await_session(td_session *session) {
    Td__Empty empty = TD__EMPTY__INIT;
    return td_session_call(session, TD_REQUEST(PING, .ping = &empty));
}

td_status td_parcels_move(td_session *session, td_bulk_mover *mover, td_move *moves, size_t count) {
    if (!session->connection.dialer) {
        return td_fail(TD_INTERNAL, "the daemon sent a parcel to a local session");
    }
    for (int fruitless = 0;;) {
        size_t before = bytes_done(moves, count);
        td_status status = try_once(session, mover, moves, count);
        if (status == TD_OK || status == TD_CANCELLED) {
            return status;
        }
        td_error failure = {0};
        td_error_keep(&failure, status);
        fruitless = bytes_done(moves, count) > before ? 0 : fruitless + 1;
        status = await_session(session); /* whose end is the better explanation of any failure */
        if (status == TD_OK && !td_bulk_is_cut(failure.status)) {
            status = td_error_raise(&failure);
        } else if (status == TD_OK && fruitless == MOST_FRUITLESS_TRIES) {
            status = td_fail(TD_UNAVAILABLE, "no side connection to %s gets through: %s",
                             td_dialer_address(session->connection.dialer)->text,
                             failure.message ? failure.message : "");
        }
        td_error_deinit(&failure);
        TD_TRY(status);
    }
}

void td_parcels_unpin(td_connection *connection, uint64_t *pins, size_t count) {
    uint8_t bytes[UNPINS_IN_A_REQUEST * 10 + 16]; /* varints */
    Td__Request request = TD__REQUEST__INIT;
    for (size_t done = 0; done < count; done += request.n_unpin) {
        request.unpin = pins + done;
        request.n_unpin = count - done < UNPINS_IN_A_REQUEST ? count - done : UNPINS_IN_A_REQUEST;
        td_connection_post(connection, (struct iovec){bytes, td__request__pack(&request, bytes)});
    }
}
