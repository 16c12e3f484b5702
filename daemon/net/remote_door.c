#include "daemon/net/remote_door.h"

#include "daemon/log.h"
#include "proto/base/clock.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define HANDSHAKE_PATIENCE (5 * TD_SECOND)
/* What a stranger gets while the door is full, so that silent peers cannot keep the others out. */
#define CROWDED_PATIENCE (1 * TD_SECOND)
/* Anyone can cause a refusal, so no more than one in this long is logged as a warning. */
#define WARNING_INTERVAL (1 * TD_SECOND)

enum {
    MOST_STRANGERS = 128,
    STACK_SIZE = 256 << 10,
    NICENESS = 5, /* a flood of handshakes must leave the cores to those who are in */
    TLS_HANDSHAKE_RECORD = 22,
};

/* A peer whose handshake is under way. */
typedef struct stranger {
    td_remote_door *door;
    td_list link;
    int64_t since;
    td_task conclusion;

    td_arrival arrival; /* these two are its thread's until that posts the conclusion */
    td_error failure;
} stranger;

/* ---- A stranger's thread ---- */

static td_status check_for_crowd(void *context) {
    const stranger *self = context;
    return self->door->stranger_count >= MOST_STRANGERS && td_now() - self->since > CROWDED_PATIENCE
               ? td_fail(TD_DEADLINE_EXCEEDED, "it was slow while the door was full")
               : TD_OK;
}

static td_status start_tls(stranger *self, const td_patience *patience) {
    td_stream *stream = self->arrival.stream;
    uint8_t first;
    TD_TRY(td_stream_await(stream, POLLIN, patience));
    if (recv(td_stream_socket(stream), &first, 1, MSG_PEEK) == 1 && first != TLS_HANDSHAKE_RECORD) {
        return td_handshake_turn_away(
            stream, td_fail(TD_FAILED_PRECONDITION, "this daemon requires TLS: use tls://"));
    }
    return td_stream_encrypt(stream, self->door->keys.tls, NULL, patience);
}

static td_status shake_hands(stranger *self) {
    const td_remote_keys *keys = &self->door->keys;
    td_patience patience = {self->since + HANDSHAKE_PATIENCE, 0, check_for_crowd, self};
    size_t token;
    TD_TRY(keys->tls ? start_tls(self, &patience) : TD_OK);
    TD_TRY(td_handshake_hear(self->arrival.stream, keys->tokens, keys->token_count, &patience,
                             &self->arrival.knock, &token));
    self->arrival.is_read_only = token != TD_FULL_TOKEN;
    return TD_OK;
}

static void *attend(void *context) {
    stranger *self = context;
    pthread_setname_np(pthread_self(), "handshake");
    setpriority(PRIO_PROCESS, gettid(), getpriority(PRIO_PROCESS, gettid()) + NICENESS);
    td_error_keep(&self->failure, shake_hands(self));
    td_loop_post(self->door->loop, &self->conclusion);
    return NULL;
}

/* ---- The loop thread ---- */

static void log_refusal(td_remote_door *door, const char *peer, td_status status) {
    /* A peer that only connects and leaves is most likely a health check. */
    bool is_warning = status != TD_UNAVAILABLE && td_now() >= door->next_warning;
    if (is_warning) {
        door->next_warning = td_now() + WARNING_INTERVAL;
    }
    td_log(is_warning ? TD_LOG_WARNING : TD_LOG_DEBUG, "refused %s: %s", peer, td_error_message());
}

static td_status hand_on(stranger *self) {
    td_remote_door *door = self->door;
    TD_TRY(td_error_raise(&self->failure));
    td_status status = door->is_closed ? td_fail(TD_UNAVAILABLE, "the daemon is stopping")
                                       : door->on_arrival(door->context, &self->arrival);
    if (status != TD_OK) {
        td_handshake_refuse(self->arrival.stream, status);
    }
    return status;
}

