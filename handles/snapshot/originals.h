/* The buffers that a restore has filled, by their contents. Tensors that shared a buffer when they
 * were saved must share one again, or they would not fit in the memory that held them. */
#pragma once

#include "handles/memory.h"
#include "handles/snapshot/format.h"
#include "proto/base/map.h"

/* It has no padding, since its bytes are a key. */
typedef struct td_contents_key {
    td_digest digest;        /* the name of the blob's file, or the witness of one with none */
    size_t size;             /* so that not even a collision gives a buffer that is too short */
    const td_memory *memory; /* that the tensor is meant for */
    int64_t string_count;    /* that the blob is read as, or -1 for numbers */
} td_contents_key;

/* Zeroed is empty. */
typedef struct td_originals {
    td_map entries;
} td_originals;

void td_originals_deinit(td_originals *originals);

/* Borrowed, or NULL. */
td_buffer *td_originals_find(const td_originals *originals, const td_contents_key *key);
/* Retains the buffer. The key must be new. */
TD_CHECKED td_status td_originals_add(td_originals *originals, const td_contents_key *key,
                                      td_buffer *buffer);
