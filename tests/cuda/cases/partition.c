/* The ops that deal rows out to several tensors, or interleave several into one. */
#include "tests/cuda/conformance.h"

static void try_partition(const char *op, td_dtype dtype) {
    op_inputs inputs =
        INPUTS(any_sample(dtype, SHAPE(4, 9, 3)), sample(TD_INT32, SHAPE(4, 9), 0, 3));
    conform(op, inputs, TD_ATTRS({"num_partitions", TD_INT_ATTR(4)}), 0);
    conform_failure(op, inputs, TD_ATTRS({"num_partitions", TD_INT_ATTR(2)}));
}

static void try_stitch(const char *op, td_dtype dtype) {
    td_value *first = any_sample(dtype, SHAPE(2, 2, 20)), *second = any_sample(dtype, SHAPE(20));
    conform(op, INPUTS(int32s(SHAPE(2, 2), 5, 0, 5, 2), int32s(SCALAR, 2), first, second),
            (td_attrs){0}, 0);
    conform_failure(op, INPUTS(int32s(SHAPE(2, 2), 5, 0, 5, 2), int32s(SCALAR, -1), first, second),
                    (td_attrs){0});
    conform(op,
            INPUTS(sample(TD_INT32, SHAPE(70), 0, 50), int32s(SCALAR, 2),
                   any_sample(dtype, SHAPE(70)), any_sample(dtype, SCALAR)),
            (td_attrs){0}, 0);
}

CONFORMANCE_CASES(partition, {"DynamicPartition", try_partition}, {"DynamicStitch", try_stitch},
                  {"ParallelDynamicStitch", try_stitch});
