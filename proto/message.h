/* Protobuf messages that live in a scratch, with bounds on what untrusted bytes can cost. */
#pragma once

#include "proto/base/scratch.h"

#include <protobuf-c/protobuf-c.h>
#include <tensord/status.h>

enum { TD_MAX_MESSAGE_DEPTH = 64 };

/* Unpacking a message may take its own size, and at most 1 GiB more. This lowers that, for the
 * whole process. Call it before other threads start. */
void td_message_limit_unpacking(size_t most);

/* `out_message` points at a pointer to the descriptor's type. Unknown fields are skipped. */
TD_CHECKED td_status td_message_unpack(const ProtobufCMessageDescriptor *descriptor,
                                       const uint8_t *bytes, size_t size, td_scratch *scratch,
                                       void *out_message);

/* A message with default values; NULL if memory runs out. */
void *td_message_create(const ProtobufCMessageDescriptor *descriptor, td_scratch *scratch);

/* An array of pointers to new messages, as a repeated field wants; NULL if memory runs out. */
void *td_message_create_array(const ProtobufCMessageDescriptor *descriptor, size_t count,
                              td_scratch *scratch);
