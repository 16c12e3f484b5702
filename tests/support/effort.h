/* How hard a randomised test tries, and from which seed.
 *
 * `./dev test` runs the quick form of each, from seed 1. `./dev stress` sets $TENSORD_LONG, and a
 * fresh $TENSORD_SEED unless one is given. */
#pragma once

#include <stdlib.h>

static inline long effort(long quick, long thorough) {
    return getenv("TENSORD_LONG") ? thorough : quick;
}

/* For rand_r. */
static inline unsigned effort_seed(void) {
    const char *seed = getenv("TENSORD_SEED");
    return seed ? (unsigned)strtoul(seed, NULL, 10) : 1;
}
