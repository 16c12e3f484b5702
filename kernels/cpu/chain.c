#include "kernels/cpu/chain.h"

#include "kernels/cpu/streaming_loops.h"
#include "proto/base/processor.h"

#include <assert.h>
#include <unistd.h>

enum {
    WORKSPACE_BYTES = 40 << 10, /* for all the stages: about an L1 cache, with their spare room */
    LEAST_BLOCK_BYTES = 256,    /* at which every place can have a stage */
    WIDEST_ELEMENT = 16,
    LIGHT_GRAIN = 1 << 18, /* elements through a loop of weight 1, in about the time of a wake-up */
    /* A share of a long chain is still this many elements, to pay for laying out its scalars. */
    LEAST_GRAIN = 1 << 14,
    NEAR_BYTES = 256 << 10, /* an operand up to this may well be in the core's own cache */
    /* Bounds on the last-level cache that one core can use, which the system may give as nothing,
     * or as the sum over many dies. */
    LEAST_CACHE_BYTES = 8 << 20,
    MOST_CACHE_BYTES = 32 << 20,
};

static_assert(TD_PLACES * TD_STAGE_SIZE(LEAST_BLOCK_BYTES) <= WORKSPACE_BYTES, "stages must fit");

typedef enum delivery {
    DIRECT,    /* the loop writes the result itself */
    CONVERTED, /* from a stage */
    STREAMED,  /* from a stage, past the caches: so the old bytes are not read first */
} delivery;

typedef struct chain_plan {
    const td_chain *chain;
    int64_t count, block, fetched_per_link; /* in elements */
    size_t stage_size;
    td_broadcast walks[TD_CHAIN_OPERANDS];
    delivery deliveries[TD_CHAIN_RESULTS];
    size_t result_sizes[TD_CHAIN_RESULTS]; /* of an element, as stored */
} chain_plan;

/* One thread's places. */
typedef struct cursor {
    void *blocks[TD_PLACES];
    char *stages[TD_CHAIN_OPERANDS]; /* for a repeating operand, its elements from the first on */
} cursor;

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static size_t larger(size_t a, size_t b) {
    return a > b ? a : b;
}

/* ---- Planning ---- */

/* With its operands passing through too, a result of half the cache is gone before it is read. */
static bool outgrows_cache(size_t size) {
    if (!TD_CAN_STREAM || size <= LEAST_CACHE_BYTES / 2) {
        return false;
    }
    static _Atomic long known; /* asking may trap to a hypervisor */
    if (!known) {
        long reported = sysconf(_SC_LEVEL3_CACHE_SIZE);
        known =
            reported > LEAST_CACHE_BYTES ? smaller(reported, MOST_CACHE_BYTES) : LEAST_CACHE_BYTES;
    }
    return size > (size_t)known / 2;
}

/* A result that overwrites an operand finds its lines in the cache already. */
static delivery choose_delivery(const td_chain *chain, const td_array *result, size_t size) {
    if (result->stored != result->computed) {
        return CONVERTED;
    }
    bool streams = outgrows_cache(size);
    for (int i = 0; streams && i < chain->operand_count; i++) {
        streams = chain->operands[i].data != result->data;
    }
    return streams ? STREAMED : DIRECT;
}

static bool needs_stage(const td_array *operand, int64_t count) {
    return operand->stored != operand->computed || td_shape_count(operand->shape) != count;
}

static size_t widest_element(const td_array *arrays, int count, size_t widest) {
    for (const td_array *array = arrays; array < arrays + count; array++) {
        widest = larger(widest, td_dtype_size(array->stored));
        if (array->computed != array->stored) {
            widest = larger(widest, td_dtype_size(array->computed));
        }
    }
    return widest;
}

static void plan_init(chain_plan *plan, const td_chain *chain) {
    plan->chain = chain;
    plan->count = td_shape_count(chain->shape);
    size_t widest = widest_element(chain->operands, chain->operand_count, chain->temporary_size);
    widest = widest_element(chain->results, chain->result_count, widest);
    size_t stage_count = chain->temporary_count, block_bytes = TD_BLOCK_BYTES;
    for (int i = 0; i < chain->result_count; i++) {
        size_t size = plan->result_sizes[i] = td_dtype_size(chain->results[i].stored);
        plan->deliveries[i] = choose_delivery(chain, &chain->results[i], plan->count * size);
        stage_count += plan->deliveries[i] != DIRECT;
    }
    for (int i = 0; i < chain->operand_count; i++) {
        stage_count += needs_stage(&chain->operands[i], plan->count);
    }
    while (stage_count * TD_STAGE_SIZE(block_bytes) > WORKSPACE_BYTES) {
        block_bytes /= 2;
    }
    plan->stage_size = TD_STAGE_SIZE(block_bytes);
    plan->block = (int64_t)(block_bytes >> __builtin_ctzl(widest));
    bool is_far = chain->link_count > 1 && plan->count * widest > NEAR_BYTES;
    plan->fetched_per_link = is_far ? (plan->block - 1) / chain->link_count + 1 : 0;
    for (int i = 0; i < chain->operand_count; i++) {
        td_broadcast_init(&plan->walks[i], &chain->operands[i], chain->shape, plan->block);
    }
}

