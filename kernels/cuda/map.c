#include "kernels/primitives/map.h"

#include "kernels/cuda/convert.h"
#include "kernels/cuda/launch.h"
#include "kernels/cuda/map_arguments.h"
#include "kernels/cuda/transfer.h"

TD_CUDA_MODULE(map);

#define KERNEL(dtype, function, name) [dtype] = {&module, "td_" #function "_" #name}
#define FLOATS(function)                                                                           \
    KERNEL(TD_FLOAT32, function, float32), KERNEL(TD_FLOAT64, function, float64)
#define HALVES(function)                                                                           \
    KERNEL(TD_FLOAT16, function, float16), KERNEL(TD_BFLOAT16, function, bfloat16)
#define SIGNED(function)                                                                           \
    KERNEL(TD_INT8, function, int8), KERNEL(TD_INT16, function, int16),                            \
        KERNEL(TD_INT32, function, int32), KERNEL(TD_INT64, function, int64)
#define UNSIGNED(function)                                                                         \
    KERNEL(TD_UINT8, function, uint8), KERNEL(TD_UINT16, function, uint16),                        \
        KERNEL(TD_UINT32, function, uint32), KERNEL(TD_UINT64, function, uint64)

static td_cuda_function map_packs[TD_DTYPE_LIMIT] = {
    FLOATS(map_packs), HALVES(map_packs), SIGNED(map_packs),
    UNSIGNED(map_packs), [TD_BOOL] = {&module, "td_map_packs_bool"}};
static td_cuda_function map_elements[TD_DTYPE_LIMIT] = {FLOATS(map_elements), SIGNED(map_elements),
                                                        UNSIGNED(map_elements)};
static td_cuda_function select_packs[TD_DTYPE_LIMIT] = {UNSIGNED(select_packs)};
static td_cuda_function sum_packs[TD_DTYPE_LIMIT] = {FLOATS(sum_packs), HALVES(sum_packs),
                                                     UNSIGNED(sum_packs)};

#define MARK(name, ...) [TD_FORMULA_##name] = true,
static const bool is_packed_for_floats[TD_FORMULA_COUNT] = {TD_PACKED_FLOAT_FORMULAS(MARK)};
static const bool is_packed_for_integers[TD_FORMULA_COUNT] = {TD_PACKED_INTEGER_FORMULAS(MARK)};

static int pack_of(td_dtype dtype) {
    return 16 / (int)td_dtype_size(dtype);
}

static td_dtype unsigned_like(td_dtype dtype) {
    size_t size = td_dtype_size(dtype);
    return size == 1 ? TD_UINT8 : size == 2 ? TD_UINT16 : size == 4 ? TD_UINT32 : TD_UINT64;
}

/* The stored dtype whose packed kernel can do the map, or TD_NO_DTYPE. */
static td_dtype packed_dtype(const td_mapping *map) {
    td_dtype computed = map->operands[0].computed, stored = TD_NO_DTYPE;
    for (int i = 0; i < map->operand_count; i++) {
        const td_array *operand = &map->operands[i];
        if (!operand->is_on_host) {
            if (stored && operand->stored != stored) {
                return TD_NO_DTYPE;
            }
            stored = operand->stored;
        }
    }
    const bool *is_packed =
        td_dtype_in(computed, TD_FLOATS) ? is_packed_for_floats : is_packed_for_integers;
    bool suits = is_packed[map->formula] && map_packs[stored].name &&
                 td_compute_dtype(stored) == computed &&
                 (map->result.stored == stored || map->result.stored == TD_BOOL);
    return suits ? stored : TD_NO_DTYPE;
}

/* `arguments` is cleared, apart from what makes it a search. */
static td_status launch_map(td_gpu *gpu, const td_mapping *map, td_map_arguments *arguments) {
    td_dtype packed =
        map->kind == TD_MAP_SELECT ? unsigned_like(map->result.stored) : packed_dtype(map);
    td_cuda_function *function = map->kind == TD_MAP_SELECT ? &select_packs[packed]
                                 : packed                   ? &map_packs[packed]
                                          : &map_elements[map->operands[0].computed];
    int pack = packed ? pack_of(packed) : 1;
    td_array arrays[1 + TD_MAP_MAX_OPERANDS] = {map->result};
    memcpy(arrays + 1, map->operands, map->operand_count * sizeof *arrays);
    td_cuda_broadcast(map->result.shape, arrays, 1 + map->operand_count, pack, &arguments->axes,
                      arguments->arrays);
    arguments->formula = map->formula;
    arguments->operand_count = map->operand_count;
    return td_cuda_launch(gpu, function,
                          td_cuda_blocks(gpu, arguments->axes.count, (int64_t)TD_CUDA_BLOCK * pack),
                          arguments, sizeof *arguments);
}

td_status td_cuda_map(const td_mapping *map, const td_kernel *kernel) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    if (td_shape_count(map->result.shape) == 0) {
        return TD_OK;
    }
    if (map->kind == TD_MAP_CONVERT || map->kind == TD_MAP_TRUNCATE) {
        return td_cuda_convert(gpu, map);
    }
    return launch_map(gpu, map, &(td_map_arguments){0});
}

td_status td_cuda_find(td_kernel *kernel, const td_value *value, td_formula test, bool answer,
                       bool *out_found) {
    if (td_value_is_on_host(value) || td_value_count(value) == 0) {
        return td_cpu_find(kernel, value, test, answer, out_found);
    }
    td_gpu *gpu = td_gpu_of(kernel->device);
    td_mapping map = {test, 1, {td_array_computed(value)}, {NULL, &value->shape, TD_BOOL, TD_BOOL}};
    TD_TRY(td_kernel_temporary(kernel, 1, sizeof *out_found, &map.result.data));
    TD_TRY(td_cuda_set(gpu, map.result.data, 0, sizeof *out_found));
    TD_TRY(launch_map(gpu, &map, &(td_map_arguments){.is_search = true, .answer = answer}));
    return td_cuda_download(gpu, out_found, map.result.data, sizeof *out_found, kernel->cancel);
}

td_status td_cuda_sum(td_kernel *kernel, const td_value *terms, int count, const td_value *result) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    td_dtype dtype = result->dtype;
    td_cuda_function *function =
        &sum_packs[td_dtype_in(dtype, TD_FLOATS) ? dtype : unsigned_like(dtype)];
    int pack = pack_of(dtype);
    int64_t size = td_value_count(result);
    void *total = NULL;
    if (count > TD_SUM_TERMS) {
        TD_TRY(td_kernel_temporary(kernel, size + pack, td_dtype_size(td_compute_dtype(dtype)),
                                   &total));
    }
    for (int done = 0; size > 0 && done < count; done += TD_SUM_TERMS) {
        bool is_last = count - done <= TD_SUM_TERMS;
        td_sum_arguments sum = {.total = total,
                                .term_count = is_last ? count - done : TD_SUM_TERMS,
                                .is_first = done == 0,
                                .is_last = is_last};
        td_array arrays[1 + TD_SUM_TERMS] = {td_array_computed(result)};
        for (int i = 0; i < sum.term_count; i++) {
            arrays[1 + i] = td_array_computed(&terms[done + i]);
        }
        td_cuda_broadcast(&result->shape, arrays, 1 + sum.term_count, pack, &sum.axes, sum.arrays);
        TD_TRY(td_cuda_launch(gpu, function,
                              td_cuda_blocks(gpu, size, (int64_t)TD_CUDA_BLOCK * pack), &sum,
                              sizeof sum));
    }
    return TD_OK;
}
