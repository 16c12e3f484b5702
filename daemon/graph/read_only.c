#include "daemon/graph/read_only.h"

#include "kernels/ops/families.h"
#include "proto/base/error.h"

#include <string.h>

/* An op that has state, or takes or makes a resource, is refused unless it is listed here. */

/* Their state belongs to the run or to its graph. */
static const td_op_family *const private_families[] = {
    &td_check_ops, &td_control_ops, &td_list_ops, &td_optional_ops, &td_random_ops, &td_tape_ops};

/* None of them makes a resource that is missing, as VarHandleOp or FIFOQueue would. */
static const char *const readers[] = {
    "GetSessionHandle",
    "GetSessionTensor",
    "_DescribeResource",
    "_FindResource",
    "_TableDefault",
    "LookupTableExportV2",
    "LookupTableFindV2",
    "LookupTableSizeV2",
    "QueueIsClosedV2",
    "QueueSizeV2",
    "BarrierIncompleteSize",
    "BarrierReadySize",
    "AccumulatorNumAccumulated",
};

static bool is_listed(const td_op *op) {
    for (size_t i = 0; i < TD_LENGTH(private_families); i++) {
        for (size_t k = 0; k < private_families[i]->count; k++) {
            if (op == &private_families[i]->ops[k]) {
                return true;
            }
        }
    }
    for (size_t i = 0; i < TD_LENGTH(readers); i++) {
        if (strcmp(op->name, readers[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* An op such as Identity, whose type may happen to be a resource, only hands it on. */
static bool declares_resource(const td_parameters *parameters) {
    for (int i = 0; i < parameters->count; i++) {
        const td_argument *argument = &parameters->items[i].argument;
        if (argument->is_ref || td_argument_dtype(argument) == TD_RESOURCE) {
            return true;
        }
    }
    return false;
}

td_status td_read_only_check(const td_node *node) {
    const td_signature *signature = node->binding.signature;
    bool only_computes = td_signature_is_pure(signature) &&
                         !declares_resource(&signature->inputs) &&
                         !declares_resource(&signature->outputs);
    return only_computes || td_node_flow(node) != TD_FLOW_NONE || is_listed(signature->op)
               ? TD_OK
               : td_fail(TD_PERMISSION_DENIED, "node \"%s\": a read-only token does not allow %s",
                         node->name, signature->op->name);
}
