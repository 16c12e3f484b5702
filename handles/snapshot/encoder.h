/* Writes the manifest or one blob, in the types that docs/persistence.md defines.
 *
 * The first failure is kept, and makes the later calls do nothing. One thread at a time. */
#pragma once

#include "handles/resource.h"
#include "handles/snapshot/folder.h"

/* What the encoders of one snapshot share. */
typedef struct td_writing {
    td_folder *folder;
    td_memory *staging; /* of the host, for bytes on their way to the disk */
    td_file_list files; /* that the object in hand refers to */
    td_status status;
} td_writing;

/* With only `writing` set, it is empty. It makes a file only once its buffer overflows. */
typedef struct td_encoder {
    td_writing *writing;
    uint8_t *buffer;
    size_t buffered, capacity;
    uint64_t flushed;
    XXH3_state_t *hash, *witness; /* of what was flushed */
    td_draft_file draft;
} td_encoder;

void td_encoder_deinit(td_encoder *encoder);

static inline bool td_encoder_is_ok(const td_encoder *encoder) {
    return encoder->writing->status == TD_OK;
}

/* Keeps the status if it is the first failure. Returns whether all is well. */
bool td_encoder_check(td_encoder *encoder, td_status status);

void td_encode_bytes(td_encoder *encoder, const void *bytes, size_t size);
void td_encode_byte(td_encoder *encoder, uint8_t byte);
void td_encode_number(td_encoder *encoder, int64_t number);
void td_encode_text(td_encoder *encoder, const char *text);
void td_encode_component(td_encoder *encoder, const td_component *component);
/* With their count. */
void td_encode_components(td_encoder *encoder, const td_resource *resource);

/* Ends `inner`, and writes all that it was given as a blob. */
void td_encode_blob_from(td_encoder *encoder, td_encoder *inner);

/* A tensor whose elements are in the host's memory, wherever its `home` is. */
void td_encode_elements(td_encoder *encoder, const td_component *type, const td_memory *home,
                        const void *elements);
void td_encode_tensor(td_encoder *encoder, const td_value *value);

/* Appends the checksum, and makes all that was written the folder's manifest. */
TD_CHECKED td_status td_encoder_commit(td_encoder *encoder);
