/* Arithmetic on two or more tensors. */
#include "kernels/containers/variant.h"
#include "kernels/cpu/map.h"
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

#include <string.h>

static td_status refuse_integers(td_kernel *kernel, const td_value *value, td_formula test,
                                 const char *complaint) {
    bool found = false;
    if (td_dtype_in(value->dtype, TD_INTEGERS)) {
        TD_TRY(td_find(kernel, value, test, true, &found));
    }
    return found ? td_invalid("%s", complaint) : TD_OK;
}

td_status td_check_divisors(td_kernel *kernel, const td_value *divisors) {
    return refuse_integers(kernel, divisors, TD_FORMULA_is_zero, "Integer division by zero");
}

static td_status division_run(td_kernel *kernel) {
    if (td_value_count(&kernel->outputs[0]) > 0) {
        TD_TRY(td_check_divisors(kernel, &kernel->inputs[1]));
    }
    return td_elementwise_run(kernel);
}

static td_status power_run(td_kernel *kernel) {
    if (td_value_count(&kernel->outputs[0]) > 0) {
        TD_TRY(refuse_integers(kernel, &kernel->inputs[1], TD_FORMULA_is_negative,
                               "Integers to negative integer powers are not allowed"));
    }
    return td_elementwise_run(kernel);
}

static double quotient_cost(const td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    return td_dtype_in(output->dtype, TD_INTEGERS) ? td_cost_serial(kernel)
                                                   : (double)td_value_count(output);
}

static void copy_strings(void *const *results, const void *const *operands, int64_t count) {
    memcpy(results[0], operands[0], count * sizeof(td_string));
    memcpy(results[1], operands[1], count * sizeof(td_string));
}

typedef struct joining {
    td_string *joined, *tails; /* the former starts as the heads */
    int64_t *starts;           /* in `bytes` */
    char *bytes;
} joining;

static void join_range(void *context, int64_t begin, int64_t end) {
    const joining *job = context;
    for (int64_t i = begin; i < end; i++) {
        td_string head = job->joined[i], tail = job->tails[i];
        if (head.size && tail.size) {
            char *place = job->bytes + job->starts[i];
            memcpy(place, head.data, head.size);
            memcpy(place + head.size, tail.data, tail.size);
            job->joined[i] = (td_string){place, head.size + tail.size};
        } else if (tail.size) {
            job->joined[i] = tail;
        }
    }
}

static td_status join_strings(td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    int64_t count = td_value_count(output), size = 0;
    joining job = {td_value_data(output)};
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *job.tails, &job.tails));
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *job.starts, &job.starts));
    td_block_map map = {
        copy_strings, 2, 2,
        .operands = {td_array_stored(&kernel->inputs[0]), td_array_stored(&kernel->inputs[1])},
        .results = {td_array_stored(output), {job.tails, &output->shape, TD_STRING, TD_STRING}}};
    TD_TRY(td_block_map_run(&map, kernel));
    for (int64_t i = 0; i < count; i++) {
        job.starts[i] = size;
        if (__builtin_add_overflow(size, job.joined[i].size + job.tails[i].size, &size)) {
            return td_out_of_memory();
        }
    }
    TD_TRY(td_kernel_temporary(kernel, size, 1, &job.bytes));
    int64_t grain = TD_MAP_GRAIN / (1 + size / (count + 1));
    return td_kernel_for(kernel, count, grain, join_range, &job);
}

static td_status add_run(td_kernel *kernel) {
    return kernel->outputs[0].dtype == TD_STRING ? join_strings(kernel)
                                                 : td_elementwise_run(kernel);
}

static td_status clip_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    for (int i = 1; i <= 2; i++) {
        const td_shape *bound = &kernel->inputs[i].shape;
        if (bound->rank > 0 && !td_shape_equal(bound, shape)) {
            return td_invalid("a bound must be a scalar or have shape %s, not %s",
                              td_shape_text(shape).text, td_shape_text(bound).text);
        }
    }
    return td_shape_like_input(kernel);
}

