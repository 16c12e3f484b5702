#include "kernels/cpu/map.h"

#include "kernels/cpu/convert.h"

#include <string.h>

enum {
    BLOCK_BYTES = 4096, /* of the widest array; all the blocks of a map then share the L1 cache */
    /* A row under this fraction of a block is not worth a call of its own. */
    SHORT_ROW_DIVISOR = 4,
};

/* With room for a block to start anywhere in a short row. */
typedef struct stage {
    _Alignas(64) char bytes[BLOCK_BYTES + BLOCK_BYTES / SHORT_ROW_DIVISOR + TD_FILL_STEP];
} stage;

typedef enum operand_layout {
    DENSE,     /* it has every element */
    REPEATING, /* a scalar or one short row, over and over: staged once for all blocks */
    STRIDED,   /* anything else: staged for each block, unless that lies within a row */
} operand_layout;

/* How to find an operand's element for each of the result's. Neighbouring axes that it either has
 * both or lacks both are merged. The innermost comes first. */
typedef struct operand_walk {
    operand_layout layout;
    size_t stored_size, computed_size;
    td_convert_loop *fill;
    int rank;
    int64_t dims[TD_MAX_RANK], strides[TD_MAX_RANK];
} operand_walk;

typedef struct map_plan {
    const td_block_map *map;
    int64_t block; /* in elements */
    int walk_count;
    operand_walk walks[TD_MAP_MAX_OPERANDS];
} map_plan;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void merge_axes(operand_walk *walk, const td_shape *shape, const td_shape *result) {
    walk->rank = 0;
    int64_t stride = 1;
    for (int back = 1; back <= result->rank; back++) {
        int64_t size = result->dims[result->rank - back];
        if (size == 1) {
            continue;
        }
        bool has_axis = back <= shape->rank && shape->dims[shape->rank - back] != 1;
        if (walk->rank > 0 && has_axis == (walk->strides[walk->rank - 1] != 0)) {
            walk->dims[walk->rank - 1] *= size;
        } else {
            walk->dims[walk->rank] = size;
            walk->strides[walk->rank++] = has_axis ? stride : 0;
        }
        stride *= has_axis ? size : 1;
    }
}

static void walk_init(operand_walk *walk, const td_array *operand, const td_shape *result,
                      int64_t block) {
    merge_axes(walk, operand->shape, result);
    walk->stored_size = td_dtype_size(operand->stored);
    walk->computed_size = td_dtype_size(operand->computed);
    walk->fill = td_loops_for_size(walk->stored_size)->fill;
    if (walk->rank <= 1) {
        walk->layout = walk->rank == 0 || walk->strides[0] ? DENSE : REPEATING;
    } else {
        bool is_one_row = walk->rank == 2 && walk->strides[0];
        walk->layout =
            is_one_row && walk->dims[0] <= block / SHORT_ROW_DIVISOR ? REPEATING : STRIDED;
    }
}

static size_t widest_element(const td_array *arrays, int count, size_t widest) {
    for (int i = 0; i < count; i++) {
        size_t stored = td_dtype_size(arrays[i].stored);
        size_t computed = td_dtype_size(arrays[i].computed);
        widest = stored > widest ? stored : widest;
        widest = computed > widest ? computed : widest;
    }
    return widest;
}

static void plan_init(map_plan *plan, const td_block_map *map) {
    size_t widest = widest_element(map->operands, map->operand_count, 1);
    widest = widest_element(map->results, map->result_count, widest);
    plan->map = map;
    plan->walk_count = map->operand_count;
    plan->block = (int64_t)(BLOCK_BYTES / widest);
    for (int i = 0; i < plan->walk_count; i++) {
        walk_init(&plan->walks[i], &map->operands[i], map->results[0].shape, plan->block);
    }
}

/* Returns the operand's offset for element `position` of the result. */
static int64_t seek(const operand_walk *walk, int64_t position, int64_t *out_indices) {
    int64_t offset = 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        out_indices[axis] = position % walk->dims[axis];
        position /= walk->dims[axis];
        offset += out_indices[axis] * walk->strides[axis];
    }
    return offset;
}

