#include "kernels/primitives/rows.h"

#include "kernels/cpu/fold.h"
#include "kernels/cpu/map.h"
#include "kernels/formulas/inline.h"

#include <string.h>

enum {
    STRIP = 1 << 14,    /* elements: longer rows are cut up, so that even one can be shared out */
    BLOCK = 512,        /* elements that are converted at a time */
    PREFETCH_ROWS = 8,  /* enough to cover a miss while short rows are copied */
    WAVE = 1 << 22,     /* elements that a thread combines between looks at cancellation */
    SHARE_BYTES = 128,  /* of a row, for each thread that reads the whole list to find its own */
    SHORTEST_FOLD = 16, /* fewer elements are as quick one at a time */
};

static int64_t at_most(int64_t number, int64_t limit) {
    return number < limit ? number : limit;
}

static int64_t pieces_of(int64_t total, int64_t piece) {
    return (total + piece - 1) / piece;
}

/* ---- Gathering ---- */

/* Copies `size` bytes of each row. Where that is a constant, each copy is one instruction. */
TD_INLINE void copy_rows(char *to, const char *from, const int64_t *rows, int64_t count,
                         size_t stride, size_t size) {
    for (int64_t i = 0; i < count; i++, to += stride) {
        if (size > sizeof(td_string) && i + PREFETCH_ROWS < count && rows[i + PREFETCH_ROWS] > 0) {
            __builtin_prefetch(from + rows[i + PREFETCH_ROWS] * stride);
        }
        if (rows[i] == TD_NO_ROW) {
            memset(to, 0, size);
        } else {
            memcpy(to, from + rows[i] * stride, size);
        }
    }
}

static void copy_whole_rows(char *to, const char *from, const int64_t *rows, int64_t count,
                            size_t size) {
    switch (size) {
    case 1:
        copy_rows(to, from, rows, count, 1, 1);
        break;
    case 2:
        copy_rows(to, from, rows, count, 2, 2);
        break;
    case 4:
        copy_rows(to, from, rows, count, 4, 4);
        break;
    case 8:
        copy_rows(to, from, rows, count, 8, 8);
        break;
    case 16:
        copy_rows(to, from, rows, count, 16, 16);
        break;
    default:
        copy_rows(to, from, rows, count, size, size);
    }
}

/* The range counts strips of the output's rows. */
static void gather_range(void *context, int64_t begin, int64_t end) {
    const td_gather *gather = context;
    size_t element_size = td_dtype_size(gather->to->dtype), size = gather->width * element_size;
    int64_t strips = pieces_of(gather->width, STRIP), count = gather->list.count / gather->batches;
    while (begin < end) {
        int64_t row = begin / strips, table = row / count, first = row % count;
        const int64_t *rows = gather->list.rows + table / gather->repeats * count + first;
        const char *from = (char *)td_value_data(gather->from) + table * gather->limit * size;
        char *to = (char *)td_value_data(gather->to) + row * size;
        if (strips == 1) {
            int64_t length = at_most(count - first, end - begin);
            copy_whole_rows(to, from, rows, length, size);
            begin += length;
        } else {
            int64_t column = begin++ % strips * STRIP;
            copy_rows(to + column * element_size, from + column * element_size, rows, 1, size,
                      at_most(gather->width - column, STRIP) * element_size);
        }
    }
}

td_status td_cpu_gather(const td_gather *gather, td_kernel *kernel) {
    int64_t elements = td_value_count(gather->to);
    if (elements == 0) {
        return TD_OK;
    }
    return td_kernel_for(kernel, elements / gather->width * pieces_of(gather->width, STRIP),
                         TD_MAP_GRAIN / at_most(gather->width, STRIP), gather_range,
                         (void *)gather);
}

/* ---- Scattering ---- */

/* The list is taken a wave at a time. Within one, a thread has a strip of a share of the rows. */
typedef struct scatter_wave {
    td_scatter scatter;
    td_block_loop *loop; /* NULL to replace */
    size_t to_size, from_size;
    bool is_direct; /* the loop can work on both arrays as they are */
    int64_t first, last, shares;
} scatter_wave;

/* Room for a block of any dtype. */
typedef struct stage {
    _Alignas(64) char bytes[BLOCK * sizeof(td_string) + TD_FILL_STEP];
} stage;

TD_INLINE void combine(const scatter_wave *wave, void *to, const void *from, int64_t count) {
    if (wave->loop) {
        wave->loop(&to, (const void *[]){to, from}, count);
    } else {
        memcpy(to, from, count * wave->to_size);
    }
}

/* `repeated`, if it is not NULL, is a block that stands for all of `from`. */
static void combine_by_blocks(const scatter_wave *wave, int64_t to, int64_t from, int64_t count,
                              const stage *repeated) {
    const td_array *target = &wave->scatter.to;
    for (int64_t done = 0; done < count; done += BLOCK) {
        stage old_space, new_space;
        int64_t length = at_most(count - done, BLOCK);
        void *old = (void *)td_array_read(target, to + done, length, &old_space);
        combine(wave, old,
                repeated ? repeated
                         : td_array_read(&wave->scatter.from, from + done, length, &new_space),
                length);
        if (target->stored != target->computed) {
            td_convert((char *)target->data + (to + done) * wave->to_size, target->stored, old,
                       target->computed, length);
        }
    }
}

