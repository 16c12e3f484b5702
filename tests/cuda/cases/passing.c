/* The ops that hand a value on, or look only at a variable's shape. */
#include "tests/cuda/conformance.h"

/* An input that is read, and is not a few integers, keeps the op on the GPU. */
static void try_merge(const char *op, td_dtype dtype) {
    td_value *first = any_sample(dtype, SHAPE(70)), *second = any_sample(dtype, SHAPE(2));
    bool is_ref = strcmp(op, "RefMerge") == 0;
    conform(op, is_ref ? INPUTS(ref_variable(first), ref_variable(second)) : INPUTS(first, second),
            (td_attrs){0}, 0);
}

static td_value *variable_for(const char *op, const td_value *initial) {
    bool is_ref = strcmp(op, "Assign") == 0 || strcmp(op, "IsVariableInitialized") == 0;
    return is_ref ? ref_variable(initial) : resource_variable(initial);
}

static void try_assign(const char *op, td_dtype dtype) {
    td_value *variable = variable_for(op, any_sample(dtype, SHAPE(7, 3)));
    td_attrs attrs = TD_ATTRS({"validate_shape", TD_BOOL_ATTR(true)});
    conform(op, INPUTS(variable, any_sample(dtype, SHAPE(7, 3))), attrs, 0);
    conform_failure(op, INPUTS(variable, any_sample(dtype, SHAPE(3, 7))), attrs);
}

static void try_looking(const char *op, td_dtype dtype) {
    conform(op, INPUTS(variable_for(op, any_sample(dtype ? dtype : TD_FLOAT32, SHAPE(7, 3)))),
            (td_attrs){0}, 0);
}

CONFORMANCE_CASES(passing, {"Merge", try_merge}, {"RefMerge", try_merge}, {"Assign", try_assign},
                  {"AssignVariableOp", try_assign}, {"IsVariableInitialized", try_looking},
                  {"VarIsInitializedOp", try_looking}, {"VariableShape", try_looking});
