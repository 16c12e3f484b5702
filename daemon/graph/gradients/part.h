/* The nodes that lie between some arguments and some results, in order, with room for what
 * differentiation finds out about each. Unlike a walk, it stays valid while others are made. It
 * needs the program's lock. */
#pragma once

#include "daemon/graph/outline.h"

/* Of one output. */
typedef struct td_port {
    bool is_argument;
    bool is_source;        /* gradients are wanted with respect to it */
    bool is_useful;        /* a gradient may flow back to it */
    bool is_ref;           /* it stands for a variable, which is read when an op consumes it */
    struct td_term *terms; /* that add up to its gradient */
    size_t use_count;      /* by the nodes inside */
} td_port;

typedef struct td_member {
    td_map_entry by_node;
    td_node *node;
    td_port *outputs;
    bool is_inside;       /* else it only gives an argument */
    bool is_varied;       /* it depends on a source */
    bool is_unrepeatable; /* to run it again might have an effect, or give another value */
} td_member;

typedef struct td_part {
    td_member **order; /* those inside, each after what it depends on */
    size_t count;
    td_map members;
    td_scratch scratch;
    bool follows_controls;
} td_part;

/* Fails if a node inside has. Deinitialise it either way. */
TD_CHECKED td_status td_part_init(td_part *part, td_program *program, const td_ends *outline,
                                  bool follows_controls);
void td_part_deinit(td_part *part);

/* These give NULL for what is not in the part. */
td_member *td_part_member(const td_part *part, const td_node *node);
td_port *td_part_port(const td_part *part, td_edge edge);

/* Whether the part computes it, and is not given it. */
bool td_part_computes(const td_part *part, td_edge edge);

/* Whether it has a gradient, and is or depends on a source. */
bool td_part_is_varied(const td_part *part, td_edge edge);

/* These spread the marks that are set: forwards from sources, and backwards from what is useful. */
void td_part_find_varied(td_part *part);
void td_part_find_useful(td_part *part);
