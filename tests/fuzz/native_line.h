/* A client's end of a connection to the inner daemon: a local socket with perhaps a pair of rings,
 * a remote session's link, or a side connection. It moves bytes, and never blocks. */
#pragma once

#include "daemon/service/service.h"
#include "proto/remote/link.h"
#include "proto/ring_pair.h"
#include "tests/fuzz/byte_queue.h"

/* Zeroed is closed. */
typedef struct native_line {
    bool is_open;
    bool is_lost; /* the daemon has hung up */
    int socket;
    byte_queue unsent, received;

    td_ring_pair *rings; /* or NULL */
    td_ring_writer writer;
    td_ring_reader reader;

    td_link *link; /* or NULL; then so is its stream */
    td_stream *stream;
    td_detail ticket;
} native_line;

void native_line_connect(native_line *line, td_service *service);
/* Arrives as a peer that has shown a token. To resume, the line may be open. */
void native_line_knock(native_line *line, td_service *service, const td_knock *knock,
                       bool is_read_only);
void native_line_close(native_line *line);

/* Each returns whether a byte moved. `descriptor` may be -1, and stays open. */
bool native_line_send(native_line *line, int descriptor);
bool native_line_receive(native_line *line);