/* ---- Running ---- */

static void cursor_init(cursor *at, const chain_plan *plan, char *workspace, int64_t end) {
    const td_chain *chain = plan->chain;
    at->blocks[0] = NULL; /* which links name for the places that they do not use */
    for (int i = 0; i < chain->operand_count; i++) {
        const td_broadcast *walk = &plan->walks[i];
        at->stages[i] = workspace;
        if (walk->layout == TD_OPERAND_REPEATING) {
            int64_t length = smaller(plan->block + td_broadcast_period(walk) - 1, end);
            at->blocks[i] = at->stages[i] = (char *)td_broadcast_read(walk, 0, length, workspace);
        }
        workspace += needs_stage(walk->operand, plan->count) ? plan->stage_size : 0;
    }
    for (int i = 0; i < chain->result_count; i++) {
        at->blocks[TD_FIRST_RESULT + i] = workspace;
        workspace += plan->deliveries[i] != DIRECT ? plan->stage_size : 0;
    }
    for (int i = 0; i < chain->temporary_count; i++) {
        at->blocks[TD_FIRST_TEMPORARY + i] = workspace + i * plan->stage_size;
    }
}

/* A block stops at the end of a long row, so that the row can be read in place. */
static int64_t block_length(const chain_plan *plan, int64_t begin, int64_t end) {
    int64_t length = smaller(plan->block, end - begin);
    for (int i = 0; i < plan->chain->operand_count; i++) {
        const td_broadcast *walk = &plan->walks[i];
        if (walk->layout == TD_OPERAND_STRIDED && walk->strides[0] &&
            walk->dims[0] > plan->block / TD_SHORT_ROW_DIVISOR) {
            length = smaller(length, walk->dims[0] - begin % walk->dims[0]);
        }
    }
    return length;
}

static char *target_of(const chain_plan *plan, int result, int64_t begin) {
    return (char *)plan->chain->results[result].data + begin * plan->result_sizes[result];
}

static void move_to(cursor *at, const chain_plan *plan, int64_t begin, int64_t count) {
    for (int i = 0; i < plan->chain->operand_count; i++) {
        const td_broadcast *walk = &plan->walks[i];
        if (walk->layout != TD_OPERAND_REPEATING) {
            at->blocks[i] = (void *)td_broadcast_read(walk, begin, count, at->stages[i]);
        } else if (walk->strides[0]) {
            at->blocks[i] = at->stages[i] + begin % walk->dims[0] * walk->computed_size;
        }
    }
    for (int i = 0; i < plan->chain->result_count; i++) {
        if (plan->deliveries[i] == DIRECT) {
            at->blocks[TD_FIRST_RESULT + i] = target_of(plan, i, begin);
        }
    }
}

/* Memory would idle while the later links work within the cache. So before each, part of the next
 * block is asked for: all at once would be more misses than a core can have outstanding. */
static void fetch_ahead(const chain_plan *plan, void *const *blocks, int link) {
    for (int i = 0; i < plan->chain->operand_count; i++) {
        const td_broadcast *walk = &plan->walks[i];
        if (walk->layout == TD_OPERAND_DENSE && walk->stored_size == walk->computed_size) {
            size_t share = plan->fetched_per_link * walk->stored_size;
            uintptr_t first = (uintptr_t)blocks[i] + plan->block * walk->stored_size + link * share;
            for (size_t offset = 0; offset < share; offset += TD_CACHE_LINE) {
                __builtin_prefetch((const void *)(first + offset), 0, 2);
            }
        }
    }
}

static inline void run_link(const td_chain_link *link, void *const *blocks, int64_t count) {
    void *results[] = {blocks[link->results[0]], blocks[link->results[1]]};
    const void *operands[] = {blocks[link->operands[0]], blocks[link->operands[1]],
                              blocks[link->operands[2]]};
    if (link->loop) {
        link->loop(results, operands, count);
    } else {
        td_convert(results[0], link->to, operands[0], link->from, count);
    }
}

