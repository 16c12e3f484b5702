#include "client/lib/arena.h"

#include "proto/base/error.h"
#include "proto/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PROBED_STRETCH = 1 << 20 };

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
    if (arena->readable) {
        munmap(arena->readable, arena->size);
    }
    if (arena->window) {
        munmap(arena->window, arena->size);
    }
    close(arena->descriptor);
    free(arena);
}

void td_arena_reset_in_child(td_arena *arena) {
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
    void *mapping = mmap(*data, range->size, protection, flags | (*data ? MAP_FIXED : 0),
                         range->arena->descriptor, (off_t)range->offset);
    if (mapping == MAP_FAILED) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED,
                             "cannot map %s of shared memory (see ulimit -v and vm.max_map_count)",
                             td_size_text(range->size).text);
    }
    *data = mapping;
    return TD_OK;
}

/* Threads may race to make the mapping, and one wins. */
static td_status map_once(td_arena *arena, _Atomic(char *) *slot, int protection) {
    if (*slot) {
        return TD_OK;
    }
    void *mapping = NULL;
    TD_TRY(map(&(td_range){arena, 0, arena->size}, protection, MAP_SHARED, &mapping));
    /* A core dump would bring every page of the sparse file into memory. */
    madvise(mapping, arena->size, MADV_DONTDUMP);
    if (slot == &arena->window) {
        madvise(mapping, arena->size, MADV_DONTFORK); /* another thread may have a range open */
    }
    char *none = NULL;
    if (!atomic_compare_exchange_strong(slot, &none, (char *)mapping)) {
        munmap(mapping, arena->size);
    }
    return TD_OK;
}

td_status td_range_locate(const td_range *range, const void **out_data) {
    TD_TRY(map_once(range->arena, &range->arena->readable, PROT_READ));
    *out_data = range->arena->readable + range->offset;
    return TD_OK;
}

/* Reading maps the pages that exist many at a time, and shared memory needs no second fault for a
 * write. A kernel before 5.14 refuses both, and the writer takes the faults. */
void td_range_populate(const td_range *range, void *data) {
    madvise(data, range->size, range->is_cold ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

/* Pages that write() makes are neither cleared nor mapped first, which nearly halves their cost.
 * A limit on file sizes would apply to the offset, and end the process. */
static bool fill_by_writing(const td_range *range, const char *data) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) {
        return false;
    }
    for (size_t done = 0; done < range->size;) {
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(range->arena->descriptor, data + done,
                                                    range->size - done, range->offset + done));
        if (written <= 0) {
            return false;
        }
        done += written;
    }
    return true;
}

static long count_faults(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_minflt : 0;
}

/* Populating pages that are mapped already adds two fifths to the cost of a copy, and only the
 * kernel knows which are: the daemon may have returned some to the system. So a write to the last
 * byte of each stretch asks, by faulting or not. */
static void populate_where_unmapped(const td_range *range, char *target) {
    long faults = count_faults();
    for (size_t done = 0; done < range->size; done += PROBED_STRETCH) {
        td_range stretch = *range;
        stretch.size = range->size - done < PROBED_STRETCH ? range->size - done : PROBED_STRETCH;
        ((volatile char *)target)[done + stretch.size - 1] = 0;
        if (count_faults() != faults) {
            td_range_populate(&stretch, target + done);
            faults = count_faults();
        }
    }
}

/* The window keeps its page tables between fills, so a reused range costs no faults. */
td_status td_range_fill(const td_range *range, const void *data) {
    if (range->is_cold && fill_by_writing(range, data)) {
        return TD_OK;
    }
    TD_TRY(map_once(range->arena, &range->arena->window, PROT_NONE));
    char *target = range->arena->window + range->offset;
    if (mprotect(target, range->size, PROT_READ | PROT_WRITE) != 0) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot write to shared memory");
    }
    populate_where_unmapped(range, target);
    memcpy(target, data, range->size);
    if (mprotect(target, range->size, PROT_NONE) != 0) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot end a write to shared memory");
    }
    return TD_OK;
}

td_status td_range_map_shared(const td_range *range, void **out_data) {
    *out_data = NULL;
    return map(range, PROT_READ | PROT_WRITE, MAP_SHARED, out_data);
}

td_status td_range_map_private(const td_range *range, void **data) {
    return map(range, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, data);
}
