/* One of the daemon's shared-memory files, and the ways in which this process maps it. Any thread.
 * Offsets and sizes must have passed td_arena_check. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

typedef struct td_arena {
    int descriptor;
    size_t size;
    /* Mappings of the whole file, each made on first use. */
    _Atomic(char *) readable;
    /* Only for the library's own copies, and inaccessible between them. Where it can be, it is
     * guarded by the write key; otherwise a range's protection changes while it is filled. */
    _Atomic(char *) keyed_window, window;
} td_arena;

typedef struct td_range {
    td_arena *arena;
    size_t offset, size;
    bool is_cold; /* its pages are not in memory yet */
} td_range;

/* Takes the descriptor, also on failure. */
TD_CHECKED td_status td_arena_create(int descriptor, uint64_t size, td_arena **out_arena);
void td_arena_destroy(td_arena *arena);
void td_arena_reset_in_child(td_arena *arena);

TD_CHECKED td_status td_arena_check(const td_arena *arena, uint64_t offset, uint64_t size);

/* The range's place in the arena's read-only mapping. */
TD_CHECKED td_status td_range_locate(const td_range *range, const void **out_data);

/* The range's place in a window. From the one call to the other, this thread and those that it
 * starts can write there. They must end before it closes, and run none of the program's code. */
TD_CHECKED td_status td_range_open_window(const td_range *range, char **out_data);
TD_CHECKED td_status td_range_close_window(const td_range *range, char *data);

/* Each makes a writable mapping of the range alone, for the caller to munmap. Writes to a private
 * one stay in it; it replaces the mapping at `*data`, unless that is NULL. */
TD_CHECKED td_status td_range_map_shared(const td_range *range, void **out_data);
TD_CHECKED td_status td_range_map_private(const td_range *range, void **data);

/* Readies a shared mapping for a writer of the whole range, which is faster than its faults. */
void td_range_populate(const td_range *range, void *data);
