#include "tests/cuda/standin/driver/fiber.h"

#include "proto/base/processor.h"
#include "tests/cuda/standin/exports.h"

#include <sys/mman.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

enum { STACK_SIZE = 256 << 10, GUARD_SIZE = 64 << 10 };

/* Pushes the registers that a call preserves, swaps stacks, and pops the other's. A new stack has a
 * frame of FRAME_WORDS, with the address to start at in word RETURN_WORD. */
void standin_swap_stacks(void **out_stack_pointer, void *stack_pointer);

#define DEFINE_SWAP(instructions)                                                                  \
    __asm__(".pushsection .text\n.p2align 4\n.globl standin_swap_stacks\n"                         \
            ".hidden standin_swap_stacks\nstandin_swap_stacks:\n" instructions ".popsection")

#if defined(__x86_64__)
enum { FRAME_WORDS = 8, RETURN_WORD = 6 };
DEFINE_SWAP("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
            "mov %rsp, (%rdi); mov %rsi, %rsp\n"
            "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n");
#elif defined(__aarch64__)
enum { FRAME_WORDS = 20, RETURN_WORD = 1 };
#define EACH_PAIR(op)                                                                              \
    op " x29, x30, [sp]\n" op " x19, x20, [sp, 16]\n" op " x21, x22, [sp, 32]\n" op                \
       " x23, x24, [sp, 48]\n" op " x25, x26, [sp, 64]\n" op " x27, x28, [sp, 80]\n" op            \
       " d8, d9, [sp, 96]\n" op " d10, d11, [sp, 112]\n" op " d12, d13, [sp, 128]\n" op            \
       " d14, d15, [sp, 144]\n"
#define SAVE "sub sp, sp, 160\n" EACH_PAIR("stp")
#define RESTORE EACH_PAIR("ldp") "add sp, sp, 160\n"
DEFINE_SWAP(SAVE "mov x2, sp; str x2, [x0]; mov sp, x1\n" RESTORE "ret\n");
#else
#error "the CUDA stand-in has no fibers for this processor"
#endif

#ifdef __SANITIZE_ADDRESS__
static standin_fiber *left;

static void leave(standin_fiber *from, const standin_fiber *to) {
    left = from;
    __sanitizer_start_switch_fiber(&from->fake_stack, to->stack, to->stack_size);
}

static void arrive(void *fake_stack) {
    __sanitizer_finish_switch_fiber(fake_stack, &left->stack, &left->stack_size);
}
#else
#define leave(from, to) ((void)0)
#define arrive(fake_stack) ((void)0)
#endif

static void (*fiber_body)(void);

static void start(void) {
    arrive(NULL);
    fiber_body();
}

void standin_fiber_init(standin_fiber *fiber, void (*body)(void)) {
    static size_t count;
    char *guard = mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (guard == MAP_FAILED || mprotect(guard, GUARD_SIZE, PROT_NONE) != 0) {
        standin_abort("cannot make a fiber's stack: %m");
    }
    /* Stacks that all began at one offset in a page would compete for a few sets of the cache. */
    char *top = guard + GUARD_SIZE + STACK_SIZE - count++ * 5 % 64 * TD_CACHE_LINE;
    void **frame = (void **)top - FRAME_WORDS;
    frame[RETURN_WORD] = (void *)start;
    fiber_body = body;
    *fiber = (standin_fiber){frame, guard + GUARD_SIZE, STACK_SIZE};
}

void standin_fiber_switch(standin_fiber *from, standin_fiber *to) {
    leave(from, to);
    standin_swap_stacks(&from->stack_pointer, to->stack_pointer);
    arrive(from->fake_stack);
}
