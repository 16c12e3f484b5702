#include "daemon/net/grpc_door.h"

#include "daemon/log.h"
#include "daemon/net/peer.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define QUIET_TIME (10 * TD_SECOND)

/* Any user of the host can connect, and must not be able to fill the disk with our log. */
static void warn(td_grpc_door *door, const char *verb) {
    int64_t now = td_now();
    if (now >= door->quiet_until) {
        door->quiet_until = now + QUIET_TIME;
        td_log(TD_LOG_WARNING, "%s a gRPC connection: %s", verb, td_error_message());
    }
}

static void on_accept(void *context, int socket, td_status status) {
    td_grpc_door *door = context;
    if (status == TD_OK) {
        td_tcp_peer peer = {0};
        td_status admission = door->is_loopback ? td_peer_of_tcp(socket, &peer) : TD_OK;
        if (admission == TD_OK && door->is_loopback) {
            admission = td_peer_check_user(peer.user);
        }
        if (admission != TD_OK) {
            warn(door, "refused");
        }
        setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
        /* So that a host which vanishes counts as a lost connection, after about two minutes. */
        setsockopt(socket, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
        setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &(int){30}, sizeof(int));
        setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &(int){10}, sizeof(int));
        status = td_grpc_serve(door->server, socket, peer.inode, admission);
    }
    if (status != TD_OK) {
        warn(door, "dropped");
        close(socket);
    }
}

static td_status resolve(const char *address, struct addrinfo **out_results) {
    const char *colon = strrchr(address, ':');
    const char *port = colon ? colon + 1 : "";
    size_t digits = strspn(port, "0123456789");
    if (colon == address || digits == 0 || digits > 5 || port[digits] ||
        strtol(port, NULL, 10) > UINT16_MAX || strchr(address, '/')) {
        return td_invalid("it is not HOST:PORT, such as 127.0.0.1:2222");
    }
    int brackets = address[0] == '[' && colon[-1] == ']';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * brackets, address + brackets);
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(host, port, &hints, out_results);
    return error ? td_invalid("%s", gai_strerror(error)) : TD_OK;
}

static bool is_loopback(const struct sockaddr *address) {
    if (address->sa_family == AF_INET) {
        return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 ==
               IN_LOOPBACKNET;
    }
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
}

static td_status bind_to(td_grpc_door *door, int listener, const struct addrinfo *place) {
    struct sockaddr_storage bound;
    socklen_t size = sizeof bound;
    char host[INET6_ADDRSTRLEN], port[sizeof "65535"];
    if (setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, place->ai_addr, place->ai_addrlen) != 0 ||
        listen(listener, SOMAXCONN) != 0 ||
        getsockname(listener, (struct sockaddr *)&bound, &size) != 0 ||
        getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "bind");
    }
    snprintf(door->address, sizeof door->address, place->ai_family == AF_INET ? "%s:%s" : "[%s]:%s",
             host, port);
    return td_listener_open(&door->listener, door->server->loop, listener, on_accept, door);
}

static td_status listen_at(td_grpc_door *door, const struct addrinfo *place, bool is_insecure) {
    door->is_loopback = is_loopback(place->ai_addr);
    if (!door->is_loopback && !is_insecure) {
        return td_fail(
            TD_PERMISSION_DENIED,
            "TensorFlow sends no credentials, so anyone who can reach that address could "
            "use the daemon: listen on 127.0.0.1 and use an SSH tunnel, or add "
            "--grpc-insecure");
    }
    int listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "cannot make a socket");
    }
    td_status status = bind_to(door, listener, place);
    if (status != TD_OK) {
        close(listener);
    }
    return status;
}

td_status td_grpc_door_open(td_grpc_door *door, td_grpc_server *server, const char *address,
                            bool is_insecure) {
    *door = (td_grpc_door){.server = server};
    struct addrinfo *results;
    td_status status = resolve(address, &results);
    if (status == TD_OK) {
        /* A name such as localhost may have both kinds, and IPv4 is what every client tries. */
        const struct addrinfo *place = results;
        while (place->ai_family != AF_INET && place->ai_next) {
            place = place->ai_next;
        }
        status = listen_at(door, place->ai_family == AF_INET ? place : results, is_insecure);
        freeaddrinfo(results);
    }
    return td_annotate(status, "cannot serve gRPC on %s", address);
}

void td_grpc_door_close(td_grpc_door *door) {
    td_listener_close(&door->listener);
    close(door->listener.socket);
    td_grpc_server_close(door->server);
}
