#include "proto/base/scratch.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct td_scratch_block {
    struct td_scratch_block *previous;
    max_align_t space[];
};

/* Blocks double between these sizes, so that small users stay small and large ones waste little. */
enum { SMALLEST_BLOCK = 512, LARGEST_BLOCK = 1 << 20 };

void td_scratch_init(td_scratch *scratch, void *space, size_t size) {
    *scratch = (td_scratch){.next = space, .left = size};
}

void td_scratch_deinit(td_scratch *scratch) {
    while (scratch->blocks) {
        struct td_scratch_block *block = scratch->blocks;
        scratch->blocks = block->previous;
        free(block);
    }
    *scratch = (td_scratch){0};
}

void td_scratch_adopt(td_scratch *scratch, td_scratch *donor) {
    while (donor->blocks) {
        struct td_scratch_block *block = donor->blocks;
        donor->blocks = block->previous;
        block->previous = scratch->blocks;
        scratch->blocks = block;
    }
    scratch->total += donor->total;
    *donor = (td_scratch){0};
}

static void *add_block(td_scratch *scratch, size_t size) {
    struct td_scratch_block *block = malloc(sizeof *block + size);
    if (!block) {
        return NULL;
    }
    block->previous = scratch->blocks;
    scratch->blocks = block;
    scratch->total += size;
    return block->space;
}

void *td_scratch_allocate(td_scratch *scratch, size_t size) {
    if (size > SIZE_MAX / 4) {
        return NULL;
    }
    size = size ? (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1)
                : alignof(max_align_t);
    if (size > scratch->left) {
        size_t block_size = scratch->total < SMALLEST_BLOCK  ? SMALLEST_BLOCK
                            : scratch->total > LARGEST_BLOCK ? LARGEST_BLOCK
                                                             : scratch->total;
        if (size > block_size / 2) {
            return add_block(scratch, size);
        }
        char *space = add_block(scratch, block_size);
        if (!space) {
            return NULL;
        }
        scratch->next = space;
        scratch->left = block_size;
    }
    void *memory = scratch->next;
    scratch->next += size;
    scratch->left -= size;
    return memory;
}

void *td_scratch_array(td_scratch *scratch, size_t count, size_t size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes)) {
        return NULL;
    }
    void *memory = td_scratch_allocate(scratch, bytes);
    return memory ? memset(memory, 0, bytes) : NULL;
}

char *td_scratch_copy(td_scratch *scratch, const void *data, size_t size) {
    char *copy = td_scratch_allocate(scratch, size + 1);
    if (copy) {
        if (size) {
            memcpy(copy, data, size);
        }
        copy[size] = '\0';
    }
    return copy;
}

char *td_scratch_string(td_scratch *scratch, const char *text) {
    return td_scratch_copy(scratch, text, strlen(text));
}