/* For rows of one element. If entry `first` starts a long run with one target, reduces the run
 * into that and returns its length. Otherwise returns 0. */
static int64_t fold_run(const scatter_wave *wave, int64_t first) {
    const td_scatter *scatter = &wave->scatter;
    const int64_t *rows = scatter->targets.rows;
    int64_t end = first + 1;
    if (wave->last - first < SHORTEST_FOLD || rows[first + SHORTEST_FOLD - 1] != rows[first]) {
        return 0;
    }
    while (end < wave->last && rows[end] == rows[first]) {
        end++;
    }
    double total;
    td_fold_rows(scatter->formula, scatter->to.computed, &total,
                 (char *)scatter->from.data + first * wave->from_size, 1, end - first);
    combine(wave, (char *)scatter->to.data + rows[first] * wave->to_size, &total, 1);
    return end - first;
}

/* Hashed, so that no pattern in the indices leaves the work to one thread. */
static int64_t share_of(int64_t row, int64_t shares) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    return (int64_t)(((uint64_t)row * golden_ratio >> 32) * (uint64_t)shares >> 32);
}

static void scatter_part(const scatter_wave *wave, int64_t share, int64_t column,
                         const stage *repeated) {
    const td_scatter *scatter = &wave->scatter;
    int64_t width = scatter->width, count = at_most(width - column, STRIP);
    bool folds = scatter->may_regroup && wave->is_direct && width == 1 && !scatter->sources;
    for (int64_t i = wave->first; i < wave->last; i++) {
        int64_t row = scatter->targets.rows[i];
        if (row == TD_NO_ROW || share_of(row, wave->shares) != share) {
            continue;
        }
        int64_t to = row * width + column, folded = folds ? fold_run(wave, i) : 0;
        int64_t from = repeated ? 0 : (scatter->sources ? scatter->sources[i] : i) * width + column;
        if (folded) {
            i += folded - 1;
        } else if (wave->is_direct) {
            combine(wave, (char *)scatter->to.data + to * wave->to_size,
                    (char *)scatter->from.data + from * wave->from_size, count);
        } else {
            combine_by_blocks(wave, to, from, count, repeated);
        }
    }
}

static void scatter_range(void *context, int64_t begin, int64_t end) {
    const scatter_wave *wave = context;
    const td_array *from = &wave->scatter.from;
    stage repeated;
    bool is_scalar = from->shape->rank == 0;
    if (is_scalar) {
        double space;
        td_loops_for_size(td_dtype_size(from->computed))
            ->fill(&repeated, td_array_read(from, 0, 1, &space),
                   at_most(wave->scatter.width, BLOCK));
    }
    for (int64_t part = begin; part < end; part++) {
        scatter_part(wave, part % wave->shares, part / wave->shares * STRIP,
                     is_scalar ? &repeated : NULL);
    }
}

static scatter_wave plan_scatter(const td_scatter *scatter) {
    scatter_wave wave = {*scatter, .to_size = td_dtype_size(scatter->to.stored),
                         .from_size = td_dtype_size(scatter->from.stored)};
    td_array *to = &wave.scatter.to, *from = &wave.scatter.from;
    if (scatter->formula == TD_FORMULA_replace) {
        to->computed = from->computed = to->stored;
    } else {
        wave.loop = td_loops_for(to->computed)->formulas[scatter->formula];
    }
    wave.is_direct =
        to->stored == to->computed && from->stored == from->computed && from->shape->rank > 0;
    return wave;
}

td_status td_cpu_scatter(const td_scatter *scatter, td_kernel *kernel) {
    if (scatter->width == 0) {
        return TD_OK;
    }
    scatter_wave wave = plan_scatter(scatter);
    int64_t strip = at_most(scatter->width, STRIP), strips = pieces_of(scatter->width, STRIP);
    int64_t threads = td_pool_threads(kernel->device->pool);
    int64_t most_shares =
        at_most(pieces_of(threads, strips), pieces_of(strip * (int64_t)wave.to_size, SHARE_BYTES));
    for (; wave.first < scatter->targets.count; wave.first = wave.last) {
        TD_TRY(td_cancel_check(kernel->cancel));
        wave.last = at_most(wave.first + WAVE / strip, scatter->targets.count);
        int64_t work = (wave.last - wave.first) * strip;
        wave.shares = at_most(most_shares, pieces_of(work, TD_MAP_GRAIN));
        TD_TRY(td_kernel_for(kernel, strips * wave.shares, pieces_of(TD_MAP_GRAIN, work),
                             scatter_range, &wave));
    }
    return TD_OK;
}
