#include "tests/integration/http.h"

#include "tests/support/suite.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

uint16_t http_reserve_port(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(holder >= 0 &&
              setsockopt(holder, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
              bind(holder, (struct sockaddr *)&address, sizeof address) == 0 &&
              getsockname(holder, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    return ntohs(address.sin_port);
}

int http_dial(uint16_t port) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    int peer = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_ge(peer, 0);
    ck_assert_int_eq(connect(peer, (struct sockaddr *)&address, sizeof address), 0);
    return peer;
}

void http_say(int peer, const char *text) {
    ck_assert_int_eq(send(peer, text, strlen(text), MSG_NOSIGNAL), strlen(text));
}

const char *http_hear_out(int peer) {
    static char response[1 << 16];
    ssize_t size = recv(peer, response, sizeof response - 1, MSG_WAITALL);
    ck_assert_int_ge(size, 0);
    response[size] = '\0';
    close(peer);
    return response;
}

const char *http_ask(uint16_t port, const char *request) {
    int peer = http_dial(port);
    http_say(peer, request);
    return http_hear_out(peer);
}
