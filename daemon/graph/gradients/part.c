#include "daemon/graph/gradients/part.h"

#include "daemon/graph/walk.h"
#include "proto/base/error.h"

td_member *td_part_member(const td_part *part, const td_node *node) {
    td_map_entry *entry = td_map_find(&part->members, (const void *)&node, sizeof node);
    return entry ? TD_CONTAINER(entry, td_member, by_node) : NULL;
}

td_port *td_part_port(const td_part *part, td_edge edge) {
    td_member *member = td_part_member(part, edge.node);
    bool exists = member && edge.index >= 0 && edge.index < edge.node->binding.output_count;
    return exists ? &member->outputs[edge.index] : NULL;
}

bool td_part_computes(const td_part *part, td_edge edge) {
    const td_port *port = td_part_port(part, edge);
    return port && !port->is_argument && td_part_member(part, edge.node)->is_inside;
}

static td_status add_member(td_part *part, td_node *node, td_member **out_member) {
    TD_TRY(td_node_check(node));
    td_member *member = *out_member = td_part_member(part, node);
    if (member) {
        return TD_OK;
    }
    member = *out_member = td_scratch_allocate(&part->scratch, sizeof *member);
    td_port *outputs =
        td_scratch_array(&part->scratch, node->binding.output_count, sizeof *outputs);
    if (!member || !outputs) {
        return td_out_of_memory();
    }
    *member = (td_member){.node = node, .outputs = outputs};
    return td_map_insert(&part->members, &member->by_node, (const void *)&member->node,
                         sizeof member->node);
}

/* As in a plan, a node that gives an argument still runs for those that wait for it. */
static bool leads_inside(void *context, td_edge edge) {
    const td_part *part = context;
    if (edge.index == TD_CONTROL_INDEX) {
        return part->follows_controls && !td_node_has_flag(edge.node, TD_OP_MUST_BE_FED);
    }
    const td_port *port = td_part_port(part, edge);
    return !port || !port->is_argument;
}

static td_status gather(td_part *part, td_walk *walk, const td_ends *outline) {
    for (size_t i = 0; i < outline->feeds.count; i++) {
        td_member *member;
        TD_TRY(add_member(part, outline->feeds.items[i].node, &member));
        member->outputs[outline->feeds.items[i].index].is_argument = true;
    }
    for (size_t i = 0; i < outline->fetches.count; i++) {
        td_edge result = outline->fetches.items[i];
        TD_TRY(leads_inside(part, result) ? td_walk_from(walk, result.node) : TD_OK);
    }
    for (size_t i = 0; i < outline->targets.count; i++) {
        td_edge target = {outline->targets.items[i].node, TD_CONTROL_INDEX};
        TD_TRY(leads_inside(part, target) ? td_walk_from(walk, target.node) : TD_OK);
    }
    part->order = td_scratch_array(&part->scratch, walk->count, sizeof *part->order);
    if (!part->order) {
        return td_out_of_memory();
    }
    for (; part->count < walk->count; part->count++) {
        TD_TRY(add_member(part, walk->order[part->count], &part->order[part->count]));
        part->order[part->count]->is_inside = true;
    }
    return TD_OK;
}

td_status td_part_init(td_part *part, td_program *program, const td_ends *outline,
                       bool follows_controls) {
    *part = (td_part){.follows_controls = follows_controls};
    td_walk walk;
    td_walk_init(&walk, program, leads_inside, part);
    td_status status = gather(part, &walk, outline);
    td_walk_deinit(&walk);
    return status;
}

void td_part_deinit(td_part *part) {
    td_map_clear(&part->members);
    td_scratch_deinit(&part->scratch);
}

static bool has_gradient(td_edge edge) {
    return td_dtype_in(td_edge_dtype(edge), TD_FLOATS | TD_DTYPE_BIT(TD_RESOURCE));
}

bool td_part_is_varied(const td_part *part, td_edge edge) {
    const td_port *port = td_part_port(part, edge);
    return port && has_gradient(edge) &&
           (port->is_source || (!port->is_argument && td_part_member(part, edge.node)->is_varied));
}

void td_part_find_varied(td_part *part) {
    for (size_t i = 0; i < part->count; i++) {
        td_member *member = part->order[i];
        const td_node *node = member->node;
        for (size_t input = 0; !member->is_varied && input < node->input_count; input++) {
            member->is_varied = !td_node_has_flag(node, TD_OP_STOPS_GRADIENT) &&
                                td_part_is_varied(part, node->inputs[input]);
        }
    }
}

void td_part_find_useful(td_part *part) {
    for (size_t i = part->count; i-- > 0;) {
        const td_member *member = part->order[i];
        const td_node *node = member->node;
        bool is_useful = false;
        for (int output = 0; member->is_varied && output < node->binding.output_count; output++) {
            is_useful |= member->outputs[output].is_useful && !member->outputs[output].is_argument;
        }
        for (size_t input = 0; is_useful && input < node->input_count; input++) {
            if (td_part_is_varied(part, node->inputs[input])) {
                td_part_port(part, node->inputs[input])->is_useful = true;
            }
        }
    }
}
