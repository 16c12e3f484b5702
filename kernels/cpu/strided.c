/* A copy is first reduced to as few axes as describe it. Two of them form a plane, which is cut
 * into tiles that fit the first-level cache; threads take runs of tiles. */
#include "kernels/primitives/strided.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_ELEMENT_BYTES = 16,
    /* A tile and its source fit the first-level cache together. */
    TILE_BYTES = 16 << 10,
    /* Long runs need no tiling, and the C library's fastest loops take a while to pay off. */
    RUN_BYTES = 128 << 10,
    /* Tens of microseconds of work, which is what waking a thread costs. */
    GRAIN_BYTES = 256 << 10,
    /* A row of a transposed tile reads this many cache lines, which the next rows reuse. */
    TRANSPOSED_COLUMNS = 32,
    /* Lines that are a multiple of this apart compete for a few sets of the cache. */
    CONFLICT_BYTES = 512,
    /* Under these many elements, a row is not worth a call or an inner loop. */
    SHORT_ROW = 8,
    SHORT_FILL = 64,
};

typedef struct copy_axis {
    int64_t size;
    int64_t to, from; /* strides, in bytes */
} copy_axis;

typedef struct copy_plan {
    char *to;
    const char *from;
    int64_t element_size;
    copy_axis rows, columns; /* the plane */
    int64_t tile_rows, tile_columns;
    /* The other axes and, once the plane is cut, two more that step between its tiles. */
    int rank;
    copy_axis axes[TD_STRIDED_MAX_RANK];
} copy_plan;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

/* ---- One tile ---- */

/* Inlined for each size, so that an element is one load and one store. */
static inline __attribute__((always_inline)) void
move_sized(char *to, const char *from, copy_axis outer, copy_axis inner, size_t size) {
    for (int64_t row = 0; row < outer.size; row++) {
        char *row_to = to + row * outer.to;
        const char *row_from = from + row * outer.from;
#pragma GCC unroll 4
        for (int64_t column = 0; column < inner.size; column++) {
            memcpy(row_to + column * inner.to, row_from + column * inner.from, size);
        }
    }
}

static void move_elements(char *to, const char *from, copy_axis outer, copy_axis inner,
                          int64_t element_size) {
    switch (element_size) {
    case 1:
        move_sized(to, from, outer, inner, 1);
        break;
    case 2:
        move_sized(to, from, outer, inner, 2);
        break;
    case 4:
        move_sized(to, from, outer, inner, 4);
        break;
    case 8:
        move_sized(to, from, outer, inner, 8);
        break;
    default:
        assert(element_size == MAX_ELEMENT_BYTES);
        move_sized(to, from, outer, inner, MAX_ELEMENT_BYTES);
    }
}

/* Repeats the first `filled` bytes until there are `total`. It doubles them only while they fit
 * the cache, so that the source stays there. */
static void repeat_start(char *to, int64_t filled, int64_t total) {
    for (int64_t source = filled; filled < total;) {
        int64_t size = smaller(source, total - filled);
        memcpy(to + filled, to, (size_t)size);
        filled += size;
        if (filled <= TILE_BYTES) {
            source = filled;
        }
    }
}

/* `count` is at least SHORT_FILL. */
static void fill_run(char *to, const char *element, int64_t count, int64_t element_size) {
    bool bytes_are_equal = memcmp(element, element + 1, (size_t)element_size - 1) == 0;
    if (bytes_are_equal) {
        memset(to, *element, (size_t)(count * element_size));
        return;
    }
    copy_axis start = {SHORT_FILL, element_size, 0};
    move_elements(to, element, (copy_axis){1}, start, element_size);
    repeat_start(to, start.size * element_size, count * element_size);
}

static void copy_rows(char *to, const char *from, copy_axis rows, copy_axis columns,
                      int64_t element_size) {
    bool writes_runs = columns.to == element_size && columns.size >= SHORT_ROW;
    if (writes_runs && columns.from == element_size) {
        for (int64_t row = 0; row < rows.size; row++) {
            memcpy(to + row * rows.to, from + row * rows.from,
                   (size_t)(columns.size * element_size));
        }
    } else if (writes_runs && columns.from == 0 && columns.size >= SHORT_FILL) {
        for (int64_t row = 0; row < rows.size; row++) {
            fill_run(to + row * rows.to, from + row * rows.from, columns.size, element_size);
        }
    } else if (columns.size < SHORT_ROW && columns.size < rows.size) {
        move_elements(to, from, columns, rows, element_size);
    } else {
        move_elements(to, from, rows, columns, element_size);
    }
}

