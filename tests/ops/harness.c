#include "tests/ops/harness.h"

#include "handles/variable.h"
#include "kernels/invoke.h"
#include "kernels/registry.h"

#include <stdlib.h>

enum { GUARD_SIZE = 64, GUARD = 0x5a, POISON = 0xfe, THREADS = 3 };

static td_registry registry;
static td_quota quota;
static td_device device;
static td_scratch kept; /* everything that lasts until teardown */
static _Atomic uint64_t counter;

typedef struct kept_values {
    struct kept_values *next;
    size_t count;
    td_value values[];
} kept_values;
static kept_values *all_values;

static td_status guarded_allocate(td_memory *memory, size_t size, bool shareable,
                                  td_buffer **out_buffer) {
    (void)memory;
    (void)shareable;
    td_buffer *buffer = malloc(sizeof *buffer);
    char *block = malloc(GUARD_SIZE + size + GUARD_SIZE);
    if (!buffer || !block) {
        abort();
    }
    memset(block, GUARD, GUARD_SIZE);
    memset(block + GUARD_SIZE, POISON, size);
    memset(block + GUARD_SIZE + size, GUARD, GUARD_SIZE);
    *buffer = (td_buffer){.data = block + GUARD_SIZE, .block = block};
    *out_buffer = buffer;
    return TD_OK;
}

static void guarded_free(td_buffer *buffer) {
    const char *before = buffer->block, *after = before + GUARD_SIZE + buffer->size;
    for (int i = 0; i < GUARD_SIZE; i++) {
        if (before[i] != GUARD || after[i] != GUARD) {
            ck_abort_msg("an op wrote outside a buffer of %zu bytes", buffer->size);
        }
    }
    free(buffer->block);
    free(buffer);
}

static td_status guarded_copy(td_buffer *to, const td_buffer *from, const td_cancel *cancel) {
    (void)cancel;
    memcpy(to->data, from->data, to->size);
    return TD_OK;
}

void ops_setup(void) {
    static const td_memory_interface interface = {guarded_allocate, guarded_free, guarded_copy};
    quota.limit = (size_t)4 << 30;
    quota.flag = "--memory-limit";
    device = (td_device){.memory = {&interface, .device = "test", .quota = &quota}};
    device.host_memory = &device.memory;
    counter = 0;
    assert_ok(td_pool_create(THREADS, &device.pool));
    assert_ok(td_registry_init(&registry));
}

void ops_forget_values(void) {
    for (; all_values; all_values = all_values->next) {
        td_values_deinit(all_values->values, all_values->count);
    }
    td_scratch_deinit(&kept);
}

void ops_teardown(void) {
    ops_forget_values();
    td_registry_deinit(&registry);
    td_pool_destroy(device.pool);
    ck_assert_msg(quota.used == 0, "%zu bytes of buffers leaked", (size_t)quota.used);
}

td_device *ops_device(void) {
    return &device;
}

const td_registry *ops_registry(void) {
    return &registry;
}

td_value *ops_values(size_t count) {
    kept_values *record = td_scratch_array(&kept, 1, sizeof *record + count * sizeof(td_value));
    if (!record) {
        abort();
    }
    record->next = all_values;
    record->count = count;
    all_values = record;
    return record->values;
}

td_value *tensor_from(td_dtype dtype, td_shape shape, const void *elements) {
    td_value *value = ops_values(1);
    assert_ok(td_value_init_from(value, &device.memory, dtype, &shape, elements));
    return value;
}

static td_value *make_variable(const td_value *initial, bool is_ref) {
    td_value *input = ops_values(1), contents;
    *input = (td_value){TD_RESOURCE, is_ref};
    assert_ok(td_variable_create("variable", initial->dtype, &initial->shape, &input->resource));
    assert_ok(td_value_init_copy(&contents, &device.memory, initial));
    td_variable_check_in((td_variable *)input->resource, &contents);
    return input;
}

td_value *ref_variable(const td_value *initial) {
    return make_variable(initial, true);
}

td_value *resource_variable(const td_value *initial) {
    return make_variable(initial, false);
}

td_value *variable_contents(const td_value *variable) {
    td_value *contents = ops_values(1);
    assert_ok(td_variable_read((td_variable *)variable->resource, true, contents));
    return contents;
}

