/* Changing a tensor's dtype. */
#include "kernels/fusion.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/map.h"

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

static td_status cast_run(td_kernel *kernel) {
    td_mapping map = {
        .kind = kernel->attrs[TRUNCATE].flag ? TD_MAP_TRUNCATE : TD_MAP_CONVERT,
        .operand_count = 1,
        .operands = {td_array_stored(&kernel->inputs[0])},
        .result = td_array_stored(&kernel->outputs[0]),
    };
    return td_mapping_run(&map, kernel);
}

static bool cast_rule(const td_binding *binding, td_element_rule *out_rule) {
    *out_rule = (td_element_rule){TD_RULE_CAST};
    return !binding->attrs[TRUNCATE].flag && binding->inputs[0].dtype != binding->outputs[0].dtype;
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
     "x: SrcT", "y: DstT", "Truncate: bool = false, SrcT: any, DstT: any", TD_OP_TAKES_HOST_SCALARS,
     cast_shape, .run = TD_ANY_DEVICE(cast_run), .gradient = cast_gradient,
     .cpu_only = TD_COMPLEXES, .rule = cast_rule},
};

TD_OP_FAMILY(cast, "Casts", ops);
