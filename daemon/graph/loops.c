#include "daemon/graph/loops.h"

#include "proto/base/grow.h"

#include <string.h>

/* An Enter as its loop sees it, or an Exit as the plan around its loop does. */
typedef struct crossing {
    td_map_entry by_node;
    const td_node *node;
    const td_loop_draft *region;
    td_node view;
    td_edge source;
} crossing;

typedef struct search {
    td_loops *loops;
    const td_pruning *pruning;
    td_plan *plan;
    td_loop_draft **regions; /* by position in the walk: the loop that a node's outputs are in */
} search;

static const char *name_of(const td_loop_draft *region) {
    return region ? region->loop->node.name : "";
}

static td_loop_draft *region_of(const search *state, td_edge edge) {
    return td_pruning_computes(state->pruning, edge) ? state->regions[edge.node->position] : NULL;
}

static bool is_back_edge(const search *state, td_edge edge) {
    return edge.node->closes_loop && td_pruning_computes(state->pruning, edge);
}

static td_status mismatch(const td_node *node, const td_loop_draft *one,
                          const td_loop_draft *other) {
    return td_invalid("node \"%s\" has inputs from different loops, \"%s\" and \"%s\"", node->name,
                      name_of(one), name_of(other));
}

/* The loop that all its inputs are in, those from the last iteration aside. */
static td_status find_inputs_region(const search *state, const td_node *node,
                                    td_loop_draft **out_region) {
    bool is_first = true;
    *out_region = NULL;
    for (size_t i = 0; i < td_node_source_count(node); i++) {
        td_edge edge = td_node_source(node, i);
        if (is_back_edge(state, edge)) {
            if (edge.index == TD_CONTROL_INDEX || !td_node_has_flag(node, TD_OP_MERGES)) {
                return td_invalid("node \"%s\" depends on \"%s\", but only a Merge may take a "
                                  "NextIteration",
                                  node->name, edge.node->name);
            }
        } else if (is_first) {
            *out_region = region_of(state, edge);
            is_first = false;
        } else if (region_of(state, edge) != *out_region) {
            return mismatch(node, *out_region, region_of(state, edge));
        }
    }
    return TD_OK;
}

static td_status open_loop(const search *state, const td_node *enter, td_loop_draft *parent,
                           td_loop_draft **out_draft) {
    td_loops *loops = state->loops;
    td_string name = td_binding_attr(&enter->binding, "frame_name")->text;
    size_t key_size = sizeof parent + name.size;
    char *key = td_scratch_allocate(&loops->scratch, key_size);
    if (!key) {
        return td_out_of_memory();
    }
    memcpy(mempcpy(key, &parent, sizeof parent), name.data, name.size);
    td_map_entry *entry = td_map_find(&loops->by_name, key, key_size);
    if (entry) {
        *out_draft = TD_CONTAINER(entry, td_loop_draft, by_name);
        return TD_OK;
    }
    td_loop_draft *draft = td_scratch_allocate(&loops->scratch, sizeof *draft);
    td_graph_loop *loop = td_scratch_allocate(&state->plan->scratch, sizeof *loop);
    if (!draft || !loop) {
        return td_out_of_memory();
    }
    *loop =
        (td_graph_loop){.node = {.name = name.data, .op_name = "_Loop", .device = enter->device},
                        .older = state->plan->loops};
    *draft = (td_loop_draft){loop, parent, loops->newest};
    state->plan->loops = loop;
    *out_draft = loops->newest = draft;
    return td_map_insert(&loops->by_name, &draft->by_name, key, key_size);
}

static td_status append(td_edge_list *list, td_node *node) {
    TD_TRY(td_grow(&list->items, &list->capacity, list->count + 1));
    list->items[list->count++] = (td_edge){node, 0};
    return TD_OK;
}

static td_status add_crossing(td_loops *loops, const td_node *node, const td_loop_draft *region,
                              td_edge source) {
    crossing *added = td_scratch_allocate(&loops->scratch, sizeof *added);
    if (!added) {
        return td_out_of_memory();
    }
    *added = (crossing){.node = node,
                        .region = region,
                        .view = {.inputs = &added->source, .input_count = 1},
                        .source = source};
    return td_map_insert(&loops->crossings, &added->by_node, &added->node, sizeof added->node);
}

static td_status place(const search *state, td_node *node) {
    td_loop_draft **region = &state->regions[node->position];
    TD_TRY(find_inputs_region(state, node, region));
    td_loop_draft *draft = *region;
    td_flow flow = td_node_flow(node);
    if (flow == TD_FLOW_ENTER) {
        TD_TRY(open_loop(state, node, draft, region));
        TD_TRY(add_crossing(state->loops, node, *region, (td_edge){node, 0})); /* which is fed */
        return append(&(*region)->enters, node);
    }
    if (flow != TD_FLOW_EXIT && flow != TD_FLOW_NEXT) {
        return TD_OK;
    }
    if (!draft) {
        return td_invalid("node \"%s\" (%s) is in no loop", node->name, node->op_name);
    }
    if (flow == TD_FLOW_NEXT) {
        return append(&draft->nexts, node);
    }
    *region = draft->parent;
    TD_TRY(add_crossing(state->loops, node, draft->parent,
                        (td_edge){&draft->loop->node, (int)draft->exits.count}));
    return append(&draft->exits, node);
}

