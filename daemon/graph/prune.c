#include "daemon/graph/prune.h"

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
static bool is_computed(void *pruning, td_edge edge) {
    if (edge.index == TD_CONTROL_INDEX && td_node_has_flag(edge.node, TD_OP_MUST_BE_FED)) {
        edge.index = 0;
    }
    uint32_t feed;
    return !td_pruning_find_feed(pruning, edge, &feed);
}

static td_status find_value(td_program *program, const char *name, td_edge *out_edge) {
    TD_TRY(td_program_find_edge(program, name, out_edge));
    TD_TRY(td_edge_check(*out_edge));
    if (td_edge_dtype(*out_edge) == TD_RESOURCE) {
        return td_invalid("\"%s\" is a resource, which stays in the daemon", name);
    }
    return TD_OK;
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

static td_status require(td_pruning *pruning, td_edge edge) {
    return is_computed(pruning, edge) ? td_walk_from(&pruning->walk, edge.node) : TD_OK;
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

static td_status check_nodes(const td_walk *walk) {
    TD_TRY(check_ops(walk));
    for (size_t i = 0; i < walk->count; i++) {
        const td_node *node = walk->order[i];
        TD_TRY(td_node_check(node));
        if (td_node_has_flag(node, TD_OP_MUST_BE_FED)) {
            return td_invalid("You must feed a value for placeholder \"%s\" (%s %s)", node->name,
                              td_dtype_name(node->binding.outputs[0].dtype),
                              td_shape_text(td_binding_attr(&node->binding, "shape")->shape).text);
        }
    }
    return TD_OK;
}

td_status td_prune(td_pruning *pruning, td_program *program, const td_plan_request *request,
                   td_plan *plan) {
    *pruning = (td_pruning){0};
    td_walk_init(&pruning->walk, program, is_computed, pruning);
    for (size_t i = 0; i < plan->feed_count; i++) {
        TD_TRY(td_annotate(find_value(program, request->feeds.items[i], &plan->feeds[i]), "feed"));
        TD_TRY(add_feed(pruning, plan->feeds[i], (uint32_t)i));
    }
    for (size_t i = 0; i < plan->fetch_count; i++) {
        td_edge *edge = &plan->fetches[i].edge;
        TD_TRY(td_annotate(find_value(program, request->fetches.items[i], edge), "fetch"));
        TD_TRY(require(pruning, *edge));
    }
    for (size_t i = 0; i < request->targets.count; i++) {
        td_edge edge;
        TD_TRY(
            td_annotate(td_program_find_edge(program, request->targets.items[i], &edge), "target"));
        TD_TRY(require(pruning, (td_edge){edge.node, TD_CONTROL_INDEX}));
    }
    return check_nodes(&pruning->walk);
}

void td_pruning_deinit(td_pruning *pruning) {
    td_walk_deinit(&pruning->walk);
    td_map_clear(&pruning->feeds);
    td_scratch_deinit(&pruning->scratch);
}
