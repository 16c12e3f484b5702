/* An op's declared arguments and attributes, parsed. kernels/op.h gives the notation. */
#pragma once

#include "kernels/attr.h"
#include "kernels/op.h"
#include "proto/base/scratch.h"

typedef enum td_use { TD_USE_VALUE, TD_USE_PEEK, TD_USE_READ, TD_USE_UPDATE, TD_USE_ASSIGN } td_use;

/* One input or output. */
typedef struct td_argument {
    td_dtype dtype; /* of a variable, what it holds */
    uint8_t use;    /* a td_use */
    bool is_ref, is_resource;
    bool is_host, is_shape_only;
} td_argument;

/* The dtype of the edge itself. */
static inline td_dtype td_argument_dtype(const td_argument *argument) {
    return argument->is_resource ? TD_RESOURCE : argument->dtype;
}

static inline bool td_argument_is_written(const td_argument *argument) {
    return argument->use == TD_USE_UPDATE || argument->use == TD_USE_ASSIGN;
}

enum { TD_NO_ATTR = -1, TD_MAX_VARIABLE_INPUTS = 8 };

/* A declared argument, which may stand for a list. */
typedef struct td_parameter {
    const char *name;
    td_argument argument;      /* with no dtype if `type_attr` gives it */
    int type_attr, count_attr; /* indices, or TD_NO_ATTR */
} td_parameter;

typedef struct td_parameters {
    td_parameter *items;
    int count;
} td_parameters;

typedef struct td_attr_spec {
    const char *name;
    td_attr_kind kind;
    bool is_list;
    td_dtype_set allowed;
    bool has_default;
    td_attr fallback;
} td_attr_spec;

typedef struct td_signature {
    const td_op *op;
    td_parameters inputs, outputs;
    td_attr_spec *attrs;
    int attr_count;
    bool has_variables, writes_variables;
} td_signature;

/* Everything that it points to goes in `scratch`. */
TD_CHECKED td_status td_signature_parse(const td_op *op, td_scratch *scratch,
                                        td_signature *out_signature);

/* The index of an attribute, or TD_NO_ATTR. */
int td_signature_find_attr(const td_signature *signature, const char *name);

/* Whether a run of the op does no more than compute its outputs from its inputs. */
static inline bool td_signature_is_pure(const td_signature *signature) {
    return !signature->has_variables && !(signature->op->flags & TD_OP_STATEFUL);
}