static td_status add_n_shape(td_kernel *kernel) {
    if (kernel->input_count == 0) {
        return td_invalid("there must be at least one input");
    }
    if (kernel->input_count == 1) {
        td_kernel_forward(kernel, 0, &kernel->inputs[0], NULL);
        return TD_OK;
    }
    return kernel->outputs[0].dtype == TD_RESOURCE ? td_shape_left_to_kernel(kernel)
                                                   : td_shape_same_inputs(kernel);
}

static bool add_n_rule(const td_binding *binding, td_element_rule *out_rule) {
    *out_rule = (td_element_rule){TD_RULE_SUM};
    return binding->input_count > 1 && binding->outputs[0].dtype != TD_RESOURCE;
}

static td_status add_n_run(td_kernel *kernel) {
    if (kernel->outputs[0].dtype == TD_RESOURCE) {
        return td_variant_sum_run(kernel);
    }
    return td_sum(kernel, kernel->inputs, kernel->input_count, &kernel->outputs[0]);
}

/* Takes the gradients of x and y as if neither had been broadcast. */
static void finish_binary(td_gradient *gradient, td_edge for_x, td_edge for_y) {
    gradient->results[0] = td_emit_unbroadcast(gradient, for_x, gradient->inputs[0]);
    gradient->results[1] = td_emit_unbroadcast(gradient, for_y, gradient->inputs[1]);
}

static void add_gradient(td_gradient *gradient) {
    finish_binary(gradient, gradient->upstream[0], gradient->upstream[0]);
}

static void subtract_gradient(td_gradient *gradient) {
    add_gradient(gradient);
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
}

static void multiply_gradient(td_gradient *gradient) {
    td_edge for_x = td_emit(gradient, "Mul", gradient->upstream[0], gradient->inputs[1]);
    td_edge for_y = td_emit(gradient, "Mul", gradient->upstream[0], gradient->inputs[0]);
    finish_binary(gradient, for_x, for_y);
}

static void divide_gradient(td_gradient *gradient) {
    td_edge for_x =
        td_emit(gradient, gradient->op->name, gradient->upstream[0], gradient->inputs[1]);
    finish_binary(gradient, for_x, td_emit(gradient, "Mul", for_x, gradient->outputs[0]));
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
}

static void modulo_gradient(td_gradient *gradient) {
    bool floors = *(const td_formula *)gradient->op->data == TD_FORMULA_floor_modulo;
    td_edge upstream = gradient->upstream[0];
    td_edge quotient = td_emit(gradient, floors ? "FloorDiv" : "TruncateDiv", gradient->inputs[0],
                               gradient->inputs[1]);
    finish_binary(gradient, upstream, td_emit(gradient, "Mul", upstream, quotient));
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
}

static void multiply_no_nan_gradient(td_gradient *gradient) {
    td_edge for_x = td_emit(gradient, "MulNoNan", gradient->upstream[0], gradient->inputs[1]);
    td_edge for_y = td_emit(gradient, "MulNoNan", gradient->inputs[0], gradient->upstream[0]);
    finish_binary(gradient, for_x, for_y);
}

static void finish_with_slopes(td_gradient *gradient, td_edge along_x, td_edge along_y) {
    td_edge for_x = td_emit(gradient, "Mul", gradient->upstream[0], along_x);
    finish_binary(gradient, for_x, td_emit(gradient, "Mul", gradient->upstream[0], along_y));
}

static void squared_difference_gradient(td_gradient *gradient) {
    td_edge difference = td_emit(gradient, "Sub", gradient->inputs[0], gradient->inputs[1]);
    td_edge for_x =
        td_emit(gradient, "Mul", td_emit_scaled(gradient, 2, gradient->upstream[0]), difference);
    finish_binary(gradient, for_x, for_x);
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
}

/* The exponent gets nothing where the base has no logarithm. */
static void power_gradient(td_gradient *gradient) {
    td_edge x = gradient->inputs[0], y = gradient->inputs[1], one = td_emit_scalar(gradient, 1, x);
    td_edge lowered = td_emit(gradient, "Pow", x, td_emit(gradient, "Sub", y, one));
    td_edge is_positive = td_emit(gradient, "Greater", x, td_emit_scalar(gradient, 0, x));
    td_edge logarithm =
        td_emit(gradient, "Log", td_emit(gradient, "SelectV2", is_positive, x, one));
    td_edge along_x = td_emit(gradient, "MulNoNan", lowered, y);
    finish_with_slopes(gradient, along_x,
                       td_emit(gradient, "Mul", gradient->outputs[0], logarithm));
}

