#include "proto/remote/dialer.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

struct td_dialer {
    atomic_int references;
    td_address address;
    td_token token;
    td_tls_context *tls; /* NULL for plain TCP */
};

/* ---- Credentials ---- */

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static td_status find_token(const td_dialer_options *options, td_token *out_token) {
    if (options->token) {
        return td_token_parse(options->token, strlen(options->token), out_token);
    }
    if (options->token_file) {
        return td_annotate(td_token_load(options->token_file, out_token), "token_file");
    }
    const char *text = variable("TENSORD_TOKEN"), *path = variable("TENSORD_TOKEN_FILE");
    if (text) {
        return td_annotate(td_token_parse(text, strlen(text), out_token), "$TENSORD_TOKEN");
    }
    return path ? td_annotate(td_token_load(path, out_token), "$TENSORD_TOKEN_FILE")
                : td_fail(TD_UNAUTHENTICATED,
                          "a token is needed: set $TENSORD_TOKEN_FILE or $TENSORD_TOKEN");
}

static td_status load_credentials(td_dialer *dialer, const td_dialer_options *options) {
    TD_TRY(find_token(options, &dialer->token));
    const char *ca_file = options->ca_file ? options->ca_file : variable("TENSORD_CA_FILE");
    return dialer->address.transport == TD_TRANSPORT_TLS
               ? td_tls_context_for_client(ca_file, &dialer->tls)
               : TD_OK;
}

td_status td_dialer_create(const td_address *address, const td_dialer_options *options,
                           td_dialer **out_dialer) {
    td_dialer *dialer = malloc(sizeof *dialer);
    if (!dialer) {
        return td_out_of_memory();
    }
    *dialer = (td_dialer){.references = 1, .address = *address};
    td_status status = load_credentials(dialer, options ? options : &(td_dialer_options){0});
    if (status != TD_OK) {
        td_dialer_release(dialer);
        return td_annotate(status, "cannot connect to %s", address->text);
    }
    *out_dialer = dialer;
    return TD_OK;
}

td_dialer *td_dialer_retain(td_dialer *dialer) {
    atomic_fetch_add_explicit(&dialer->references, 1, memory_order_relaxed);
    return dialer;
}

void td_dialer_release(td_dialer *dialer) {
    if (dialer && atomic_fetch_sub(&dialer->references, 1) == 1) {
        td_token_wipe(&dialer->token);
        td_tls_context_release(dialer->tls);
        free(dialer);
    }
}

const td_address *td_dialer_address(const td_dialer *dialer) {
    return &dialer->address;
}

/* ---- Dialling ---- */

static td_status establish(td_stream *stream, const struct addrinfo *place,
                           const td_patience *patience) {
    int socket = td_stream_socket(stream);
    int error = connect(socket, place->ai_addr, place->ai_addrlen) == 0 ? 0 : errno;
    if (error == EINPROGRESS) {
        TD_TRY(td_stream_await(stream, POLLOUT, patience));
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    }
    errno = error;
    return error == 0              ? TD_OK
           : error == ECONNREFUSED ? td_fail(TD_UNAVAILABLE, "no daemon is listening there")
                                   : td_fail_errno(TD_UNAVAILABLE, "connect");
}

static td_status connect_to(const struct addrinfo *place, const td_patience *patience,
                            td_stream **out_stream) {
    int descriptor = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0) {
        return td_fail_errno(TD_UNAVAILABLE, "cannot make a socket");
    }
    td_stream *stream;
    td_status status = td_stream_create(descriptor, &stream);
    if (status != TD_OK) {
        close(descriptor);
        return status;
    }
    status = establish(stream, place, patience);
    if (status != TD_OK) {
        td_stream_destroy(stream);
        return status;
    }
    *out_stream = stream;
    return TD_OK;
}

/* An address that is not the last gets half of the time left, since it may swallow packets. */
static td_status connect_to_host(const td_address *address, const td_patience *patience,
                                 td_stream **out_stream) {
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *places;
    int error = getaddrinfo(address->host, address->port, &hints, &places);
    if (error) {
        return td_fail(TD_UNAVAILABLE, "%s", gai_strerror(error));
    }
    td_status status = TD_UNAVAILABLE;
    for (const struct addrinfo *place = places;
         place && (status == TD_UNAVAILABLE || status == TD_DEADLINE_EXCEEDED);
         place = place->ai_next) {
        td_patience share = *patience;
        share.deadline -= place->ai_next ? (share.deadline - td_now()) / 2 : 0;
        status = connect_to(place, &share, out_stream);
    }
    freeaddrinfo(places);
    return status;
}

td_status td_dialer_dial(td_dialer *dialer, const td_knock *knock, const td_patience *patience,
                         td_stream **out_stream, td_detail *out_answer) {
    td_stream *stream = NULL;
    td_status status = connect_to_host(&dialer->address, patience, &stream);
    if (status == TD_OK && dialer->tls) {
        status = td_stream_encrypt(stream, dialer->tls, dialer->address.host, patience);
    }
    if (status == TD_OK) {
        status = td_handshake_call(stream, &dialer->token, knock, patience, out_answer);
    }
    if (status != TD_OK) {
        td_stream_destroy(stream);
        return td_annotate(status, "cannot connect to %s", dialer->address.text);
    }
    *out_stream = stream;
    return TD_OK;
}
