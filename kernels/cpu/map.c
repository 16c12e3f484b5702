#include "kernels/cpu/map.h"

typedef struct stage {
    _Alignas(64) char bytes[TD_BLOCK_BYTES + TD_FILL_STEP];
} stage;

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
    if (own_count > 1 || count * size > TD_BLOCK_BYTES) {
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

static int weight_of(const td_block_map *map) {
    return map->is_light ? TD_LIGHT : TD_HEAVY;
}

static void make_chain(const td_block_map *map, td_chain_link *link, td_chain *chain) {
    td_chain_init(chain, map->results[0].shape, link);
    *link = (td_chain_link){map->loop};
    chain->link_count = 1;
    chain->weight = weight_of(map);
    for (int i = 0; i < map->operand_count; i++) {
        link->operands[i] = td_chain_add_operand(chain, map->operands[i]);
    }
    for (int i = 0; i < map->result_count; i++) {
        link->results[i] = td_chain_add_result(chain, map->results[i]);
    }
}

void td_block_map_run_here(const td_block_map *map) {
    int64_t count = td_shape_count(map->results[0].shape);
    if (count > 0 && !run_directly(map, count)) {
        td_chain_link link;
        td_chain chain;
        make_chain(map, &link, &chain);
        td_chain_run_here(&chain);
    }
}

td_status td_block_map_run(const td_block_map *map, const td_kernel *kernel) {
    int64_t count = td_shape_count(map->results[0].shape);
    if (count <= td_pool_grain(kernel->device->pool, count, td_chain_grain(weight_of(map)))) {
        td_block_map_run_here(map);
        return TD_OK;
    }
    td_chain_link link;
    td_chain chain;
    make_chain(map, &link, &chain);
    return td_chain_run(&chain, kernel);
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
    blocks.is_light = map->result.stored == map->result.computed &&
                      (map->kind == TD_MAP_SELECT || td_formula_weight(map->formula) == TD_LIGHT);
    for (int i = 0; i < map->operand_count; i++) {
        blocks.operands[i] = map->operands[i];
    }
    blocks.results[0] = map->result;
    return td_block_map_run(&blocks, kernel);
}
