/* Writes to a variable on the CPU that are put off: see td_arrears.
 *
 * A shallow product spends as long on loading and storing the variable as on arithmetic. Several of
 * them are one deep product of their stacked factors, which touches the variable once; and not at
 * all, if it had been cleared and an optimizer takes the factors. */
#include "handles/variable.h"
#include "kernels/cpu/gemm.h"
#include "kernels/ops/array.h"
#include "kernels/ops/factors.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"
#include "kernels/primitives/map.h"

#include <assert.h>
#include <string.h>

enum {
    /* Anything smaller stays in the cache, and writing it costs less than moving a reader's run to
     * another thread. */
    MIN_BYTES = 128 << 10,
    /* A product this deep hardly notices the variable. */
    MAX_DEPTH = 128,
    /* The factors take at most this part of the variable's own size. */
    SIZE_DIVISOR = 4,
    BYTES_PER_NANOSECOND = 8, /* of copying or clearing, in warm pages */
};

/* A variable that is checked out. */
typedef struct opened {
    td_variable *variable;
    td_value value;
    td_arrears arrears;
} opened;

static td_status find_variable(const td_kernel *kernel, td_dtype dtype,
                               td_variable **out_variable) {
    if (kernel->inputs[0].dtype != TD_RESOURCE) {
        return td_invalid("input 0 must be a variable, but a value was fed in its place");
    }
    return td_variable_from(kernel->inputs[0].resource, dtype, out_variable);
}

/* `change` must leave the variable standing for the same value if it fails. */
static td_status write_with(td_kernel *kernel, td_dtype dtype,
                            td_status (*change)(td_kernel *kernel, opened *target)) {
    opened target;
    TD_TRY(find_variable(kernel, dtype, &target.variable));
    TD_TRY(td_variable_check_out_unsettled(target.variable, kernel->scope->may_block, &target.value,
                                           &target.arrears));
    td_status status = change(kernel, &target);
    td_variable_check_in_unsettled(target.variable, &target.value, &target.arrears);
    return status;
}

static td_status forward_ref(td_kernel *kernel) {
    if (kernel->output_count > 0) {
        kernel->outputs[0] = td_value_share(&kernel->inputs[0]);
    }
    return TD_OK;
}

static bool is_writable(const td_kernel *kernel, const td_value *value) {
    return !td_value_is_empty(value) && value->buffer->memory == &kernel->device->memory &&
           td_buffer_is_exclusive(value->buffer);
}

static void settle(const td_arrears *arrears, const td_value *value) {
    /* With no depth, a product of any shape clears its result. */
    td_product product = {value->dtype,
                          1,
                          0,
                          td_value_count(value),
                          .c = td_value_data(value),
                          .transpose_a = true,
                          .accumulate = !arrears->is_cleared};
    if (arrears->depth > 0) {
        product.rows = value->shape.dims[0];
        product.depth = arrears->depth;
        product.columns = value->shape.dims[1];
        product.a = arrears->factors[0]->data;
        product.b = arrears->factors[1]->data;
    }
    td_status status = td_gemm(arrears->context, NULL, &product);
    assert(status == TD_OK); /* nothing can cancel it */
    (void)status;
}

static void owe(const td_kernel *kernel, td_arrears *arrears) {
    arrears->settle = settle;
    arrears->context = kernel->device->pool;
}

/* ---- Clearing ---- */

enum { VALIDATE_SHAPE, CLEARED_DTYPE };

static td_status read_dims(const td_kernel *kernel, int input, td_shape *out_shape) {
    TD_TRY(td_array_read_sizes(kernel, input, "dims", out_shape));
    return td_shape_check(out_shape);
}

static td_status check_dims(td_kernel *kernel) {
    TD_TRY(read_dims(kernel, 0, &(td_shape){0}));
    return td_shape_identity(kernel);
}

