#include "kernels/cpu/channels.h"

#include "kernels/primitives/fold.h"

/* In elements: some microseconds, which repays handing them to another thread. */
enum { MIN_WORK = 1 << 15 };

td_status td_channels_sum(td_kernel *kernel, const td_channels *matrix, void *sums,
                          void *products) {
    int64_t count = (matrix->rows + TD_CHANNEL_BLOCK - 1) / TD_CHANNEL_BLOCK;
    td_shape shape = {2, {count, matrix->channels}};
    td_channel_blocks blocks = {*matrix};
    size_t size = td_dtype_size(matrix->dtype);
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(&shape), size, &blocks.sums));
    TD_TRY(td_kernel_temporary(kernel, td_shape_count(&shape), size, &blocks.products));
    TD_TRY(td_kernel_for(kernel, count, MIN_WORK / TD_CHANNEL_BLOCK / matrix->channels,
                         TD_ISA_PICK(td_channel_loops)->sum[matrix->dtype == TD_FLOAT64], &blocks));
    td_fold fold = {TD_FOLD_TOTAL, TD_FORMULA_add, matrix->dtype, 1, &shape, blocks.sums, sums};
    TD_TRY(td_fold_run(kernel, &fold));
    fold.input = blocks.products;
    fold.results = products;
    return td_fold_run(kernel, &fold);
}

td_status td_channels_mix(const td_kernel *kernel, const td_channel_mix *mix) {
    const td_channels *matrix = &mix->matrix;
    return td_kernel_for(kernel, matrix->rows, MIN_WORK / matrix->channels,
                         TD_ISA_PICK(td_channel_loops)->mix[matrix->dtype == TD_FLOAT64],
                         (void *)mix);
}
