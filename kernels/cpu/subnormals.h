/* Treating subnormal numbers as zero on the calling thread, as TensorFlow always does.
 *
 * Many processors take a hundred cycles over each. That matters where they come in crowds and mean
 * nothing: the squares of small gradients, and the probabilities of unlikely classes. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>

enum { TD_FLUSH_MODE = 0x8040 }; /* results and operands */

static inline uint64_t td_float_mode(void) {
    return _mm_getcsr();
}

static inline void td_float_mode_set(uint64_t mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { TD_FLUSH_MODE = 1 << 24 };

static inline uint64_t td_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static inline void td_float_mode_set(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
enum { TD_FLUSH_MODE = 0 };

static inline uint64_t td_float_mode(void) {
    return 0;
}

static inline void td_float_mode_set(uint64_t mode) {
    (void)mode;
}
#endif

/* Returns the mode to give td_float_mode_set afterwards. */
static inline uint64_t td_subnormals_flush(void) {
    uint64_t mode = td_float_mode();
    td_float_mode_set(mode | TD_FLUSH_MODE);
    return mode;
}
