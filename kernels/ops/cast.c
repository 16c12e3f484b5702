/* Changing a tensor's dtype. */
#include "kernels/cpu/map.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"

enum { TRUNCATE };

static td_status cast_shape(td_kernel *kernel) {
    td_dtype from = kernel->inputs[0].dtype, to = kernel->outputs[0].dtype;
    if (from == to) {
        td_kernel_forward(kernel, 0, &kernel->inputs[0], NULL);
        return TD_OK;
    }
    if (from == TD_STRING || to == TD_STRING) {
        return td_fail(TD_UNIMPLEMENTED, "cannot cast %s to %s", td_dtype_name(from),
                       td_dtype_name(to));
    }
    return td_shape_like_input(kernel);
}

static void cast_range(void *context, int64_t begin, int64_t end) {
    const td_kernel *kernel = context;
    const td_value *input = &kernel->inputs[0], *output = &kernel->outputs[0];
    const char *from = (const char *)td_value_data(input) + begin * td_dtype_size(input->dtype);
    char *to = (char *)td_value_data(output) + begin * td_dtype_size(output->dtype);
    if (kernel->attrs[TRUNCATE].flag) {
        td_convert_truncating(to, output->dtype, from, input->dtype, end - begin);
    } else {
        td_convert(to, output->dtype, from, input->dtype, end - begin);
    }
}

static td_status cast_run(td_kernel *kernel) {
    return td_kernel_for(kernel, td_value_count(&kernel->inputs[0]), TD_MAP_GRAIN, cast_range,
                         kernel);
}

static void cast_gradient(td_gradient *gradient) {
    td_dtype_set smooth = TD_FLOATS | TD_COMPLEXES;
    td_dtype from = td_gradient_dtype(gradient, gradient->inputs[0]);
    td_dtype to = td_gradient_dtype(gradient, gradient->outputs[0]);
    if (td_dtype_in(from, smooth) && td_dtype_in(to, smooth)) {
        gradient->results[0] = td_emit_cast(gradient, gradient->upstream[0], from);
    }
}

static const td_op ops[] = {
    {"Cast", "Converts between numeric dtypes and bool; a complex number gives its real part.",
     "x: SrcT", "y: DstT", "Truncate: bool = false, SrcT: any, DstT: any", .shape = cast_shape,
     .run = {cast_run}, .gradient = cast_gradient},
};

TD_OP_FAMILY(cast, "Casts", ops);
