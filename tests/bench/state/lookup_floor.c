/* The floor of a look-up: one random read of each entry, prefetched, from a table in huge pages.
 *
 * Its arguments are the table's entries, the bytes of one, and the reads in an attempt. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20, AHEAD = 48 /* more misses than a core keeps in flight */ };

typedef struct reading {
    const uint64_t *table;
    size_t entry_count, entry_words, read_count;
    size_t *starts; /* in words; AHEAD more than are read */
    unsigned seed;
} reading;

static td_status read_at_random(void *context, attempt *out_attempt) {
    reading *job = context;
    for (size_t i = 0; i < job->read_count + AHEAD; i++) {
        job->starts[i] = (size_t)rand_r(&job->seed) % job->entry_count * job->entry_words;
    }
    const uint64_t *firsts = job->table, *lasts = firsts + job->entry_words - 1;
    uint64_t sum = 0;
    int64_t start = td_now();
    for (size_t i = 0; i < job->read_count; i++) {
        __builtin_prefetch(&firsts[job->starts[i + AHEAD]]);
        __builtin_prefetch(&lasts[job->starts[i + AHEAD]]);
        sum += firsts[job->starts[i]] + lasts[job->starts[i]];
    }
    *out_attempt = (attempt){td_now() - start, (double)sum};
    return TD_OK;
}

int main(int count, char **arguments) {
    if (count != 4) {
        errx(EXIT_FAILURE, "usage: %s ENTRIES ENTRY_BYTES READS", arguments[0]);
    }
    reading job = {.entry_count = strtoul(arguments[1], NULL, 10),
                   .entry_words = strtoul(arguments[2], NULL, 10) / sizeof *job.table,
                   .read_count = strtoul(arguments[3], NULL, 10)};
    size_t size =
        (job.entry_count * job.entry_words * sizeof *job.table / HUGE_PAGE + 1) * HUGE_PAGE;
    void *table = aligned_alloc(HUGE_PAGE, size);
    job.starts = calloc(job.read_count + AHEAD, sizeof *job.starts);
    if (!table || !job.starts) {
        errx(EXIT_FAILURE, "out of memory");
    }
    madvise(table, size, MADV_HUGEPAGE);
    job.table = memset(table, 1, size);
    td_status status = contest_serve(read_at_random, &job);
    free(job.starts);
    free(table);
    return contest_exit_status(status);
}
