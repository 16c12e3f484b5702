/* A script that runs an op, written from its declaration: see tests/support/script.h. */
#pragma once

#include "kernels/signature.h"
#include "tests/support/script.h"

/* What a declaration does not say: the shapes that fit each other, the kind of a resource. Every
 * hint that matches an op applies, and a later one overrides an earlier. */
typedef struct op_hint {
    const char *ops; /* patterns for fnmatch, between bars */
    /* NAME=TEXT for inputs and attributes, between spaces; a plus in TEXT stands for a space. A
     * tensor needs no dtype. Any other word is added as it is. */
    const char *words;
    const char *before, *after; /* lines. The op's label is x. */
    const char *made;           /* lines whose last gives a string, which replaces each ~ */
    const char *whole;          /* lines that take the place of all the rest */
} op_hint;

/* It ends with a zeroed one. */
extern const op_hint op_hints[];

/* Appends the lines. It needs the sandbox, with nothing in it. */
void op_script_write(script *out, const td_signature *signature);
