#include "tests/cuda/standin/driver/grid.h"

#include "kernels/cuda/limits.h"
#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/fiber.h"
#include "tests/cuda/standin/exports.h"

#define POISON_WORD (STANDIN_POISON * UINT64_C(0x0101010101010101))

enum { NO_THREAD = -1 };

standin_place standin_here;

/* Threads that wait at one barrier. */
typedef struct meeting {
    int count, line;
} meeting;

static struct {
    const standin_grid *grid;
    const void *arguments;
    unsigned blocks_started, first_block;
    bool goes_backwards;

    /* The block. Its warps, and their lanes, go in the order of a count XOR a mask. */
    unsigned warp_mask, lane_mask, warps_started;
    meeting at_block;
    bool has_waited;
    standin_fiber *fibers[TD_CUDA_BLOCK]; /* of the threads that have waited and not ended */

    /* The warp. */
    unsigned first_thread, lanes_started;
    uint32_t due; /* the lanes that run in this round */
    meeting at_warp;
    int warp_at_block;
    standin_exchange given, taken;
} run;

static standin_fiber host, fibers[TD_CUDA_BLOCK], *idle[TD_CUDA_BLOCK], *current;
static int fiber_count, idle_count;

const char *standin_running_kernel(void) {
    return run.grid ? run.grid->kernel->name : "a copy or a library call";
}

/* The same in each process, so that a failure repeats. */
static unsigned next_random(void) {
    static uint64_t state;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (unsigned)(state >> 33);
}

/* The range includes AddressSanitizer's gaps between variables, so memset would be refused. */
__attribute__((no_sanitize_address)) static void poison_shared_memory(void) {
    typedef uint64_t pair __attribute__((vector_size(16)));
    for (char *at = run.grid->shared_start; at < run.grid->shared_end; at += sizeof(pair)) {
        *(volatile pair *)at = (pair){POISON_WORD, POISON_WORD};
    }
}

/* ---- Whose turn it is ---- */

static _Noreturn void diverge(const char *how, int line) {
    standin_abort("%s diverges in block %u: %s the barrier on line %d", run.grid->kernel->name,
                  standin_here.block.x, how, line);
}

static void start_round(uint32_t lanes) {
    run.due = lanes;
    run.lanes_started = run.given.lanes = 0;
    run.at_warp.count = run.warp_at_block = 0;
}

static void start_warp(void) {
    run.first_thread = (run.warps_started++ ^ run.warp_mask) * TD_CUDA_WARP;
    start_round(UINT32_MAX);
}

/* From the start of a block, or a barrier, to the next barrier or the end. Orders alternate with
 * their opposites, so that two phases in a row try each pair of threads both ways. */
static void start_phase(void) {
    static unsigned count, order;
    order = count++ % 2 ? ~order : next_random();
    run.warp_mask = order / TD_CUDA_WARP % TD_CUDA_BLOCK_WARPS;
    run.lane_mask = order % TD_CUDA_WARP;
    run.warps_started = run.at_block.count = 0;
    start_warp();
}

static void start_block(void) {
    unsigned blocks = standin_here.grid.x, turn = (run.blocks_started++ + run.first_block) % blocks;
    standin_here.block.x = run.goes_backwards ? blocks - 1 - turn : turn;
    if (run.has_waited) { /* without a barrier, shared memory is of no use */
        poison_shared_memory();
    }
    run.has_waited = false;
    start_phase();
}

static void finish_exchange(void) {
    if (run.warp_at_block) {
        diverge("some of a warp is at __syncthreads, and the rest at", run.at_warp.line);
    }
    run.taken = run.given;
    for (uint32_t ended = ~run.taken.lanes; ended; ended &= ended - 1) {
        run.taken.values[__builtin_ctz(ended)] = POISON_WORD;
    }
    start_round(run.taken.lanes);
}

/* Every lane of the warp has had its turn. False if that was the end of the grid. */
static bool next_round(void) {
    if (run.at_warp.count) {
        finish_exchange();
    } else if (run.warps_started < TD_CUDA_BLOCK_WARPS) {
        start_warp();
    } else if (run.at_block.count == TD_CUDA_BLOCK) {
        start_phase();
    } else if (run.at_block.count) {
        diverge("some threads ended without reaching", run.at_block.line);
    } else if (run.blocks_started < standin_here.grid.x) {
        start_block();
    } else {
        return false;
    }
    return true;
}

static int next_thread(void) {
    while (run.lanes_started < TD_CUDA_WARP || next_round()) {
        unsigned lane = run.lanes_started++ ^ run.lane_mask;
        if (run.due >> lane & 1) {
            standin_here.thread.x = run.first_thread + lane;
            return (int)standin_here.thread.x;
        }
    }
    return NO_THREAD;
}

/* ---- Fibers: a thread has one to itself only from its first wait ---- */

static void switch_to(standin_fiber *fiber) {
    standin_fiber *from = current;
    current = fiber;
    if (fiber != from) {
        standin_fiber_switch(from, fiber);
    }
}

static void run_threads(void) {
    for (;;) {
        run.grid->kernel->run(run.arguments);
        run.fibers[standin_here.thread.x] = NULL;
        int next = next_thread();
        if (next == NO_THREAD || run.fibers[next]) {
            idle[idle_count++] = current;
            switch_to(next == NO_THREAD ? &host : run.fibers[next]);
        }
    }
}

static standin_fiber *fiber_for(int thread) {
    if (run.fibers[thread]) {
        return run.fibers[thread];
    }
    if (idle_count) {
        return idle[--idle_count];
    }
    standin_fiber_init(&fibers[fiber_count], run_threads);
    return &fibers[fiber_count++];
}

static void wait_at(meeting *barrier, int line) {
    if (barrier->count++ && barrier->line != line) {
        diverge("some threads are at another barrier, and some at", line);
    }
    barrier->line = line;
    run.has_waited = true;
    run.fibers[standin_here.thread.x] = current;
    switch_to(fiber_for(next_thread()));
}

void standin_wait_for_block(int line) {
    run.warp_at_block++;
    wait_at(&run.at_block, line);
}

const standin_exchange *standin_exchange_in_warp(unsigned mask, uint64_t value, int line) {
    if (mask != UINT32_MAX) {
        standin_abort("%s names only part of a warp on line %d", run.grid->kernel->name, line);
    }
    unsigned lane = standin_here.thread.x % TD_CUDA_WARP;
    run.given.values[lane] = value;
    run.given.lanes |= 1U << lane;
    wait_at(&run.at_warp, line);
    return &run.taken;
}

void standin_run_grid(const standin_grid *grid, const void *arguments) {
    run.grid = grid;
    run.arguments = arguments;
    run.blocks_started = 0;
    run.first_block = next_random() % grid->blocks;
    run.goes_backwards = !run.goes_backwards;
    run.has_waited = true;
    standin_here.grid.x = (unsigned)grid->blocks;
    start_block();
    current = &host;
    switch_to(fiber_for(next_thread()));
    run.grid = NULL;
}
