#include "kernels/primitives/random.h"

#include "kernels/cpu/random_loops.h"

enum { GRAIN = 1 << 14 }; /* elements: about as long as it takes to wake a thread */

typedef struct draw_job {
    char *numbers;
    const td_random *random;
} draw_job;

static void draw_range(void *context, int64_t begin, int64_t end) {
    const draw_job *job = context;
    td_random_fill(job->numbers + begin * td_dtype_size(job->random->dtype), job->random, begin,
                   end - begin);
}

td_status td_cpu_draw(const td_kernel *kernel, td_value *output, const td_random *random) {
    draw_job job = {td_value_data(output), random};
    return td_kernel_for(kernel, td_value_count(output), GRAIN, draw_range, &job);
}