/* The operand's stored elements for [begin, begin + count) of the result: in place if they are
 * dense there, or else copied to `space`. */
static const void *gather(const operand_walk *walk, const char *data, int64_t begin, int64_t count,
                          char *space) {
    int64_t indices[TD_MAX_RANK] = {0};
    int64_t offset = seek(walk, begin, indices);
    size_t size = walk->stored_size;
    if (walk->strides[0] && indices[0] + count <= walk->dims[0]) {
        return data + offset * size;
    }
    for (int64_t done = 0; done < count;) {
        int64_t run = smaller(walk->dims[0] - indices[0], count - done);
        if (walk->strides[0]) {
            memcpy(space + done * size, data + offset * size, run * size);
        } else {
            walk->fill(space + done * size, data + offset * size, run);
        }
        done += run;
        offset -= indices[0] * walk->strides[0];
        indices[0] = 0;
        for (int axis = 1; axis < walk->rank; axis++) {
            offset += walk->strides[axis];
            if (++indices[axis] < walk->dims[axis]) {
                break;
            }
            offset -= walk->dims[axis] * walk->strides[axis];
            indices[axis] = 0;
        }
    }
    return space;
}

static const void *load(const operand_walk *walk, const td_array *operand, int64_t begin,
                        int64_t count, stage *space) {
    if (walk->layout == DENSE) {
        return td_array_read(operand, begin, count, space);
    }
    if (operand->stored == operand->computed) {
        return gather(walk, operand->data, begin, count, space->bytes);
    }
    stage gathered;
    const void *stored = gather(walk, operand->data, begin, count, gathered.bytes);
    td_convert(space, operand->computed, stored, operand->stored, count);
    return space;
}

static int64_t period_of(const operand_walk *walk) {
    return walk->strides[0] ? walk->dims[0] : 1;
}

/* A block stops at the end of a long row, so that the row can be read in place. */
static int64_t block_length(const map_plan *plan, int64_t begin, int64_t end) {
    int64_t length = smaller(plan->block, end - begin);
    for (int i = 0; i < plan->walk_count; i++) {
        const operand_walk *walk = &plan->walks[i];
        if (walk->layout == STRIDED && walk->strides[0] &&
            walk->dims[0] > plan->block / SHORT_ROW_DIVISOR) {
            length = smaller(length, walk->dims[0] - begin % walk->dims[0]);
        }
    }
    return length;
}

static void compute_block(const td_block_map *map, const void *const *operands, int64_t begin,
                          int64_t count) {
    stage stages[TD_MAP_MAX_RESULTS];
    void *targets[TD_MAP_MAX_RESULTS], *results[TD_MAP_MAX_RESULTS];
    int result_count = map->result_count;
    for (int i = 0; i < result_count; i++) {
        const td_array *result = &map->results[i];
        targets[i] = (char *)result->data + begin * td_dtype_size(result->stored);
        results[i] = result->stored == result->computed ? targets[i] : &stages[i];
    }
    map->loop(results, operands, count);
    for (int i = 0; i < result_count; i++) {
        if (results[i] != targets[i]) {
            td_convert(targets[i], map->results[i].stored, results[i], map->results[i].computed,
                       count);
        }
    }
}

static void run_range(void *context, int64_t begin, int64_t end) {
    const map_plan *plan = context;
    const td_block_map *map = plan->map;
    stage stages[TD_MAP_MAX_OPERANDS];
    const char *repeated[TD_MAP_MAX_OPERANDS] = {0};
    for (int i = 0; i < plan->walk_count; i++) {
        const operand_walk *walk = &plan->walks[i];
        if (walk->layout == REPEATING) {
            int64_t length = smaller(plan->block + period_of(walk) - 1, end);
            repeated[i] = load(walk, &map->operands[i], 0, length, &stages[i]);
        }
    }
    for (int64_t count = 0; begin < end; begin += count) {
        count = block_length(plan, begin, end);
        const void *operands[TD_MAP_MAX_OPERANDS] = {0};
        for (int i = 0; i < plan->walk_count; i++) {
            const operand_walk *walk = &plan->walks[i];
            operands[i] = repeated[i] ? repeated[i] + begin % period_of(walk) * walk->computed_size
                                      : load(walk, &map->operands[i], begin, count, &stages[i]);
        }
        compute_block(map, operands, begin, count);
    }
}

