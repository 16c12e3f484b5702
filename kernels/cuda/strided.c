/* A copy is put in the order of its target, reduced to as few axes as describe it, and given the
 * widest words that its alignment allows. What is then dense goes to the driver. */
#include "kernels/primitives/strided.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/strided_arguments.h"
#include "kernels/cuda/transfer.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static_assert((int)TD_CUDA_MAX_AXES >= (int)TD_STRIDED_MAX_RANK, "a launch has room for any box");

enum {
    WIDEST = 16,
    TILE_AREA = 1 << TD_CUDA_TILE_BITS,
    /* A smaller plane would leave most of a tile idle, and the caches hold it anyway. */
    LEAST_PLANE = TILE_AREA / 4,
    /* Wide words for this many bytes repay a second launch for the odd ones at the end. */
    LONG_RUN = 4 << 20,
};

TD_CUDA_MODULE(strided);

/* By the logarithm of the word's size. */
#define EACH_WORD(name)                                                                            \
    {                                                                                              \
        {&module, name "_1"}, {&module, name "_2"}, {&module, name "_4"}, {&module, name "_8"}, {  \
            &module, name "_16"                                                                    \
        }                                                                                          \
    }
static td_cuda_function copies[] = EACH_WORD("td_copy"), transposes[] = EACH_WORD("td_transpose");

typedef struct copy_axis {
    int64_t size;
    int64_t to, from; /* strides, in bytes */
} copy_axis;

typedef struct copy_plan {
    char *to;
    const char *from;     /* NULL for a fill */
    char pattern[WIDEST]; /* a fill's element, repeated */
    int64_t word_size, read_size;
    int rank;
    copy_axis axes[TD_STRIDED_MAX_RANK]; /* innermost first */
} copy_plan;

/* ---- Planning ---- */

/* Turns the axis so that the target runs forwards, and places it by its stride there. */
static void insert_axis(copy_plan *plan, copy_axis added) {
    if (added.to < 0) {
        plan->to += (added.size - 1) * added.to;
        if (plan->from) {
            plan->from += (added.size - 1) * added.from;
        }
        added = (copy_axis){added.size, -added.to, -added.from};
    }
    int at = plan->rank++;
    for (; at > 0 && plan->axes[at - 1].to > added.to; at--) {
        plan->axes[at] = plan->axes[at - 1];
    }
    plan->axes[at] = added;
}

static void remove_axis(copy_plan *plan, int axis) {
    for (plan->rank--; axis < plan->rank; axis++) {
        plan->axes[axis] = plan->axes[axis + 1];
    }
}

static void merge_axes(copy_plan *plan) {
    for (int axis = plan->rank - 1; axis > 0; axis--) {
        copy_axis outer = plan->axes[axis], *inner = &plan->axes[axis - 1];
        if (outer.to == inner->to * inner->size && outer.from == inner->from * inner->size) {
            inner->size *= outer.size;
            remove_axis(plan, axis);
        }
    }
}

/* Makes one word of two that are neighbours in the target, if in the source they are neighbours too
 * or are the same. */
static bool double_words(copy_plan *plan) {
    copy_axis *inner = plan->axes;
    int64_t size = plan->word_size;
    if (plan->rank == 0 || size == WIDEST || inner->to != size || inner->size % 2 != 0) {
        return false;
    }
    bool repeats = inner->from == 0;
    uint64_t offsets = (uintptr_t)plan->to | (repeats ? 0 : (uintptr_t)plan->from);
    for (int axis = 1; axis < plan->rank; axis++) {
        offsets |= (uint64_t)(plan->axes[axis].to | (repeats ? 0 : plan->axes[axis].from));
    }
    if ((offsets & size) || !(repeats || (inner->from == size && plan->read_size == size))) {
        return false;
    }
    plan->word_size *= 2;
    plan->read_size *= repeats ? 1 : 2;
    *inner = (copy_axis){inner->size / 2, inner->to * 2, inner->from * 2};
    if (inner->size == 1) {
        remove_axis(plan, 0);
    }
    return true;
}

static int64_t count_words(const copy_plan *plan) {
    int64_t count = 1;
    for (int axis = 0; axis < plan->rank; axis++) {
        count *= plan->axes[axis].size;
    }
    return count;
}

/* The axis along which the source is dense, if the copy is worth transposing in tiles; or 0. */
static int find_rows(const copy_plan *plan) {
    const copy_axis *columns = plan->axes;
    int64_t size = plan->word_size;
    for (int axis = 1; axis < plan->rank; axis++) {
        if (plan->axes[axis].from == size && plan->read_size == size && columns->to == size &&
            llabs(columns->from) > size && plan->axes[axis].size * columns->size >= LEAST_PLANE) {
            return axis;
        }
    }
    return 0;
}

/* ---- Launching ---- */

/* The least n for which 2^n is at least `count`. */
static uint32_t bits_to_count(int64_t count) {
    return count > 1 ? 64 - (uint32_t)__builtin_clzll((uint64_t)count - 1) : 0;
}

/* `box` is zeroed. */
static void describe_box(const copy_plan *plan, td_cuda_box *box) {
    box->to = plan->to;
    box->from = plan->from;
    box->count = (uint32_t)count_words(plan);
    box->rank = (uint32_t)plan->rank;
    for (int axis = 0; axis < plan->rank; axis++) {
        const copy_axis *own = &plan->axes[axis];
        box->axes[axis] = (td_cuda_axis){td_divisor_of(own->size), own->to, own->from};
    }
}

