/* What the scripts of script.proto have in common.
 *
 * A script cannot know the names that the daemon will choose, so it counts them as they are heard.
 * The text "$1" stands for the first handle, of a tensor, a session or a partial run. Likewise the
 * number 1 stands for the first hold in a release, and for the first shelf in a range. */
#pragma once

#include "tests/fuzz/byte_queue.h"
#include "tests/fuzz/message_mutator.h"
#include "tests/fuzz/script.pb-c.h"

#include <stdbool.h>

/* Those of graphs, and of names in the store. */
extern const message_words script_words[];

/* Returns whether as many calls failed as the script says. */
typedef bool script_player(const void *script);

/* Ignores bytes that are no script. */
void script_play(script_player *play, const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                 size_t size);
/* The file holds a list of scripts. Each must go as it says, so that none stops short unnoticed. */
void script_add_seeds(script_player *play, const ProtobufCMessageDescriptor *list_type,
                      const char *path);

/* Notes the names in a message from the daemon. */
void script_hear(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size);

/* Each adds to `out`, and accepts NULL for nothing. */
void script_pack(const void *message, const Fuzz__Filler *tail, byte_queue *out);
void script_fill(const Fuzz__Filler *filler, byte_queue *out);
/* As on a side connection: with its size before it. */
void script_pack_bulk(const void *message, byte_queue *out);

/* Flips the bits that are set in `mask`, as far as it goes. */
void script_flip(void *bytes, size_t size, ProtobufCBinaryData mask);
