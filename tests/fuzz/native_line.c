#include "tests/fuzz/native_line.h"

#include "daemon/service/arrivals.h"
#include "daemon/service/client.h"
#include "proto/socket.h"
#include "tests/fuzz/inner_daemon.h"

#include <errno.h>
#include <unistd.h>

enum { READ_SIZE = 16 << 10, NOTE_HEADER_SIZE = 3 };

void native_line_connect(native_line *line, td_service *service) {
    int theirs;
    inner_socket_pair(SOCK_STREAM, &line->socket, &theirs);
    fuzz_require_ok(td_client_admit(service, theirs, (td_process){1, "fuzzer"}));
    line->is_open = true;
}

static void drop_socket(native_line *line) {
    if (line->stream) {
        td_stream_destroy(line->stream);
    } else if (line->is_open) {
        close(line->socket);
    }
    line->stream = NULL;
    line->is_open = line->is_lost = false;
}

void native_line_close(native_line *line) {
    drop_socket(line);
    td_link_destroy(line->link);
    td_ring_pair_unmap(line->rings);
    byte_queue_deinit(&line->unsent);
    byte_queue_deinit(&line->received);
    *line = (native_line){0};
}

static void take_answer(native_line *line, td_purpose purpose) {
    uint8_t header[NOTE_HEADER_SIZE];
    fuzz_require(recv(line->socket, header, sizeof header, 0) == sizeof header);
    fuzz_require(header[0] == TD_OK && header[1] <= TD_MAX_DETAIL_SIZE);
    if (purpose != TD_PURPOSE_BULK) {
        line->ticket.size = recv(line->socket, line->ticket.bytes, header[1], 0);
        fuzz_require_ok(line->link ? TD_OK : td_link_create(TD_NEVER / 2, &line->link));
        fuzz_require_ok(td_stream_create(line->socket, &line->stream));
        td_link_attach(line->link, line->stream);
    }
}

void native_line_knock(native_line *line, td_service *service, const td_knock *knock,
                       bool is_read_only) {
    td_arrival arrival = {.knock = *knock, is_read_only, "fuzzer:1"};
    int theirs;
    drop_socket(line);
    inner_socket_pair(SOCK_STREAM, &line->socket, &theirs);
    line->is_open = true;
    fuzz_require_ok(td_stream_create(theirs, &arrival.stream));
    td_status status = td_arrivals_direct(service, &arrival);
    if (status == TD_OK) {
        take_answer(line, knock->purpose);
    } else {
        td_handshake_refuse(arrival.stream, status);
        td_stream_destroy(arrival.stream);
        native_line_close(line);
    }
}

bool native_line_send(native_line *line, int descriptor) {
    struct iovec rest = {line->unsent.bytes, line->unsent.size};
    ssize_t size = 0;
    if (line->link) {
        size = (ssize_t)td_link_write(line->link, &rest, 1);
        td_link_send(line->link);
    } else if (rest.iov_len && descriptor < 0 && td_ring_write(&line->writer, &rest, 1)) {
        size = (ssize_t)rest.iov_len;
    } else if (rest.iov_len && (size = td_socket_send(line->socket, &rest, 1, descriptor)) > 0) {
        td_ring_note_sent(&line->writer, size);
    }
    byte_queue_drop(&line->unsent, size > 0 ? size : 0);
    return size > 0;
}

/* The others are arenas. */
static void take_descriptor(native_line *line, int descriptor) {
    if (!line->rings && td_ring_pair_map(descriptor, &line->rings) == TD_OK) {
        line->writer.control = &line->rings->requests;
        line->writer.bytes = line->rings->request_bytes;
        line->reader.control = &line->rings->replies;
        line->reader.bytes = line->rings->reply_bytes;
    }
    close(descriptor);
}

static size_t read_socket(native_line *line, uint8_t *room) {
    int descriptor;
    ssize_t size = td_socket_receive(line->socket, room, READ_SIZE, &descriptor);
    line->is_lost = size == 0 || (size < 0 && errno != EAGAIN);
    td_ring_note_received(&line->reader, size > 0 ? size : 0);
    if (descriptor >= 0) {
        take_descriptor(line, descriptor);
    }
    td_ring_open(&line->reader);
    return size > 0 ? size : 0;
}

bool native_line_receive(native_line *line) {
    uint8_t *room = byte_queue_room(&line->received, READ_SIZE);
    size_t size;
    if (line->link) {
        td_link_receive(line->link);
        size = td_link_read(line->link, room, READ_SIZE);
        line->is_lost = td_link_state_of(line->link) != TD_LINK_UP;
    } else if (td_ring_close(&line->reader)) {
        size = read_socket(line, room);
    } else {
        line->is_lost =
            td_ring_read(&line->reader, (struct iovec){room, READ_SIZE}, &size) != TD_OK;
    }
    line->received.size += size;
    return size > 0;
}
