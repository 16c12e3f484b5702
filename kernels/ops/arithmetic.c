/* Arithmetic on two or more tensors. */
#include "kernels/cpu/map.h"
#include "kernels/gradient.h"
#include "kernels/ops/elementwise.h"
#include "kernels/ops/families.h"

#include <string.h>

enum { BLOCK = 1024 };

static int64_t block_length(int64_t begin, int64_t end) {
    return end - begin < BLOCK ? end - begin : BLOCK;
}

typedef struct zero_search {
    const td_value *value;
    atomic_bool found;
} zero_search;

static void search_for_zero(void *context, int64_t begin, int64_t end) {
    zero_search *search = context;
    td_array as_bool = td_array_stored(search->value);
    as_bool.computed = TD_BOOL;
    for (; begin < end; begin += BLOCK) {
        uint8_t space[BLOCK];
        int64_t length = block_length(begin, end);
        if (memchr(td_array_read(&as_bool, begin, length, space), 0, length)) {
            search->found = true;
        }
    }
}

td_status td_check_divisors(const td_kernel *kernel, const td_value *divisors) {
    zero_search search = {divisors};
    if (td_dtype_in(divisors->dtype, TD_INTEGERS)) {
        TD_TRY(td_kernel_for(kernel, td_value_count(divisors), TD_MAP_GRAIN, search_for_zero,
                             &search));
    }
    return search.found ? td_invalid("Integer division by zero") : TD_OK;
}

static td_status division_run(td_kernel *kernel) {
    if (td_value_count(&kernel->outputs[0]) > 0) {
        TD_TRY(td_check_divisors(kernel, &kernel->inputs[1]));
    }
    return td_elementwise_run(kernel);
}

/* Neither integer division nor a floating remainder has a vector form. */
static double division_cost(const td_kernel *kernel) {
    bool is_scalar = td_dtype_in(kernel->outputs[0].dtype, TD_INTEGERS) ||
                     td_kernel_formula(kernel) == TD_FORMULA_floor_modulo;
    return (double)td_value_count(&kernel->outputs[0]) * (is_scalar ? 10 : 1);
}

static td_status add_n_shape(td_kernel *kernel) {
    if (kernel->input_count == 0) {
        return td_invalid("there must be at least one input");
    }
    if (kernel->input_count == 1) {
        td_kernel_forward(kernel, 0, &kernel->inputs[0], NULL);
        return TD_OK;
    }
    return td_shape_same_inputs(kernel);
}

/* A block of the output is written only when all is read, since it may be any of the inputs. */
static void add_n_range(void *context, int64_t begin, int64_t end) {
    const td_kernel *kernel = context;
    td_array output = td_array_computed(&kernel->outputs[0]);
    td_block_loop *add = td_loops_for(output.stored)->formulas[TD_FORMULA_add];
    td_array first = td_array_computed(&kernel->inputs[0]);
    for (; begin < end; begin += BLOCK) {
        _Alignas(64) double total[BLOCK], space[BLOCK];
        int64_t length = block_length(begin, end);
        void *target = (char *)output.data + begin * td_dtype_size(output.stored);
        const void *sum = td_array_read(&first, begin, length, total);
        for (int i = 1; i < kernel->input_count; i++) {
            td_array term = td_array_computed(&kernel->inputs[i]);
            bool is_final = i == kernel->input_count - 1 && output.stored == output.computed;
            void *result = is_final ? target : total;
            add(&result, (const void *[]){sum, td_array_read(&term, begin, length, space)}, length);
            sum = result;
        }
        if (sum != target) {
            td_convert(target, output.stored, sum, output.computed, length);
        }
    }
}

static td_status add_n_run(td_kernel *kernel) {
    return td_kernel_for(kernel, td_value_count(&kernel->outputs[0]), TD_MAP_GRAIN, add_n_range,
                         kernel);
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
    td_edge for_x = td_emit(gradient, "Div", gradient->upstream[0], gradient->inputs[1]);
    finish_binary(gradient, for_x, td_emit(gradient, "Mul", for_x, gradient->outputs[0]));
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
}

static void floor_modulo_gradient(td_gradient *gradient) {
    td_edge upstream = gradient->upstream[0];
    td_edge quotient = td_emit(gradient, "FloorDiv", gradient->inputs[0], gradient->inputs[1]);
    finish_binary(gradient, upstream, td_emit(gradient, "Mul", upstream, quotient));
    gradient->results[1] = td_emit(gradient, "Neg", gradient->results[1]);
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

#define DIVISION(formula, more_flags)                                                              \
    TD_BINARY("real"), .flags = TD_OP_IN_PLACE | (more_flags), .shape = td_shape_broadcast_inputs, \
                       .run = {division_run}, .cost = division_cost,                               \
                       .data = TD_FORMULA_DATA(formula)

static const td_op ops[] = {
    {"Add", "x + y.", TD_BINARY("real"), TD_ELEMENTWISE(add, 0), .gradient = add_gradient},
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
    {"FloorMod", "The remainder of FloorDiv, which has the sign of y.", DIVISION(floor_modulo, 0),
     .gradient = floor_modulo_gradient},
    {"Maximum", "The greater of x and y, or NaN if either is.", TD_BINARY("real"),
     TD_ELEMENTWISE(maximum, 0), .gradient = extreme_gradient},
    {"Minimum", "The lesser of x and y, or NaN if either is.", TD_BINARY("real"),
     TD_ELEMENTWISE(minimum, 0), .gradient = extreme_gradient},
    {"AddN", "The sum of tensors of one shape.", "inputs: N * T", "sum: T", "N: int, T: real",
     TD_OP_IN_PLACE, add_n_shape, .run = {add_n_run}, .gradient = add_n_gradient},
};

TD_OP_FAMILY(arithmetic, "Arithmetic", ops);
