#include "tests/fuzz/allocations.h"

#include <stdatomic.h>

typedef void allocation_hook(const volatile void *memory, size_t size);
typedef void free_hook(const volatile void *memory);

/* GCC ships no header for it. */
__attribute__((weak, visibility("default"))) int
install_hooks(allocation_hook *, free_hook *) __asm__("__sanitizer_install_malloc_and_free_hooks");

static _Atomic size_t largest;

static void note_allocation(const volatile void *memory, size_t size) {
    (void)memory;
    for (size_t seen = largest; size > seen;) {
        atomic_compare_exchange_weak(&largest, &seen, size);
        seen = largest;
    }
}

static void note_free(const volatile void *memory) {
    (void)memory;
}

__attribute__((constructor)) static void start_watching(void) {
    if (install_hooks) {
        install_hooks(note_allocation, note_free);
    }
}

size_t take_largest_allocation(void) {
    return atomic_exchange(&largest, 0);
}
