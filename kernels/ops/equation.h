/* Einsum's equations, such as "...ij,jk->...ik". */
#pragma once

#include "proto/base/shape.h"

/* A name for an axis: a byte of the equation, or from TD_ELLIPSIS up, an axis that "..." stands
 * for, counted from the last. */
typedef uint16_t td_label;

enum { TD_ELLIPSIS = 256, TD_LABEL_LIMIT = TD_ELLIPSIS + TD_MAX_RANK };

typedef struct td_labels {
    int count;
    td_label items[TD_MAX_RANK + 1];
} td_labels;

/* Here a "..." is one TD_ELLIPSIS. */
typedef struct td_equation {
    int input_count;
    td_labels inputs[2], output;
} td_equation;

/* Also checks that it has `input_count` inputs, and that every label of the output is in an input.
 */
TD_CHECKED td_status td_equation_parse(td_string text, int input_count, td_equation *out_equation);

typedef struct td_equation_string {
    char text[3 * (TD_MAX_RANK + sizeof "...->")];
    size_t size;
} td_equation_string;

td_equation_string td_equation_text(const td_equation *equation);

bool td_labels_contain(const td_labels *labels, td_label label);

/* Adds a label that is not there yet. */
void td_labels_include(td_labels *labels, td_label label);
