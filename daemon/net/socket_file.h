/* Claims a socket's path for this daemon alone, and listens on it. */
#pragma once

#include "proto/address.h"

#include <sys/types.h>

typedef struct td_socket_file {
    td_address address;
    int socket;
    int lock; /* on PATH.lock, which the system releases however the daemon ends */
} td_socket_file;

/* Replaces a socket that no one listens on, and nothing else. `path` may be NULL, and
 * `group`, whose members may open the socket too, TD_NO_GROUP. */
TD_CHECKED td_status td_socket_file_open(td_socket_file *file, const char *path, gid_t group);
/* Removes the socket and its lock. */
void td_socket_file_close(td_socket_file *file);
