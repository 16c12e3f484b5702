/* Random graphs of what plans optimise: elementwise ops, constants, products, branches, and reads
 * and writes of variables. Control dependencies order all that touch one variable, unless both only
 * read it, so every order that a plan may choose gives the same results. */
#pragma once

#include "tests/support/script.h"

enum { RANDOM_VARIABLES = 3, RANDOM_MOST_NODES = 64 };

/* Variable I is the Ith node, "startI" gives it a value, and "valueI" reads it. */
typedef struct random_graph {
    script text;
    int node_count;                     /* of the rest, which are named "nI" */
    bool has_output[RANDOM_MOST_NODES]; /* that can be fetched */
    bool has_products;
} random_graph;

void random_graph_init(random_graph *graph, unsigned *seed);
