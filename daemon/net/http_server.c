#include "daemon/net/http_server.h"

#include "proto/base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_EXCHANGES = 64, /* one more ends the oldest, so that silent peers cannot shut others out */
    MAX_REQUEST_SIZE = 16 << 10,
    MAX_TARGET_SIZE = 1024,
};

/* For the whole of an exchange, so that sending a byte now and then gains nothing. */
#define TIME_LIMIT (10 * TD_SECOND)

#define PLAIN_TEXT "text/plain; charset=utf-8"

typedef struct exchange {
    uv_poll_t poll;
    td_http_server *server;
    td_list link;
    int socket;
    td_alarm *alarm;

    http_parser parser;
    size_t received, target_size;
    char target[MAX_TARGET_SIZE];
    bool has_headers;

    char *response; /* NULL while the request is still coming */
    size_t response_size, sent;
} exchange;

static td_loop *loop_of(const td_http_server *server) {
    return server->tcp.listener.loop;
}

static void on_closed(uv_handle_t *poll) {
    exchange *self = TD_CONTAINER(poll, exchange, poll);
    td_loop_let_go(loop_of(self->server));
    free(self->response);
    free(self);
}

static void hang_up(void *context) {
    exchange *self = context;
    td_list_remove(&self->link);
    self->server->exchange_count--;
    td_alarm_destroy(self->alarm);
    uv_close((uv_handle_t *)&self->poll, on_closed);
    close(self->socket);
}

/* ---- The response ---- */

static const td_http_page *find_page(const exchange *self) {
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (http_parser_parse_url(self->target, self->target_size, false, &url) != 0) {
        return NULL;
    }
    const char *path = self->target + url.field_data[UF_PATH].off;
    size_t size = url.field_data[UF_PATH].len;
    for (const td_http_page *page = self->server->pages; page->path; page++) {
        if (strlen(page->path) == size && memcmp(page->path, path, size) == 0) {
            return page;
        }
    }
    return NULL;
}

static enum http_status judge_request(const exchange *self) {
    if (!self->has_headers) {
        return self->parser.http_errno == HPE_CB_url ? HTTP_STATUS_URI_TOO_LONG
               : self->parser.http_errno == HPE_OK   ? HTTP_STATUS_REQUEST_HEADER_FIELDS_TOO_LARGE
                                                     : HTTP_STATUS_BAD_REQUEST;
    }
    bool only_reads = self->parser.method == HTTP_GET || self->parser.method == HTTP_HEAD;
    return only_reads ? HTTP_STATUS_OK : HTTP_STATUS_METHOD_NOT_ALLOWED;
}

static enum http_status write_body(const exchange *self, FILE *body, const char **out_type) {
    enum http_status status = judge_request(self);
    const td_http_page *page = status == HTTP_STATUS_OK ? find_page(self) : NULL;
    *out_type = page ? page->content_type : PLAIN_TEXT;
    if (page) {
        return page->write(self->server->context, body);
    }
    status = status == HTTP_STATUS_OK ? HTTP_STATUS_NOT_FOUND : status;
    fprintf(body, "%s. You can GET:", http_status_str(status));
    for (page = self->server->pages; page->path; page++) {
        fprintf(body, " %s", page->path);
    }
    fputc('\n', body);
    return status;
}

/* False if memory runs out. */
static bool compose_response(exchange *self) {
    char *text = NULL, *response;
    size_t size = 0;
    FILE *body = open_memstream(&text, &size);
    if (!body) {
        return false;
    }
    const char *type;
    enum http_status status = write_body(self, body, &type);
    bool is_whole = !ferror(body);
    int length = -1;
    if (fclose(body) == 0 && is_whole) {
        length = asprintf(&response,
                          "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                          "Allow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                          status, http_status_str(status), type, size,
                          self->has_headers && self->parser.method == HTTP_HEAD ? "" : text);
    }
    free(text);
    if (length >= 0) {
        self->response = response;
        self->response_size = length;
    }
    return length >= 0;
}

