#include "tests/cuda/conformance.h"

#include "handles/variable.h"
#include "kernels/cuda/launch.h"
#include "kernels/invoke.h"
#include "tests/cuda/guarded_gpu.h"

#include <stdio.h>
#include <stdlib.h>

static size_t comparisons;

/* One execution of an op. */
typedef struct trial {
    const td_binding *binding;
    td_device *device;
    bool is_expendable, has_host_scalars;

    td_status status;
    char message[TD_ERROR_SIZE];
    td_value *results; /* on the host: the outputs, then what each variable input holds */
} trial;

void conformance_setup(void) {
    gpus_setup();
    guard_gpu();
}

void conformance_teardown(void) {
    gpus_teardown();
}

size_t gpu_comparisons(void) {
    return comparisons;
}

int64_t grid_threads(void) {
    return (int64_t)td_cuda_blocks(td_gpu_of(gpu_device(0)), INT32_MAX, 1) * TD_CUDA_BLOCK;
}

td_value *any_sample(td_dtype dtype, td_shape shape) {
    if (td_dtype_in(dtype, TD_REALS | TD_DTYPE_BIT(TD_BOOL))) {
        return dtype == TD_BOOL
                   ? sample(dtype, shape, 0, 2)
                   : sample(dtype, shape, td_dtype_in(dtype, TD_UNSIGNED) ? 0 : -100, 100);
    }
    int64_t size = td_shape_count(&shape) * (int64_t)td_dtype_size(dtype);
    return tensor_from(dtype, shape, td_value_data(sample(TD_UINT8, SHAPE(size), 0, 256)));
}

static td_value copy_input(const trial *run, const td_argument *argument, const td_value *input) {
    td_value copy;
    if (input->dtype == TD_RESOURCE) {
        const td_value *contents = variable_contents(input);
        copy = td_value_share(input->is_ref ? ref_variable(contents) : resource_variable(contents));
        td_value held;
        assert_ok(td_variable_check_out((td_variable *)copy.resource, true, &held));
        assert_ok(td_value_move(&held, &run->device->memory, NULL));
        td_variable_check_in((td_variable *)copy.resource, &held);
        return copy;
    }
    bool is_host = argument->is_host || (run->has_host_scalars && td_value_count(input) == 1);
    assert_ok(td_value_init_copy(&copy, is_host ? run->device->host_memory : &run->device->memory,
                                 input));
    return copy;
}

static void bring_back(td_value *value) {
    assert_ok(td_value_dereference(value, true));
    assert_ok(td_value_is_empty(value) ? TD_OK : td_value_move_to_host(value, NULL, true));
}

static void execute(trial *run, op_inputs inputs) {
    int output_count = run->binding->output_count;
    td_value *copies = ops_values(inputs.count), *witnesses = ops_values(inputs.count);
    run->results = ops_values(output_count + inputs.count);
    for (size_t i = 0; i < inputs.count; i++) {
        copies[i] = copy_input(run, &run->binding->inputs[i], inputs.items[i]);
        if (!run->is_expendable || copies[i].dtype == TD_RESOURCE) {
            witnesses[i] = td_value_share(&copies[i]);
        }
    }
    _Atomic uint64_t counter = 0;
    td_kernel kernel = {.node = "node",
                        .device = run->device,
                        .inputs = copies,
                        .outputs = run->results,
                        .counter = &counter};
    run->status = td_invoke(&kernel, run->binding, NULL);
    snprintf(run->message, sizeof run->message, "%s", run->status ? td_error_message() : "");
    comparisons += run->status == TD_OK && kernel.device->backend == TD_BACKEND_CUDA;
    td_values_deinit(copies, inputs.count);
    for (int i = 0; i < output_count; i++) {
        bring_back(&run->results[i]);
    }
    for (size_t i = 0; i < inputs.count; i++) {
        bool is_variable = witnesses[i].dtype == TD_RESOURCE;
        witnesses[i].is_ref = is_variable;
        bring_back(&witnesses[i]);
        if (is_variable) {
            run->results[output_count + i] = td_value_take(&witnesses[i]);
        } else if (!td_value_is_empty(&witnesses[i])) {
            assert_same(&witnesses[i], inputs.items[i]);
        }
    }
    td_values_deinit(witnesses, inputs.count);
    check_guards();
}

