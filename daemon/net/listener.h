/* Accepts connections on a listening socket. Loop thread. */
#pragma once

#include "daemon/net/loop.h"

/* Takes the socket. A `status` other than TD_OK means that there is no descriptor to spare for it:
 * the peer may be told this thread's error message, but the socket must be closed at once. */
typedef void td_accept_function(void *context, int socket, td_status status);

typedef struct td_listener {
    uv_poll_t poll;
    td_loop *loop;
    int socket;
    int spare; /* a descriptor to give up when none is left, to tell the next peer so */
    bool is_paused;
    td_alarm *retry; /* while it rests after a failure */
    td_accept_function *on_accept;
    void *context;
} td_listener;

/* The socket stays the caller's, to close after td_listener_close. */
TD_CHECKED td_status td_listener_open(td_listener *listener, td_loop *loop, int socket,
                                      td_accept_function *on_accept, void *context);
/* Meanwhile peers wait in the system's queue. */
void td_listener_pause(td_listener *listener);
void td_listener_resume(td_listener *listener);
/* The listener's storage must last until the loop is drained. */
void td_listener_close(td_listener *listener);

/* The failure for a process that is out of descriptors. */
TD_CHECKED td_status td_no_descriptor_left(void);
