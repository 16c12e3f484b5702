/* Stacks that take turns on one thread. swapcontext would cost a system call for each turn. */
#pragma once

#include <stddef.h>

/* A zeroed one stands for the stack of whichever thread switches away from it. */
typedef struct standin_fiber {
    void *stack_pointer;
    const void *stack; /* this and the rest are for AddressSanitizer */
    size_t stack_size;
    void *fake_stack;
} standin_fiber;

/* `body`, the same for all, starts at the first switch and never returns. The stack is kept. */
void standin_fiber_init(standin_fiber *fiber, void (*body)(void));

void standin_fiber_switch(standin_fiber *from, standin_fiber *to);
