#include "proto/remote/tcp.h"

#include "proto/base/error.h"

#include <errno.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

static td_status conclude(ssize_t result, size_t *out_size) {
    *out_size = result > 0 ? (size_t)result : 0;
    return result >= 0 || errno == EAGAIN || errno == EINTR
               ? TD_OK
               : td_fail_errno(TD_UNAVAILABLE, "the connection failed");
}

td_status td_tcp_receive(int socket, void *bytes, size_t size, size_t *out_size) {
    ssize_t result = size > 0 ? recv(socket, bytes, size, 0) : 0;
    TD_TRY(conclude(result, out_size));
    return result == 0 && size > 0 ? td_fail(TD_UNAVAILABLE, "the peer closed the connection")
                                   : TD_OK;
}

td_status td_tcp_send(int socket, const struct iovec *parts, size_t count, size_t *out_size) {
    struct msghdr message = {.msg_iov = (struct iovec *)parts,
                             .msg_iovlen = count < IOV_MAX ? count : IOV_MAX};
    return conclude(sendmsg(socket, &message, MSG_NOSIGNAL), out_size);
}

void td_tcp_tune(int socket) {
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){30}, sizeof(int));
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){10}, sizeof(int));
}
