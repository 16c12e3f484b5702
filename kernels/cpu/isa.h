/* The choice of instruction set, made once. Any thread.
 *
 * The files in `isa_sources` (meson.build) are compiled once for each set. Such a file exports a
 * table or function under a name with the set's suffix, and portable code picks one:
 *
 *     TD_ISA_DECLARE(const td_loops, td_loops);              in the header
 *     const td_loops TD_ISA_NAME(td_loops) = {...};          in the file compiled for each set
 *     const td_loops *loops = TD_ISA_PICK(td_loops);         anywhere */
#pragma once

#include <tensord/status.h>

/* Each includes those before it. */
typedef enum td_isa {
    TD_ISA_BASELINE, /* what every processor of the architecture has */
    TD_ISA_AVX2,     /* with FMA and F16C */
    TD_ISA_AVX512,   /* F, BW, DQ and VL */
    TD_ISA_COUNT,
} td_isa;

/* The best that the processor has. */
td_isa td_isa_supported(void);

/* The same, unless the environment variable TENSORD_ISA named a lower one at the first call. */
td_isa td_isa_chosen(void);

/* Refuses a TENSORD_ISA that names no instruction set, which td_isa_chosen ignores. */
TD_CHECKED td_status td_isa_check_environment(void);

/* "baseline", "avx2" or "avx512". */
const char *td_isa_name(td_isa isa);

/* The build sets these for each compilation of `isa_sources`. */
#ifndef TD_ISA_SUFFIX
#define TD_ISA_SUFFIX baseline
#define TD_VECTOR_BYTES 16
#endif

#define TD_ISA_PASTE(name, suffix) name##_##suffix
#define TD_ISA_JOIN(name, suffix) TD_ISA_PASTE(name, suffix)
#define TD_ISA_NAME(name) TD_ISA_JOIN(name, TD_ISA_SUFFIX)

/* `type` may be a function type. */
#define TD_ISA_DECLARE(type, name) extern type name##_baseline, name##_avx2, name##_avx512

/* The address of the chosen variant. */
#ifdef __x86_64__
#define TD_ISA_PICK(name)                                                                          \
    (td_isa_chosen() == TD_ISA_AVX512 ? &name##_avx512                                             \
     : td_isa_chosen() == TD_ISA_AVX2 ? &name##_avx2                                               \
                                      : &name##_baseline)
#else
#define TD_ISA_PICK(name) (&name##_baseline)
#endif