/* ---- The request ---- */

static int on_target(http_parser *parser, const char *piece, size_t size) {
    exchange *self = TD_CONTAINER(parser, exchange, parser);
    if (size > sizeof self->target - self->target_size) {
        return -1;
    }
    memcpy(self->target + self->target_size, piece, size);
    self->target_size += size;
    return 0;
}

static int on_headers_complete(http_parser *parser) {
    TD_CONTAINER(parser, exchange, parser)->has_headers = true;
    http_parser_pause(parser, true);
    return 0;
}

/* ---- Connections. Each step returns whether to go on. ---- */

static bool must_wait(ssize_t result) {
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* Closing with input unread would reset the connection, and the peer could lose the response. So
 * this goes on reading until the peer closes. */
static bool receive(exchange *self) {
    static const http_parser_settings settings = {.on_url = on_target,
                                                  .on_headers_complete = on_headers_complete};
    char bytes[4096];
    ssize_t size = recv(self->socket, bytes, sizeof bytes, 0);
    if (size <= 0) {
        return must_wait(size);
    }
    self->received += size;
    if (self->response) {
        return self->received < 4 * (size_t)MAX_REQUEST_SIZE;
    }
    http_parser_execute(&self->parser, &settings, bytes, size);
    bool is_over = self->parser.http_errno != HPE_OK || self->received >= MAX_REQUEST_SIZE;
    return !is_over || compose_response(self);
}

static bool transmit(exchange *self) {
    ssize_t size = send(self->socket, self->response + self->sent, self->response_size - self->sent,
                        MSG_NOSIGNAL);
    if (size < 0) {
        return must_wait(size);
    }
    self->sent += size;
    return self->sent < self->response_size || shutdown(self->socket, SHUT_WR) == 0;
}

static void on_ready(uv_poll_t *poll, int error, int events) {
    exchange *self = TD_CONTAINER(poll, exchange, poll);
    if (error || !(events & UV_WRITABLE ? transmit(self) : receive(self))) {
        hang_up(self);
    } else {
        uv_poll_start(poll, self->sent < self->response_size ? UV_WRITABLE : UV_READABLE, on_ready);
    }
}

static void hang_up_oldest(td_http_server *server) {
    hang_up(TD_CONTAINER(server->exchanges.next, exchange, link));
}

static void on_accept(void *context, int socket, td_status status) {
    td_http_server *server = context;
    td_loop *loop = loop_of(server);
    exchange *self = status == TD_OK ? calloc(1, sizeof *self) : NULL;
    if (!self || td_loop_init_poll(loop, &self->poll, socket) != TD_OK) {
        free(self);
        close(socket);
        return;
    }
    if (server->exchange_count == MAX_EXCHANGES) {
        hang_up_oldest(server);
    }
    self->server = server;
    self->socket = socket;
    http_parser_init(&self->parser, HTTP_REQUEST);
    td_list_append(&server->exchanges, &self->link);
    server->exchange_count++;
    td_loop_hold(loop);
    uv_poll_start(&self->poll, UV_READABLE, on_ready);
    if (td_alarm_create(loop, td_now() + TIME_LIMIT, hang_up, self, &self->alarm) != TD_OK) {
        hang_up(self);
    }
}

td_status td_http_server_open(td_http_server *server, td_loop *loop, const char *address,
                              const td_http_page *pages, void *context) {
    *server = (td_http_server){.pages = pages, .context = context};
    td_list_init(&server->exchanges);
    td_inet_address place;
    TD_TRY(td_inet_address_resolve(address, &place));
    return td_tcp_listener_open(&server->tcp, loop, &place, on_accept, server);
}

void td_http_server_close(td_http_server *server) {
    td_tcp_listener_close(&server->tcp);
    while (server->exchange_count > 0) {
        hang_up_oldest(server);
    }
}