static td_status launch_copy(td_gpu *gpu, const copy_plan *plan) {
    td_cuda_copy_arguments arguments = {.read_size = (uint64_t)plan->read_size};
    describe_box(plan, &arguments.box);
    memcpy(arguments.pattern, plan->pattern, WIDEST);
    unsigned blocks =
        td_cuda_blocks(gpu, arguments.box.count, TD_CUDA_BLOCK * TD_CUDA_WORDS_PER_THREAD);
    return td_cuda_launch(gpu, &copies[bits_to_count(plan->word_size)], blocks, &arguments,
                          sizeof arguments);
}

static uint32_t fewer(uint32_t a, uint32_t b) {
    return a < b ? a : b;
}

/* A tile is about square, unless a side of the plane is too short for that. */
static td_status launch_transpose(td_gpu *gpu, copy_plan *plan, int row_axis) {
    copy_axis rows = plan->axes[row_axis], columns = plan->axes[0];
    remove_axis(plan, row_axis);
    remove_axis(plan, 0);
    uint32_t narrowest = fewer(bits_to_count(columns.size), (TD_CUDA_TILE_BITS + 1) / 2);
    uint32_t row_bits = fewer(bits_to_count(rows.size), TD_CUDA_TILE_BITS - narrowest);
    uint32_t column_bits = TD_CUDA_TILE_BITS - row_bits;
    td_cuda_transpose_arguments arguments = {
        .row_tiles = td_divisor_of(((rows.size - 1) >> row_bits) + 1),
        .column_tiles = td_divisor_of(((columns.size - 1) >> column_bits) + 1),
        .rows = (uint32_t)rows.size,
        .columns = (uint32_t)columns.size,
        .row_to = rows.to,
        .column_from = columns.from,
        .row_bits = row_bits,
        .column_bits = column_bits,
    };
    describe_box(plan, &arguments.planes);
    arguments.planes.count *= (uint32_t)(arguments.row_tiles.value * arguments.column_tiles.value);
    return td_cuda_launch(gpu, &transposes[bits_to_count(plan->word_size)],
                          td_cuda_blocks(gpu, arguments.planes.count, 1), &arguments,
                          sizeof arguments);
}

static td_status run_plan(td_gpu *gpu, copy_plan *plan);

/* Runs the first `size` of the outermost axis, and then the rest. */
static td_status run_in_two(td_gpu *gpu, copy_plan *plan, int64_t size) {
    /* The target may be a variable, so the second must not fail to load. */
    for (size_t word = 0; word < sizeof copies / sizeof *copies; word++) {
        TD_TRY(td_cuda_prepare(gpu, &copies[word]));
        TD_TRY(td_cuda_prepare(gpu, &transposes[word]));
    }
    copy_plan rest = *plan;
    copy_axis *outer = &rest.axes[rest.rank - 1];
    plan->axes[plan->rank - 1].size = size;
    outer->size -= size;
    rest.to += size * outer->to;
    if (rest.from) {
        rest.from += size * outer->from;
    }
    TD_TRY(run_plan(gpu, plan));
    return run_plan(gpu, &rest);
}

static td_status run_plan(td_gpu *gpu, copy_plan *plan) {
    if (plan->rank > 0 && plan->axes[plan->rank - 1].size == 1) {
        plan->rank--;
    }
    copy_axis run = plan->axes[0];
    if (plan->rank == 1 && run.to == plan->word_size) {
        size_t bytes = (size_t)(run.size * run.to);
        if (run.from == run.to && plan->read_size == plan->word_size) {
            return td_cuda_copy(gpu, plan->to, plan->from, bytes);
        }
        if (!plan->from && memcmp(plan->pattern, plan->pattern + 1, WIDEST - 1) == 0) {
            return td_cuda_set(gpu, plan->to, (uint8_t)plan->pattern[0], bytes);
        }
        if (run.from == 0 && bytes >= LONG_RUN && bytes % WIDEST != 0) {
            return run_in_two(gpu, plan, run.size - run.size % WIDEST);
        }
    }
    while (double_words(plan)) {
    }
    if (count_words(plan) > INT32_MAX) {
        return run_in_two(gpu, plan, plan->axes[plan->rank - 1].size / 2);
    }
    int row_axis = find_rows(plan);
    return row_axis ? launch_transpose(gpu, plan, row_axis) : launch_copy(gpu, plan);
}

/* `plan` has only its pattern so far. */
static td_status run_box(const td_kernel *kernel, copy_plan *plan, int64_t size, int rank,
                         const int64_t *dims, const td_layout *to, const td_layout *from) {
    assert(rank <= TD_STRIDED_MAX_RANK);
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] == 0) {
            return TD_OK;
        }
    }
    plan->to = (char *)to->data + to->offset * size;
    plan->from = from ? (const char *)from->data + from->offset * size : NULL;
    plan->word_size = plan->read_size = size;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] != 1) {
            insert_axis(plan, (copy_axis){dims[axis], to->strides[axis] * size,
                                          from ? from->strides[axis] * size : 0});
        }
    }
    merge_axes(plan);
    return run_plan(td_gpu_of(kernel->device), plan);
}

td_status td_cuda_strided_copy(const td_kernel *kernel, size_t element_size, int rank,
                               const int64_t *dims, const td_layout *to, const td_layout *from) {
    return run_box(kernel, &(copy_plan){0}, (int64_t)element_size, rank, dims, to, from);
}

td_status td_cuda_strided_fill(const td_kernel *kernel, size_t element_size, int rank,
                               const int64_t *dims, const td_layout *to, const void *element) {
    copy_plan plan = {0};
    for (size_t at = 0; at < WIDEST; at += element_size) {
        memcpy(plan.pattern + at, element, element_size);
    }
    return run_box(kernel, &plan, (int64_t)element_size, rank, dims, to, NULL);
}
