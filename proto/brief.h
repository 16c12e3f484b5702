/* Packs and unpacks a brief message in one pass, several times faster than protobuf-c does.
 *
 * It knows only what the messages of small calls are made of: integers, strings and messages, in
 * proto3. It declines anything else, and anything malformed, and protobuf-c must then decide. What
 * it does accept gives the same bytes, or the same message, as protobuf-c. Any thread. */
#pragma once

#include "proto/base/scratch.h"

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>

/* For a longer one the pass would save little of the whole call, and waste more if it declined. */
enum { TD_BRIEF_SIZE = 512 };

/* False if it declines. */
bool td_brief_pack(const ProtobufCMessage *message, uint8_t out_bytes[TD_BRIEF_SIZE],
                   size_t *out_size);
/* NULL if it declines, or memory runs out. */
ProtobufCMessage *td_brief_unpack(const ProtobufCMessageDescriptor *descriptor,
                                  const uint8_t *bytes, size_t size, td_scratch *scratch);
