/* Optionals: some tensors, or none. A branch passes its intermediate values to its gradient so. */
#include "kernels/ops/optional.h"

#include "kernels/containers/tensors.h"
#include "kernels/containers/variant.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <inttypes.h>

td_status td_optional_output(td_kernel *kernel, const td_value *components, int count) {
    TD_TRY(td_container_create(kernel, &td_optional_type, sizeof(td_container), kernel->outputs));
    td_container *optional = td_container_of(&kernel->outputs[0]);
    TD_TRY(td_container_widen(optional, 0, count));
    for (int index = 0; index < count; index++) {
        TD_TRY(td_variant_check_item(&components[index]));
        td_value shared = td_value_share(&components[index]);
        td_container_put(optional, index, &shared);
    }
    return TD_OK;
}

static td_status make_run(td_kernel *kernel) {
    return td_optional_output(kernel, kernel->inputs, kernel->input_count);
}

static td_status has_value_run(td_kernel *kernel) {
    const td_container *optional;
    TD_TRY(td_state_from(kernel, &td_optional_type, &optional));
    *(uint8_t *)td_value_data(&kernel->outputs[0]) = optional->count > 0;
    return TD_OK;
}

static td_status get_value_run(td_kernel *kernel) {
    const td_container *optional;
    TD_TRY(td_state_from(kernel, &td_optional_type, &optional));
    if (optional->count == 0) {
        return td_invalid("the optional does not have a value");
    }
    const td_attr *shapes = &kernel->attrs[0];
    if (optional->count != kernel->output_count || (size_t)optional->count != shapes->list.count) {
        return td_invalid("the optional has %" PRId64 " components, not %d dtypes and %zu shapes",
                          optional->count, kernel->output_count, shapes->list.count);
    }
    for (int index = 0; index < kernel->output_count; index++) {
        const td_value *item = td_container_get(optional, index);
        const td_shape *pattern = shapes->list.items[index].shape;
        td_dtype dtype = kernel->outputs[index].dtype;
        if (item->dtype != dtype || !td_shape_matches(&item->shape, pattern)) {
            return td_invalid("component %d is %s %s, not %s %s", index, td_dtype_name(item->dtype),
                              td_shape_text(&item->shape).text, td_dtype_name(dtype),
                              td_shape_text(pattern).text);
        }
        TD_TRY(td_item_output(kernel, index, item, pattern));
    }
    return TD_OK;
}

static td_status fake_run(td_kernel *kernel) {
    td_shape shape = *kernel->attrs[0].shape;
    shape.rank = shape.rank == TD_UNKNOWN_SIZE ? 0 : shape.rank;
    for (int axis = 0; axis < shape.rank; axis++) {
        shape.dims[axis] = shape.dims[axis] == TD_UNKNOWN_SIZE ? 0 : shape.dims[axis];
    }
    return td_item_output(kernel, 0, &(td_value){TD_NO_DTYPE}, &shape);
}

/* Those that make a resource from constants are stateful, so as not to be folded. */
static const td_op ops[] = {
    {"OptionalFromValue", "An optional that holds some tensors.", "components: Toutput_types",
     "optional: resource", "Toutput_types: list of type", TD_OP_STATEFUL | TD_OP_KEEPS_INPUTS,
     TD_CONTAINER_KERNEL(make_run)},
    {"OptionalNone", "An optional that has no value.", NULL, "optional: resource", NULL,
     TD_OP_STATEFUL, TD_CONTAINER_KERNEL(make_run)},
    {"OptionalHasValue", "Whether an optional has a value.", "optional: resource",
     "has_value: host bool", .run = {has_value_run}},
    {"OptionalGetValue", "The tensors of an optional, which must have a value.",
     "optional: resource", "components: output_types",
     "output_shapes: list of shape, output_types: list of type",
     TD_CONTAINER_DEVICE_KERNEL(get_value_run)},
    {"FakeParam", "Zeros that stand for a value that only another branch computes.", NULL,
     "output: dtype", "shape: shape, dtype: type", TD_OP_STATEFUL, TD_CONTAINER_KERNEL(fake_run)},
};

TD_OP_FAMILY(optional, "Optionals", ops);
