/* Claims a socket's path for this daemon alone, and listens on it. */
#pragma once

#include "proto/address.h"

typedef struct td_socket_file {
    td_address address;
    int socket;
    int lock; /* on PATH.lock, which the system releases however the daemon ends */
} td_socket_file;

/* Replaces a socket that no one listens on, and nothing else. `path` may be NULL. */
TD_CHECKED td_status td_socket_file_open(td_socket_file *file, const char *path);
/* Removes the socket and its lock. */
void td_socket_file_close(td_socket_file *file);
