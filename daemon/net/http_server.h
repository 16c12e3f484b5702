/* Answers HTTP GET and HEAD requests for small pages, one to a connection. Anyone may connect, so a
 * peer gets little: see the limits in http_server.c. Loop thread. */
#pragma once

#include "daemon/net/tcp_listener.h"

#include <http_parser.h>
#include <stdio.h>

typedef struct td_http_page {
    const char *path, *content_type;
    enum http_status (*write)(void *context, FILE *body);
} td_http_page;

typedef struct td_http_server {
    td_tcp_listener tcp;
    const td_http_page *pages; /* the last has no path */
    void *context;
    td_list exchanges; /* oldest first */
    int exchange_count;
} td_http_server;

TD_CHECKED td_status td_http_server_open(td_http_server *server, td_loop *loop, const char *address,
                                         const td_http_page *pages, void *context);
/* Also hangs up. The storage must last until the loop is drained. */
void td_http_server_close(td_http_server *server);
