/* Decides whether a fusion suits the values that it is given, and launches it. A failure here is
 * never reported: the ops meet it again when they run one by one, under their own names. */
#include "kernels/fusion.h"

#include "handles/variable.h"
#include "kernels/cuda/fused_arguments.h"
#include "kernels/cuda/kernel_cache.h"
#include "kernels/cuda/recipe.h"
#include "kernels/placement.h"

#include <assert.h>

enum { VALUES = TD_FUSED_INPUTS + TD_FUSED_STEPS };
static_assert((int)VALUES == (int)TD_FUSED_ARRAYS, "every step may be an output");

typedef struct attempt {
    const td_fusion *fusion;
    td_kernel *kernel;
    int updated; /* the input that is a variable, or -1 */

    /* By the recipe's numbering of operands. */
    td_shape shapes[VALUES];
    bool is_shape_arithmetic[VALUES];

    td_shape whole; /* the broadcast of them all, which the kernel goes through */
} attempt;

static bool read_inputs(attempt *run) {
    const td_recipe *recipe = &run->fusion->recipe;
    for (int i = 0; i < recipe->input_count; i++) {
        td_value *input = &run->kernel->inputs[i];
        if (td_value_is_empty(input) ||
            (i != run->updated && (td_value_dereference(input, true) != TD_OK ||
                                   input->dtype != recipe->input_dtypes[i]))) {
            return false;
        }
    }
    return true;
}

/* Applies the op's own shape rule, to values that have no elements. */
static bool find_shape(attempt *run, int index) {
    const td_recipe_step *step = &run->fusion->recipe.steps[index];
    const td_binding *binding = run->fusion->bindings[index];
    td_value inputs[TD_FUSED_OPERANDS], output = {step->dtype};
    bool is_shape_arithmetic = true;
    for (int i = 0; i < step->operand_count; i++) {
        inputs[i] = (td_value){binding->inputs[i].dtype, .shape = run->shapes[step->operands[i]]};
        is_shape_arithmetic &= run->is_shape_arithmetic[step->operands[i]];
    }
    td_kernel member = {.op = binding->signature->op,
                        .attrs = binding->attrs,
                        .inputs = inputs,
                        .outputs = &output,
                        .input_count = binding->input_count,
                        .output_count = 1};
    if (member.op->shape(&member) != TD_OK) {
        return false;
    }
    const td_shape *first = &run->shapes[step->operands[0]];
    const td_shape *shape = binding->signature->writes_variables ? first : &output.shape;
    run->shapes[TD_FUSED_INPUTS + index] = *shape;
    run->is_shape_arithmetic[TD_FUSED_INPUTS + index] =
        is_shape_arithmetic && td_dtype_in(step->dtype, TD_INTEGERS | TD_DTYPE_BIT(TD_BOOL));
    bool chooses_rows =
        step->rule.kind == TD_RULE_SELECT_ROWS && first->rank > 0 && first->rank < shape->rank;
    return !chooses_rows && !(is_shape_arithmetic && step->is_output);
}

static bool find_shapes(attempt *run) {
    const td_recipe *recipe = &run->fusion->recipe;
    run->whole.rank = 0;
    for (int i = 0; i < recipe->input_count; i++) {
        const td_value *input = &run->kernel->inputs[i];
        run->shapes[i] = input->shape;
        run->is_shape_arithmetic[i] = i != run->updated && td_is_small_on_host(input);
        if (td_shape_broadcast(&run->whole, &input->shape, &run->whole) != TD_OK) {
            return false;
        }
    }
    int64_t count = td_shape_check(&run->whole) == TD_OK ? td_shape_count(&run->whole) : 0;
    bool is_filled = false; /* if no output is so large, the kernel would do needless work */
    for (int i = 0; count > 0 && i < recipe->step_count; i++) {
        if (!find_shape(run, i)) {
            return false;
        }
        is_filled |= recipe->steps[i].is_output &&
                     td_shape_count(&run->shapes[TD_FUSED_INPUTS + i]) == count;
    }
    /* A variable that several threads read must not be written by one of them. */
    return is_filled && (run->updated < 0 || td_shape_count(&run->shapes[run->updated]) == count);
}

/* Scalars stay on the host, to be passed by value. */
static td_status place_inputs(const attempt *run, td_array *arrays) {
    td_kernel *kernel = run->kernel;
    for (int i = 0; i < run->fusion->recipe.input_count; i++) {
        td_value *input = &kernel->inputs[i];
        if (input->buffer->memory != &kernel->device->memory &&
            !(td_value_is_on_host(input) && td_value_count(input) == 1)) {
            TD_TRY(td_kernel_move(kernel, input, &kernel->device->memory));
            TD_TRY(td_kernel_charge(kernel, input->buffer));
        }
        arrays[i] = td_array_stored(input);
    }
    return TD_OK;
}

