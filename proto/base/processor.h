/* What code that is tuned to the processor needs to know of it. */
#pragma once

enum { TD_CACHE_LINE = 64 };

/* For each round of a spin. It leaves the core to its other hardware thread for a moment. */
static inline void td_spin_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}
