/* What the dialogues of dialogue.proto have in common.
 *
 * A dialogue cannot know the names that the daemon will choose, so it counts those that it hears.
 * The text "$1" stands for the first handle, of a tensor, a session or a partial run. Likewise the
 * number 1 stands for the first hold in a release, and for the first shelf in a range. */
#pragma once

#include "tests/fuzz/byte_queue.h"
#include "tests/fuzz/dialogue.pb-c.h"
#include "tests/fuzz/message_mutator.h"

#include <stdbool.h>

/* Those of graphs, and of names in the store. */
extern const message_words dialogue_words[];

/* Returns whether as many calls failed as the dialogue says. */
typedef bool dialogue_player(const void *dialogue);

/* Ignores bytes that are no dialogue. */
void dialogue_play(dialogue_player *play, const ProtobufCMessageDescriptor *type,
                   const uint8_t *bytes, size_t size);
/* Each dialogue in the file must go as it says, so that none stops short unnoticed. */
void dialogue_add_seeds(dialogue_player *play, const ProtobufCMessageDescriptor *list_type,
                        const char *path);

/* Notes the names in a message from the daemon. */
void dialogue_hear(const ProtobufCMessageDescriptor *type, const uint8_t *bytes, size_t size);

/* Each adds to `out`, and accepts NULL for nothing. */
void dialogue_pack(const void *message, const Fuzz__Filler *tail, byte_queue *out);
void dialogue_fill(const Fuzz__Filler *filler, byte_queue *out);
/* As on a side connection: with its size before it. */
void dialogue_pack_bulk(const void *message, byte_queue *out);

/* Flips the bits that are set in `mask`, as far as it goes. */
void dialogue_flip(void *bytes, size_t size, ProtobufCBinaryData mask);
