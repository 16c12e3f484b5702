#include "tests/fuzz/local_ops.h"

#include "handles/line.h"
#include "handles/scope.h"
#include "kernels/invoke.h"
#include "proto/base/grow.h"
#include "tests/support/sandbox.h"

#include <stdio.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MOST_SAMPLE_ELEMENTS = 2048 };

static td_quota no_limit = {SIZE_MAX};
static td_memory unlimited;
static td_scratch scratch;
static td_value **kept;
static size_t kept_count, kept_capacity;

void local_setup(void) {
    fuzz_require_ok(sandbox_open(LOCAL_MEMORY_LIMIT));
    const td_memory *host = local_device()->host_memory;
    unlimited = (td_memory){host->interface, host->state, host->device, &no_limit};
}

td_device *local_device(void) {
    return &sandbox_runtime()->devices.all[0];
}

td_memory *local_unlimited_memory(void) {
    return &unlimited;
}

static void ignore_wakeup(void *context) {
    (void)context;
}

td_wakeup local_wakeup(void) {
    return (td_wakeup){ignore_wakeup};
}

void local_forget_values(void) {
    while (kept_count > 0) {
        td_value_deinit(kept[--kept_count]);
    }
    td_scratch_deinit(&scratch);
    const td_quota *quota = local_device()->memory.quota;
    fuzz_require(quota->used == 0 && quota->records == 0 && no_limit.used == 0);
}

/* ---- Values and attributes ---- */

static void *array_of(size_t count, size_t size) {
    void *items = td_scratch_array(&scratch, count + 1, size);
    fuzz_require(items);
    return items;
}

td_value *local_keep(td_value value) {
    fuzz_require_ok(td_grow(&kept, &kept_capacity, kept_count + 1));
    kept[kept_count] = memcpy(array_of(1, sizeof value), &value, sizeof value);
    return kept[kept_count++];
}

td_value *local_tensor(td_dtype dtype, td_shape shape, const void *elements) {
    td_value value;
    fuzz_require_ok(td_value_init_from(&value, &unlimited, dtype, &shape, elements));
    return local_keep(value);
}

td_value *local_sample(td_dtype dtype, td_shape shape, int first) {
    static const char letters[] = "abcdefg";
    if (td_shape_check(&shape) != TD_OK || td_shape_count(&shape) > MOST_SAMPLE_ELEMENTS) {
        return NULL;
    }
    size_t count = (size_t)td_shape_count(&shape), size = td_dtype_size(dtype);
    uint8_t *elements = array_of(count, size);
    for (size_t i = 0; i < count; i++) {
        size_t number = (size_t)first + i;
        if (dtype == TD_STRING) {
            ((td_string *)elements)[i] = (td_string){letters, number % sizeof letters};
        } else {
            number = dtype == TD_BOOL ? number % 2 : number;
            memcpy(elements + i * size, &number, size < sizeof number ? size : sizeof number);
        }
    }
    return local_tensor(dtype, shape, elements);
}

td_value *local_text(const char *text) {
    return local_tensor(TD_STRING, SCALAR, &(td_string){text, strlen(text)});
}

td_attr local_dtypes(const td_component *components, int count) {
    td_attr *items = array_of(count, sizeof *items);
    for (int i = 0; i < count; i++) {
        items[i] = (td_attr)TD_TYPE_ATTR(components[i].dtype);
    }
    return (td_attr){TD_ATTR_TYPE, .is_list = true, .list = {items, count}};
}

td_attr local_shapes(const td_component *components, int count) {
    td_attr *items = array_of(count, sizeof *items);
    for (int i = 0; i < count; i++) {
        items[i] = (td_attr)TD_SHAPE_ATTR(&components[i].shape);
    }
    return (td_attr){TD_ATTR_SHAPE, .is_list = true, .list = {items, count}};
}

uint64_t local_hash(const td_value *value) {
    uint64_t hash =
        XXH3_64bits_withSeed(value->shape.dims, value->shape.rank * sizeof(int64_t), value->dtype);
    if (value->dtype != TD_STRING) {
        return XXH3_64bits_withSeed(td_value_data(value), td_value_size(value), hash);
    }
    const td_string *strings = td_value_data(value);
    for (int64_t i = 0; i < td_value_count(value); i++) {
        hash = XXH3_64bits_withSeed(strings[i].data, strings[i].size, hash);
    }
    return hash;
}

/* ---- Running ---- */

static td_status bind_op(const char *op, local_values inputs, td_attrs attrs,
                         td_binding *out_binding) {
    const td_signature *signature = td_registry_find(&sandbox_runtime()->registry, op);
    fuzz_require(signature);
    td_argument *sources = array_of(inputs.count, sizeof *sources);
    for (size_t i = 0; i < inputs.count; i++) {
        td_dtype dtype = inputs.items[i]->dtype;
        sources[i].dtype = dtype == TD_RESOURCE ? TD_NO_DTYPE : dtype;
    }
    return td_bind(signature, attrs, sources, inputs.count, &scratch, out_binding);
}

static td_status invoke(td_store *store, const td_binding *binding, td_value *inputs,
                        td_value *outputs) {
    td_scope scope = {store, .may_block = true};
    td_waiter waiter = {local_wakeup()};
    td_resource *resource = NULL;
    td_kernel kernel = {.node = "node",
                        .device = local_device(),
                        .inputs = inputs,
                        .outputs = outputs,
                        .scope = &scope,
                        .resource = &resource,
                        .waiter = &waiter};
    td_status status = td_invoke(&kernel, binding, NULL);
    td_waiter_reset(&waiter);
    td_resource_release(resource);
    return status;
}

td_status local_run(td_store *store, const char *op, local_values inputs, td_attrs attrs,
                    local_values *out_outputs) {
    td_binding binding;
    fuzz_require_ok(bind_op(op, inputs, attrs, &binding));
    td_value *shares = array_of(inputs.count, sizeof *shares);
    for (size_t i = 0; i < inputs.count; i++) {
        shares[i] = td_value_share(inputs.items[i]);
        shares[i].is_ref = binding.inputs[i].is_ref;
    }
    td_value *outputs = array_of(binding.output_count, sizeof *outputs);
    td_status status = invoke(store, &binding, shares, outputs);
    td_values_deinit(shares, inputs.count);
    TD_TRY(status);
    td_value **items = array_of(binding.output_count, sizeof(td_value *));
    for (int i = 0; i < binding.output_count; i++) {
        items[i] = local_keep(outputs[i]);
    }
    if (out_outputs) {
        *out_outputs = (local_values){items, binding.output_count};
    }
    return TD_OK;
}

td_string take_part(td_string *rest) {
    const char *mark = memmem(rest->data, rest->size, PART_MARK, strlen(PART_MARK));
    td_string part = {rest->data, mark ? (size_t)(mark - rest->data) : rest->size};
    size_t taken = part.size + (mark ? strlen(PART_MARK) : 0);
    *rest = (td_string){rest->data + taken, rest->size - taken};
    return part;
}

td_path path_in_folder(const char *name) {
    td_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", fuzz_folder(), name);
    return path;
}
