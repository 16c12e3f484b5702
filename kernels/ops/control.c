/* Ordering, branches and loops. An output that an op leaves empty is dead, as is whatever needs it.
 */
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

static td_status condition_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "the condition", 0));
    return td_shape_identity(kernel);
}

#define ENTER_ATTRS "frame_name: string, is_constant: bool = false"

/* TensorFlow has a second name for each, for when the functions have no effects. */
#define CALL_OP(name, summary)                                                                     \
    {                                                                                              \
        name, summary, "args: Tin", "output: Tout",                                                \
            "f: function, Tin: list of type, Tout: list of type", TD_OP_STATEFUL,                  \
            .flow = TD_FLOW_CALL                                                                   \
    }
#define IF_OP(name, summary)                                                                       \
    {                                                                                              \
        name, summary, "cond: Tcond, input: Tin", "output: Tout",                                  \
            "then_branch: function, else_branch: function, Tcond: any, Tin: list of type, "        \
            "Tout: list of type",                                                                  \
            TD_OP_STATEFUL, .flow = TD_FLOW_IF                                                     \
    }
#define CASE_OP(name, summary)                                                                     \
    {                                                                                              \
        name, summary, "branch_index: int32, input: Tin", "output: Tout",                          \
            "branches: list of function, Tin: list of type, Tout: list of type", TD_OP_STATEFUL,   \
            .flow = TD_FLOW_CASE                                                                   \
    }
#define WHILE_OP(name, summary)                                                                    \
    {                                                                                              \
        name, summary, "input: T", "output: T", "cond: function, body: function, T: list of type", \
            TD_OP_STATEFUL, .flow = TD_FLOW_WHILE                                                  \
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
    {"ControlTrigger", "NoOp, but it runs even if it follows a branch that was not taken.",
     .flags = TD_OP_MERGES},

    {"Enter",
     "Takes a value into a loop: for every iteration if it is constant, else for the first.",
     "data: T", "output: T", "T: type, " ENTER_ATTRS, TD_OP_FORWARDS_REF, td_shape_identity,
     .flow = TD_FLOW_ENTER},
    {"RefEnter", "Enter, for a ref variable that stays one.", "data: ref T", "output: ref T",
     "T: any, " ENTER_ATTRS, 0, td_shape_identity, .flow = TD_FLOW_ENTER},
    {"LoopCond", "Whether a loop goes on.", "input: host bool", "output: host bool",
     .shape = condition_shape},
    {"NextIteration", "Hands a value to a Merge in the loop's next iteration.", "data: T",
     "output: T", "T: type", 0, td_shape_identity, .flow = TD_FLOW_NEXT},
    {"RefNextIteration", "NextIteration, for a ref variable that stays one.", "data: ref T",
     "output: ref T", "T: any", 0, td_shape_identity, .flow = TD_FLOW_NEXT},
    {"Exit", "Takes a value out of a loop.", "data: T", "output: T", "T: type", 0,
     td_shape_identity, .flow = TD_FLOW_EXIT},
    {"RefExit", "Exit, for a ref variable that stays one.", "data: ref T", "output: ref T",
     "T: any", 0, td_shape_identity, .flow = TD_FLOW_EXIT},

    CALL_OP("StatefulPartitionedCall", "Calls a function."),
    CALL_OP("PartitionedCall", "The same as StatefulPartitionedCall."),
    IF_OP("If",
          "Calls one of two functions. A scalar is true unless it is zero or an empty string."),
    IF_OP("StatelessIf", "The same as If."),
    CASE_OP("Case", "Calls the function at an index, or the last if the index is out of range."),
    CASE_OP("StatelessCase", "The same as Case."),
    WHILE_OP("While",
             "Replaces its values with what `body` makes of them, while `cond` is true of them."),
    WHILE_OP("StatelessWhile", "The same as While."),
};

TD_OP_FAMILY(control, "Control", ops);
