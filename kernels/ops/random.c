/* Random numbers. For given seeds they are TensorFlow's, run after run. */
#include "kernels/cpu/random_loops.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <sys/random.h>

enum { SEED, SEED2 };

enum {
    BLOCKS_PER_ELEMENT = 256, /* how far TensorFlow moves a stream on, whatever a run uses */
    GRAIN = 1 << 14,          /* elements: about as long as it takes to wake a thread */
};

/* Takes this run's part of the node's stream. */
static td_status reserve_stream(td_kernel *kernel, int64_t count, td_philox_stream *out_stream) {
    uint64_t seeds[2] = {kernel->attrs[SEED].integer, kernel->attrs[SEED2].integer};
    if (!seeds[0] && !seeds[1] && getrandom(seeds, sizeof seeds, 0) != sizeof seeds) {
        return td_fail_errno(TD_INTERNAL, "cannot pick random seeds");
    }
    uint64_t position = atomic_fetch_add(kernel->counter, (uint64_t)count * BLOCKS_PER_ELEMENT);
    *out_stream = (td_philox_stream){seeds[0], seeds[1], position};
    return TD_OK;
}

static td_status random_shape(td_kernel *kernel) {
    return td_kernel_read_shape(kernel, 0, "shape", &kernel->outputs[0].shape);
}

typedef struct uniform_job {
    td_value *output;
    td_philox_stream stream;
} uniform_job;

static void uniform_range(void *context, int64_t begin, int64_t end) {
    const uniform_job *job = context;
    td_uniform_loop *fill = TD_ISA_PICK(td_fill_uniform);
    fill(td_value_data(job->output), job->output->dtype, job->stream, begin, end);
}

static td_status uniform_run(td_kernel *kernel) {
    uniform_job job = {&kernel->outputs[0]};
    int64_t count = td_value_count(job.output);
    TD_TRY(reserve_stream(kernel, count, &job.stream));
    return td_kernel_for(kernel, count, GRAIN, uniform_range, &job);
}

static const td_op ops[] = {
    {"RandomUniform", "Numbers spread evenly over [0, 1); with both seeds 0, never the same ones.",
     "shape: host T", "output: dtype", "seed: int = 0, seed2: int = 0, dtype: floating, T: index",
     TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT, random_shape, .run = {uniform_run}},
};

TD_OP_FAMILY(random, "Random numbers", ops);