/* Taking an input's buffer shares it, so no second output can. */
static td_status allocate(const attempt *run, int step, td_value *output) {
    td_kernel *kernel = run->kernel;
    td_dtype dtype = run->fusion->recipe.steps[step].dtype;
    const td_shape *shape = &run->shapes[TD_FUSED_INPUTS + step];
    int64_t count = td_shape_count(&run->whole);
    for (int i = 0; td_shape_count(shape) == count && i < run->fusion->recipe.input_count; i++) {
        const td_value *input = &kernel->inputs[i];
        if (i != run->updated && input->dtype == dtype && td_value_count(input) == count &&
            input->buffer->memory == &kernel->device->memory &&
            td_buffer_is_exclusive(input->buffer)) {
            *output = td_value_share(input);
            output->shape = *shape;
            return TD_OK;
        }
    }
    TD_TRY(td_value_init(output, &kernel->device->memory, dtype, shape));
    return td_kernel_charge(kernel, output->buffer);
}

static td_status launch(const attempt *run, td_cuda_function *function) {
    const td_recipe *recipe = &run->fusion->recipe;
    td_gpu *gpu = td_gpu_of(run->kernel->device);
    td_array arrays[VALUES];
    TD_TRY(place_inputs(run, arrays));
    int count = recipe->input_count;
    td_value *output = run->kernel->outputs;
    for (int i = 0; i < recipe->step_count; i++) {
        if (run->fusion->bindings[i]->signature->writes_variables) {
            arrays[count++] = arrays[run->updated];
        } else if (recipe->steps[i].is_output) {
            TD_TRY(allocate(run, i, output));
            arrays[count++] = td_array_stored(output++);
        }
    }
    int pack = td_recipe_pack(recipe);
    td_fused_arguments arguments = {0};
    td_cuda_broadcast(&run->whole, arrays, count, pack, &arguments.axes, arguments.arrays);
    unsigned blocks = td_cuda_blocks(gpu, arguments.axes.count, (int64_t)TD_CUDA_BLOCK * pack);
    return td_cuda_launch(gpu, function, blocks, &arguments, sizeof arguments);
}

/* The variable's value takes its place among the inputs until it is checked in. */
static td_variable *check_out(const attempt *run, td_value *out_handle) {
    td_value *input = &run->kernel->inputs[run->updated];
    td_dtype dtype = run->fusion->recipe.input_dtypes[run->updated];
    td_variable *variable;
    td_value value;
    if (input->dtype != TD_RESOURCE || td_variable_from(input->resource, dtype, &variable) ||
        td_variable_check_out(variable, true, &value)) {
        return NULL;
    }
    *out_handle = td_value_take(input);
    *input = value;
    return variable;
}

/* The variable's old value may be an input too, if nothing else will read it: each thread reads its
 * own elements before it writes them. */
static bool is_ours_alone(const td_kernel *kernel, const td_buffer *buffer) {
    int references = 0;
    for (int i = 0; i < kernel->input_count; i++) {
        references += kernel->inputs[i].buffer == buffer;
    }
    return buffer->references == references && !buffer->is_frozen;
}

/* Whether the fusion suits; and with a function, whether it was then launched. */
static bool try_values(attempt *run, td_cuda_function *function) {
    if (run->updated < 0) {
        return function ? launch(run, function) == TD_OK : find_shapes(run);
    }
    td_value handle, *value = &run->kernel->inputs[run->updated];
    td_variable *variable = check_out(run, &handle);
    if (!variable) {
        return false;
    }
    bool is_done = !td_value_is_empty(value) &&
                   value->buffer->memory == &run->kernel->device->memory &&
                   is_ours_alone(run->kernel, value->buffer) && find_shapes(run) &&
                   (!function || launch(run, function) == TD_OK);
    td_variable_check_in(variable, value);
    td_value_deinit(value);
    *value = handle;
    return is_done;
}

static bool has_only_small_inputs(const td_kernel *kernel) {
    bool has_only = true;
    for (int i = 0; has_only && i < kernel->input_count; i++) {
        has_only = td_value_is_empty(&kernel->inputs[i]) || td_is_small_on_host(&kernel->inputs[i]);
    }
    return has_only;
}

td_status td_cuda_fuse(const td_fusion *fusion, td_kernel *kernel, double *budget,
                       bool *out_has_run) {
    *out_has_run = false;
    if (budget) {
        return has_only_small_inputs(kernel) ? TD_OK : TD_DEFERRED;
    }
    int last = fusion->recipe.step_count - 1;
    const td_binding *tail = fusion->bindings[last];
    attempt run; /* large, and set as it is needed */
    run.fusion = fusion;
    run.kernel = kernel;
    run.updated = tail->signature->writes_variables ? fusion->recipe.steps[last].operands[0] : -1;

    /* The variable is not held while a kernel compiles: other runs may want it. */
    td_gpu *gpu = td_gpu_of(kernel->device);
    td_cuda_function *function =
        read_inputs(&run) && try_values(&run, NULL) && td_gpu_enter(gpu) == TD_OK
            ? td_kernel_cache_acquire(gpu, &fusion->recipe)
            : NULL;
    if (!function) {
        return TD_OK;
    }
    *out_has_run = try_values(&run, function);
    td_kernel_cache_release(function);
    if (!*out_has_run) {
        td_values_deinit(kernel->outputs, kernel->output_count);
        return TD_OK;
    }
    if (run.updated >= 0 && tail->output_count > 0) {
        kernel->outputs[kernel->output_count - 1] = td_value_share(&kernel->inputs[run.updated]);
    }
    kernel->device->counters.fused_launches++;
    return TD_OK;
}
