/* An op applied to particular attributes and input types: what a node is, apart from its edges. */
#pragma once

#include "kernels/signature.h"

enum { TD_MAX_ARGUMENTS = 1 << 16 }; /* inputs of one node, and likewise outputs */

typedef struct td_binding {
    const td_signature *signature;
    td_attr *attrs;                /* complete, in the order of the declaration */
    td_argument *inputs, *outputs; /* with lists flattened */
    int input_count, output_count;
} td_binding;

/* Checks the attributes and the inputs' types, and infers or defaults the attributes that are not
 * given. A source with TD_NO_DTYPE fits anything. The result points into `scratch`, and at
 * whatever the given attributes point to. */
TD_CHECKED td_status td_bind(const td_signature *signature, td_attrs given,
                             const td_argument *sources, size_t source_count, td_scratch *scratch,
                             td_binding *out_binding);

/* The index of the first output that has this name; -1 if the op declares none. */
int td_binding_find_output(const td_binding *binding, td_string name);

/* NULL if the op declares no such attribute. */
const td_attr *td_binding_attr(const td_binding *binding, const char *name);
