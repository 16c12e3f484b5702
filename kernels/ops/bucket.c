/* Hashing strings into buckets, as vocabularies do with the words that they lack. */
#include "kernels/cpu/fingerprint.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <inttypes.h>

enum { NUM_BUCKETS };
enum { GRAIN = 8192 }; /* about 100 microseconds of short words */

static td_status bucket_shape(td_kernel *kernel) {
    int64_t buckets = kernel->attrs[NUM_BUCKETS].integer;
    if (buckets < 1) {
        return td_invalid("num_buckets must be at least 1, not %" PRId64, buckets);
    }
    return td_shape_like_input(kernel);
}

static void bucket_range(void *context, int64_t begin, int64_t end) {
    const td_kernel *kernel = context;
    const td_string *strings = td_value_data(&kernel->inputs[0]);
    int64_t *buckets = td_value_data(&kernel->outputs[0]);
    uint64_t count = (uint64_t)kernel->attrs[NUM_BUCKETS].integer;
    for (int64_t i = begin; i < end; i++) {
        buckets[i] = (int64_t)(td_fingerprint(strings[i]) % count);
    }
}

static td_status bucket_run(td_kernel *kernel) {
    return td_kernel_for(kernel, td_value_count(&kernel->inputs[0]), GRAIN, bucket_range, kernel);
}

static const td_op ops[] = {
    {"StringToHashBucketFast", "Each string's fingerprint, modulo a number of buckets.",
     "input: string", "output: int64", "num_buckets: int", TD_OP_STOPS_GRADIENT, bucket_shape,
     .run = {bucket_run}},
};

TD_OP_FAMILY(bucket, "Hashing strings", ops);
