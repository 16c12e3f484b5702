#include "tests/integration/raw_client.h"

#include "proto/base/error.h"
#include "proto/message.h"
#include "proto/remote/dialer.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

static td_status knock(const char *token, td_knock message, td_stream **out_stream,
                       td_detail *out_answer) {
    td_address address;
    td_dialer *dialer;
    assert_ok(td_address_resolve(the_daemon.url, &address));
    assert_ok(td_dialer_create(&address, &(td_dialer_options){token}, &dialer));
    td_status status =
        td_dialer_dial(dialer, &message, &(td_patience){TD_NEVER}, out_stream, out_answer);
    td_dialer_release(dialer);
    return status;
}

td_status raw_dial(const char *token, td_purpose purpose, td_stream **out_stream) {
    return knock(token, (td_knock){purpose}, out_stream, NULL);
}

void raw_open(raw_client *client) {
    td_address address;
    assert_ok(td_address_resolve(the_daemon.socket, &address));
    *client = (raw_client){socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    ck_assert_int_eq(
        connect(client->socket, (struct sockaddr *)&address.local, sizeof address.local), 0);
}

static td_status attach(raw_client *client, td_purpose purpose) {
    td_stream *stream;
    TD_TRY(knock(client->token, (td_knock){purpose, client->ticket}, &stream, &client->ticket));
    td_link_attach(client->link, stream);
    td_stream_destroy(client->stream);
    client->stream = stream;
    client->socket = td_stream_socket(stream);
    return TD_OK;
}

void raw_open_remote(raw_client *client, const char *token) {
    *client = (raw_client){.token = token};
    assert_ok(td_link_create(3600 * TD_SECOND, &client->link));
    assert_ok(attach(client, TD_PURPOSE_SESSION));
}

void raw_greet(raw_client *client) {
    raw_call(client, HELLO(TD_PROTOCOL_VERSION), TD_OK, "");
}

/* The link stays down only if the daemon has ended the session. */
static void tend(raw_client *client) {
    if (!client->link) {
        return;
    }
    do {
        td_link_receive(client->link);
        td_link_send(client->link);
    } while (td_link_state_of(client->link) == TD_LINK_DOWN &&
             attach(client, TD_PURPOSE_RESUME) == TD_OK);
}

/* A link has to hear from the daemon to get further either way. */
static void await(raw_client *client, short events) {
    if (client->link) {
        ck_assert_msg(td_link_state_of(client->link) == TD_LINK_UP, "the session has ended");
        events = (short)(POLLIN | (td_link_has_unsent(client->link) ? POLLOUT : 0));
    }
    if (!client->link || !td_link_has_unreceived(client->link)) {
        poll(&(struct pollfd){client->socket, events}, 1, -1);
    }
    tend(client);
}

void raw_close(raw_client *client) {
    if (client->link) {
        td_link_end(client->link);
        for (tend(client); td_link_state_of(client->link) == TD_LINK_UP;) {
            await(client, POLLIN);
        }
        td_link_destroy(client->link);
        td_stream_destroy(client->stream);
    } else {
        close(client->socket);
    }
    td_scratch_deinit(&client->scratch);
}

size_t raw_offer(raw_client *client, const void *bytes, size_t size) {
    if (client->link) {
        size = td_link_write(client->link, &(struct iovec){(void *)bytes, size}, 1);
        tend(client);
        return size;
    }
    ssize_t sent = send(client->socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    ck_assert_msg(sent >= 0 || errno == EAGAIN, "the daemon hung up");
    return sent > 0 ? sent : 0;
}

void raw_send(raw_client *client, const void *bytes, size_t size) {
    for (size_t sent = 0; sent < size;) {
        size_t more = raw_offer(client, (const char *)bytes + sent, size - sent);
        if (more == 0 && !(client->link && td_link_is_writable(client->link))) {
            await(client, POLLOUT);
        }
        sent += more;
    }
}

td_string raw_frame(raw_client *client, uint32_t call, const Td__Request *request,
                    size_t payload_size) {
    td_frame_header header = {(uint32_t)td__request__get_packed_size(request), call, payload_size};
    size_t size = TD_FRAME_HEADER_SIZE + header.message_size + payload_size;
    uint8_t *bytes = td_scratch_array(&client->scratch, size, 1);
    td_frame_header_write(&header, bytes);
    td__request__pack(request, bytes + TD_FRAME_HEADER_SIZE);
    return (td_string){(char *)bytes, size};
}

void raw_send_request(raw_client *client, uint32_t call, const Td__Request *request,
                      size_t payload_size) {
    td_string frame = raw_frame(client, call, request, payload_size);
    raw_send(client, frame.data, frame.size);
}

static void receive_bytes(raw_client *client, void *bytes, size_t size) {
    if (!client->link) {
        ck_assert(size == 0 || recv(client->socket, bytes, size, MSG_WAITALL) == (ssize_t)size);
        return;
    }
    for (size_t got = 0; got < size;) {
        if (!td_link_is_readable(client->link)) {
            await(client, POLLIN);
        }
        got += td_link_read(client->link, (char *)bytes + got, size - got);
        tend(client);
    }
}

const Td__Reply *raw_receive(raw_client *client) {
    td_frame_header header;
    receive_bytes(client, &header, sizeof header);
    size_t size = header.message_size + header.payload_size;
    uint8_t *bytes = td_scratch_allocate(&client->scratch, size);
    receive_bytes(client, bytes, size);
    Td__Reply *reply;
    assert_ok(td_message_unpack(&td__reply__descriptor, bytes, header.message_size,
                                &client->scratch, &reply));
    client->last_call = header.call;
    client->last_payload = bytes + header.message_size;
    return reply;
}

void assert_outcome(td_status status, const char *message, td_status expected, const char *phrase) {
    ck_assert_msg(status == expected && strstr(message, phrase),
                  "expected %s with \"%s\", got %s: %s", td_status_name(expected), phrase,
                  td_status_name(status), message);
}

const Td__Reply *raw_expect(raw_client *client, td_status status, const char *phrase) {
    const Td__Reply *reply = raw_receive(client);
    assert_outcome(reply->status, reply->message, status, phrase);
    return reply;
}

const Td__Reply *raw_call(raw_client *client, const Td__Request *request, td_status status,
                          const char *phrase) {
    raw_send_request(client, 1, request, 0);
    return raw_expect(client, status, phrase);
}
