/* Random numbers. For given seeds they are TensorFlow's, run after run. */
#include "kernels/primitives/random.h"
#include "kernels/cpu/sampling.h"
#include "kernels/ops/families.h"
#include "proto/base/entropy.h"

#include <inttypes.h>

enum { BLOCKS_PER_ELEMENT = 256 }; /* how far TensorFlow moves a stream on, whatever a run uses */

/* ---- Streams ---- */

typedef enum stream_source {
    NODE, /* the first two attributes are seeds, and each run takes the next part */
    SEED, /* an input is a pair of numbers */
    KEY,  /* three inputs are a key, a counter and an algorithm */
} stream_source;

enum { PHILOX = 1, ANY_ALGORITHM = 3 };

typedef struct random_form {
    stream_source source;
    td_distribution distribution;
} random_form;

static const random_form *form_of(const td_kernel *kernel) {
    return kernel->op->data;
}

static td_status reserve_stream(td_kernel *kernel, uint64_t blocks, td_philox_stream *out_stream) {
    uint64_t seeds[2] = {kernel->attrs[0].integer, kernel->attrs[1].integer};
    if (!seeds[0] && !seeds[1]) {
        TD_TRY(td_entropy_fill(seeds, sizeof seeds));
    }
    *out_stream = (td_philox_stream){seeds[0], seeds[1], atomic_fetch_add(kernel->counter, blocks)};
    return TD_OK;
}

/* Seeds that are alike must give streams that are not, so they go through the generator once. */
static td_status scramble_seed(const td_value *seed, td_philox_stream *out_stream) {
    if (seed->shape.rank != 1 || seed->shape.dims[0] != 2) {
        return td_invalid("seed must have shape [2], not %s", td_shape_text(&seed->shape).text);
    }
    td_philox_stream mixer = {0x02461e293ec8f720, td_value_index(seed, 1), td_value_index(seed, 0)};
    td_philox_block mix = td_philox(mixer, 0);
    *out_stream = (td_philox_stream){(uint64_t)mix.b << 32 | mix.a, (uint64_t)mix.d << 32 | mix.c};
    return TD_OK;
}

static td_status read_key(const td_kernel *kernel, int input, td_philox_stream *out_stream) {
    const td_value *key = &kernel->inputs[input], *counter = key + 1;
    int64_t algorithm;
    TD_TRY(td_kernel_read_scalar(kernel, input + 2, "alg", &algorithm));
    if (algorithm != PHILOX && algorithm != ANY_ALGORITHM) {
        return td_invalid("alg must be %d (Philox) or %d (any), not %" PRId64, PHILOX,
                          ANY_ALGORITHM, algorithm);
    }
    if (key->shape.rank != 1 || key->shape.dims[0] != 1) {
        return td_invalid("key must have shape [1], not %s", td_shape_text(&key->shape).text);
    }
    if (counter->shape.rank != 1 || counter->shape.dims[0] < 2) {
        return td_invalid("counter must be a vector of at least 2 numbers, not of shape %s",
                          td_shape_text(&counter->shape).text);
    }
    const uint64_t *halves = td_value_data(counter);
    *out_stream = (td_philox_stream){*(const uint64_t *)td_value_data(key), halves[1], halves[0]};
    return TD_OK;
}

/* `input` is where a stateless op has its seed or key. A stateful one moves on by `blocks`. */
static td_status open_stream(td_kernel *kernel, int input, uint64_t blocks,
                             td_philox_stream *out_stream) {
    switch (form_of(kernel)->source) {
    case NODE:
        return reserve_stream(kernel, blocks, out_stream);
    case SEED:
        return scramble_seed(&kernel->inputs[input], out_stream);
    default:
        return read_key(kernel, input, out_stream);
    }
}

static td_status key_shape(td_kernel *kernel) {
    kernel->outputs[0].shape = (td_shape){1, {1}};
    kernel->outputs[1].shape = (td_shape){1, {2}};
    return TD_OK;
}

