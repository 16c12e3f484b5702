#include "kernels/ops/elementwise.h"

#include "kernels/cpu/chain.h"

td_status td_shape_broadcast_inputs(td_kernel *kernel) {
    td_shape *shape = &kernel->outputs[0].shape;
    *shape = kernel->inputs[0].shape;
    for (int i = 1; i < kernel->input_count; i++) {
        if (kernel->inputs[i].shape.rank > 0) {
            TD_TRY(td_shape_broadcast(shape, &kernel->inputs[i].shape, shape));
        }
    }
    return TD_OK;
}

td_status td_shape_same_inputs(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape;
    for (int i = 1; i < kernel->input_count; i++) {
        if (!td_shape_equal(shape, &kernel->inputs[i].shape)) {
            return td_invalid("the inputs must have the same shape: input 0 is %s, input %d is %s",
                              td_shape_text(shape).text, i,
                              td_shape_text(&kernel->inputs[i].shape).text);
        }
    }
    kernel->outputs[0].shape = *shape;
    return TD_OK;
}

td_status td_elementwise_run(td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    /* Set field by field: clearing the whole of it is a good part of a scalar's cost. */
    td_mapping map;
    map.kind = TD_MAP_FORMULA;
    map.formula = td_kernel_formula(kernel);
    map.operand_count = kernel->input_count;
    for (int i = 0; i < kernel->input_count; i++) {
        map.operands[i] = td_array_computed(&kernel->inputs[i]);
    }
    map.result = output->dtype == TD_BOOL ? td_array_stored(output) : td_array_computed(output);
    return td_mapping_run(&map, kernel);
}

bool td_rule_formula(const td_binding *binding, td_element_rule *out_rule) {
    *out_rule =
        (td_element_rule){TD_RULE_FORMULA, *(const td_formula *)binding->signature->op->data};
    return true;
}

bool td_rule_float_formula(const td_binding *binding, td_element_rule *out_rule) {
    return td_dtype_in(binding->inputs[0].dtype, TD_FLOATS) && td_rule_formula(binding, out_rule);
}

double td_cost_serial(const td_kernel *kernel) {
    return 20 * (double)td_value_count(&kernel->outputs[0]);
}

double td_cost_formula(const td_kernel *kernel) {
    td_formula formula = td_kernel_formula(kernel);
    if (td_formula_is_serial(formula)) {
        return td_cost_serial(kernel);
    }
    /* A light loop keeps up with memory, if nothing has to be laid out for it. */
    td_dtype dtype = kernel->inputs[0].dtype;
    bool is_streamed = td_formula_weight(formula) == TD_LIGHT && td_compute_dtype(dtype) == dtype;
    int64_t count = td_value_count(&kernel->outputs[0]), elements = count;
    for (int i = 0; i < kernel->input_count; i++) {
        int64_t own = td_value_count(&kernel->inputs[i]);
        is_streamed &= own == count || own == 1;
        elements += own;
    }
    return is_streamed
               ? (double)elements * (double)td_dtype_size(dtype) / TD_STREAMED_BYTES_PER_NANOSECOND
               : (double)elements;
}

td_edge td_emit_scaled(td_gradient *gradient, double factor, td_edge edge) {
    return td_emit(gradient, "Mul", edge, td_emit_scalar(gradient, factor, edge));
}
