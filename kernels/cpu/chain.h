/* Takes tensors through a series of block loops, one block at a time, so that what one loop hands
 * to the next never leaves the L1 cache. Any thread.
 *
 * A loop only ever sees dense arrays of the dtype that it computes in. An operand that is broadcast
 * or stored in another dtype is laid out for it, and so is such a result. */
#pragma once

#include "kernels/cpu/broadcast.h"

enum {
    TD_MAP_MAX_RESULTS = 2,
    TD_MAP_GRAIN = 1 << 16, /* elements through one loop: about as long as waking a thread takes */
};

/* A place holds the current block of an operand, a result or a temporary, numbered in that order.
 */
typedef uint8_t td_place;

enum {
    TD_CHAIN_OPERANDS = 40,
    TD_CHAIN_RESULTS = 24,
    TD_CHAIN_TEMPORARIES = 32,
    TD_FIRST_RESULT = TD_CHAIN_OPERANDS,
    TD_FIRST_TEMPORARY = TD_FIRST_RESULT + TD_CHAIN_RESULTS,
    TD_PLACES = TD_FIRST_TEMPORARY + TD_CHAIN_TEMPORARIES,
};

/* Roughly how long a loop takes, against one of an instruction or two for each vector. */
enum { TD_LIGHT = 1, TD_HEAVY = 4 };

#define TD_IS_FORMULA(name, ...) formula == TD_FORMULA_##name ||

static inline int td_formula_weight(td_formula formula) {
    return TD_REAL_FORMULAS(TD_IS_FORMULA) false ? TD_LIGHT : TD_HEAVY;
}

static inline bool td_formula_is_serial(td_formula formula) {
    return TD_SERIAL_REAL_FORMULAS(TD_IS_FORMULA) TD_SERIAL_FLOAT_FORMULAS(TD_IS_FORMULA) false;
}

/* The places that its loop has no use for are 0. */
typedef struct td_chain_link {
    td_block_loop *loop; /* NULL converts operand 0, between the dtypes below */
    td_place operands[TD_MAP_MAX_OPERANDS], results[TD_MAP_MAX_RESULTS];
    uint8_t from, to;
} td_chain_link;

/* Every operand broadcasts to `shape`, which the results have. A result may have an operand's
 * memory, if no link after the one that writes it reads that operand. */
typedef struct td_chain {
    const td_shape *shape;
    td_chain_link *links;
    int link_count, operand_count, result_count, temporary_count;
    int weight;            /* of all its links */
    size_t temporary_size; /* of the largest element that any holds */
    td_array operands[TD_CHAIN_OPERANDS], results[TD_CHAIN_RESULTS];
} td_chain;

/* An empty chain, whose caller adds links, their weights and temporaries. */
static inline void td_chain_init(td_chain *chain, const td_shape *shape, td_chain_link *links) {
    chain->shape = shape;
    chain->links = links;
    chain->link_count = chain->operand_count = chain->result_count = chain->temporary_count = 0;
    chain->weight = 0;
    chain->temporary_size = 1;
}

static inline td_place td_chain_add_operand(td_chain *chain, td_array operand) {
    chain->operands[chain->operand_count] = operand;
    return chain->operand_count++;
}

static inline td_place td_chain_add_result(td_chain *chain, td_array result) {
    chain->results[chain->result_count] = result;
    return TD_FIRST_RESULT + chain->result_count++;
}

/* The fewest elements of a chain of this weight that are worth waking a thread for. */
int64_t td_chain_grain(int weight);

/* For a chain that has elements. Uses the kernel's threads, and fails only if it is cancelled. */
TD_CHECKED td_status td_chain_run(const td_chain *chain, const td_kernel *kernel);

/* On this thread alone. */
void td_chain_run_here(const td_chain *chain);
