/* Unix socket I/O that can carry a descriptor. Never blocks, and never raises SIGPIPE. */
#pragma once

#include <sys/types.h>
#include <sys/uio.h>

/* Like writev. If any byte is sent, so is `descriptor`, unless that is -1. */
ssize_t td_socket_send(int socket, const struct iovec *parts, size_t part_count, int descriptor);

/* Like read. `*out_descriptor` is one that came with the bytes, close-on-exec, or -1. A read never
 * passes over two. Fails with EMFILE if one was sent and could not be received. */
ssize_t td_socket_receive(int socket, void *bytes, size_t size, int *out_descriptor);