static td_status algorithm_run(td_kernel *kernel) {
    *(int32_t *)td_value_data(&kernel->outputs[kernel->output_count - 1]) = PHILOX;
    return TD_OK;
}

static td_status key_run(td_kernel *kernel) {
    td_philox_stream stream;
    TD_TRY(scramble_seed(&kernel->inputs[0], &stream));
    uint64_t *key = td_value_data(&kernel->outputs[0]);
    uint64_t *counter = td_value_data(&kernel->outputs[1]);
    key[0] = stream.key;
    counter[0] = stream.position;
    counter[1] = stream.sequence;
    return kernel->output_count > 2 ? algorithm_run(kernel) : TD_OK;
}

/* ---- Tensors of numbers ---- */

static td_status fill_shape(td_kernel *kernel) {
    return td_kernel_read_shape(kernel, 0, "shape", &kernel->outputs[0].shape);
}

/* From the last two inputs. With no numbers to draw, the range may be empty too. */
static td_status read_bounds(const td_kernel *kernel, int64_t count, td_random *random) {
    int first = kernel->input_count - 2;
    int64_t low, high;
    TD_TRY(td_kernel_read_scalar(kernel, first, "minval", &low));
    TD_TRY(td_kernel_read_scalar(kernel, first + 1, "maxval", &high));
    if (low >= high && count > 0) {
        return td_invalid("minval, %" PRId64 ", must be less than maxval, %" PRId64, low, high);
    }
    random->least = (uint64_t)low;
    random->range = (uint64_t)high - (uint64_t)low;
    return TD_OK;
}

static td_status fill_run(td_kernel *kernel) {
    td_value *output = &kernel->outputs[0];
    int64_t count = td_value_count(output);
    td_random random = {form_of(kernel)->distribution, output->dtype};
    if (random.distribution == TD_BOUNDED) {
        TD_TRY(read_bounds(kernel, count, &random));
    }
    TD_TRY(open_stream(kernel, 1, (uint64_t)count * BLOCKS_PER_ELEMENT, &random.stream));
    return td_draw(kernel, output, &random);
}

static double fill_cost(const td_kernel *kernel) {
    static const double each[] = {[TD_UNIFORM] = 2,
                                  [TD_NORMAL] = 15,
                                  [TD_TRUNCATED_NORMAL] = 20,
                                  [TD_ANY_BITS] = 2,
                                  [TD_BOUNDED] = 5};
    return each[form_of(kernel)->distribution] * (double)td_value_count(&kernel->outputs[0]);
}

/* ---- Choices ---- */

static td_status shuffle_shape(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    if (td_value_count(input) <= 1 || input->shape.dims[0] == 1) {
        /* Nothing moves and no kernel runs, but a bad key is still an error. */
        td_philox_stream unused;
        TD_TRY(form_of(kernel)->source == KEY ? read_key(kernel, 1, &unused) : TD_OK);
        return td_shape_identity(kernel);
    }
    if (input->shape.dims[0] > UINT32_MAX) {
        return td_invalid("value has shape %s, but the limit is %" PRIu32 " rows",
                          td_shape_text(&input->shape).text, UINT32_MAX);
    }
    return td_shape_like_input(kernel);
}

static uint64_t blocks_for(int64_t words) {
    return ((uint64_t)words + TD_PHILOX_WORDS - 1) / TD_PHILOX_WORDS;
}

static td_status shuffle_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    td_philox_stream stream;
    TD_TRY(open_stream(kernel, 1, blocks_for(input->shape.dims[0] - 1), &stream));
    return td_sample_order(kernel, &kernel->outputs[0], input, stream);
}

static double shuffle_cost(const td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    return 20 * (double)input->shape.dims[0] + (double)td_value_count(input);
}

