#include "proto/base/entropy.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <sys/random.h>

td_status td_entropy_fill(void *out_bytes, size_t size) {
    return getentropy(out_bytes, size) == 0 ? TD_OK
                                            : td_fail_errno(TD_INTERNAL, "cannot get random bytes");
}

uint64_t td_entropy_seed(void) {
    uint64_t seed;
    return getrandom(&seed, sizeof seed, GRND_NONBLOCK) == sizeof seed ? seed : (uint64_t)td_now();
}
