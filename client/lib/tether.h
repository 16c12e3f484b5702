/* The client's end of a remote session's link. To a channel it is a socket that outlasts the
 * network's failures.
 *
 * Callers do their own sending and receiving, as on a local socket. A thread of the tether's own,
 * the keeper, does what they leave undone: heartbeats, reconnection and the farewell. Any thread.
 */
#pragma once

#include "proto/remote/dialer.h"

#include <sys/types.h>

typedef struct td_tether td_tether;

/* Dials, and asks for a new session. */
TD_CHECKED td_status td_tether_open(td_dialer *dialer, int64_t deadline, td_tether **out_tether);
/* Ends the session, and wakes the threads that wait. The keeper delivers what was sent before. */
void td_tether_end(td_tether *tether);
/* Ends it too. Accepts NULL. */
void td_tether_release(td_tether *tether);

/* Whether nothing more will arrive. */
bool td_tether_is_over(td_tether *tether);

/* Takes and returns poll's events, and may return 0 early. One thread at a time asks for POLLIN,
 * and only that one makes room for the others. */
int td_tether_wait(td_tether *tether, int events, int64_t deadline);

/* As sendmsg(2), without blocking. */
ssize_t td_tether_send(td_tether *tether, const struct iovec *parts, size_t count);
/* Takes what a wait has brought in. Fails once the session is over and nothing is left. */
TD_CHECKED td_status td_tether_receive(td_tether *tether, void *bytes, size_t capacity,
                                       size_t *out_size);