static td_status classes_shape(td_kernel *kernel) {
    const td_shape *logits = &kernel->inputs[0].shape;
    int64_t draws;
    TD_TRY(td_kernel_expect_rank(kernel, 0, "logits", 2));
    TD_TRY(td_kernel_read_scalar(kernel, 1, "num_samples", &draws));
    if (draws < 0) {
        return td_invalid("num_samples cannot be negative, but is %" PRId64, draws);
    }
    if (logits->dims[1] < 1 || logits->dims[1] > INT32_MAX) {
        return td_invalid("logits must have from 1 to %d classes, but has shape %s", INT32_MAX,
                          td_shape_text(logits).text);
    }
    kernel->outputs[0].shape = (td_shape){2, {logits->dims[0], draws}};
    return TD_OK;
}

static td_status classes_run(td_kernel *kernel) {
    td_value *output = &kernel->outputs[0];
    uint64_t padded_row = blocks_for(output->shape.dims[1]) * TD_PHILOX_WORDS;
    uint64_t words = 2 * padded_row * output->shape.dims[0];
    td_philox_stream stream;
    TD_TRY(open_stream(kernel, 2, words * BLOCKS_PER_ELEMENT, &stream));
    return td_value_count(output) ? td_sample_classes(kernel, output, &kernel->inputs[0], stream)
                                  : TD_OK;
}

static double classes_cost(const td_kernel *kernel) {
    return 5 * (double)td_value_count(&kernel->inputs[0]) +
           30 * (double)td_value_count(&kernel->outputs[0]);
}

/* ---- Declarations ---- */

#define FLAGS(source) ((source) == NODE ? TD_OP_STATEFUL : 0)
#define FILL(source, distribution)                                                                 \
    .flags = FLAGS(source) | TD_OP_STOPS_GRADIENT, .shape = fill_shape,                            \
    .run = TD_ANY_DEVICE(fill_run), .cost = fill_cost,                                             \
    .data = (&(const random_form){source, distribution})
#define SHUFFLE(source)                                                                            \
    .flags = FLAGS(source), .shape = shuffle_shape, .run = {shuffle_run}, .cost = shuffle_cost,    \
    .data = (&(const random_form){source})
#define CLASSES(source)                                                                            \
    .flags = FLAGS(source) | TD_OP_STOPS_GRADIENT, .shape = classes_shape, .run = {classes_run},   \
    .cost = classes_cost, .data = (&(const random_form){source})

#define NODE_SEEDS "seed: int = 0, seed2: int = 0, "
#define SEED_INPUT "seed: host Tseed"
#define SEED_TYPE "Tseed: index = int64"
#define KEY_INPUTS "key: host uint64, counter: host uint64, alg: host int32"
#define KEY_OUTPUTS "key: host uint64, counter: host uint64"
#define BOUNDS ", minval: host dtype, maxval: host dtype"
#define FLOATS "dtype: floating = float32"
#define WIDE_INTEGERS "dtype: index|uint32|uint64 = uint64"

#define FLOATS_FROM_NODE(distribution)                                                             \
    "shape: host T", "output: dtype", NODE_SEEDS "dtype: floating, T: index",                      \
        FILL(NODE, distribution)
#define FROM_SEED(distribution, dtypes)                                                            \
    "shape: host T, " SEED_INPUT, "output: dtype", dtypes ", T: index = int32, " SEED_TYPE,        \
        FILL(SEED, distribution)
#define FROM_KEY(distribution, bounds, dtypes)                                                     \
    "shape: host Tshape, " KEY_INPUTS bounds, "output: dtype", dtypes ", Tshape: index = int32",   \
        FILL(KEY, distribution)

