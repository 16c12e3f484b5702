/* Random numbers: the CPU's own bits, but for the last few that a maths library decides. */
#include "tests/cuda/conformance.h"
#include "tests/ops/moving.h"

/* The counter's low half is about to carry. */
static size_t add_stream(const char *op, td_value **inputs) {
    if (strstr(op, "V2")) {
        inputs[0] = tensor_from(TD_UINT64, SHAPE(1), (uint64_t[]){0x123456789abcdef});
        inputs[1] = tensor_from(TD_UINT64, SHAPE(2), (uint64_t[]){UINT64_MAX - 5, 7});
        inputs[2] = NUMBER(1);
        return 3;
    }
    inputs[0] = VECTOR(3, 4);
    return strstr(op, "Stateless") ? 1 : 0;
}

static void draw(const char *op, td_dtype dtype, int64_t count) {
    td_value *inputs[6] = {VECTOR(count)};
    size_t input_count = 1 + add_stream(op, inputs + 1);
    if (strstr(op, "UniformInt")) {
        inputs[input_count++] = numbers(dtype, SCALAR, -1000);
        inputs[input_count++] = numbers(dtype, SCALAR, dtype == TD_INT64 ? 1e15 : INT32_MAX);
    }
    number ulps = !strstr(op, "Normal") ? 0 : td_dtype_size(dtype) == 2 ? 1 : 8;
    conform(op, (op_inputs){inputs, input_count},
            TD_ATTRS({"seed", TD_INT_ATTR(11)}, {"seed2", TD_INT_ATTR(12)},
                     {"dtype", TD_TYPE_ATTR(dtype)}),
            ulps);
}

static void try_drawing(const char *op, td_dtype dtype) {
    static const int64_t counts[] = {0, 1, 3, 65, 66, 68, 1027};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        draw(op, dtype, counts[i]);
    }
    if (strcmp(op, "RandomUniform") == 0 && dtype == TD_FLOAT64) {
        draw(op, dtype, 2 * grid_threads() + 3);
    }
}

#define DRAWN(op)                                                                                  \
    { op, try_drawing, "dtype" }

CONFORMANCE_CASES(drawing, DRAWN("RandomUniform"), DRAWN("RandomStandardNormal"),
                  DRAWN("TruncatedNormal"), {"RandomUniformInt", try_drawing},
                  DRAWN("StatelessRandomUniform"), DRAWN("StatelessRandomNormal"),
                  DRAWN("StatelessTruncatedNormal"), DRAWN("StatelessRandomUniformInt"),
                  DRAWN("StatelessRandomUniformFullInt"), DRAWN("StatelessRandomUniformV2"),
                  DRAWN("StatelessRandomNormalV2"), DRAWN("StatelessTruncatedNormalV2"),
                  DRAWN("StatelessRandomUniformIntV2"), DRAWN("StatelessRandomUniformFullIntV2"));