/* A Merge is bound before the NextIteration that it takes, so binding could not check this. */
static td_status check_back_edge(const search *state, const td_node *merge, size_t input) {
    td_edge edge = merge->inputs[input];
    TD_TRY(td_annotate(td_edge_check(edge), "node \"%s\"", merge->name));
    td_dtype given = td_edge_type(edge).dtype, wanted = merge->binding.inputs[input].dtype;
    if (given != wanted) {
        return td_invalid("node \"%s\" is %s, but the next iteration would get %s from \"%s\"",
                          merge->name, td_dtype_name(wanted), td_dtype_name(given),
                          edge.node->name);
    }
    td_loop_draft *region = state->regions[merge->position];
    return region_of(state, edge) == region ? TD_OK
                                            : mismatch(merge, region, region_of(state, edge));
}

static td_status check_back_edges(const search *state, const td_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        TD_TRY(is_back_edge(state, node->inputs[i]) ? check_back_edge(state, node, i) : TD_OK);
    }
    return TD_OK;
}

static td_status check_outside(const search *state, td_edges edges) {
    for (size_t i = 0; i < edges.count; i++) {
        const td_loop_draft *region = region_of(state, edges.items[i]);
        if (region) {
            return td_invalid("node \"%s\" is inside loop \"%s\", so a run cannot ask for it",
                              edges.items[i].node->name, name_of(region));
        }
    }
    return TD_OK;
}

static td_status join(td_scratch *scratch, td_edge_list first, td_edge_list second,
                      td_edges *out_edges) {
    td_edge *items = td_scratch_array(scratch, first.count + second.count, sizeof *items);
    for (size_t i = 0; items && i < first.count + second.count; i++) {
        items[i] = i < first.count ? first.items[i] : second.items[i - first.count];
    }
    *out_edges = (td_edges){items, first.count + second.count};
    return items ? TD_OK : td_out_of_memory();
}

/* The node that stands for the loop. Its arguments keep their refs, as Enter and Exit do. */
static td_status finish_loop(const search *state, td_loop_draft *draft) {
    static const td_op op = {"_Loop", .flags = TD_OP_STATEFUL | TD_OP_MERGES, .flow = TD_FLOW_LOOP};
    static const td_signature signature = {&op};
    td_scratch *scratch = &state->plan->scratch;
    td_graph_loop *loop = draft->loop;
    size_t enter_count = draft->enters.count, exit_count = draft->exits.count;
    td_argument *types = td_scratch_array(scratch, enter_count + exit_count, sizeof *types);
    loop->is_constant = td_scratch_array(scratch, enter_count, sizeof *loop->is_constant);
    loop->node.inputs = td_scratch_array(scratch, enter_count, sizeof *loop->node.inputs);
    if (!types || !loop->is_constant || !loop->node.inputs) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < enter_count; i++) {
        td_edge enter = loop->node.inputs[i] = draft->enters.items[i];
        loop->is_constant[i] = td_binding_attr(&enter.node->binding, "is_constant")->flag;
        types[i] = td_edge_type(enter);
    }
    for (size_t i = 0; i < exit_count; i++) {
        types[enter_count + i] = td_edge_type(draft->exits.items[i]);
    }
    loop->next_count = draft->nexts.count;
    loop->node.input_count = enter_count;
    loop->node.binding =
        (td_binding){&signature, .inputs = types, .outputs = types + enter_count,
                     .input_count = (int)enter_count, .output_count = (int)exit_count};
    TD_TRY(join(&state->loops->scratch, draft->enters, draft->nexts, &draft->ends.feeds));
    return join(&state->loops->scratch, draft->nexts, draft->exits, &draft->ends.fetches);
}

td_status td_loops_find(td_loops *loops, const td_pruning *pruning, const td_ends *ends,
                        td_plan *plan) {
    const td_walk *walk = &pruning->walk;
    bool has_loops = false;
    for (size_t i = 0; !has_loops && i < walk->count; i++) {
        td_flow flow = td_node_flow(walk->order[i]);
        has_loops = flow == TD_FLOW_ENTER || flow == TD_FLOW_EXIT || flow == TD_FLOW_NEXT;
    }
    if (!has_loops) {
        return TD_OK;
    }
    search state = {loops, pruning, plan,
                    td_scratch_array(&loops->scratch, walk->count, sizeof *state.regions)};
    if (!state.regions) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < walk->count; i++) {
        TD_TRY(place(&state, walk->order[i]));
    }
    for (size_t i = 0; i < walk->count; i++) {
        TD_TRY(check_back_edges(&state, walk->order[i]));
    }
    TD_TRY(check_outside(&state, ends->fetches));
    TD_TRY(check_outside(&state, ends->targets));
    for (td_loop_draft *draft = loops->newest; draft; draft = draft->older) {
        TD_TRY(finish_loop(&state, draft));
    }
    return TD_OK;
}

void td_loops_deinit(td_loops *loops) {
    for (td_loop_draft *draft = loops->newest; draft; draft = draft->older) {
        free(draft->enters.items);
        free(draft->nexts.items);
        free(draft->exits.items);
    }
    td_map_clear(&loops->by_name);
    td_map_clear(&loops->crossings);
    td_scratch_deinit(&loops->scratch);
}

const td_node *td_loops_view(const td_loops *loops, const td_loop_draft *region,
                             const td_node *node) {
    td_map_entry *entry =
        td_node_flow(node) ? td_map_find(&loops->crossings, &node, sizeof node) : NULL;
    const crossing *found = entry ? TD_CONTAINER(entry, crossing, by_node) : NULL;
    return found && found->region == region ? &found->view : node;
}
