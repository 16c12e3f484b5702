/* The daemons that this one may pull from: the file of --peers, and a few idle connections to them.
 * Any thread but the loop's. */
#pragma once

#include "proto/remote/bulk.h"

#include <pthread.h>
#include <sys/stat.h>

enum { TD_MAX_IDLE_PEER_STREAMS = 16 };

typedef struct td_idle_stream {
    td_stream *stream; /* NULL for none */
    char address[sizeof((td_address *)0)->text];
} td_idle_stream;

typedef struct td_peers {
    const char *path; /* NULL if there are none */

    pthread_mutex_t mutex;
    struct stat seen;          /* the file, when it was read */
    struct json_t *by_address; /* NULL unless that went well */
    td_idle_stream idle[TD_MAX_IDLE_PEER_STREAMS];
    size_t next_victim;
} td_peers;

/* Borrows the path, which may be NULL. Deinitialise it after a failure too. */
TD_CHECKED td_status td_peers_init(td_peers *peers, const char *path);
void td_peers_deinit(td_peers *peers);

/* PermissionDenied unless the file lists the address now. Uses no network. */
TD_CHECKED td_status td_peers_check(td_peers *peers, const char *address);

/* A new side connection to a listed peer. */
TD_CHECKED td_status td_peers_dial(td_peers *peers, const char *address,
                                   const td_patience *patience, td_stream **out_stream);

/* Keeps a stream that is between requests, for td_peers_take. That returns NULL if it has none. */
void td_peers_keep(td_peers *peers, const char *address, td_stream *stream);
td_stream *td_peers_take(td_peers *peers, const char *address);
