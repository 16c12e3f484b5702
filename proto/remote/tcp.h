/* Calls on a non-blocking TCP socket. A count of 0 means that it would block. Any thread. */
#pragma once

#include <stddef.h>
#include <sys/uio.h>
#include <tensord/status.h>

TD_CHECKED td_status td_tcp_receive(int socket, void *bytes, size_t size, size_t *out_size);
TD_CHECKED td_status td_tcp_send(int socket, const struct iovec *parts, size_t count,
                                 size_t *out_size);

/* For a session's socket: sends at once, and counts a host that vanishes as a lost connection,
 * after about two minutes. */
void td_tcp_tune(int socket);