static bool is_near(number actual, number expected, number tolerance) {
    return actual == expected || (isnan(actual) && isnan(expected)) ||
           (isfinite(expected) &&
            fabsl(actual - expected) <= tolerance * fmaxl(1, fabsl(expected)));
}

static void compare(const char *op, size_t result, const td_value *actual, const td_value *expected,
                    number ulps) {
    ck_assert_msg(actual->dtype == expected->dtype &&
                      td_shape_equal(&actual->shape, &expected->shape),
                  "%s: result %zu has shape %s on the GPU, but %s on the CPU", op, result,
                  td_shape_text(&actual->shape).text, td_shape_text(&expected->shape).text);
    if (memcmp(td_value_data(actual), td_value_data(expected), td_value_size(actual)) == 0) {
        return;
    }
    bool is_real = td_dtype_in(actual->dtype, TD_REALS);
    size_t size = td_dtype_size(actual->dtype);
    for (int64_t i = 0; i < td_value_count(actual); i++) {
        bool is_same = memcmp((char *)td_value_data(actual) + i * size,
                              (char *)td_value_data(expected) + i * size, size) == 0;
        if (!is_same && !(is_real && is_near(number_at(actual, i), number_at(expected, i),
                                             ulps * epsilon_of(actual->dtype)))) {
            ck_abort_msg(
                "%s: element %lld of result %zu, %s %s, is %Lg on the GPU, but %Lg on the CPU", op,
                (long long)i, result, td_dtype_name(actual->dtype),
                td_shape_text(&actual->shape).text, number_at(actual, i), number_at(expected, i));
        }
    }
}

static void check_trial(const char *op, trial run, const trial *expected, op_inputs inputs,
                        number ulps) {
    execute(&run, inputs);
    ck_assert_msg(run.status == expected->status && strcmp(run.message, expected->message) == 0,
                  "%s: the GPU says %s \"%s\", but the CPU %s \"%s\"", op,
                  td_status_name(run.status), run.message, td_status_name(expected->status),
                  expected->message);
    size_t count = run.binding->output_count + inputs.count;
    for (size_t i = 0; i < count; i++) {
        ck_assert(td_value_is_empty(&run.results[i]) == td_value_is_empty(&expected->results[i]));
        if (!td_value_is_empty(&run.results[i])) {
            compare(op, i, &run.results[i], &expected->results[i], ulps);
        }
    }
    td_values_deinit(run.results, count);
}

static bool has_scalar(const td_binding *binding, op_inputs inputs) {
    for (size_t i = 0; i < inputs.count; i++) {
        if (!binding->inputs[i].is_host && inputs.items[i]->dtype != TD_RESOURCE &&
            td_value_count(inputs.items[i]) == 1) {
            return true;
        }
    }
    return false;
}

static void check_op(const char *op, op_inputs inputs, td_attrs attrs, number ulps, bool succeeds) {
    td_binding binding;
    assert_ok(bind_op(op, inputs, attrs, &binding));
    trial cpu = {&binding, ops_device()};
    execute(&cpu, inputs);
    ck_assert_msg((cpu.status == TD_OK) == succeeds, "%s on the CPU: %s %s", op,
                  td_status_name(cpu.status), cpu.message);
    unsigned flags = binding.signature->op->flags;
    check_trial(op, (trial){&binding, gpu_device(0)}, &cpu, inputs, ulps);
    if (flags & TD_OP_IN_PLACE) {
        check_trial(op, (trial){&binding, gpu_device(0), .is_expendable = true}, &cpu, inputs,
                    ulps);
    }
    if ((flags & TD_OP_TAKES_HOST_SCALARS) && has_scalar(&binding, inputs)) {
        check_trial(op, (trial){&binding, gpu_device(0), .has_host_scalars = true}, &cpu, inputs,
                    ulps);
    }
    td_values_deinit(cpu.results, binding.output_count + inputs.count);
}

void conform(const char *op, op_inputs inputs, td_attrs attrs, number ulps) {
    check_op(op, inputs, attrs, ulps, true);
}

void conform_failure(const char *op, op_inputs inputs, td_attrs attrs) {
    check_op(op, inputs, attrs, 0, false);
}
