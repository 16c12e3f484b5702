/* The nodes whose gradients gradient_test.c checks. Every op that has a gradient needs one. */
#pragma once

#include <tensord/tensord.h>

enum { CASE_MAX_INPUTS = 5, CASE_MAX_ATTRIBUTES = 5 };

typedef enum operand_kind {
    OPERAND_NONE,
    /* float64 inputs, which are differentiated. */
    OPERAND_SIGNED,   /* in (-2, 2), and never near 0 or another element */
    OPERAND_POSITIVE, /* likewise, in [0.5, 2.5) */
    OPERAND_GIVEN,
    /* A constant. */
    OPERAND_FIXED,
} operand_kind;

typedef struct operand {
    operand_kind kind;
    int rank;
    const int64_t *shape;
    td_dtype dtype;
    const void *elements;
} operand;

typedef struct case_attribute {
    const char *name;
    enum {
        ATTRIBUTE_INT,
        ATTRIBUTE_BOOL,
        ATTRIBUTE_DTYPE,
        ATTRIBUTE_STRING,
        ATTRIBUTE_VECTOR_SHAPE,
        ATTRIBUTE_INTS, /* `value` of them */
    } kind;
    int64_t value;
    const char *text;
    const int64_t *numbers;
} case_attribute;

typedef struct gradient_case {
    const char *op;
    operand inputs[CASE_MAX_INPUTS];
    case_attribute attributes[CASE_MAX_ATTRIBUTES];
    unsigned outputs; /* a bit for each one that the loss uses; 0 means the first alone */
} gradient_case;

/* Ends with a case that has no op. */
extern const gradient_case gradient_cases[];