static td_status clear(td_kernel *kernel, opened *target) {
    td_value *value = &target->value;
    td_shape shape;
    TD_TRY(read_dims(kernel, 1, &shape));
    if (kernel->attrs[VALIDATE_SHAPE].flag && !td_shape_matches(&shape, &value->shape)) {
        return td_invalid("Assign requires shapes of both tensors to match: the variable is %s, "
                          "the value %s",
                          td_shape_text(&value->shape).text, td_shape_text(&shape).text);
    }
    size_t size = td_shape_count(&shape) * td_dtype_size(target->variable->dtype);
    /* A new buffer costs at least as much as clearing it would, since its pages are made at once.
     */
    bool needs_buffer = !is_writable(kernel, value) || !td_shape_equal(&shape, &value->shape);
    bool is_free = size >= MIN_BYTES && !needs_buffer;
    TD_TRY(td_state_afford(kernel, is_free ? 0 : (double)size / BYTES_PER_NANOSECOND));
    if (needs_buffer) {
        td_value fresh;
        TD_TRY(td_value_init(&fresh, &kernel->device->memory, target->variable->dtype, &shape));
        td_value_deinit(value);
        *value = fresh;
    }
    td_arrears_deinit(&target->arrears);
    if (size < MIN_BYTES) {
        memset(td_value_data(value), 0, size);
        return TD_OK;
    }
    target->arrears.is_cleared = true;
    owe(kernel, &target->arrears);
    return TD_OK;
}

static td_status clear_run(td_kernel *kernel) {
    return write_with(kernel, kernel->attrs[CLEARED_DTYPE].dtype, clear);
}

/* ---- Adding a product ---- */

/* The depth that there is room for. Floats of 16 bits would be rounded at other times. */
static int64_t capacity_for(const td_value *value) {
    if (td_value_size(value) < MIN_BYTES || td_compute_dtype(value->dtype) != value->dtype) {
        return 0;
    }
    int64_t depth =
        td_value_count(value) / SIZE_DIVISOR / (value->shape.dims[0] + value->shape.dims[1]);
    return depth < MAX_DEPTH ? depth : MAX_DEPTH;
}

/* False if memory is short. */
static bool make_room(const td_value *value, td_arrears *arrears, int64_t capacity) {
    for (int i = 0; i < 2; i++) {
        size_t size = capacity * value->shape.dims[i] * td_dtype_size(value->dtype);
        if (!arrears->factors[i] &&
            td_buffer_allocate(value->buffer->memory, size, &arrears->factors[i]) != TD_OK) {
            td_buffer_release(arrears->factors[0]);
            arrears->factors[0] = NULL;
            return false;
        }
    }
    return true;
}

/* False if the product is not worth putting off, or cannot be. Weights' gradients have this form.
 */
static bool put_off(const td_kernel *kernel, td_factors factors, opened *target) {
    td_arrears *arrears = &target->arrears;
    if (td_factors_are_multiplied(factors) || !factors.transpose_a || factors.transpose_b) {
        return false;
    }
    int64_t depth = factors.a->shape.dims[0], capacity = capacity_for(&target->value);
    if (depth == 0 || 2 * depth > capacity) {
        return false;
    }
    if (arrears->depth + depth > capacity) {
        td_arrears_settle(arrears, &target->value);
    }
    if (!make_room(&target->value, arrears, capacity)) {
        return false;
    }
    for (int i = 0; i < 2; i++) {
        const td_value *factor = i == 0 ? factors.a : factors.b;
        size_t size = td_value_size(factor);
        memcpy((char *)arrears->factors[i]->data + size / depth * arrears->depth,
               td_value_data(factor), size);
    }
    arrears->depth += depth;
    owe(kernel, arrears);
    return true;
}

static td_status add_now(td_kernel *kernel, td_factors factors, opened *target) {
    td_array total = td_array_computed(&target->value);
    if (td_factors_are_multiplied(factors)) {
        td_arrears_settle(&target->arrears, &target->value);
        td_mapping add = {TD_FORMULA_add, 2, {total, td_array_computed(factors.b)}, total};
        return td_mapping_run(&add, kernel);
    }
    if (target->arrears.depth > 0) {
        td_arrears_settle(&target->arrears, &target->value);
    }
    td_product product = td_factors_product(factors, total.data);
    product.accumulate = !target->arrears.is_cleared;
    td_arrears_deinit(&target->arrears);
    return td_multiply(kernel, &product);
}

