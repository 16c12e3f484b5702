#include "kernels/cpu/slice_merge.h"

#include "kernels/cpu/map.h"
#include "kernels/cpu/row_order.h"
#include "proto/base/processor.h"

#include <assert.h>
#include <string.h>

enum {
    BLOCK = 512,     /* elements of a row that are worked on at a time, within the L1 cache */
    TERMS_AHEAD = 8, /* enough to cover a miss while short rows are copied */
    PREFETCHED_BYTES = 256, /* the processor follows a longer row by itself */
};

/* The sources' lists are laid end to end and sorted. Each entry is then a term of one result. */
typedef struct merge {
    const td_merge_source *sources;
    int64_t firsts[TD_MAX_MERGE_SOURCES]; /* each source's first position */
    uint8_t *owners;                      /* the source of each position */
    td_row_order terms;
    int64_t *starts; /* each result's first term, and then the number of terms */

    td_dtype stored, computed;
    size_t element_size;
    int64_t width, blocks; /* of a row */
    bool is_mean;
    bool divides_lone_terms; /* as a term may be a sum */
    char *results;
} merge;

/* Room for a block of any float. */
typedef struct stage {
    _Alignas(TD_CACHE_LINE) char bytes[BLOCK * sizeof(double) + TD_FILL_STEP];
} stage;

static const char *term_at(const merge *job, int64_t term, int64_t column) {
    int64_t position = job->terms.entries[term].position;
    int owner = job->owners[position];
    int64_t element = (position - job->firsts[owner]) * job->width + column;
    return (char *)td_value_data(job->sources[owner].rows) + element * job->element_size;
}

/* The gradients that held a result's row. One that held it twice counts once. */
static int64_t holders_of(const merge *job, int64_t result) {
    int64_t holders = 0;
    int previous = -1;
    for (int64_t term = job->starts[result]; term < job->starts[result + 1]; term++) {
        int64_t position = job->terms.entries[term].position;
        int owner = job->owners[position];
        const td_row_tally *tallies = job->sources[owner].tallies;
        holders +=
            tallies ? tallies[position - job->firsts[owner]].gradient_count : owner != previous;
        previous = owner;
    }
    return holders;
}

static const void *widened(const merge *job, const void *from, int64_t count, stage *space) {
    return td_array_read(&(td_array){(void *)from, NULL, job->stored, job->computed}, 0, count,
                         space);
}

/* to = formula(x, y), where only `y` is in the computed dtype already. */
static void apply(const merge *job, td_formula formula, void *to, const void *x, const void *y,
                  int64_t count) {
    stage space;
    void *result = job->stored == job->computed ? to : &space;
    const void *operands[] = {widened(job, x, count, &space), y};
    td_loops_for(job->computed)->formulas[formula](&result, operands, count);
    if (result != to) {
        td_convert(to, job->stored, result, job->computed, count);
    }
}

static void merge_block(const merge *job, char *to, int64_t result, int64_t column, int64_t count) {
    stage space;
    const char *total = term_at(job, job->starts[result], column);
    for (int64_t term = job->starts[result] + 1; term < job->starts[result + 1]; term++) {
        apply(job, TD_FORMULA_add, to, total,
              widened(job, term_at(job, term, column), count, &space), count);
        total = to;
    }
    int64_t holders = job->is_mean ? holders_of(job, result) : 1;
    if (holders > 1) {
        double divisor;
        td_convert(&divisor, job->computed, &holders, TD_INT64, 1);
        td_loops_for_size(td_dtype_size(job->computed))->fill(&space, &divisor, count);
        apply(job, TD_FORMULA_divide, to, total, &space, count);
    } else if (total != to) {
        memcpy(to, total, count * job->element_size);
    }
}

/* The range counts blocks of the results' rows, so that even one long row can be shared out. */
static void merge_range(void *context, int64_t begin, int64_t end) {
    const merge *job = context;
    int64_t result = begin / job->blocks, column = begin % job->blocks * BLOCK;
    size_t row_size = job->width * job->element_size;
    size_t span = row_size < PREFETCHED_BYTES ? row_size : PREFETCHED_BYTES;
    for (; begin < end; begin++) {
        int64_t term = job->starts[result], left = job->width - column;
        int64_t count = left < BLOCK ? left : BLOCK;
        if (term + TERMS_AHEAD < job->terms.count) {
            const char *coming = term_at(job, term + TERMS_AHEAD, column);
            for (size_t offset = 0; offset < span; offset += TD_CACHE_LINE) {
                __builtin_prefetch(coming + offset, 0, 2); /* only as far as L2 */
            }
        }
        char *to = job->results + (result * job->width + column) * job->element_size;
        if (job->starts[result + 1] == term + 1 && !job->divides_lone_terms) {
            memcpy(to, term_at(job, term, column), count * job->element_size);
        } else {
            merge_block(job, to, result, column, count);
        }
        column = left > BLOCK ? column + BLOCK : 0;
        result += column == 0;
    }
}

