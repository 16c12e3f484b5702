#include "kernels/cpu/isa.h"

#include "proto/base/error.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <cpuid.h>
#endif

static const char variable[] = "TENSORD_ISA";

const char *td_isa_name(td_isa isa) {
    static const char *const names[TD_ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

td_isa td_isa_supported(void) {
#ifdef __x86_64__
    /* The builtin also checks that the system saves the registers, but Clang's lacks F16C. */
    unsigned eax, ebx, ecx, edx;
    bool has_f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
    if (has_f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                          __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
        return has_avx512 ? TD_ISA_AVX512 : TD_ISA_AVX2;
    }
#endif
    return TD_ISA_BASELINE;
}

/* The highest that the environment allows, or TD_ISA_COUNT if it names none. */
static td_isa allowed(void) {
    const char *name = getenv(variable);
    if (!name || !*name) {
        return TD_ISA_COUNT - 1;
    }
    td_isa isa = 0;
    while (isa < TD_ISA_COUNT && strcmp(name, td_isa_name(isa)) != 0) {
        isa++;
    }
    return isa;
}

td_status td_isa_check_environment(void) {
    if (allowed() == TD_ISA_COUNT) {
        return td_invalid("%s must be baseline, avx2 or avx512, not \"%s\"", variable,
                          getenv(variable));
    }
    return TD_OK;
}

td_isa td_isa_chosen(void) {
    /* Threads that race here all reach the same answer. */
    static _Atomic td_isa chosen = TD_ISA_COUNT;
    td_isa isa = atomic_load_explicit(&chosen, memory_order_relaxed);
    if (isa == TD_ISA_COUNT) {
        td_isa supported = td_isa_supported(), limit = allowed();
        isa = limit < supported ? limit : supported;
        atomic_store_explicit(&chosen, isa, memory_order_relaxed);
    }
    return isa;
}
