/* Where a daemon listens. Both sides use this, so that they agree. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>
#include <tensord/status.h>

typedef enum td_transport { TD_TRANSPORT_UNIX, TD_TRANSPORT_TCP, TD_TRANSPORT_TLS } td_transport;

enum { TD_HOST_SIZE = 256 };

typedef struct td_address {
    td_transport transport;
    char text[TD_HOST_SIZE + sizeof "tls://[]:65535"]; /* the path, or the URL */

    char host[TD_HOST_SIZE], port[sizeof "65535"]; /* of a remote one */

    struct sockaddr_un local;
    bool is_private; /* the per-user default, in a directory that only its user may enter */
} td_address;

static inline bool td_address_is_remote(const td_address *address) {
    return address->transport != TD_TRANSPORT_UNIX;
}

/* `text` is a socket's path, tcp://HOST:PORT or tls://HOST:PORT. NULL or "" means $TENSORD_ADDRESS,
 * then $XDG_RUNTIME_DIR/tensord/socket, then /tmp/tensord-UID/socket. */
TD_CHECKED td_status td_address_resolve(const char *text, td_address *out_address);

/* Makes the directory of the private socket, or checks that the one which is there is private. */
TD_CHECKED td_status td_address_make_private_directory(const td_address *address);

/* Of the file that a daemon keeps locked while the socket is its own. */
#define TD_LOCK_SUFFIX ".lock"

typedef struct td_sibling_path {
    char text[sizeof(struct sockaddr_un) + sizeof TD_LOCK_SUFFIX];
} td_sibling_path;

/* The socket's path with a suffix, which is no longer than the lock's. */
td_sibling_path td_address_sibling(const td_address *address, const char *suffix);