static td_status sort_terms(td_kernel *kernel, merge *job, int source_count) {
    td_row_list all = {0};
    for (int i = 0; i < source_count; i++) {
        job->firsts[i] = all.count;
        job->divides_lone_terms |= job->is_mean && job->sources[i].tallies;
        all.count += job->sources[i].list.count;
    }
    TD_TRY(td_kernel_host_temporary(kernel, all.count, sizeof *job->owners, &job->owners));
    TD_TRY(td_kernel_host_temporary(kernel, all.count + 1, sizeof *all.rows, &all.rows));
    for (int i = 0; i < source_count; i++) {
        const td_row_list *list = &job->sources[i].list;
        if (list->count) {
            memcpy(all.rows + job->firsts[i], list->rows, list->count * sizeof *all.rows);
            memset(job->owners + job->firsts[i], i, list->count);
        }
    }
    job->starts = all.rows; /* which the sort is the last to read */
    return td_row_list_sort(kernel, &all, &job->terms);
}

/* Sets `starts`, and gives each result's index. */
static td_status group_terms(td_kernel *kernel, const merge *job, td_value *out_indices) {
    const td_row_entry *entries = job->terms.entries;
    int64_t count = 0, previous = TD_NO_ROW, *starts = job->starts, terms = job->terms.count;
    for (int64_t term = 0; term < terms; term++) {
        starts[count] = term; /* or overwritten next time: that saves a branch */
        count += entries[term].row != previous;
        previous = entries[term].row;
    }
    starts[count] = terms;
    TD_TRY(
        td_value_init(out_indices, kernel->device->host_memory, TD_INT64, &(td_shape){1, {count}}));
    int64_t *indices = td_value_data(out_indices);
    for (int64_t result = 0; result < count; result++) {
        indices[result] = entries[starts[result]].row;
    }
    return TD_OK;
}

/* Whether the first source's buffer holds just the results already. */
static bool is_merged(const merge *job, int64_t count) {
    const td_merge_source *first = job->sources;
    bool is_so = job->terms.is_as_listed && job->terms.count == count &&
                 first->list.count == count && first->rows->shape.dims[0] == count;
    for (int64_t i = 0; is_so && job->is_mean && first->tallies && i < count; i++) {
        is_so = first->tallies[i].gradient_count == 1;
    }
    return is_so;
}

td_status td_merge_slices(td_kernel *kernel, const td_merge_source *sources, int count,
                          bool is_mean, td_value *out_indices, td_value *out_rows) {
    assert(count > 0 && count <= TD_MAX_MERGE_SOURCES);
    td_shape shape = sources->rows->shape;
    td_dtype dtype = sources->rows->dtype;
    merge job = {sources,
                 .stored = dtype,
                 .computed = td_compute_dtype(dtype),
                 .element_size = td_dtype_size(dtype),
                 .width = td_shape_span(&shape, 1, shape.rank),
                 .is_mean = is_mean};
    TD_TRY(sort_terms(kernel, &job, count));
    TD_TRY(group_terms(kernel, &job, out_indices));
    shape.dims[0] = td_value_count(out_indices);
    if (is_merged(&job, shape.dims[0])) {
        *out_rows = td_value_share(sources->rows);
        return TD_OK;
    }
    TD_TRY(td_value_init(out_rows, kernel->device->host_memory, dtype, &shape));
    if (td_value_count(out_rows) == 0) {
        return TD_OK;
    }
    job.results = td_value_data(out_rows);
    job.blocks = (job.width + BLOCK - 1) / BLOCK;
    return td_kernel_for(kernel, shape.dims[0] * job.blocks,
                         TD_MAP_GRAIN / (job.width < BLOCK ? job.width : BLOCK), merge_range, &job);
}