/* A transposition returns to each source line many times. If the lines would evict each other, it
 * is several times faster to pack them side by side first. Not inlined, for its large frame. */
static __attribute__((noinline)) void transpose_packed(char *to, const char *from, copy_axis rows,
                                                       copy_axis columns, int64_t element_size) {
    _Alignas(64) char packed[TILE_BYTES];
    int64_t column_bytes = rows.size * element_size;
    for (int64_t column = 0; column < columns.size; column++) {
        memcpy(packed + column * column_bytes, from + column * columns.from, (size_t)column_bytes);
    }
    columns.from = column_bytes;
    move_elements(to, packed, rows, columns, element_size);
}

static void copy_tile(char *to, const char *from, copy_axis rows, copy_axis columns,
                      int64_t element_size) {
    int64_t row_bytes = columns.size * element_size;
    if (rows.from == 0 && rows.to == row_bytes && columns.to == element_size) {
        copy_rows(to, from, (copy_axis){1}, columns, element_size);
        repeat_start(to, row_bytes, rows.size * row_bytes);
    } else if (rows.from == element_size && columns.from != 0 &&
               columns.from % CONFLICT_BYTES == 0 && rows.size >= SHORT_ROW &&
               columns.size >= SHORT_ROW && rows.size * row_bytes <= TILE_BYTES) {
        transpose_packed(to, from, rows, columns, element_size);
    } else {
        copy_rows(to, from, rows, columns, element_size);
    }
}

/* ---- A run of tiles ---- */

static void copy_tiles(void *context, int64_t begin, int64_t end) {
    const copy_plan *plan = context;
    assert(plan->rank >= 2);
    int64_t index[TD_STRIDED_MAX_RANK];
    int64_t to = 0, from = 0, rest = begin;
    for (int axis = plan->rank - 1; axis >= 0; axis--) {
        index[axis] = rest % plan->axes[axis].size;
        rest /= plan->axes[axis].size;
        to += index[axis] * plan->axes[axis].to;
        from += index[axis] * plan->axes[axis].from;
    }
    for (int64_t tile = begin; tile < end; tile++) {
        copy_axis rows = plan->rows, columns = plan->columns;
        rows.size = smaller(plan->tile_rows, rows.size - index[plan->rank - 2] * plan->tile_rows);
        columns.size =
            smaller(plan->tile_columns, columns.size - index[plan->rank - 1] * plan->tile_columns);
        copy_tile(plan->to + to, plan->from + from, rows, columns, plan->element_size);

        for (int axis = plan->rank - 1; axis >= 0; axis--) {
            const copy_axis *step = &plan->axes[axis];
            if (++index[axis] < step->size) {
                to += step->to;
                from += step->from;
                break;
            }
            index[axis] = 0;
            to -= (step->size - 1) * step->to;
            from -= (step->size - 1) * step->from;
        }
    }
}

/* ---- Planning ---- */

/* Adds an innermost axis, merged with the one before it where both layouts allow. */
static void add_axis(copy_plan *plan, copy_axis added) {
    if (plan->rank > 0) {
        copy_axis *last = &plan->axes[plan->rank - 1];
        if (last->to == added.to * added.size && last->from == added.from * added.size) {
            *last = (copy_axis){last->size * added.size, added.to, added.from};
            return;
        }
    }
    plan->axes[plan->rank++] = added;
}

/* A run that is as long as some element type moves as one element. */
static void widen_elements(copy_plan *plan) {
    if (plan->rank == 0) {
        return;
    }
    copy_axis last = plan->axes[plan->rank - 1];
    int64_t bytes = last.size * plan->element_size;
    if (last.to == plan->element_size && last.from == plan->element_size &&
        bytes <= MAX_ELEMENT_BYTES && (bytes & (bytes - 1)) == 0) {
        plan->element_size = bytes;
        plan->rank--;
    }
}

