/* The native front door: accepts connections from the daemon's own user, and root. Loop thread. */
#pragma once

#include "daemon/net/loop.h"
#include "daemon/net/socket_file.h"
#include "handles/summary.h"

/* Takes the socket if it succeeds. */
typedef td_status td_admit_function(void *context, int socket, td_process peer);

typedef struct td_listener {
    td_socket_file file;
    uv_poll_t poll;
    td_loop *loop;
    int spare; /* a descriptor to give up when none is left, to tell the next peer so */
    td_admit_function *admit;
    void *context;
} td_listener;

TD_CHECKED td_status td_listener_open(td_listener *listener, td_loop *loop, const char *path,
                                      td_admit_function *admit_peer, void *context);
/* The listener's storage must last until the loop is drained. */
void td_listener_close(td_listener *listener);
