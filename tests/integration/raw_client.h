/* A client of the fixture's daemon that writes its own frames, and reads only when it is told to.
 */
#pragma once

#include "proto/base/scratch.h"
#include "proto/frame.h"
#include "proto/remote/link.h"
#include "tests/integration/daemon.h"
#include "tests/integration/messages.h"

typedef struct raw_client {
    int socket;
    td_stream *stream; /* these four if it is remote */
    td_link *link;
    const char *token;
    td_detail ticket;
    td_scratch scratch; /* has the frames that it made, and the replies */
    uint32_t last_call; /* of the last reply */
    const uint8_t *last_payload;
} raw_client;

/* Shakes hands at the daemon's `url`. */
td_status raw_dial(const char *token, td_purpose purpose, td_stream **out_stream);

/* Neither says Hello. A remote one sends no heartbeats, and resumes its session when it is next
 * used, so it needs a long --listen-grace. */
void raw_open(raw_client *client);
void raw_open_remote(raw_client *client, const char *token);
void raw_greet(raw_client *client);
void raw_close(raw_client *client);

/* Returns how many bytes there was room for. */
size_t raw_offer(raw_client *client, const void *bytes, size_t size);
void raw_send(raw_client *client, const void *bytes, size_t size);

/* A frame, whose payload is zeros. */
td_string raw_frame(raw_client *client, uint32_t call, const Td__Request *request,
                    size_t payload_size);
void raw_send_request(raw_client *client, uint32_t call, const Td__Request *request,
                      size_t payload_size);

const Td__Reply *raw_receive(raw_client *client);
/* The same, and asserts its status and a phrase in its message. */
const Td__Reply *raw_expect(raw_client *client, td_status status, const char *phrase);
/* Sends a request, and expects that of its reply. */
const Td__Reply *raw_call(raw_client *client, const Td__Request *request, td_status status,
                          const char *phrase);

/* For a status and a message that came by any way. */
void assert_outcome(td_status status, const char *message, td_status expected, const char *phrase);
