#include "kernels/cuda/row_runs.h"

#include "kernels/cpu/row_order.h"
#include "kernels/cuda/launch.h"

static bool starts_run(const td_row_order *order, int64_t member) {
    return member == 0 || order->entries[member].row != order->entries[member - 1].row;
}

td_status td_host_runs_find(td_kernel *kernel, const td_row_list *targets, const int64_t *sources,
                            td_host_runs *out_runs) {
    td_row_order order;
    TD_TRY(td_row_list_sort(kernel, targets, &order));
    int64_t run_count = 0;
    for (int64_t member = 0; member < order.count; member++) {
        TD_TRY(td_row_check_cancel(kernel, member));
        run_count += starts_run(&order, member);
    }
    td_host_runs found = {.members = order.count};
    TD_TRY(td_kernel_host_temporary(kernel, run_count, sizeof *found.runs, &found.runs));
    if (sources || !order.is_as_listed) {
        TD_TRY(td_kernel_host_temporary(kernel, order.count, sizeof(int64_t), &found.sources));
    }
    for (int64_t member = 0; member < order.count; member++) {
        TD_TRY(td_row_check_cancel(kernel, member));
        const td_row_entry *entry = &order.entries[member];
        if (starts_run(&order, member)) {
            found.runs[found.count++] = (td_row_run){entry->row, member, .step = 1};
        }
        found.runs[found.count - 1].end = member + 1;
        if (found.sources) {
            found.sources[member] = sources ? sources[entry->position] : entry->position;
        }
    }
    *out_runs = found;
    return TD_OK;
}

td_status td_host_runs_upload(td_kernel *kernel, const td_host_runs *runs, int64_t width,
                              td_row_runs *out_runs) {
    out_runs->items = runs->count * width;
    out_runs->width = td_divisor_of(width);
    out_runs->sources = NULL;
    if (runs->sources) {
        TD_TRY(td_cuda_temporary_from(kernel, runs->sources, runs->members, sizeof(int64_t),
                                      &out_runs->sources));
    }
    return td_cuda_temporary_from(kernel, runs->runs, runs->count, sizeof *runs->runs,
                                  &out_runs->runs);
}
