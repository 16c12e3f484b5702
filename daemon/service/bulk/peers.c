#include "daemon/service/bulk/peers.h"

#include "daemon/config_file.h"
#include "proto/base/error.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

enum { MAX_FILE_SIZE = 16 << 20 };

/* ---- The file ---- */

static td_status add_peer(const char *path, json_t *peer, json_t *by_address) {
    const char *text, *token_file, *ca_file = NULL;
    json_error_t error;
    if (json_unpack_ex(peer, &error, JSON_STRICT, "{s:s, s:s, s?s}", "address", &text, "token_file",
                       &token_file, "ca_file", &ca_file) != 0) {
        return td_invalid("it takes \"address\", \"token_file\" and perhaps \"ca_file\": %s",
                          error.text);
    }
    td_address address;
    if (!*text || td_address_resolve(text, &address) != TD_OK || !td_address_is_remote(&address)) {
        return td_invalid("\"%s\" is not tcp://HOST:PORT or tls://HOST:PORT", text);
    }
    TD_TRY(td_config_file_anchor(path, json_object_get(peer, "token_file")));
    TD_TRY(ca_file ? td_config_file_anchor(path, json_object_get(peer, "ca_file")) : TD_OK);
    return json_object_set(by_address, text, peer) == 0 ? TD_OK : td_out_of_memory();
}

static td_status read_file(const char *path, json_t *by_address) {
    json_error_t error;
    json_t *list = json_load_file(path, JSON_REJECT_DUPLICATES, &error);
    if (!list) {
        return td_invalid("line %d: %s", error.line, error.text);
    }
    td_status status = json_is_array(list) ? TD_OK : td_invalid("it must hold a list of peers");
    for (size_t i = 0; status == TD_OK && i < json_array_size(list); i++) {
        status =
            td_annotate(add_peer(path, json_array_get(list, i), by_address), "peer %zu", i + 1);
    }
    json_decref(list);
    return status;
}

static void close_idle_streams(td_peers *peers) {
    for (td_idle_stream *idle = peers->idle; idle < peers->idle + TD_MAX_IDLE_PEER_STREAMS;
         idle++) {
        td_stream_destroy(idle->stream);
        idle->stream = NULL;
    }
}

static bool is_same_file(const struct stat *one, const struct stat *other) {
    return one->st_ino == other->st_ino && one->st_size == other->st_size &&
           one->st_ctim.tv_sec == other->st_ctim.tv_sec &&
           one->st_ctim.tv_nsec == other->st_ctim.tv_nsec;
}

/* Needs the lock. A file that has gone bad trusts nobody. */
static td_status refresh(td_peers *peers) {
    struct stat facts;
    if (stat(peers->path, &facts) != 0) {
        return td_fail_errno(TD_INVALID_ARGUMENT, "cannot read it");
    }
    if (!S_ISREG(facts.st_mode) || facts.st_size > MAX_FILE_SIZE) {
        return td_invalid("it is not a regular file of at most %d MiB", MAX_FILE_SIZE >> 20);
    }
    if (peers->by_address && is_same_file(&facts, &peers->seen)) {
        return TD_OK;
    }
    close_idle_streams(peers); /* their credentials may have been replaced */
    json_decref(peers->by_address);
    peers->seen = facts;
    peers->by_address = json_object();
    td_status status =
        peers->by_address ? read_file(peers->path, peers->by_address) : td_out_of_memory();
    if (status != TD_OK) {
        json_decref(peers->by_address);
        peers->by_address = NULL;
    }
    return status;
}

td_status td_peers_init(td_peers *peers, const char *path) {
    *peers = (td_peers){path, PTHREAD_MUTEX_INITIALIZER};
    return path ? td_annotate(refresh(peers), "--peers %s", path) : TD_OK;
}

void td_peers_deinit(td_peers *peers) {
    close_idle_streams(peers);
    json_decref(peers->by_address);
    pthread_mutex_destroy(&peers->mutex);
}

/* Needs the lock. */
static td_status find(td_peers *peers, const char *address, const json_t **out_peer) {
    if (!peers->path) {
        return td_fail(TD_PERMISSION_DENIED, "this daemon trusts no peer: start it with --peers");
    }
    if (refresh(peers) != TD_OK) {
        return td_annotate(TD_FAILED_PRECONDITION, "--peers %s", peers->path);
    }
    *out_peer = json_object_get(peers->by_address, address);
    return *out_peer ? TD_OK
                     : td_fail(TD_PERMISSION_DENIED, "this daemon's --peers file does not list it");
}

td_status td_peers_check(td_peers *peers, const char *address) {
    const json_t *peer;
    pthread_mutex_lock(&peers->mutex);
    td_status status = find(peers, address, &peer);
    pthread_mutex_unlock(&peers->mutex);
    return status;
}

/* ---- Connections ---- */

/* The token and the authority are read for each connection, so they too may change. */
td_status td_peers_dial(td_peers *peers, const char *address, const td_patience *patience,
                        td_stream **out_stream) {
    const json_t *listed;
    pthread_mutex_lock(&peers->mutex);
    td_status status = find(peers, address, &listed);
    json_t *peer = status == TD_OK ? json_deep_copy(listed) : NULL;
    pthread_mutex_unlock(&peers->mutex);
    TD_TRY(status);
    td_dialer_options options = {.token_file =
                                     json_string_value(json_object_get(peer, "token_file")),
                                 .ca_file = json_string_value(json_object_get(peer, "ca_file"))};
    td_address resolved;
    td_dialer *dialer = NULL;
    status = peer ? td_address_resolve(address, &resolved) : td_out_of_memory();
    if (status == TD_OK) {
        status = td_dialer_create(&resolved, &options, &dialer);
    }
    json_decref(peer);
    if (status == TD_OK) {
        status = td_bulk_dial(dialer, patience, out_stream);
    }
    td_dialer_release(dialer);
    return status;
}

void td_peers_keep(td_peers *peers, const char *address, td_stream *stream) {
    pthread_mutex_lock(&peers->mutex);
    size_t index = 0;
    while (index < TD_MAX_IDLE_PEER_STREAMS && peers->idle[index].stream) {
        index++;
    }
    if (index == TD_MAX_IDLE_PEER_STREAMS) {
        index = peers->next_victim++ % TD_MAX_IDLE_PEER_STREAMS;
    }
    td_idle_stream *idle = &peers->idle[index];
    td_stream_destroy(idle->stream);
    idle->stream = stream;
    snprintf(idle->address, sizeof idle->address, "%s", address);
    pthread_mutex_unlock(&peers->mutex);
}

td_stream *td_peers_take(td_peers *peers, const char *address) {
    td_stream *stream = NULL;
    pthread_mutex_lock(&peers->mutex);
    for (size_t i = 0; !stream && i < TD_MAX_IDLE_PEER_STREAMS; i++) {
        td_idle_stream *idle = &peers->idle[i];
        if (idle->stream && strcmp(idle->address, address) == 0) {
            stream = idle->stream;
            idle->stream = NULL;
        }
    }
    pthread_mutex_unlock(&peers->mutex);
    return stream;
}