/* The slope along x of an op that is x times a function of y, or 0 where x is. */
static td_edge emit_factor(td_gradient *gradient) {
    td_edge x = gradient->inputs[0];
    td_edge is_set = td_emit(gradient, "NotEqual", x, td_emit_scalar(gradient, 0, x));
    return td_emit(gradient, gradient->op->name,
                   td_emit_cast(gradient, is_set, td_gradient_dtype(gradient, x)),
                   gradient->inputs[1]);
}

static void x_over_y_gradient(td_gradient *gradient) {
    td_edge along_y = td_emit(gradient, "Xdivy", gradient->outputs[0],
                              td_emit(gradient, "Neg", gradient->inputs[1]));
    finish_with_slopes(gradient, emit_factor(gradient), along_y);
}

static void x_log_y_gradient(td_gradient *gradient) {
    td_edge y = gradient->inputs[1];
    if (*(const td_formula *)gradient->op->data == TD_FORMULA_x_log1p_y) {
        y = td_emit(gradient, "AddV2", y, td_emit_scalar(gradient, 1, y));
    }
    td_edge along_y = td_emit(gradient, "Xdivy", gradient->inputs[0], y);
    finish_with_slopes(gradient, emit_factor(gradient), along_y);
}

static void clip_gradient(td_gradient *gradient) {
    const td_edge *inputs = gradient->inputs;
    td_edge rest = gradient->upstream[0], zero = td_emit_scalar(gradient, 0, rest);
    td_edge capped = td_emit(gradient, "Minimum", inputs[0], inputs[2]);
    td_edge took[] = {{0},
                      td_emit(gradient, "Less", capped, inputs[1]),
                      td_emit(gradient, "Greater", inputs[0], inputs[2])};
    for (int bound = 1; bound <= 2; bound++) {
        td_edge share = td_emit(gradient, "SelectV2", took[bound], rest, zero);
        gradient->results[bound] = td_emit_unbroadcast(gradient, share, inputs[bound]);
        rest = td_emit(gradient, "SelectV2", took[bound], zero, rest);
    }
    gradient->results[0] = rest;
}

/* On a tie, all of it goes to x. */
static void extreme_gradient(td_gradient *gradient) {
    bool is_maximum = *(const td_formula *)gradient->op->data == TD_FORMULA_maximum;
    td_edge upstream = gradient->upstream[0];
    td_edge took_x = td_emit(gradient, is_maximum ? "GreaterEqual" : "LessEqual",
                             gradient->inputs[0], gradient->inputs[1]);
    td_edge zero = td_emit_scalar(gradient, 0, upstream);
    td_edge for_x = td_emit(gradient, "SelectV2", took_x, upstream, zero);
    finish_binary(gradient, for_x, td_emit(gradient, "SelectV2", took_x, zero, upstream));
}

static void add_n_gradient(td_gradient *gradient) {
    for (int i = 0; i < gradient->input_count; i++) {
        gradient->results[i] = gradient->upstream[0];
    }
}

/* For an op whose kernel does more than apply its formula. */
#define BINARY_WITH(kernel, dtypes, formula, more_flags)                                           \
    TD_BINARY(dtypes), .flags = TD_ELEMENTWISE_FLAGS | (more_flags),                               \
                       .shape = td_shape_broadcast_inputs, .run = TD_ANY_DEVICE(kernel),           \
                       .data = TD_FORMULA_DATA(formula)

#define DIVISION(formula, more_flags)                                                              \
    BINARY_WITH(division_run, "real", formula, more_flags), .cost = quotient_cost,                 \
                                                            .rule = td_rule_float_formula

#define REMAINDER(formula)                                                                         \
    BINARY_WITH(division_run, "real", formula, 0),                                                 \
        .cost = td_cost_serial, .gradient = modulo_gradient, .rule = td_rule_float_formula

