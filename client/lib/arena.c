#include "client/lib/arena.h"

#include "client/lib/write_key.h"
#include "proto/base/error.h"
#include "proto/base/pages.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

td_status td_arena_create(int descriptor, uint64_t size, td_arena **out_arena) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || (uint64_t)facts.st_size < size) {
        close(descriptor);
        return td_fail(TD_INTERNAL, "an arena is smaller than its stated %s",
                       td_size_text(size).text);
    }
    td_arena *arena = malloc(sizeof *arena);
    if (!arena) {
        close(descriptor);
        return td_out_of_memory();
    }
    *arena = (td_arena){.descriptor = descriptor, .size = size};
    *out_arena = arena;
    return TD_OK;
}

void td_arena_destroy(td_arena *arena) {
    char *mappings[] = {arena->readable, arena->keyed_window, arena->window};
    for (size_t i = 0; i < sizeof mappings / sizeof *mappings; i++) {
        if (mappings[i]) {
            munmap(mappings[i], arena->size);
        }
    }
    close(arena->descriptor);
    free(arena);
}

void td_arena_reset_in_child(td_arena *arena) {
    arena->keyed_window = NULL;
    arena->window = NULL;
}

td_status td_arena_check(const td_arena *arena, uint64_t offset, uint64_t size) {
    if (size == 0 || offset % getpagesize() || offset > arena->size ||
        size > arena->size - offset) {
        return td_fail(TD_INTERNAL,
                       "the daemon sent %" PRIu64 " bytes at offset %" PRIu64
                       ", which are not pages of an arena of %zu",
                       size, offset, arena->size);
    }
    return TD_OK;
}

static td_status map(const td_range *range, int protection, int flags, void **data) {
    int descriptor = range->arena->descriptor;
    void *mapping = *data ? mmap(*data, range->size, protection, flags | MAP_FIXED, descriptor,
                                 (off_t)range->offset)
                          : td_pages_map(descriptor, range->offset, range->size, protection, flags);
    if (!mapping || mapping == MAP_FAILED) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED,
                             "cannot map %s of shared memory (see ulimit -v and vm.max_map_count)",
                             td_size_text(range->size).text);
    }
    *data = mapping;
    return TD_OK;
}

static td_status map_whole(td_arena *arena, int protection, void **out_mapping) {
    *out_mapping = NULL;
    TD_TRY(map(&(td_range){arena, 0, arena->size}, protection, MAP_SHARED, out_mapping));
    /* A core dump would bring every page of the sparse file into memory. */
    madvise(*out_mapping, arena->size, MADV_DONTDUMP);
    return TD_OK;
}

/* Threads may race to make a mapping, and one wins. */
static void install(const td_arena *arena, _Atomic(char *) *slot, char *mapping) {
    char *none = NULL;
    if (!atomic_compare_exchange_strong(slot, &none, mapping)) {
        munmap(mapping, arena->size);
    }
}

td_status td_range_locate(const td_range *range, const void **out_data) {
    if (!range->arena->readable) {
        void *mapping;
        TD_TRY(map_whole(range->arena, PROT_READ, &mapping));
        install(range->arena, &range->arena->readable, mapping);
    }
    *out_data = range->arena->readable + range->offset;
    return TD_OK;
}

/* Reading maps the pages that exist many at a time, and shared memory needs no second fault for a
 * write. A kernel before 5.14 refuses, and the writer takes the faults. */
void td_range_populate(const td_range *range, void *data) {
    if (range->is_cold) {
        td_pages_make(data, range->size, range->size);
    } else {
        madvise(data, range->size, MADV_POPULATE_READ);
    }
}

static td_status make_window(td_arena *arena) {
    void *mapping;
    TD_TRY(map_whole(arena, PROT_NONE, &mapping));
    madvise(mapping, arena->size, MADV_DONTFORK); /* another thread may have a range open */
    bool is_keyed = td_write_key_guard(mapping, arena->size);
    install(arena, is_keyed ? &arena->keyed_window : &arena->window, mapping);
    return TD_OK;
}

td_status td_range_open_window(const td_range *range, char **out_data) {
    td_arena *arena = range->arena;
    TD_TRY(arena->keyed_window || arena->window ? TD_OK : make_window(arena));
    if (arena->keyed_window) {
        *out_data = arena->keyed_window + range->offset;
        td_write_key_take();
        return TD_OK;
    }
    *out_data = arena->window + range->offset;
    return mprotect(*out_data, range->size, PROT_READ | PROT_WRITE) == 0
               ? TD_OK
               : td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot write to shared memory");
}

td_status td_range_close_window(const td_range *range, char *data) {
    if (data - range->offset == range->arena->keyed_window) {
        td_write_key_drop();
        return TD_OK;
    }
    return mprotect(data, range->size, PROT_NONE) == 0
               ? TD_OK
               : td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot end a write to shared memory");
}

td_status td_range_map_shared(const td_range *range, void **out_data) {
    *out_data = NULL;
    return map(range, PROT_READ | PROT_WRITE, MAP_SHARED, out_data);
}

td_status td_range_map_private(const td_range *range, void **data) {
    return map(range, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, data);
}
