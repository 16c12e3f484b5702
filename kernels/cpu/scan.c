/* The tensor is [outer, length, inner]. Each strip of columns is walked in order by one thread. */
#include "kernels/primitives/scan.h"

#include "kernels/cpu/map.h"

enum {
    TILE = 2048, /* elements staged at once, and the width of a whole strip */
    NARROW = 8,  /* up to here, walking down each column beats a call for each row */
};

typedef struct scan_job {
    td_scan scan;
    const td_cancel *cancel;
    const td_typed_loops *loops;
    td_scan_loop *walk;
    td_array input, result;
    size_t stored_size, size;
    int64_t length, inner, strips;
} scan_job;

/* Some rows of a strip. Several rows are always dense. */
typedef struct scan_tile {
    int64_t offset, depth, width;
} scan_tile;

static void store(const scan_job *job, scan_tile tile, const void *totals) {
    td_convert((char *)job->result.data + tile.offset * job->stored_size, job->result.stored,
               totals, job->result.computed, tile.depth * tile.width);
}

static void scan_columns(const scan_job *job, scan_tile tile, const char *terms, char *totals) {
    _Alignas(64) char space[TILE * sizeof(double)];
    bool is_direct = job->result.stored == job->result.computed;
    char *results = is_direct ? (char *)job->result.data + tile.offset * job->size : space;
    int64_t first = job->scan.is_reversed ? (tile.depth - 1) * tile.width : 0;
    int64_t step = job->scan.is_reversed ? -tile.width : tile.width;
    for (int64_t column = 0; column < tile.width; column++) {
        size_t start = (first + column) * job->size;
        job->walk(results + start, terms + start, tile.depth, step, totals + column * job->size,
                  job->scan.is_exclusive);
    }
    if (!is_direct) {
        store(job, tile, space);
    }
}

static void scan_row(const scan_job *job, scan_tile tile, const void *terms, void *totals) {
    if (job->scan.is_exclusive) {
        store(job, tile, totals);
    }
    job->loops->formulas[job->scan.formula](&totals, (const void *[]){totals, terms}, tile.width);
    if (!job->scan.is_exclusive) {
        store(job, tile, totals);
    }
}

static void scan_strip(const scan_job *job, int64_t offset, int64_t width) {
    _Alignas(64) char totals[TILE * sizeof(double)], space[TILE * sizeof(double)];
    /* Folding empty rows gives the total of no terms. */
    job->loops->folds[job->scan.formula](totals, job->input.data, width, 0);
    bool is_narrow = job->inner <= NARROW;
    int64_t depth = is_narrow ? TILE / width : 1, unchecked = 0;
    for (int64_t done = 0; done < job->length; done += depth) {
        depth = depth < job->length - done ? depth : job->length - done;
        int64_t row = job->scan.is_reversed ? job->length - done - depth : done;
        scan_tile tile = {offset + row * job->inner, depth, width};
        const void *terms = td_array_read(&job->input, tile.offset, depth * width, space);
        if (is_narrow) {
            scan_columns(job, tile, terms, totals);
        } else {
            scan_row(job, tile, terms, totals);
        }
        unchecked += depth * width;
        if (unchecked > TD_MAP_GRAIN) {
            unchecked = 0;
            if (td_cancel_check(job->cancel) != TD_OK) {
                return;
            }
        }
    }
}

static void scan_strips(void *context, int64_t begin, int64_t end) {
    const scan_job *job = context;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % job->strips * TILE;
        scan_strip(job, index / job->strips * job->length * job->inner + column,
                   job->inner - column < TILE ? job->inner - column : TILE);
    }
}

td_status td_cpu_scan(const td_scan *scan, td_kernel *kernel, const td_value *input,
                      const td_value *result) {
    const td_shape *shape = &input->shape;
    if (td_shape_count(shape) == 0) {
        return TD_OK;
    }
    scan_job job = {
        .scan = *scan,
        .cancel = kernel->cancel,
        .loops = td_loops_for(input->dtype),
        .walk = td_scan_loop_for(scan->formula, input->dtype),
        .input = td_array_computed(input),
        .result = td_array_computed(result),
        .stored_size = td_dtype_size(input->dtype),
        .size = td_dtype_size(td_compute_dtype(input->dtype)),
        .length = shape->dims[scan->axis],
        .inner = td_shape_span(shape, scan->axis + 1, shape->rank),
    };
    job.strips = (job.inner + TILE - 1) / TILE;
    TD_TRY(td_kernel_for(kernel, td_shape_span(shape, 0, scan->axis) * job.strips,
                         TD_MAP_GRAIN / (job.length * job.inner / job.strips), scan_strips, &job));
    return td_cancel_check(kernel->cancel);
}
