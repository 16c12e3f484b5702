#include "daemon/graph/prune.h"

#include "daemon/graph/loops.h"
#include "daemon/graph/read_only.h"
#include "proto/base/error.h"

#include <stdio.h>
#include <string.h>

/* An edge with no padding, to hash. */
typedef struct edge_key {
    const td_node *node;
    intptr_t index;
} edge_key;

typedef struct fed_edge {
    td_map_entry by_edge;
    edge_key key;
    uint32_t feed;
} fed_edge;

bool td_pruning_find_feed(const td_pruning *pruning, td_edge edge, uint32_t *out_feed) {
    edge_key key = {edge.node, edge.index};
    td_map_entry *entry = td_map_find(&pruning->feeds, &key, sizeof key);
    if (entry) {
        *out_feed = TD_CONTAINER(entry, fed_edge, by_edge)->feed;
    }
    return entry != NULL;
}

/* A feed replaces one output. The node still runs if anything else needs it, placeholders aside. */
bool td_pruning_computes(const td_pruning *pruning, td_edge edge) {
    if (edge.index == TD_CONTROL_INDEX && td_node_has_flag(edge.node, TD_OP_MUST_BE_FED)) {
        edge.index = 0;
    }
    uint32_t feed;
    return !td_pruning_find_feed(pruning, edge, &feed);
}

static bool is_computed(void *pruning, td_edge edge) {
    return td_pruning_computes(pruning, edge);
}

static const td_node *view(void *context, const td_node *node) {
    const td_pruning *pruning = context;
    return td_loops_view(pruning->loops, pruning->region, node);
}

static td_status find_value(td_program *program, const char *name, td_edge *out_edge) {
    TD_TRY(td_program_find_edge(program, name, out_edge));
    TD_TRY(td_edge_check(*out_edge));
    if (td_edge_dtype(*out_edge) == TD_RESOURCE && !program->is_body) {
        return td_invalid("\"%s\" is a resource, which stays in the daemon", name);
    }
    return TD_OK;
}

static td_status find_target(td_program *program, const char *name, td_edge *out_edge) {
    TD_TRY(td_program_find_edge(program, name, out_edge));
    out_edge->index = TD_CONTROL_INDEX;
    return TD_OK;
}

static td_status find_each(td_program *program, td_names names,
                           td_status (*find)(td_program *, const char *, td_edge *),
                           td_scratch *scratch, td_edges *out_edges) {
    td_edge *edges = td_scratch_array(scratch, names.count, sizeof *edges);
    if (!edges) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < names.count; i++) {
        TD_TRY(find(program, names.items[i], &edges[i]));
    }
    *out_edges = (td_edges){edges, names.count};
    return TD_OK;
}

td_status td_ends_find(td_program *program, const td_plan_request *request, td_scratch *scratch,
                       td_ends *out_ends) {
    TD_TRY(td_annotate(find_each(program, request->feeds, find_value, scratch, &out_ends->feeds),
                       "feed"));
    TD_TRY(td_annotate(
        find_each(program, request->fetches, find_value, scratch, &out_ends->fetches), "fetch"));
    return td_annotate(
        find_each(program, request->targets, find_target, scratch, &out_ends->targets), "target");
}

static td_status add_feed(td_pruning *pruning, td_edge edge, uint32_t feed) {
    uint32_t earlier;
    if (td_pruning_find_feed(pruning, edge, &earlier)) {
        return td_invalid("\"%s:%d\" is fed twice", edge.node->name, edge.index);
    }
    fed_edge *record = td_scratch_allocate(&pruning->scratch, sizeof *record);
    if (!record) {
        return td_out_of_memory();
    }
    *record = (fed_edge){.key = {edge.node, edge.index}, .feed = feed};
    return td_map_insert(&pruning->feeds, &record->by_edge, &record->key, sizeof record->key);
}

/* All that an iteration fetches it computes, even what the next one is fed. */
static td_status require(td_pruning *pruning, td_edges edges) {
    for (size_t i = 0; i < edges.count; i++) {
        if (pruning->region || is_computed(pruning, edges.items[i])) {
            TD_TRY(td_walk_from(&pruning->walk, edges.items[i].node));
        }
    }
    return TD_OK;
}

/* Names them all at once, so that no one has to find them a run at a time. */
static td_status check_ops(const td_walk *walk) {
    char list[TD_ERROR_SIZE] = "";
    size_t size = 0;
    const td_node *first = NULL;
    for (size_t i = 0; i < walk->count && size < sizeof list; i++) {
        const td_node *node = walk->order[i];
        if (!node->is_op_unknown) {
            continue;
        }
        char item[128];
        snprintf(item, sizeof item, " %.120s,", node->op_name);
        if (!strstr(list, item)) {
            size += snprintf(list + size, sizeof list - size, "%s", item);
            first = first ? first : node;
        }
    }
    if (first) {
        return td_fail(TD_UNIMPLEMENTED,
                       "the run needs ops that tensord lacks:%s first at node \"%s\"", list,
                       first->name);
    }
    return TD_OK;
}

static td_status check_nodes(const td_walk *walk, bool is_read_only) {
    TD_TRY(check_ops(walk));
    for (size_t i = 0; i < walk->count; i++) {
        const td_node *node = walk->order[i];
        TD_TRY(td_node_check(node));
        TD_TRY(is_read_only ? td_read_only_check(node) : TD_OK);
        if (td_node_has_flag(node, TD_OP_MUST_BE_FED)) {
            return td_invalid("You must feed a value for placeholder \"%s\" (%s %s)", node->name,
                              td_dtype_name(node->binding.outputs[0].dtype),
                              td_shape_text(td_binding_attr(&node->binding, "shape")->shape).text);
        }
    }
    return TD_OK;
}

td_status td_prune(td_pruning *pruning, td_program *program, const td_ends *ends) {
    td_walk_init(&pruning->walk, program, is_computed, pruning);
    pruning->walk.view = view;
    for (size_t i = 0; i < ends->feeds.count; i++) {
        TD_TRY(add_feed(pruning, ends->feeds.items[i], (uint32_t)i));
    }
    TD_TRY(require(pruning, ends->fetches));
    TD_TRY(require(pruning, ends->targets));
    return check_nodes(&pruning->walk, program->is_read_only);
}

void td_pruning_deinit(td_pruning *pruning) {
    td_walk_deinit(&pruning->walk);
    td_map_clear(&pruning->feeds);
    td_scratch_deinit(&pruning->scratch);
}
