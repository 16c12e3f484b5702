/* Each is a few maps and folds, applied to a group of rows while it is in the cache. */
#include "kernels/primitives/softmax.h"

#include "kernels/cpu/fold.h"
#include "kernels/cpu/subnormals.h"

#include <string.h>

enum {
    GROUP_ELEMENTS = 4096, /* unless one row has more */
    GROUP_ROWS = 512,      /* at most: each needs a few numbers on the stack */
    GRAIN = 1 << 14,       /* elements: about as long as it takes to wake a thread */
};

typedef struct row_group {
    td_array logits, labels, result;      /* [rows, classes] */
    td_array losses, peaks, sums, masses; /* [rows, 1] */
    const td_value *targets;              /* each row's class, in place of labels */
    int64_t first_row;
} row_group;

/* Its arrays are dense, and in the dtype that arithmetic is done in. */
typedef struct softmax_job {
    void (*compute)(const row_group *group);
    td_dtype dtype;
    int64_t classes, group_rows;
    char *logits, *labels, *result, *losses;
    const td_value *targets;
} softmax_job;

static void apply(td_formula formula, td_array result, const td_array *operands, int count) {
    td_block_map map = {td_loops_for(result.computed)->formulas[formula], count, 1,
                        .results = {result}};
    for (int i = 0; i < count; i++) {
        map.operands[i] = operands[i];
    }
    td_block_map_run_here(&map);
}

#define APPLY(formula, result, ...)                                                                \
    apply(TD_FORMULA_##formula, result, (const td_array[]){__VA_ARGS__},                           \
          sizeof((const td_array[]){__VA_ARGS__}) / sizeof(td_array))

static void fold(td_formula formula, td_array column, td_array rows) {
    td_fold_rows(formula, rows.computed, column.data, rows.data, rows.shape->dims[0],
                 rows.shape->dims[1]);
}

/* Taking each row's peak away first keeps the exponentials from overflowing. */
static void sum_exponentials(const row_group *group) {
    APPLY(exp_of_difference, group->result, group->logits, group->peaks);
    fold(TD_FORMULA_add, group->sums, group->result);
}

static void compute_softmax(const row_group *group) {
    sum_exponentials(group);
    APPLY(divide, group->result, group->result, group->sums);
}

static void compute_log_softmax(const row_group *group) {
    sum_exponentials(group);
    APPLY(log, group->sums, group->sums);
    APPLY(subtract_both, group->result, group->logits, group->peaks, group->sums);
}

/* loss = sum((peak - logit) * label) + sum(label) * log(sum of exponentials), in which no term is
 * negative, so nothing cancels. */
static void compute_cross_entropy(const row_group *group) {
    APPLY(scale_difference, group->result, group->peaks, group->logits, group->labels);
    fold(TD_FORMULA_add, group->losses, group->result);
    fold(TD_FORMULA_add, group->masses, group->labels);
    sum_exponentials(group);
    APPLY(add_scaled_log, group->losses, group->losses, group->masses, group->sums);
    APPLY(divide_subtract, group->result, group->result, group->sums, group->labels);
}

static int64_t target_offset(const row_group *group, int64_t row) {
    return row * group->logits.shape->dims[1] +
           td_value_index(group->targets, group->first_row + row);
}

/* loss = peak - the target's logit + log(sum of exponentials). */
static void compute_sparse_cross_entropy(const row_group *group) {
    compute_softmax(group);
    for (int64_t row = 0; row < group->logits.shape->dims[0]; row++) {
        int64_t offset = target_offset(group, row);
        if (group->result.computed == TD_FLOAT32) {
            ((float *)group->losses.data)[row] = ((const float *)group->logits.data)[offset];
            ((float *)group->result.data)[offset] -= 1;
        } else {
            ((double *)group->losses.data)[row] = ((const double *)group->logits.data)[offset];
            ((double *)group->result.data)[offset] -= 1;
        }
    }
    APPLY(subtract, group->losses, group->peaks, group->losses);
    APPLY(log, group->sums, group->sums);
    APPLY(add, group->losses, group->losses, group->sums);
}

static td_array rows_of(const softmax_job *job, void *data, int64_t first, const td_shape *shape) {
    char *start = data ? (char *)data + first * shape->dims[1] * td_dtype_size(job->dtype) : NULL;
    return (td_array){start, shape, job->dtype, job->dtype};
}

