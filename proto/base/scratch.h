/* Many allocations that end together, such as a request's. One thread at a time. */
#pragma once

#include <stddef.h>

/* Zeroed is empty. */
typedef struct td_scratch {
    struct td_scratch_block *blocks;
    char *next;
    size_t left;
    size_t total; /* bytes taken from the heap */
} td_scratch;

/* Serves allocations from `space`, which is aligned like malloc's, before it turns to the heap. */
void td_scratch_init(td_scratch *scratch, void *space, size_t size);
/* Frees everything, and leaves the scratch empty and usable. */
void td_scratch_deinit(td_scratch *scratch);

/* Makes `scratch` the owner of what `donor` allocated, and leaves that empty. */
void td_scratch_adopt(td_scratch *scratch, td_scratch *donor);

/* Each returns NULL if memory runs out or the size overflows. */
void *td_scratch_allocate(td_scratch *scratch, size_t size);               /* not cleared */
void *td_scratch_array(td_scratch *scratch, size_t count, size_t size);    /* zeroed */
char *td_scratch_copy(td_scratch *scratch, const void *data, size_t size); /* adds a terminator */
char *td_scratch_string(td_scratch *scratch, const char *text);
