/* Who is at the other end of a socket. Any thread. */
#pragma once

#include "handles/summary.h"

#include <sys/types.h>

/* A process outside the daemon's pid namespace has the pid 0, and the command "unknown". */
td_process td_peer_describe(pid_t pid);

typedef struct td_tcp_peer {
    uid_t user;
    uint32_t inode; /* of its socket */
} td_tcp_peer;

/* Asks the kernel about the other end of a loopback connection. */
TD_CHECKED td_status td_peer_of_tcp(int socket, td_tcp_peer *out_peer);

/* A process that has the socket open; its pid is 0 if none is found. This reads all of /proc. */
td_process td_peer_find_process(uint32_t inode);