static void run_rows(void *context, int64_t begin, int64_t end) {
    const softmax_job *job = context;
    uint64_t mode = td_subnormals_flush();
    for (; begin < end; begin += job->group_rows) {
        int64_t rows = end - begin < job->group_rows ? end - begin : job->group_rows;
        td_shape matrix = {2, {rows, job->classes}}, column = {2, {rows, 1}};
        double peaks[GROUP_ROWS], sums[GROUP_ROWS], masses[GROUP_ROWS];
        row_group group = {
            .logits = rows_of(job, job->logits, begin, &matrix),
            .labels = rows_of(job, job->labels, begin, &matrix),
            .result = rows_of(job, job->result, begin, &matrix),
            .losses = rows_of(job, job->losses, begin, &column),
            .peaks = rows_of(job, peaks, 0, &column),
            .sums = rows_of(job, sums, 0, &column),
            .masses = rows_of(job, masses, 0, &column),
            .targets = job->targets,
            .first_row = begin,
        };
        fold(TD_FORMULA_maximum, group.peaks, group.logits);
        job->compute(&group);
    }
    td_float_mode_set(mode);
}

static td_status copy(const td_kernel *kernel, td_array result, td_array operand) {
    td_block_map map = {td_loops_for(result.computed)->formulas[TD_FORMULA_identity], 1, 1,
                        .operands = {operand}, .results = {result}};
    return td_block_map_run(&map, kernel);
}

/* The value's own elements if they are as a job needs them for `shape`, or else space for such. */
static td_status find_space(td_kernel *kernel, const td_value *value, const td_shape *shape,
                            char **out_data) {
    td_dtype dtype = td_compute_dtype(value->dtype);
    if (value->dtype == dtype && td_value_count(value) == td_shape_count(shape)) {
        *out_data = td_value_data(value);
        return TD_OK;
    }
    return td_kernel_temporary(kernel, td_shape_count(shape), td_dtype_size(dtype), out_data);
}

static td_status load(td_kernel *kernel, const td_value *value, const td_shape *shape,
                      char **out_data) {
    TD_TRY(find_space(kernel, value, shape, out_data));
    if (*out_data == td_value_data(value)) {
        return TD_OK;
    }
    td_array stored = td_array_computed(value);
    return copy(kernel, (td_array){*out_data, shape, stored.computed, stored.computed}, stored);
}

static td_status store(const td_kernel *kernel, td_value *value, void *data) {
    if (data == td_value_data(value)) {
        return TD_OK;
    }
    td_array stored = td_array_computed(value);
    return copy(kernel, stored, (td_array){data, &value->shape, stored.computed, stored.computed});
}

static td_status run_job(td_kernel *kernel, softmax_job *job, const td_value *logits,
                         td_value *result) {
    const td_shape *shape = &result->shape;
    if (td_shape_count(shape) == 0) {
        return TD_OK;
    }
    TD_TRY(load(kernel, logits, shape, &job->logits));
    TD_TRY(find_space(kernel, result, shape, &job->result));
    job->dtype = td_compute_dtype(result->dtype);
    job->classes = shape->dims[shape->rank - 1];
    int64_t rows = (GROUP_ELEMENTS + job->classes - 1) / job->classes;
    job->group_rows = rows < GROUP_ROWS ? rows : GROUP_ROWS;
    TD_TRY(td_kernel_for(kernel, td_shape_span(shape, 0, shape->rank - 1),
                         (GRAIN + job->classes - 1) / job->classes, run_rows, job));
    return store(kernel, result, job->result);
}

td_status td_cpu_softmax(td_kernel *kernel, const td_softmax *softmax) {
    static void (*const computes[])(const row_group *) = {
        [TD_SOFTMAX_PLAIN] = compute_softmax,
        [TD_SOFTMAX_LOG] = compute_log_softmax,
        [TD_SOFTMAX_CROSS_ENTROPY] = compute_cross_entropy,
        [TD_SOFTMAX_SPARSE_CROSS_ENTROPY] = compute_sparse_cross_entropy,
    };
    softmax_job job = {computes[softmax->kind]};
    td_value *result = softmax->result, *losses = softmax->losses;
    if (!losses) {
        return run_job(kernel, &job, softmax->logits, result);
    }
    if (td_value_count(result) == 0) {
        memset(td_value_data(losses), 0, td_value_size(losses));
        return TD_OK;
    }
    if (softmax->kind == TD_SOFTMAX_CROSS_ENTROPY) {
        TD_TRY(load(kernel, softmax->labels, &result->shape, &job.labels));
    } else {
        job.targets = softmax->labels;
    }
    TD_TRY(find_space(kernel, losses, &losses->shape, &job.losses));
    TD_TRY(run_job(kernel, &job, softmax->logits, result));
    return store(kernel, losses, job.losses);
}