/* The operand as the loop needs it, if that takes no more than repeating a scalar; or else NULL. */
static const void *load_directly(const td_array *operand, int64_t count, stage *space) {
    if (operand->stored != operand->computed) {
        return NULL;
    }
    int64_t own_count = td_shape_count(operand->shape);
    if (own_count == count) {
        return operand->data;
    }
    size_t size = td_dtype_size(operand->stored);
    if (own_count > 1 || count * size > BLOCK_BYTES) {
        return NULL;
    }
    td_loops_for_size(size)->fill(space, operand->data, count);
    return space;
}

/* Planning would be most of the cost of a small map, so the simple ones go without. */
static bool run_directly(const td_block_map *map, int64_t count) {
    stage stages[TD_MAP_MAX_OPERANDS];
    const void *operands[TD_MAP_MAX_OPERANDS] = {0};
    void *results[TD_MAP_MAX_RESULTS] = {0};
    for (int i = 0; i < map->operand_count; i++) {
        operands[i] = load_directly(&map->operands[i], count, &stages[i]);
        if (!operands[i]) {
            return false;
        }
    }
    for (int i = 0; i < map->result_count; i++) {
        if (map->results[i].stored != map->results[i].computed) {
            return false;
        }
        results[i] = map->results[i].data;
    }
    map->loop(results, operands, count);
    return true;
}

void td_block_map_run_here(const td_block_map *map) {
    int64_t count = td_shape_count(map->results[0].shape);
    if (count > 0 && !run_directly(map, count)) {
        map_plan plan;
        plan_init(&plan, map);
        run_range(&plan, 0, count);
    }
}

td_status td_block_map_run(const td_block_map *map, const td_kernel *kernel) {
    int64_t count = td_shape_count(map->results[0].shape);
    int64_t grain = td_pool_grain(kernel->device->pool, count, TD_MAP_GRAIN);
    if (count <= grain) {
        td_block_map_run_here(map);
        return TD_OK;
    }
    map_plan plan;
    plan_init(&plan, map);
    return td_kernel_for(kernel, count, grain, run_range, &plan);
}

static void convert_range(void *context, int64_t begin, int64_t end) {
    const td_mapping *map = context;
    const td_array *from = &map->operands[0], *to = &map->result;
    (map->kind == TD_MAP_TRUNCATE ? td_convert_truncating : td_convert)(
        (char *)to->data + begin * td_dtype_size(to->stored), to->stored,
        (const char *)from->data + begin * td_dtype_size(from->stored), from->stored, end - begin);
}

td_status td_cpu_map(const td_mapping *map, const td_kernel *kernel) {
    if (map->kind == TD_MAP_CONVERT || map->kind == TD_MAP_TRUNCATE) {
        return td_kernel_for(kernel, td_shape_count(map->result.shape), TD_MAP_GRAIN, convert_range,
                             (void *)map);
    }
    /* Set field by field: clearing the whole of it is a good part of a scalar's cost. */
    td_block_map blocks;
    blocks.loop = map->kind == TD_MAP_SELECT
                      ? td_loops_for_size(td_dtype_size(map->result.stored))->select
                      : td_loops_for(map->operands[0].computed)->formulas[map->formula];
    blocks.operand_count = map->operand_count;
    blocks.result_count = 1;
    for (int i = 0; i < map->operand_count; i++) {
        blocks.operands[i] = map->operands[i];
    }
    blocks.results[0] = map->result;
    return td_block_map_run(&blocks, kernel);
}
