#include "client/lib/fill.h"

#include "client/lib/process.h"
#include "proto/base/error.h"
#include "proto/base/pages.h"

#include <errno.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum {
    /* What a thread takes at a time. Pages that were just cleared are still in its cache. */
    STRETCH = 2 * TD_HUGE_PAGE,
    /* About a millisecond of copying, against a tenth of that to start and join a thread. */
    BYTES_PER_THREAD = 8 << 20,
    MOST_THREADS = 8, /* which use up the memory's bandwidth */
    /* A larger array would push itself, and all else, out of the cache. */
    LARGEST_CACHED = 16 << 20,
    PROBED_STRETCH = 1 << 20,
};

typedef struct fill {
    const td_range *range;
    const char *source;
    char *target;
    atomic_size_t next;     /* the first byte that no thread has taken */
    atomic_bool is_refused; /* huge pages, which can take the kernel long to look for */
} fill;

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

/* ---- Fresh pages ---- */

/* Pages that write() makes are neither cleared nor mapped first, which nearly halves their cost.
 * A limit on file sizes would apply to the offset, and end the process. */
static bool write_through_file(const fill *work, size_t begin, size_t end) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) {
        return false;
    }
    while (begin < end) {
        ssize_t written =
            TEMP_FAILURE_RETRY(pwrite(work->range->arena->descriptor, work->source + begin,
                                      end - begin, (off_t)(work->range->offset + begin)));
        if (written <= 0) {
            return false;
        }
        begin += written;
    }
    return true;
}

static void fill_cold(fill *work, size_t begin, size_t size) {
    char *target = work->target + begin;
    bool is_huge = size >= TD_HUGE_PAGE && !work->is_refused;
    if (is_huge && !td_pages_make_huge(target, size, size)) {
        work->is_refused = true;
        is_huge = false;
    }
    size_t mapped = is_huge ? size - size % TD_HUGE_PAGE : 0;
    if (mapped < size && !write_through_file(work, begin + mapped, begin + size)) {
        madvise(target + mapped, size - mapped, MADV_POPULATE_WRITE);
        mapped = size;
    }
    memcpy(target, work->source + begin, mapped);
}

/* ---- Used pages ---- */

static long count_faults(void) {
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? usage.ru_minflt : 0;
}

/* Populating pages that are mapped already adds two fifths to the cost of a copy, and only the
 * kernel knows which are: the daemon may have returned some to the system. So a write to the last
 * byte of each stretch asks, by faulting or not. */
static void populate_where_unmapped(char *target, size_t size) {
    long faults = count_faults();
    for (size_t done = 0; done < size; done += PROBED_STRETCH) {
        td_range stretch = {.size = least(size - done, PROBED_STRETCH)};
        ((volatile char *)target)[done + stretch.size - 1] = 0;
        if (count_faults() != faults) {
            td_range_populate(&stretch, target + done);
            faults = count_faults();
        }
    }
}

/* Stores that pass the cache by do not read the target first, which saves a third of the traffic.
 * memcpy uses them only when one call is larger than the cache. `target` starts a page. */
static void copy_past_cache(char *target, const char *source, size_t size) {
    size_t done = 0;
#ifdef __SSE2__
    for (; done + sizeof(__m128i[4]) <= size; done += sizeof(__m128i[4])) {
        const __m128i *from = (const __m128i *)(source + done);
        __m128i *to = (__m128i *)(target + done);
#pragma GCC unroll 4
        for (int i = 0; i < 4; i++) {
            _mm_stream_si128(to + i, _mm_loadu_si128(from + i));
        }
    }
    _mm_sfence();
#endif
    memcpy(target + done, source + done, size - done);
}

static void fill_warm(const fill *work, size_t begin, size_t size) {
    populate_where_unmapped(work->target + begin, size);
    if (work->range->size > LARGEST_CACHED) {
        copy_past_cache(work->target + begin, work->source + begin, size);
    } else {
        memcpy(work->target + begin, work->source + begin, size);
    }
}

/* ---- Threads ---- */

static void *take_stretches(void *context) {
    fill *work = context;
    size_t total = work->range->size;
    for (size_t begin; (begin = atomic_fetch_add(&work->next, STRETCH)) < total;) {
        if (work->range->is_cold) {
            fill_cold(work, begin, least(total - begin, STRETCH));
        } else {
            fill_warm(work, begin, least(total - begin, STRETCH));
        }
    }
    return NULL;
}

static size_t count_threads(size_t size) {
    size_t wanted = least(size / BYTES_PER_THREAD, MOST_THREADS);
    cpu_set_t cores;
    return wanted > 1 && sched_getaffinity(0, sizeof cores, &cores) == 0
               ? least(wanted, CPU_COUNT(&cores))
               : 1;
}

/* The helpers last only as long as the fill, so the program is left with no threads of ours. */
static void share_out(fill *work) {
    pthread_t helpers[MOST_THREADS];
    size_t count = 0, wanted = count_threads(work->range->size) - 1;
    while (count < wanted && td_process_start_helper(take_stretches, work, &helpers[count])) {
        count++;
    }
    take_stretches(work);
    while (count) {
        pthread_join(helpers[--count], NULL);
    }
}

/* The window keeps its page tables between fills, so a reused range costs no faults. */
td_status td_range_fill(const td_range *range, const void *data) {
    fill work = {range, data};
    if (range->is_cold && (range->size < TD_HUGE_PAGE || !td_pages_may_be_huge()) &&
        write_through_file(&work, 0, range->size)) {
        return TD_OK;
    }
    TD_TRY(td_range_open_window(range, &work.target));
    share_out(&work);
    return td_range_close_window(range, work.target);
}
