/* Bytes that are read once, from start to end: a file, a pipe, or a member of an archive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <tensord/status.h>

#define UNKNOWN_SIZE UINT64_MAX

/* Enough to tell one format from another. */
enum { PEEK_SIZE = 64 };

typedef struct source {
    /* Gives fewer than `size` bytes only at the end. */
    td_status (*read)(void *context, void *buffer, size_t size, size_t *out_size);
    void *context;
    uint64_t size; /* UNKNOWN_SIZE for a pipe */
    uint64_t position;
    uint8_t start[PEEK_SIZE]; /* what source_peek read */
    size_t start_size;
} source;

/* It borrows the file, and begins at the file's position. */
source source_of_file(FILE *file);

/* Fills `start`, which later reads then give again. Call it before any. */
td_status source_peek(source *from);
td_status source_read_some(source *from, void *buffer, size_t size, size_t *out_size);
/* All of `size`, or it fails. */
td_status source_read(source *from, void *buffer, size_t size);

/* Fail unless at least, or exactly, `size` bytes are left. A pipe passes: only reading tells. */
td_status source_require(const source *from, uint64_t size);
td_status source_require_exactly(const source *from, uint64_t size);
/* Fails unless all has been read. An archive checks its member's checksum here. */
td_status source_finish(source *from);
