/* Groups a list into runs, on the host. Call it from a kernel. All lasts until the op ends. */
#pragma once

#include "kernels/cpu/row_list.h"
#include "kernels/cuda/row_runs_arguments.h"

/* As td_row_runs, but in host memory. */
typedef struct td_host_runs {
    td_row_run *runs;
    int64_t count;
    int64_t *sources;
    int64_t members;
} td_host_runs;

/* A run for each row that `targets` names, with its members in the order of the list. `sources` has
 * a row for each entry, or is NULL for 0, 1, 2, ... */
TD_CHECKED td_status td_host_runs_find(td_kernel *kernel, const td_row_list *targets,
                                       const int64_t *sources, td_host_runs *out_runs);

/* There is at least one run. `width` is in packs. Leaves the padding of `out_runs` as it is. */
TD_CHECKED td_status td_host_runs_upload(td_kernel *kernel, const td_host_runs *runs, int64_t width,
                                         td_row_runs *out_runs);
