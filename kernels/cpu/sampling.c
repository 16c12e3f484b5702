#include "kernels/cpu/sampling.h"

#include "kernels/cpu/convert.h"
#include "kernels/cpu/loops.h"
#include "kernels/cpu/random_loops.h"

#include <math.h>
#include <string.h>

enum {
    BATCH = 1024,         /* random numbers made at a time */
    COPY_GRAIN = 1 << 18, /* bytes, each row counting for a cache line more */
    WEIGHT_GRAIN = 1 << 13,
    DRAW_GRAIN = 1 << 11,
};

static int64_t batch_at(int64_t begin, int64_t end) {
    return end - begin < BATCH ? end - begin : BATCH;
}

/* ---- Orders ---- */

/* The Fisher-Yates shuffle. */
static td_status permute(const td_kernel *kernel, uint32_t *order, uint32_t count,
                         td_philox_stream stream) {
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
    }
    td_random random = {TD_ANY_BITS, TD_UINT32, stream};
    uint32_t words[BATCH] = {0};
    for (uint32_t i = 0, left = count; left > 1; i++, left--) {
        if (i % BATCH == 0) {
            TD_TRY(td_cancel_check(kernel->cancel));
            td_random_fill(words, &random, i, batch_at(i, count));
        }
        uint32_t other = i + words[i % BATCH] % left, chosen = order[other];
        order[other] = order[i];
        order[i] = chosen;
    }
    return TD_OK;
}

typedef struct order_job {
    char *to;
    const char *from;
    size_t row_size;
    uint32_t *order;
} order_job;

static void copy_rows(void *context, int64_t begin, int64_t end) {
    const order_job *job = context;
    size_t size = job->row_size;
    for (int64_t row = begin; row < end; row++) {
        memcpy(job->to + row * size, job->from + job->order[row] * size, size);
    }
}

td_status td_sample_order(td_kernel *kernel, td_value *output, const td_value *input,
                          td_philox_stream stream) {
    int64_t rows = input->shape.dims[0];
    order_job job = {td_value_data(output), td_value_data(input), td_value_size(input) / rows};
    TD_TRY(td_kernel_temporary(kernel, rows, sizeof *job.order, &job.order));
    TD_TRY(permute(kernel, job.order, (uint32_t)rows, stream));
    return td_kernel_for(kernel, rows, 1 + COPY_GRAIN / (job.row_size + 64), copy_rows, &job);
}

/* ---- Classes ---- */

typedef struct class_job {
    td_value *output;
    const td_value *logits;
    int64_t classes, draws; /* in a row */
    td_random random;
    double *totals; /* for each logit, the weight of its row up to and with it */
} class_job;

static void accumulate_weights(double *row, int64_t classes) {
    double greatest = -INFINITY;
    for (int64_t i = 0; i < classes; i++) {
        greatest = isfinite(row[i]) && row[i] > greatest ? row[i] : greatest;
    }
    for (int64_t i = 0; i < classes; i++) {
        row[i] = isfinite(row[i]) ? row[i] - greatest : -INFINITY;
    }
    td_loops_for(TD_FLOAT64)
        ->formulas[TD_FORMULA_exp]((void *[]){row}, (const void *[]){row}, classes);
    for (int64_t i = 1; i < classes; i++) {
        row[i] += row[i - 1];
    }
}

static void weigh_rows(void *context, int64_t begin, int64_t end) {
    const class_job *job = context;
    td_dtype dtype = job->logits->dtype;
    const char *logits = td_value_data(job->logits);
    for (int64_t at = begin * job->classes; at < end * job->classes; at += job->classes) {
        td_convert(job->totals + at, TD_FLOAT64, logits + at * td_dtype_size(dtype), dtype,
                   job->classes);
        accumulate_weights(job->totals + at, job->classes);
    }
}

/* A binary search with no branch to mispredict. */
static int64_t count_at_most(const double *ascending, int64_t count, double limit) {
    int64_t low = 0;
    for (; count > 1; count -= count / 2) {
        low += ascending[low + count / 2 - 1] <= limit ? count / 2 : 0;
    }
    return low + (ascending[low] <= limit);
}

static void draw_classes(void *context, int64_t begin, int64_t end) {
    const class_job *job = context;
    td_dtype dtype = job->output->dtype;
    for (; begin < end; begin += BATCH) {
        double fractions[BATCH];
        int64_t drawn[BATCH], length = batch_at(begin, end);
        td_random_fill(fractions, &job->random, begin, length);
        for (int64_t i = 0; i < length; i++) {
            const double *totals = job->totals + (begin + i) / job->draws * job->classes;
            drawn[i] = count_at_most(totals, job->classes, fractions[i] * totals[job->classes - 1]);
        }
        td_convert((char *)td_value_data(job->output) + begin * td_dtype_size(dtype), dtype, drawn,
                   TD_INT64, length);
    }
}

td_status td_sample_classes(td_kernel *kernel, td_value *output, const td_value *logits,
                            td_philox_stream stream) {
    class_job job = {output, logits, logits->shape.dims[1], output->shape.dims[1],
                     .random = {TD_UNIFORM, TD_FLOAT64, stream}};
    TD_TRY(td_kernel_temporary(kernel, td_value_count(logits), sizeof *job.totals, &job.totals));
    TD_TRY(td_kernel_for(kernel, logits->shape.dims[0], 1 + WEIGHT_GRAIN / job.classes, weigh_rows,
                         &job));
    return td_kernel_for(kernel, td_value_count(output), DRAW_GRAIN, draw_classes, &job);
}
