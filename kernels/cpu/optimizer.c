#include "kernels/cpu/optimizer.h"

#include "kernels/cpu/gemm.h"
#include "kernels/cpu/map.h"
#include "kernels/cpu/optimizer_loops.h"
#include "kernels/cpu/subnormals.h"

#include <inttypes.h>

enum {
    BLOCK = 512,   /* elements of a 16-bit float that are widened at a time */
    STRIPE = 4096, /* elements of a variable that one thread owns, in a sparse step */
};

typedef struct optimizer_job {
    const td_optimizer_step *step;
    td_optimizer_loop *loop;
    td_dtype stored, computed;
    size_t size;                                /* of a stored element */
    double settings[TD_MAX_OPTIMIZER_SETTINGS]; /* room for them in the computed dtype */
    const char *gradient;
    int64_t width;  /* of a row */
    int64_t shares; /* of a sparse step */
} optimizer_job;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void *element(const optimizer_job *job, const td_value *value, int64_t index) {
    return (char *)td_value_data(value) + index * job->size;
}

static void step_widened_block(const optimizer_job *job, int64_t target, const void *source,
                               int64_t count) {
    const td_optimizer_step *step = job->step;
    _Alignas(64) float blocks[TD_MAX_OPTIMIZER_VARIABLES][BLOCK], gradient[BLOCK];
    void *variables[TD_MAX_OPTIMIZER_VARIABLES];
    for (int i = 0; i < step->variable_count; i++) {
        variables[i] = blocks[i];
        td_convert(blocks[i], TD_FLOAT32, element(job, &step->variables[i], target), job->stored,
                   count);
    }
    td_convert(gradient, TD_FLOAT32, source, job->stored, count);
    job->loop(variables, job->settings, gradient, count);
    for (int i = 0; i < step->variable_count; i++) {
        td_convert(element(job, &step->variables[i], target), job->stored, blocks[i], TD_FLOAT32,
                   count);
    }
}

/* `target` is an offset in the variables, and `source` points into the gradient. */
static void step_elements(const optimizer_job *job, int64_t target, const char *source,
                          int64_t count) {
    if (job->stored != job->computed) {
        for (int64_t done = 0; done < count; done += BLOCK) {
            step_widened_block(job, target + done, source + done * job->size,
                               smaller(BLOCK, count - done));
        }
        return;
    }
    void *variables[TD_MAX_OPTIMIZER_VARIABLES];
    for (int i = 0; i < job->step->variable_count; i++) {
        variables[i] = element(job, &job->step->variables[i], target);
    }
    job->loop(variables, job->settings, source, count);
}

static void step_range(void *context, int64_t begin, int64_t end) {
    const optimizer_job *job = context;
    uint64_t mode = td_subnormals_flush();
    step_elements(job, begin, job->gradient + begin * job->size, end - begin);
    td_float_mode_set(mode);
}

static void step_part(const void *context, const td_gemm_part *part) {
    const optimizer_job *job = context;
    uint64_t mode = td_subnormals_flush();
    for (int64_t row = 0; row < part->rows; row++) {
        step_elements(job, (part->row + row) * job->width + part->column,
                      (const char *)part->data + row * part->row_step * job->size, part->columns);
    }
    td_float_mode_set(mode);
}

/* The variables' stripes are dealt out in turn to the shares, and each share goes through all the
 * indices. So repeated ones need no lock, and the result does not depend on the threads. */
static void step_shares(void *context, int64_t first_share, int64_t end_share) {
    const optimizer_job *job = context;
    const td_value *indices = job->step->indices;
    uint64_t mode = td_subnormals_flush();
    for (int64_t row = 0; row < indices->shape.dims[0]; row++) {
        int64_t start = td_value_index(indices, row) * job->width;
        for (int64_t done = 0, count = 0; done < job->width; done += count) {
            int64_t target = start + done, share = target / STRIPE % job->shares;
            count = smaller(job->width - done, STRIPE - target % STRIPE);
            if (share >= first_share && share < end_share) {
                step_elements(job, target, job->gradient + (row * job->width + done) * job->size,
                              count);
            }
        }
    }
    td_float_mode_set(mode);
}

static td_status step_rows(optimizer_job *job, const td_kernel *kernel) {
    const td_value *indices = job->step->indices;
    const td_shape *shape = &job->step->variables[0].shape;
    for (int64_t row = 0; row < indices->shape.dims[0]; row++) {
        int64_t index = td_value_index(indices, row);
        if (index < 0 || index >= shape->dims[0]) {
            return td_invalid("indices[%" PRId64 "] = %" PRId64 " is not in [0, %" PRId64 ")", row,
                              index, shape->dims[0]);
        }
    }
    job->width = td_shape_span(shape, 1, shape->rank);
    job->shares = smaller(1 + td_value_count(job->step->gradient) / TD_MAP_GRAIN,
                          td_pool_threads(kernel->device->pool));
    return td_kernel_for(kernel, job->shares, 1, step_shares, job);
}

static optimizer_job prepare(const td_optimizer_step *step) {
    const td_optimizer_loops *loops = TD_ISA_PICK(td_optimizer_loops);
    td_dtype dtype = step->variables[0].dtype;
    optimizer_job job = {
        .step = step,
        .loop = (dtype == TD_FLOAT64 ? loops->float64 : loops->float32)[step->optimizer],
        .stored = dtype,
        .computed = td_compute_dtype(dtype),
        .size = td_dtype_size(dtype),
    };
    for (int i = 0; i < step->setting_count; i++) {
        td_convert((char *)job.settings + i * td_dtype_size(job.computed), job.computed,
                   td_value_data(step->settings[i]), dtype, 1);
    }
    return job;
}

td_status td_cpu_optimizer(const td_optimizer_step *step, td_kernel *kernel) {
    optimizer_job job = prepare(step);
    job.gradient = td_value_data(step->gradient);
    if (step->indices) {
        return step_rows(&job, kernel);
    }
    return td_kernel_for(kernel, td_value_count(step->gradient), TD_MAP_GRAIN, step_range, &job);
}

td_status td_cpu_optimizer_by_product(const td_optimizer_step *step, const td_product *gradient,
                                      td_kernel *kernel) {
    optimizer_job job = prepare(step);
    job.width = gradient->columns;
    td_product product = *gradient;
    td_pool *pool = kernel->device->pool;
    if (td_gemm_can_stream(&product)) {
        const void *variables[TD_MAX_OPTIMIZER_VARIABLES];
        for (int i = 0; i < step->variable_count; i++) {
            variables[i] = td_value_data(&step->variables[i]);
        }
        td_epilogue epilogue = {step_part, &job, variables, step->variable_count};
        return td_gemm_then(pool, NULL, &product, &epilogue);
    }
    int64_t count = product.rows * product.columns;
    TD_TRY(td_kernel_temporary(kernel, count, job.size, &product.c));
    TD_TRY(td_gemm(pool, NULL, &product));
    job.gradient = product.c;
    return td_kernel_for(kernel, count, TD_MAP_GRAIN, step_range, &job);
}
