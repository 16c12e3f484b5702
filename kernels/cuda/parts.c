/* Joining and splitting. Small parts share launches. */
#include "kernels/cuda/launch.h"
#include "kernels/cuda/parts_arguments.h"
#include "kernels/primitives/strided.h"

/* In bytes. A part of this size takes longer to copy than to launch. */
enum { LARGE_PART = 8 << 20 };

TD_CUDA_MODULE(parts);
static td_cuda_function copy_pieces = {&module, "td_copy_pieces"};

typedef struct gathering {
    td_cuda_parts_arguments arguments;
    uint32_t blocks;
} gathering;

static td_status launch_gathered(const td_kernel *kernel, gathering *gathered) {
    td_cuda_parts_arguments *arguments = &gathered->arguments;
    TD_TRY(td_cuda_launch(td_gpu_of(kernel->device), &copy_pieces, gathered->blocks, arguments,
                          sizeof *arguments));
    arguments->count = gathered->blocks = 0;
    return td_cancel_check(kernel->cancel);
}

static void gather(gathering *gathered, const td_value *part, char *wide, int64_t row_size) {
    td_cuda_parts_arguments *arguments = &gathered->arguments;
    int64_t size = (int64_t)td_value_size(part);
    uint64_t offsets = (uintptr_t)wide | (uintptr_t)td_value_data(part) | (uint64_t)row_size |
                       (size > row_size ? (uint64_t)arguments->wide_stride : 0) | 16;
    uint32_t word_size = 1U << __builtin_ctzll(offsets), count = (uint32_t)(size / word_size);
    arguments->first_blocks[arguments->count] = gathered->blocks;
    arguments->parts[arguments->count++] = (td_cuda_part){
        td_value_data(part), wide, td_divisor_of(row_size / word_size), count, word_size};
    gathered->blocks += (count - 1) / TD_CUDA_PART_WORDS_PER_BLOCK + 1;
}

td_status td_cuda_copy_parts(const td_kernel *kernel, const td_parts *parts) {
    const td_value *whole = parts->whole;
    int64_t size = (int64_t)td_dtype_size(whole->dtype), column = 0;
    gathering gathered = {{
        .wide_stride = td_shape_span(&whole->shape, parts->axis, whole->shape.rank) * size,
        .joins = parts->direction == TD_JOINING,
    }};
    for (const td_value *part = parts->items; part < parts->items + parts->count; part++) {
        int64_t columns = td_shape_span(&part->shape, parts->axis, part->shape.rank);
        if (td_value_size(part) >= LARGE_PART) {
            TD_TRY(td_copy_part(kernel, parts, part, column));
        } else if (td_value_size(part) > 0) {
            gather(&gathered, part, (char *)td_value_data(whole) + column * size, columns * size);
        }
        if (gathered.arguments.count == TD_CUDA_MAX_PARTS) {
            TD_TRY(launch_gathered(kernel, &gathered));
        }
        column += columns;
    }
    return launch_gathered(kernel, &gathered);
}
