/* A client of TensorFlow's MasterService on loopback, which reads only when it is told to. */
#pragma once

#include "proto/master.pb-c.h"
#include "tests/integration/raw_client.h"

typedef struct grpc_client {
    int socket;
    struct nghttp2_session *http2;
    td_scratch scratch; /* has what the functions below return; to be emptied between calls only */

    /* Of the last call that ended. One that got no status has Unavailable. */
    td_status status;
    char message[1024];

    /* Private. */
    size_t unanswered, body_size, body_capacity;
    uint8_t *body;
} grpc_client;

/* The client must not move afterwards. */
void grpc_open(grpc_client *client, uint16_t port);
void grpc_close(grpc_client *client);

/* The bytes that make a call, for the caller to send. With an `announced` size other than 0, they
 * claim that for the message, and leave the call unfinished. */
td_string grpc_frames(grpc_client *client, const char *method, const void *request,
                      uint32_t announced);
/* Reads until every call has ended. */
void grpc_hear_out(grpc_client *client);

/* Returns the response, or NULL if the client's `status` is a failure. */
void *grpc_call(grpc_client *client, const char *method, const void *request,
                const ProtobufCMessageDescriptor *response);

/* Two calls that way. The first gives the session's handle. */
char *grpc_create_session(grpc_client *client, Td__GraphDef *graph);
const Td__RunStepResponse *grpc_run_step(grpc_client *client, const Td__RunStepRequest *request);
void grpc_close_session(grpc_client *client, char *handle);

#define RUN_STEP(handle, ...)                                                                      \
    MESSAGE(RunStepRequest, run_step_request, .session_handle = (handle), __VA_ARGS__)

#define assert_grpc(client, expected, phrase)                                                      \
    assert_outcome((client)->status, (client)->message, expected, phrase)