static const td_op ops[] = {
    {"RandomUniform", "Numbers spread evenly over [0, 1); with both seeds 0, never the same ones.",
     FLOATS_FROM_NODE(TD_UNIFORM)},
    {"RandomStandardNormal", "Normally distributed numbers, with mean 0 and variance 1.",
     FLOATS_FROM_NODE(TD_NORMAL)},
    {"TruncatedNormal", "Standard normal numbers, each drawn again until it is in (-2, 2).",
     FLOATS_FROM_NODE(TD_TRUNCATED_NORMAL)},
    {"RandomUniformInt", "Integers spread over [minval, maxval).",
     "shape: host T, minval: host Tout, maxval: host Tout", "output: Tout",
     NODE_SEEDS "Tout: index, T: index", FILL(NODE, TD_BOUNDED)},
    {"RandomShuffle", "The slices along the first axis, in a random order.", "value: T",
     "output: T", NODE_SEEDS "T: any", SHUFFLE(NODE)},
    {"Multinomial", "For each row of logits, classes drawn by their softmax.",
     "logits: T, num_samples: host int32", "output: output_dtype",
     NODE_SEEDS "T: floating, output_dtype: index = int64", CLASSES(NODE)},

    {"StatelessRandomUniform", "RandomUniform, as a function of a seed.",
     FROM_SEED(TD_UNIFORM, FLOATS)},
    {"StatelessRandomNormal", "RandomStandardNormal, as a function of a seed.",
     FROM_SEED(TD_NORMAL, FLOATS)},
    {"StatelessTruncatedNormal", "TruncatedNormal, as a function of a seed.",
     FROM_SEED(TD_TRUNCATED_NORMAL, FLOATS)},
    {"StatelessRandomUniformInt", "RandomUniformInt, as a function of a seed.",
     "shape: host T, " SEED_INPUT BOUNDS, "output: dtype", "dtype: index, T: index, " SEED_TYPE,
     FILL(SEED, TD_BOUNDED)},
    {"StatelessRandomUniformFullInt", "Integers from all of a dtype, as a function of a seed.",
     FROM_SEED(TD_ANY_BITS, WIDE_INTEGERS)},
    {"StatelessMultinomial", "Multinomial, as a function of a seed.",
     "logits: T, num_samples: host int32, " SEED_INPUT, "output: output_dtype",
     "T: floating, " SEED_TYPE ", output_dtype: index = int64", CLASSES(SEED)},

    {"StatelessRandomGetKeyCounter", "The key and counter that a seed stands for.", SEED_INPUT,
     KEY_OUTPUTS, SEED_TYPE, TD_OP_STOPS_GRADIENT, key_shape, .run = {key_run}},
    {"StatelessRandomGetAlg", "The number of the one algorithm, Philox.", NULL, "alg: host int32",
     .run = {algorithm_run}},
    {"StatelessRandomGetKeyCounterAlg", "A seed's key and counter, and the algorithm.", SEED_INPUT,
     KEY_OUTPUTS ", alg: host int32", SEED_TYPE, TD_OP_STOPS_GRADIENT, key_shape, .run = {key_run}},
    {"StatelessRandomUniformV2", "RandomUniform, as a function of a key and a counter.",
     FROM_KEY(TD_UNIFORM, "", FLOATS)},
    {"StatelessRandomNormalV2", "RandomStandardNormal, as a function of a key and a counter.",
     FROM_KEY(TD_NORMAL, "", FLOATS)},
    {"StatelessTruncatedNormalV2", "TruncatedNormal, as a function of a key and a counter.",
     FROM_KEY(TD_TRUNCATED_NORMAL, "", FLOATS)},
    {"StatelessRandomUniformIntV2", "RandomUniformInt, as a function of a key and a counter.",
     FROM_KEY(TD_BOUNDED, BOUNDS, "dtype: index")},
    {"StatelessRandomUniformFullIntV2",
     "Integers from all of a dtype, as a function of a key and a counter.",
     FROM_KEY(TD_ANY_BITS, "", WIDE_INTEGERS)},
    {"StatelessShuffle", "RandomShuffle, as a function of a key and a counter.",
     "value: T, " KEY_INPUTS, "output: T", "T: any", SHUFFLE(KEY)},
};

TD_OP_FAMILY(random, "Random numbers", ops);