/* Removes and returns an axis; -1 gives one of size 1. */
static copy_axis take_axis(copy_plan *plan, int axis) {
    if (axis < 0) {
        return (copy_axis){1};
    }
    copy_axis taken = plan->axes[axis];
    for (plan->rank--; axis < plan->rank; axis++) {
        plan->axes[axis] = plan->axes[axis + 1];
    }
    return taken;
}

/* Columns run along the last axis. If the source is closer packed along another, this is a
 * transposition, and rows run along that one so that a tile uses all of each line that it reads. */
static bool choose_plane(copy_plan *plan) {
    plan->columns = take_axis(plan, plan->rank - 1);
    int rows = plan->rank - 1;
    int64_t closest = llabs(plan->columns.from);
    for (int axis = 0; axis < plan->rank; axis++) {
        int64_t distance = llabs(plan->axes[axis].from);
        if (distance != 0 && distance < closest) {
            closest = distance;
            rows = axis;
        }
    }
    plan->rows = take_axis(plan, rows);
    return closest != llabs(plan->columns.from);
}

static void cut_plane(copy_plan *plan, bool is_transposed) {
    copy_axis rows = plan->rows, columns = plan->columns;
    int64_t area = TILE_BYTES / plan->element_size;
    int64_t width = RUN_BYTES / plan->element_size;
    if (is_transposed) {
        width = area / smaller(rows.size, area / TRANSPOSED_COLUMNS);
    }
    width = smaller(width, columns.size);
    int64_t height = smaller(divide_up(area, width), rows.size);
    plan->tile_rows = height;
    plan->tile_columns = width;
    plan->axes[plan->rank++] =
        (copy_axis){divide_up(rows.size, height), rows.to * height, rows.from * height};
    plan->axes[plan->rank++] =
        (copy_axis){divide_up(columns.size, width), columns.to * width, columns.from * width};
}

static td_status run_plan(const td_kernel *kernel, copy_plan *plan) {
    widen_elements(plan);
    bool is_transposed = choose_plane(plan);
    if (plan->rank == 0 &&
        plan->rows.size * plan->columns.size * plan->element_size <= TILE_BYTES) {
        copy_tile(plan->to, plan->from, plan->rows, plan->columns, plan->element_size);
        return TD_OK;
    }
    cut_plane(plan, is_transposed);
    int64_t tiles = 1;
    for (int axis = 0; axis < plan->rank; axis++) {
        tiles *= plan->axes[axis].size;
    }
    int64_t tile_bytes = plan->tile_rows * plan->tile_columns * plan->element_size;
    return td_kernel_share(kernel, tiles, divide_up(GRAIN_BYTES, tile_bytes), copy_tiles, plan);
}

td_status td_cpu_strided_copy(const td_kernel *kernel, size_t element_size, int rank,
                              const int64_t *dims, const td_layout *to, const td_layout *from) {
    assert(rank <= TD_STRIDED_MAX_RANK);
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] == 0) {
            return TD_OK;
        }
    }
    int64_t size = (int64_t)element_size;
    copy_plan plan; /* clearing it would cost as much as a small copy */
    plan.to = (char *)to->data + to->offset * size;
    plan.from = (const char *)from->data + from->offset * size;
    plan.element_size = size;
    plan.rank = 0;
    for (int axis = 0; axis < rank; axis++) {
        if (dims[axis] != 1) {
            add_axis(&plan,
                     (copy_axis){dims[axis], to->strides[axis] * size, from->strides[axis] * size});
        }
    }
    return run_plan(kernel, &plan);
}

td_status td_cpu_strided_fill(const td_kernel *kernel, size_t element_size, int rank,
                              const int64_t *dims, const td_layout *to, const void *element) {
    td_layout from = {.data = (void *)element};
    return td_cpu_strided_copy(kernel, element_size, rank, dims, to, &from);
}

td_status td_cpu_copy_parts(const td_kernel *kernel, const td_parts *parts) {
    int64_t column = 0;
    for (const td_value *part = parts->items; part < parts->items + parts->count; part++) {
        TD_TRY(td_copy_part(kernel, parts, part, column));
        column += td_shape_span(&part->shape, parts->axis, part->shape.rank);
        /* A small copy does not look, and there may be very many. */
        TD_TRY(td_cancel_check(kernel->cancel));
    }
    return TD_OK;
}
