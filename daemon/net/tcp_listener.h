/* Listens on a HOST:PORT. Loop thread. */
#pragma once

#include "daemon/net/listener.h"
#include "proto/remote/tcp.h"

#include <netinet/in.h>

typedef union td_inet_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} td_inet_address;

/* HOST is a name, an IPv4 address, or an IPv6 one in brackets. This may wait for a name server. */
TD_CHECKED td_status td_inet_address_resolve(const char *text, td_inet_address *out_address);
bool td_inet_address_is_loopback(const td_inet_address *address);

enum { TD_INET_TEXT_SIZE = INET6_ADDRSTRLEN + sizeof "[]:65535" };
void td_inet_address_format(const td_inet_address *address, char *out_text);

typedef struct td_tcp_listener {
    td_listener listener;
    char address[TD_INET_TEXT_SIZE]; /* with the port that it got */
} td_tcp_listener;

/* Port 0 picks one. */
TD_CHECKED td_status td_tcp_listener_open(td_tcp_listener *self, td_loop *loop,
                                          const td_inet_address *address,
                                          td_accept_function *on_accept, void *context);
/* The storage must last until the loop is drained. */
void td_tcp_listener_close(td_tcp_listener *self);