static td_status add(td_kernel *kernel, opened *target) {
    td_factors factors = td_factors_at(kernel, 1);
    td_value *value = &target->value;
    if (td_value_is_empty(value)) {
        td_status status = td_variable_uninitialised(target->variable);
        bool is_missing = !kernel->inputs[0].is_ref && !target->variable->resource.is_deleted;
        return is_missing ? TD_NOT_FOUND : status;
    }
    td_shape shape;
    TD_TRY(td_factors_shape(factors, &shape));
    if (!td_shape_equal(&value->shape, &shape)) {
        return td_invalid("cannot add a product of shape %s to a variable of shape %s",
                          td_shape_text(&shape).text, td_shape_text(&value->shape).text);
    }
    /* The op's cost counts neither settling nor copying. */
    bool is_far = !td_value_is_on_host(value) || td_value_size(value) >= MIN_BYTES;
    if (is_far && !kernel->scope->may_block) {
        return TD_DEFERRED;
    }
    if (!is_writable(kernel, value)) {
        td_arrears_settle(&target->arrears, value); /* they may be another CPU device's */
        TD_TRY(td_value_replace_with_copy(value, &kernel->device->memory));
    }
    return put_off(kernel, factors, target) ? TD_OK : add_now(kernel, factors, target);
}

static td_status add_shape(td_kernel *kernel) {
    td_shape shape;
    TD_TRY(td_factors_shape(td_factors_at(kernel, 1), &shape));
    return forward_ref(kernel);
}

static td_status add_run(td_kernel *kernel) {
    return write_with(kernel, kernel->inputs[1].dtype, add);
}

static double add_cost(const td_kernel *kernel) {
    return td_factors_cost(td_factors_at(kernel, 1));
}

/* ---- Reading ---- */

static td_status read_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = kernel->outputs[1].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status read_run(td_kernel *kernel) {
    td_value *outputs = kernel->outputs;
    if (kernel->inputs[0].dtype == outputs[1].dtype) { /* a value in place of a ref */
        td_kernel_forward(kernel, 1, &kernel->inputs[0], NULL);
    } else {
        td_variable *variable;
        TD_TRY(find_variable(kernel, outputs[0].dtype, &variable));
        if (td_variable_share_factors(variable, outputs)) {
            return TD_OK;
        }
        TD_TRY(td_variable_read(variable, kernel->scope->may_block, &outputs[1]));
    }
    TD_TRY(td_kernel_allocate(kernel, 0, &(td_shape){0}));
    memset(td_value_data(&outputs[0]), 0, td_value_size(&outputs[0]));
    return TD_OK;
}

#define CLEAR                                                                                      \
    .attrs = "validate_shape: bool = false, T: real, index_type: index",                           \
    .flags = TD_OP_WRITES_UNOPENED, .shape = forward_ref, .run = {clear_run},                      \
    .cost = td_cost_constant
#define ADD                                                                                        \
    .attrs = TD_FACTORS_ATTRS "T: real", .flags = TD_OP_WRITES_UNOPENED, .shape = add_shape,       \
    .run = {add_run}, .cost = add_cost
#define READ                                                                                       \
    .outputs = "a: T, b: T", .attrs = "T: real", .flags = TD_OP_READS_UNOPENED,                    \
    .shape = read_shape, .run = {read_run}, .cost = td_cost_constant

static const td_op ops[] = {
    {"_CheckDims", "Hands on the dimensions of a Fill, if they are those of a tensor.",
     "dims: host index_type", "output: host index_type", "index_type: index", .shape = check_dims},
    {"_Clear", "Assigns zeros to a ref variable.", "ref: ref T, dims: host index_type",
     "output_ref: ref T", CLEAR},
    {"_ResourceClear", "_Clear for a resource variable.",
     "resource: resource T, dims: host index_type", CLEAR},
    {"_AddFactors", "Adds a product to a ref variable.", "ref: ref T, a: T, b: T",
     "output_ref: ref T", ADD},
    {"_ResourceAddFactors", "_AddFactors for a resource variable.",
     "resource: resource T, a: T, b: T", ADD},
    {"_ReadFactors", "A ref variable's value, as factors of which the first is transposed.",
     "ref: ref T", READ},
    {"_ResourceReadFactors", "_ReadFactors for a resource variable.", "resource: resource T", READ},
};

TD_OP_FAMILY(arrears, "Writes that are put off", ops);