static void run_links(const chain_plan *plan, void *const *blocks, int64_t count) {
    for (int i = 0; i < plan->chain->link_count; i++) {
        if (plan->fetched_per_link) {
            fetch_ahead(plan, blocks, i);
        }
        run_link(&plan->chain->links[i], blocks, count);
    }
}

/* Returns whether it streamed any. */
static bool deliver(const cursor *at, const chain_plan *plan, int64_t begin, int64_t count) {
    bool has_streamed = false;
    for (int i = 0; i < plan->chain->result_count; i++) {
        const td_array *result = &plan->chain->results[i];
        const void *block = at->blocks[TD_FIRST_RESULT + i];
        if (plan->deliveries[i] == CONVERTED) {
            td_convert(target_of(plan, i, begin), result->stored, block, result->computed, count);
        } else if (plan->deliveries[i] == STREAMED) {
            TD_ISA_PICK(td_streaming_loops)
                ->store(target_of(plan, i, begin), block, count * plan->result_sizes[i]);
            has_streamed = true;
        }
    }
    return has_streamed;
}

static void run_range(void *context, int64_t begin, int64_t end) {
    const chain_plan *plan = context;
    _Alignas(64) char workspace[WORKSPACE_BYTES];
    cursor at;
    cursor_init(&at, plan, workspace, end);
    bool has_streamed = false;
    for (int64_t count = 0; begin < end; begin += count) {
        count = block_length(plan, begin, end);
        move_to(&at, plan, begin, count);
        run_links(plan, at.blocks, count);
        has_streamed = deliver(&at, plan, begin, count);
    }
    if (has_streamed) {
        td_streaming_finish();
    }
}

/* The operand's one block, if that takes no more than repeating a scalar; or else NULL. */
static void *read_whole(const td_array *operand, int64_t count, char *stage) {
    int64_t own_count = td_shape_count(operand->shape);
    if (operand->stored != operand->computed || (own_count != count && own_count > 1)) {
        return NULL;
    }
    if (own_count == count) {
        return operand->data;
    }
    td_loops_for_size(td_dtype_size(operand->stored))->fill(stage, operand->data, count);
    return stage;
}

/* Planning would be most of the cost of a small chain, so the simple ones go without. */
static bool run_as_one_block(const td_chain *chain, int64_t count) {
    _Alignas(64) char workspace[WORKSPACE_BYTES];
    size_t stage_size = (count * WIDEST_ELEMENT / TD_FILL_STEP + 1) * TD_FILL_STEP;
    if (stage_size * (chain->operand_count + chain->temporary_count) > sizeof workspace) {
        return false;
    }
    void *blocks[TD_PLACES];
    blocks[0] = NULL;
    char *stage = workspace;
    for (int i = 0; i < chain->operand_count; i++, stage += stage_size) {
        blocks[i] = read_whole(&chain->operands[i], count, stage);
        if (!blocks[i]) {
            return false;
        }
    }
    for (int i = 0; i < chain->result_count; i++) {
        if (chain->results[i].stored != chain->results[i].computed) {
            return false;
        }
        blocks[TD_FIRST_RESULT + i] = chain->results[i].data;
    }
    for (int i = 0; i < chain->temporary_count; i++, stage += stage_size) {
        blocks[TD_FIRST_TEMPORARY + i] = stage;
    }
    for (int i = 0; i < chain->link_count; i++) {
        run_link(&chain->links[i], blocks, count);
    }
    return true;
}

void td_chain_run_here(const td_chain *chain) {
    chain_plan plan;
    plan_init(&plan, chain);
    run_range(&plan, 0, plan.count);
}

int64_t td_chain_grain(int weight) {
    int64_t grain = LIGHT_GRAIN; /* a power of two, so that no two threads share a cache line */
    for (; weight > 1 && grain > LEAST_GRAIN; weight /= 2) {
        grain /= 2;
    }
    return grain;
}

td_status td_chain_run(const td_chain *chain, const td_kernel *kernel) {
    int64_t count = td_shape_count(chain->shape);
    if (count <= TD_BLOCK_BYTES && run_as_one_block(chain, count)) {
        return TD_OK;
    }
    chain_plan plan;
    plan_init(&plan, chain);
    return td_kernel_share(kernel, count, td_chain_grain(chain->weight), run_range, &plan);
}