td_status bind_op(const char *op, op_inputs inputs, td_attrs attrs, td_binding *out_binding) {
    const td_signature *signature = td_registry_find(&registry, op);
    td_argument *sources = td_scratch_array(&kept, inputs.count, sizeof *sources);
    ck_assert_msg(signature && sources, "there is no op %s", op);
    for (size_t i = 0; i < inputs.count; i++) {
        const td_value *input = inputs.items[i];
        sources[i].dtype = input->dtype;
        if (input->dtype == TD_RESOURCE) {
            sources[i] = (td_argument){((td_variable *)input->resource)->dtype,
                                       .is_ref = input->is_ref, .is_resource = !input->is_ref};
        }
    }
    return td_bind(signature, attrs, sources, inputs.count, &kept, out_binding);
}

/* Runs it on the inputs' own buffers, so that a test can tell a view from a copy; or, if
 * `expendable`, on copies that it may overwrite. */
static td_status invoke(const td_binding *binding, op_inputs inputs, const td_cancel *cancel,
                        bool expendable, td_value *outputs) {
    td_value *copies = ops_values(inputs.count), *witnesses = ops_values(inputs.count);
    for (size_t i = 0; i < inputs.count; i++) {
        if (inputs.items[i]->dtype == TD_RESOURCE) {
            copies[i] = td_value_share(inputs.items[i]);
            continue;
        }
        assert_ok(td_value_init_copy(&witnesses[i], &device.memory, inputs.items[i]));
        copies[i] = expendable ? td_value_take(&witnesses[i]) : td_value_share(inputs.items[i]);
    }
    td_kernel kernel = {.node = "node",
                        .device = &device,
                        .inputs = copies,
                        .outputs = outputs,
                        .cancel = cancel,
                        .counter = &counter};
    td_status status = td_invoke(&kernel, binding, NULL);
    for (size_t i = 0; i < inputs.count; i++) {
        if (!td_value_is_empty(&witnesses[i])) {
            assert_same(&witnesses[i], inputs.items[i]);
        }
    }
    td_values_deinit(copies, inputs.count);
    td_values_deinit(witnesses, inputs.count);
    return status;
}

td_status run_op_until(const char *op, op_inputs inputs, td_attrs attrs, const td_cancel *cancel,
                       td_value **out_outputs) {
    td_binding binding;
    TD_TRY(bind_op(op, inputs, attrs, &binding));
    td_value *outputs = ops_values(binding.output_count);
    TD_TRY(invoke(&binding, inputs, cancel, false, outputs));
    if (binding.signature->op->flags & TD_OP_IN_PLACE) {
        td_value *in_place = ops_values(binding.output_count);
        assert_ok(invoke(&binding, inputs, NULL, true, in_place));
        for (int i = 0; i < binding.output_count; i++) {
            assert_same(&in_place[i], &outputs[i]);
        }
        td_values_deinit(in_place, binding.output_count);
    }
    if (out_outputs) {
        *out_outputs = outputs;
    }
    return TD_OK;
}

td_status run_op(const char *op, op_inputs inputs, td_attrs attrs, td_value **out_outputs) {
    return run_op_until(op, inputs, attrs, NULL, out_outputs);
}

td_value *op_result(const char *op, op_inputs inputs, td_attrs attrs) {
    td_value *outputs = NULL;
    td_status status = run_op(op, inputs, attrs, &outputs);
    ck_assert_msg(status == TD_OK, "%s: %s", op, td_error_message());
    return outputs;
}

static bool same_element(const td_value *a, const td_value *b, int64_t index) {
    if (a->dtype == TD_STRING) {
        td_string x = ((const td_string *)td_value_data(a))[index];
        td_string y = ((const td_string *)td_value_data(b))[index];
        return x.size == y.size && (x.size == 0 || memcmp(x.data, y.data, x.size) == 0);
    }
    size_t size = td_dtype_size(a->dtype);
    return memcmp((const char *)td_value_data(a) + index * size,
                  (const char *)td_value_data(b) + index * size, size) == 0;
}

void assert_same(const td_value *actual, const td_value *expected) {
    ck_assert_msg(actual->dtype == expected->dtype &&
                      td_shape_equal(&actual->shape, &expected->shape),
                  "got %s %s, expected %s %s", td_dtype_name(actual->dtype),
                  td_shape_text(&actual->shape).text, td_dtype_name(expected->dtype),
                  td_shape_text(&expected->shape).text);
    if (actual->dtype != TD_STRING &&
        memcmp(td_value_data(actual), td_value_data(expected), td_value_size(actual)) == 0) {
        return;
    }
    for (int64_t i = 0, count = td_value_count(actual); i < count; i++) {
        if (!same_element(actual, expected, i)) {
            ck_abort_msg("element %lld of %s %s differs", (long long)i,
                         td_dtype_name(actual->dtype), td_shape_text(&actual->shape).text);
        }
    }
}
