/* Each pixel of the result is made whole by one thread, gradients included. */
#include "kernels/primitives/pooling.h"

#include "kernels/cpu/window_loops.h"

/* In elements read: some microseconds, which repays handing them to another thread. */
enum { MIN_WORK = 1 << 15 };

static double taps_inside(const td_window_axis *axis) {
    return (double)td_least(axis->taps, axis->input);
}

/* Each position is in one window exactly. */
static bool is_tiled(const td_window_axis *axis) {
    return axis->stride == axis->taps && td_tap_position(axis, axis->output, 0) >= axis->input;
}

td_status td_cpu_pooling(const td_kernel *kernel, const td_pooling *pooling) {
    const td_windows *windows = &pooling->windows;
    double work =
        taps_inside(&windows->rows) * taps_inside(&windows->columns) * (double)windows->channels;
    int64_t grain = (int64_t)(MIN_WORK / work);
    const td_window_loops *loops = td_window_loops_for(pooling->is_float64);
    if (td_pooling_is_backward(pooling) && is_tiled(&windows->rows) &&
        is_tiled(&windows->columns)) {
        return td_kernel_for(kernel, td_output_pixels(windows), grain, loops->spread,
                             (void *)pooling);
    }
    return td_kernel_for(kernel, td_pooling_pixels(pooling), grain, loops->pool, (void *)pooling);
}
