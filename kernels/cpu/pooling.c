/* Each pixel of the result is made whole by one thread, gradients included. */
#include "kernels/primitives/pooling.h"

#include "kernels/cpu/window_loops.h"

/* In elements read: some microseconds, which repays handing them to another thread. */
enum { MIN_WORK = 1 << 15 };

static double taps_inside(const td_window_axis *axis) {
    return (double)td_least(axis->taps, axis->input);
}

td_status td_cpu_pooling(const td_kernel *kernel, const td_pooling *pooling) {
    const td_windows *windows = &pooling->windows;
    double work =
        taps_inside(&windows->rows) * taps_inside(&windows->columns) * (double)windows->channels;
    return td_kernel_for(kernel, td_pooling_pixels(pooling), 1 + (int64_t)(MIN_WORK / work),
                         td_window_loops_for(pooling->is_float64)->pool, (void *)pooling);
}
