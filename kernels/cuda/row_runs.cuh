/* How a kernel goes through runs. */
#pragma once

#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/row_runs_arguments.h"

/* Calls visit(run, column) for this thread's items. Neighbours have neighbouring packs of a row. */
template <typename Visit> TD_DEVICE void td_for_each_row_run(const td_row_runs &runs, Visit visit) {
    for (int64_t item = td_thread_index(); item < runs.items; item += td_thread_count()) {
        int64_t index = td_divide(item, runs.width);
        td_row_run run = runs.runs[index];
        visit(run, item - index * runs.width.value);
    }
}

/* In packs, from the start of the array that members are read from. */
TD_DEVICE int64_t td_member_offset(const td_row_runs &runs, int64_t member, int64_t column) {
    return (runs.sources ? runs.sources[member] : member) * runs.width.value + column;
}