static void conclude(td_task *task) {
    stranger *self = TD_CONTAINER(task, stranger, conclusion);
    td_remote_door *door = self->door;
    td_list_remove(&self->link);
    td_status status = hand_on(self);
    if (status != TD_OK) {
        log_refusal(door, self->arrival.address, status);
        td_stream_destroy(self->arrival.stream);
    }
    td_error_deinit(&self->failure);
    free(self);
    size_t count = door->stranger_count--;
    if (!door->is_closed && count == MOST_STRANGERS) {
        td_listener_resume(&door->tcp.listener);
    } else if (door->is_closed && count == 1) {
        td_remote_keys_deinit(&door->keys);
    }
    td_loop_let_go(door->loop);
}

static td_status start_thread(stranger *self) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    int error = pthread_create(&thread, &attributes, attend, self);
    pthread_attr_destroy(&attributes);
    return error ? td_fail(TD_RESOURCE_EXHAUSTED, "cannot start a thread: %s", strerror(error))
                 : TD_OK;
}

/* Takes the stream on success. */
static td_status receive(td_remote_door *door, const td_arrival *arrival) {
    stranger *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (stranger){
        .door = door, .since = td_now(), .conclusion.run = conclude, .arrival = *arrival};
    td_status status = start_thread(self);
    if (status != TD_OK) {
        free(self);
        return status;
    }
    td_loop_hold(door->loop);
    td_list_append(&door->strangers, &self->link);
    if (++door->stranger_count == MOST_STRANGERS) {
        td_listener_pause(&door->tcp.listener);
    }
    return TD_OK;
}

static void on_accept(void *context, int socket, td_status status) {
    td_remote_door *door = context;
    td_inet_address peer = {.v4.sin_family = AF_INET};
    getpeername(socket, &peer.any, &(socklen_t){sizeof peer});
    td_arrival arrival = {0};
    td_inet_address_format(&peer, arrival.address);
    status = status == TD_OK ? td_stream_create(socket, &arrival.stream) : status;
    if (status != TD_OK) {
        log_refusal(door, arrival.address, status);
        close(socket);
    } else if ((status = receive(door, &arrival)) != TD_OK) {
        log_refusal(door, arrival.address, status);
        td_stream_destroy(arrival.stream);
    }
}

static td_status start_listening(td_remote_door *door, const td_remote_options *options) {
    td_inet_address address;
    TD_TRY(td_inet_address_resolve(options->listen, &address));
    bool is_exposed = !door->keys.tls && !td_inet_address_is_loopback(&address);
    if (is_exposed && !options->is_insecure) {
        return td_invalid("it is not loopback, so give --tls-cert and --tls-key, or else "
                          "--listen-insecure if nobody can read or alter the network's traffic");
    }
    TD_TRY(td_tcp_listener_open(&door->tcp, door->loop, &address, on_accept, door));
    snprintf(door->address, sizeof door->address, "%s://%s", door->keys.tls ? "tls" : "tcp",
             door->tcp.address);
    if (is_exposed) {
        td_log(TD_LOG_WARNING, "traffic on %s is not encrypted", door->address);
    }
    return TD_OK;
}

td_status td_remote_door_open(td_remote_door *door, td_loop *loop, const td_remote_options *options,
                              td_arrival_function *on_arrival, void *context) {
    *door = (td_remote_door){.loop = loop, .on_arrival = on_arrival, .context = context};
    td_list_init(&door->strangers);
    td_status status = td_remote_keys_init(&door->keys, options);
    if (status == TD_OK) {
        status =
            td_annotate(start_listening(door, options), "cannot listen on %s", options->listen);
    }
    if (status != TD_OK) {
        td_remote_keys_deinit(&door->keys);
    }
    return status;
}

void td_remote_door_close(td_remote_door *door) {
    door->is_closed = true;
    td_tcp_listener_close(&door->tcp);
    for (td_list *at = door->strangers.next; at != &door->strangers; at = at->next) {
        td_stream_shut_down(TD_CONTAINER(at, stranger, link)->arrival.stream);
    }
    if (door->stranger_count == 0) {
        td_remote_keys_deinit(&door->keys);
    }
}