static const td_op ops[] = {
    {"Add", "x + y; strings are joined.", BINARY_WITH(add_run, "real|string", add, 0),
     .gradient = add_gradient, .rule = td_rule_formula},
    {"AddV2", "x + y.", TD_BINARY("real"), TD_ELEMENTWISE(add, 0), .gradient = add_gradient},
    {"Sub", "x - y.", TD_BINARY("real"), TD_ELEMENTWISE(subtract, 0),
     .gradient = subtract_gradient},
    {"Mul", "x * y.", TD_BINARY("real"), TD_ELEMENTWISE(multiply, 0),
     .gradient = multiply_gradient},
    {"RealDiv", "x / y; integers round towards zero.", DIVISION(divide, 0),
     .gradient = divide_gradient},
    {"Div", "x / y; integers round towards zero.", DIVISION(divide, 0),
     .gradient = divide_gradient},
    {"FloorDiv", "x / y, rounded down.", DIVISION(floor_divide, TD_OP_STOPS_GRADIENT)},
    {"TruncateDiv", "x / y, rounded towards zero.",
     DIVISION(truncate_divide, TD_OP_STOPS_GRADIENT)},
    {"FloorMod", "The remainder of FloorDiv, which has the sign of y.", REMAINDER(floor_modulo)},
    {"TruncateMod", "The remainder of TruncateDiv, which has the sign of x.", REMAINDER(modulo)},
    {"Mod", "The same as TruncateMod.", REMAINDER(modulo)},
    {"Pow", "x to the power y; an integer y may not be negative.",
     BINARY_WITH(power_run, "real", power, 0), .cost = td_cost_serial, .gradient = power_gradient,
     .rule = td_rule_float_formula},
    {"SquaredDifference", "(x - y) * (x - y).", TD_BINARY("real"),
     TD_ELEMENTWISE(squared_difference, 0), .gradient = squared_difference_gradient},
    {"DivNoNan", "x / y, or 0 where y is 0.", TD_BINARY("floating"),
     TD_ELEMENTWISE(divide_no_nan, 0), .gradient = divide_gradient},
    {"MulNoNan", "x * y, or 0 where y is 0.", TD_BINARY("floating"),
     TD_ELEMENTWISE(multiply_no_nan, 0), .gradient = multiply_no_nan_gradient},
    {"Xdivy", "x / y, or 0 where x is 0.", TD_BINARY("floating"), TD_ELEMENTWISE(x_over_y, 0),
     .gradient = x_over_y_gradient},
    {"Xlogy", "x * log(y), or 0 where x is 0.", TD_BINARY("floating"), TD_ELEMENTWISE(x_log_y, 0),
     .gradient = x_log_y_gradient},
    {"Xlog1py", "x * log(1 + y), or 0 where x is 0.", TD_BINARY("floating"),
     TD_ELEMENTWISE(x_log1p_y, 0), .gradient = x_log_y_gradient},
    {"Maximum", "The greater of x and y, or NaN if either is.", TD_BINARY("real"),
     TD_ELEMENTWISE(maximum, 0), .gradient = extreme_gradient},
    {"Minimum", "The lesser of x and y, or NaN if either is.", TD_BINARY("real"),
     TD_ELEMENTWISE(minimum, 0), .gradient = extreme_gradient},
    {"ClipByValue", "Keeps each element within bounds, which are scalars or have its shape.",
     "t: T, clip_value_min: T, clip_value_max: T", "output: T", "T: real", TD_ELEMENTWISE_FLAGS,
     clip_shape, .run = TD_ANY_DEVICE(td_elementwise_run), .gradient = clip_gradient,
     .data = TD_FORMULA_DATA(clip), .rule = td_rule_formula},
    {"AddN", "The sum of tensors of one shape, or of lists or optionals, item by item.",
     "inputs: N * T", "sum: T", "N: int, T: real|resource", TD_ELEMENTWISE_FLAGS, add_n_shape,
     .run = TD_ANY_DEVICE(add_n_run), .gradient = add_n_gradient, .rule = add_n_rule},
};

TD_OP_FAMILY(arithmetic, "Arithmetic", ops);
