/* The names of a graph's nodes and outputs: checking them, making them, and finding them. */
#include "client/lib/graph.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789."
#define LATER_CHARACTERS FIRST_CHARACTERS "_-/>"

enum { LONGEST_NAME = 1024, SUFFIX_SPACE = 24 };

typedef struct scope {
    td_map_entry entry;
    bool is_reserved; /* for nodes that the daemon names */
} scope;

/* Any but a node's first. A node may have tens of thousands. */
typedef struct later_output {
    td_map_entry entry;
    td_output output;
} later_output;

static bool is_valid(const char *name) {
    size_t length = strspn(name, LATER_CHARACTERS);
    return length > 0 && length <= LONGEST_NAME && !name[length] && strchr(FIRST_CHARACTERS, *name);
}

static td_node *find_node(const td_graph *graph, const char *name, size_t length) {
    td_map_entry *entry = td_map_find(&graph->nodes, name, length);
    return entry ? TD_CONTAINER(entry, td_node, entry) : NULL;
}

static scope *find_scope(const td_graph *graph, const char *name) {
    td_map_entry *entry = td_map_find(&graph->scopes, name, strcspn(name, "/"));
    return entry ? TD_CONTAINER(entry, scope, entry) : NULL;
}

static bool is_reserved(const td_graph *graph, const char *name) {
    const scope *found = find_scope(graph, name);
    return found && found->is_reserved;
}

/* `name` lasts as long as the graph. */
static td_status add_scope(td_graph *graph, const char *name, bool reserved) {
    scope *added = td_scratch_array(&graph->kept, 1, sizeof *added);
    if (!added) {
        return td_out_of_memory();
    }
    added->is_reserved = reserved;
    return td_map_insert(&graph->scopes, &added->entry, name, strcspn(name, "/"));
}

static td_status insert_node(td_graph *graph, const char *name, size_t length, td_node **out_node) {
    td_node *node = td_scratch_array(&graph->kept, 1, sizeof *node);
    const char *copy = td_scratch_copy(&graph->kept, name, length);
    if (!node || !copy) {
        return td_out_of_memory();
    }
    if (strchr(copy, '/') && !find_scope(graph, copy)) {
        TD_TRY(add_scope(graph, copy, false));
    }
    node->graph = graph;
    node->first = (td_output){node, copy};
    node->position = node->reach = td_map_count(&graph->nodes);
    *out_node = node;
    return td_map_insert(&graph->nodes, &node->entry, copy, length);
}

static td_status check_name(const td_graph *graph, const char *name) {
    if (!is_valid(name)) {
        return td_invalid("\"%.80s\" is not a node name: use up to %d letters, digits and "
                          "\"._-/>\", starting with a letter, a digit or \".\"",
                          name, LONGEST_NAME);
    }
    if (is_reserved(graph, name)) {
        return td_fail(TD_ALREADY_EXISTS, "the name \"%s\" is kept for the graph's gradients",
                       name);
    }
    if (find_node(graph, name, strlen(name))) {
        return td_fail(TD_ALREADY_EXISTS, "the graph already has a node named \"%s\"", name);
    }
    return TD_OK;
}

td_status td_node_add(td_graph *graph, const char *name, const char *stem, bool stem_may_stand,
                      td_node **out_node) {
    if (name) {
        TD_TRY(check_name(graph, name));
        return insert_node(graph, name, strlen(name), out_node);
    }
    if (!is_valid(stem) || strlen(stem) > LONGEST_NAME - SUFFIX_SPACE || is_reserved(graph, stem)) {
        stem = "node";
    } else if (stem_may_stand && !find_node(graph, stem, strlen(stem))) {
        return insert_node(graph, stem, strlen(stem), out_node);
    }
    char made[LONGEST_NAME + 1];
    size_t length;
    do {
        length = snprintf(made, sizeof made, "%s_%zu", stem, ++graph->last_suffix);
    } while (find_node(graph, made, length) || is_reserved(graph, made));
    return insert_node(graph, made, length, out_node);
}

static td_status insert_output(td_node *node, int index, const char *name, size_t length,
                               td_map_entry **out_entry) {
    later_output *added = td_scratch_allocate(&node->graph->kept, sizeof *added);
    const char *copy = td_scratch_copy(&node->graph->kept, name, length);
    if (!added || !copy) {
        return td_out_of_memory();
    }
    added->output = (td_output){node, copy, index};
    *out_entry = &added->entry;
    return td_map_insert(&node->graph->later_outputs, &added->entry, copy, length);
}

td_status td_node_output(td_node *node, int index, td_output **out_output) {
    if (index < 0) {
        return td_invalid("node \"%s\" has no output %d", node->first.name, index);
    }
    if (index == 0) {
        *out_output = &node->first;
        return TD_OK;
    }
    char name[LONGEST_NAME + SUFFIX_SPACE];
    size_t length = snprintf(name, sizeof name, "%.*s:%d", LONGEST_NAME, node->first.name, index);
    td_map_entry *entry = td_map_find(&node->graph->later_outputs, name, length);
    if (!entry) {
        TD_TRY(insert_output(node, index, name, length, &entry));
    }
    *out_output = &TD_CONTAINER(entry, later_output, entry)->output;
    return TD_OK;
}

/* Gives the length of the node's name, and the index. */
static bool split_output_name(const char *name, size_t *out_length, int *out_index) {
    *out_length = strcspn(name, ":");
    char *end = (char *)name + *out_length;
    unsigned long index = *end && isdigit((unsigned char)end[1]) ? strtoul(end + 1, &end, 10) : 0;
    *out_index = (int)index;
    return *out_length > 0 && !*end && index <= INT_MAX;
}

td_status td_graph_find_output(td_graph *graph, const char *name, td_output **out_output) {
    size_t length;
    int index;
    if (!split_output_name(name, &length, &index)) {
        return td_invalid("\"%s\" is not of the form NODE or NODE:INDEX", name);
    }
    td_node *node = find_node(graph, name, length);
    return node ? td_node_output(node, index, out_output)
                : td_fail(TD_NOT_FOUND, "the graph has no node \"%.*s\"", (int)length, name);
}

td_status td_graph_adopt_output(td_graph *graph, const char *name, td_output **out_output) {
    size_t length;
    int index;
    if (!split_output_name(name, &length, &index)) {
        return td_fail(TD_INTERNAL, "the daemon sent \"%s\" as the name of an output", name);
    }
    td_node *node = find_node(graph, name, length);
    if (!node) {
        TD_TRY(insert_node(graph, name, length, &node));
    }
    return td_node_output(node, index, out_output);
}

td_status td_graph_reserve_scope(td_graph *graph, const char **out_scope) {
    char made[sizeof "gradients" + SUFFIX_SPACE];
    size_t length;
    do {
        length = snprintf(made, sizeof made, "gradients_%zu", ++graph->last_gradients);
    } while (find_node(graph, made, length) || find_scope(graph, made));
    *out_scope = td_scratch_string(&graph->kept, made);
    return *out_scope ? add_scope(graph, *out_scope, true) : td_out_of_memory();
}

void td_graph_forget_names(td_graph *graph) {
    td_map_clear(&graph->nodes);
    td_map_clear(&graph->later_outputs);
    td_map_clear(&graph->scopes);
}
