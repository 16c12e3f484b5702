#include "kernels/files/crc32c.h"

#include "kernels/cpu/isa.h"

#include <pthread.h>
#include <string.h>

static uint32_t remainders[256];

static void fill_remainders(void) {
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t remainder = byte;
        for (int bit = 0; bit < 8; bit++) {
            remainder = remainder >> 1 ^ (remainder & 1 ? 0x82f63b78 : 0);
        }
        remainders[byte] = remainder;
    }
}

#ifdef __x86_64__
__attribute__((target("sse4.2"))) static uint32_t add_words(uint64_t state, const uint8_t *bytes,
                                                            size_t size) {
    for (uint64_t word, done = 0; done < size; done += sizeof word) {
        memcpy(&word, bytes + done, sizeof word);
        state = __builtin_ia32_crc32di(state, word);
    }
    return (uint32_t)state;
}
#endif

uint32_t td_crc32c(uint32_t crc, const void *data, size_t size) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_remainders);
    const uint8_t *bytes = data;
    uint32_t state = ~crc;
    size_t done = 0;
#ifdef __x86_64__
    if (td_isa_chosen() >= TD_ISA_AVX2) {
        done = size - size % sizeof(uint64_t);
        state = add_words(state, bytes, done);
    }
#endif
    for (; done < size; done++) {
        state = state >> 8 ^ remainders[(state ^ bytes[done]) & 0xff];
    }
    return ~state;
}
