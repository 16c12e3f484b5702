#include "daemon/net/tcp_listener.h"

#include "proto/base/error.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

td_status td_inet_address_resolve(const char *text, td_inet_address *out_address) {
    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : "";
    size_t digits = strspn(port, "0123456789");
    if (colon == text || digits == 0 || digits > 5 || port[digits] ||
        strtol(port, NULL, 10) > UINT16_MAX || strchr(text, '/')) {
        return td_invalid("it is not HOST:PORT, such as 127.0.0.1:2222");
    }
    int brackets = text[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * brackets, text + brackets);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM}, *results;
    int error = getaddrinfo(host, port, &hints, &results);
    if (error) {
        return td_invalid("%s", gai_strerror(error));
    }
    /* A name such as localhost may have both kinds, and IPv4 is what every client tries. */
    const struct addrinfo *place = results;
    while (place->ai_family != AF_INET && place->ai_next) {
        place = place->ai_next;
    }
    place = place->ai_family == AF_INET ? place : results;
    memset(out_address, 0, sizeof *out_address);
    memcpy(out_address, place->ai_addr, place->ai_addrlen);
    freeaddrinfo(results);
    return TD_OK;
}

bool td_inet_address_is_loopback(const td_inet_address *address) {
    return address->any.sa_family == AF_INET
               ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
               : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

void td_inet_address_format(const td_inet_address *address, char *out_text) {
    char host[INET6_ADDRSTRLEN] = "";
    bool is_v4 = address->any.sa_family == AF_INET;
    inet_ntop(address->any.sa_family,
              is_v4 ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr, host,
              sizeof host);
    snprintf(out_text, TD_INET_TEXT_SIZE, is_v4 ? "%s:%d" : "[%s]:%d", host,
             ntohs(is_v4 ? address->v4.sin_port : address->v6.sin6_port));
}

static td_status bind_to(td_tcp_listener *self, int socket, const td_inet_address *address) {
    td_inet_address bound = {0};
    socklen_t size = sizeof bound;
    if (setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(socket, &address->any, sizeof *address) != 0 || listen(socket, SOMAXCONN) != 0 ||
        getsockname(socket, &bound.any, &size) != 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "bind");
    }
    td_inet_address_format(&bound, self->address);
    return TD_OK;
}

td_status td_tcp_listener_open(td_tcp_listener *self, td_loop *loop, const td_inet_address *address,
                               td_accept_function *on_accept, void *context) {
    int listener = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "cannot make a socket");
    }
    td_status status = bind_to(self, listener, address);
    if (status == TD_OK) {
        status = td_listener_open(&self->listener, loop, listener, on_accept, context);
    }
    if (status != TD_OK) {
        close(listener);
    }
    return status;
}

void td_tcp_listener_close(td_tcp_listener *self) {
    td_listener_close(&self->listener);
    close(self->listener.socket);
}
