/* Calls to TensorFlow's MasterService on loopback, one at a time. */
#pragma once

#include "proto/message.h"

typedef struct grpc_client grpc_client;

grpc_client *grpc_connect(uint16_t port);
/* Accepts NULL. */
void grpc_disconnect(grpc_client *client);

/* `out_response` points at a pointer to a message of that type, which lasts as long as the client.
 * A call that gets no status fails with Unavailable. */
TD_CHECKED td_status grpc_call(grpc_client *client, const char *method, const void *request,
                               const ProtobufCMessageDescriptor *response_type, void *out_response);
/* Of the last call that failed. */
const char *grpc_message(const grpc_client *client);
