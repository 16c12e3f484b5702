#include "kernels/cuda/convert.h"

#include "kernels/cpu/convert.h"
#include "kernels/cuda/convert_arguments.h"
#include "kernels/cuda/launch.h"

TD_CUDA_MODULE(convert);

static td_cuda_function by_carrier[TD_DTYPE_LIMIT] = {
    [TD_FLOAT32] = {&module, "td_convert_float32"}, [TD_FLOAT64] = {&module, "td_convert_float64"},
    [TD_INT32] = {&module, "td_convert_int32"},     [TD_INT64] = {&module, "td_convert_int64"},
    [TD_UINT64] = {&module, "td_convert_uint64"},
};
static td_cuda_function immediate = {&module, "td_convert_immediate"};

static td_dtype carrier_of(td_dtype dtype) {
    dtype = td_compute_dtype(dtype);
    return dtype == TD_UINT32 ? TD_INT64 : td_dtype_size(dtype) < 4 ? TD_INT32 : dtype;
}

td_status td_cuda_convert(td_gpu *gpu, const td_mapping *map) {
    const td_array *from = &map->operands[0], *to = &map->result;
    bool truncates = map->kind == TD_MAP_TRUNCATE;
    td_convert_arguments job = {.to = to->data,
                                .count = td_shape_count(to->shape),
                                .to_dtype = to->stored,
                                .from_dtype = from->stored};
    if (from->is_on_host) {
        (truncates ? td_convert_truncating : td_convert)(&job.bits, to->stored, from->data,
                                                         from->stored, 1);
        return td_cuda_launch(gpu, &immediate, 1, &job, sizeof job);
    }
    job.from = from->data;
    job.dropped = truncates ? td_truncated_bits(to->stored, from->stored) : 0;
    if (((uintptr_t)job.from | (uintptr_t)job.to) % 16 == 0) {
        job.packed_count = job.count - job.count % TD_CONVERT_PACK;
    }
    return td_cuda_launch(gpu, &by_carrier[job.dropped ? TD_FLOAT64 : carrier_of(from->stored)],
                          td_cuda_blocks(gpu, job.count, (int64_t)TD_CUDA_BLOCK * TD_CONVERT_PACK),
                          &job, sizeof job);
}
