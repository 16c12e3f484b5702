/* A plain HTTP client, for a daemon's --metrics on loopback. */
#pragma once

#include <stdint.h>

/* Binds a port that only a listener with SO_REUSEADDR, such as the daemon's, can also take. */
uint16_t http_reserve_port(void);

int http_dial(uint16_t port);
void http_say(int peer, const char *text);
/* All that the daemon sends, which lasts until the next call. Closes the socket. */
const char *http_hear_out(int peer);

/* Those three in turn. */
const char *http_ask(uint16_t port, const char *request);
