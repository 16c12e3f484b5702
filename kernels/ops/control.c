/* Ordering and branching. An output that an op leaves empty is dead, as is whatever needs it. */
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

static td_status switch_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 1, "the predicate", 0));
    bool is_true = *(const uint8_t *)td_value_data(&kernel->inputs[1]);
    td_kernel_forward(kernel, is_true, &kernel->inputs[0], NULL);
    return TD_OK;
}

static int32_t first_live_input(const td_kernel *kernel) {
    int32_t input = 0;
    while (td_value_is_empty(&kernel->inputs[input])) {
        input++;
    }
    return input;
}

static td_status merge_shape(td_kernel *kernel) {
    td_kernel_forward(kernel, 0, &kernel->inputs[first_live_input(kernel)], NULL);
    return TD_OK;
}

static td_status merge_run(td_kernel *kernel) {
    *(int32_t *)td_value_data(&kernel->outputs[1]) = first_live_input(kernel);
    return TD_OK;
}

static const td_op ops[] = {
    {"NoOp", "Nothing: a place for control dependencies."},
    {"Switch", "Sends its data to one output; what needs the other does not run.",
     "data: T, pred: host bool", "output_false: T, output_true: T", "T: type", TD_OP_FORWARDS_REF,
     switch_shape},
    {"RefSwitch", "Switch, for a ref variable that stays one.", "data: ref T, pred: host bool",
     "output_false: ref T, output_true: ref T", "T: any", 0, switch_shape},
    {"RefIdentity", "A ref variable, which stays one.", "input: ref T", "output: ref T", "T: any",
     0, td_shape_identity},
    {"Merge", "The first input that was computed, and its position.", "inputs: N * T",
     "output: T, value_index: host int32", "T: type, N: int", TD_OP_MERGES, merge_shape,
     TD_ANY_DEVICE(merge_run), td_cost_constant},
    {"RefMerge", "Merge, for ref variables that stay so.", "inputs: ref N * T",
     "output: ref T, value_index: host int32", "T: any, N: int", TD_OP_MERGES, merge_shape,
     TD_ANY_DEVICE(merge_run), td_cost_constant},
};

TD_OP_FAMILY(control, "Control", ops);
