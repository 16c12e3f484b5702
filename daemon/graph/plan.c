#include "daemon/graph/plan.h"

#include "daemon/graph/frame.h"
#include "daemon/graph/group.h"
#include "daemon/graph/library.h"
#include "daemon/graph/loops.h"
#include "daemon/graph/optimise.h"
#include "proto/base/error.h"

#include <stdlib.h>

/* What became of a node. */
typedef struct lowered {
    td_step *step; /* NULL if it was folded */
    td_operand *outputs;
    td_node *twin; /* that runs in its place */
} lowered;

typedef struct compiler {
    td_plan *plan;
    td_pruning pruning;
    lowered *nodes; /* by position in the pruning's walk */
    td_scratch scratch;
} compiler;

bool td_step_may_write(const td_step *step) {
    if (!td_step_calls(step)) {
        return step->binding->signature->writes_variables;
    }
    size_t count = td_node_function_count(step->node), harmless = 0;
    while (harmless < count &&
           td_definition_of(td_node_function(step->node, harmless))->writes_nothing) {
        harmless++;
    }
    return count == 0 || harmless < count;
}

static td_operand operand_for(const compiler *state, td_edge edge) {
    td_operand fed = {0};
    return td_pruning_find_feed(&state->pruning, edge, &fed.slot)
               ? fed
               : state->nodes[edge.node->position].outputs[edge.index];
}

/* The step's arrays are in the compiler's scratch. */
static td_status draft_step(compiler *state, td_node *node, td_step *step) {
    const td_node *view = td_loops_view(state->pruning.loops, state->pruning.region, node);
    *step = (td_step){
        .node = node,
        .name = node->name,
        .binding = &node->binding,
        .inputs = td_scratch_array(&state->scratch, view->input_count, sizeof *step->inputs),
        .controls = td_scratch_array(&state->scratch, view->control_count, sizeof *step->controls)};
    if (!step->inputs || !step->controls) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < view->input_count; i++) {
        step->inputs[i] = operand_for(state, view->inputs[i]);
    }
    for (size_t i = 0; i < view->control_count; i++) {
        const td_node *control = view->controls[i];
        if (td_walk_reached(&state->pruning.walk, control) &&
            state->nodes[control->position].step) {
            step->controls[step->control_count++] = state->nodes[control->position].step;
        }
    }
    return TD_OK;
}

static td_status append_step(td_plan *plan, const td_step *draft, lowered *result) {
    size_t input_count = draft->binding->input_count;
    td_step *step = td_scratch_allocate(&plan->scratch, sizeof *step);
    if (!step) {
        return td_out_of_memory();
    }
    *step = *draft;
    step->inputs = (td_operand *)td_scratch_copy(&plan->scratch, draft->inputs,
                                                 input_count * sizeof *step->inputs);
    step->controls = (td_step **)td_scratch_copy(&plan->scratch, draft->controls,
                                                 draft->control_count * sizeof *step->controls);
    if (!step->inputs || !step->controls) {
        return td_out_of_memory();
    }
    step->first_output = (uint32_t)plan->slot_count;
    for (int i = 0; i < draft->binding->output_count; i++) {
        result->outputs[i] = (td_operand){.slot = (uint32_t)plan->slot_count++};
    }
    step->index = plan->step_count;
    plan->steps[plan->step_count++] = result->step = step;
    plan->most_inputs = input_count > plan->most_inputs ? input_count : plan->most_inputs;
    return TD_OK;
}

static td_status lower(compiler *state, td_node *node) {
    lowered *result = &state->nodes[node->position];
    result->outputs =
        td_scratch_array(&state->scratch, node->binding.output_count, sizeof *result->outputs);
    if (!result->outputs) {
        return td_out_of_memory();
    }
    td_step draft;
    TD_TRY(draft_step(state, node, &draft));
    if (!td_fold_constants(state->plan, &draft, result->outputs)) {
        TD_TRY(append_step(state->plan, &draft, result));
    }
    if (state->plan->slot_count > TD_MAX_PLAN_SLOTS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the run computes more than the limit of %d tensors",
                       TD_MAX_PLAN_SLOTS);
    }
    return TD_OK;
}

/* The first of a node's twins runs for it, and for the rest. */
static void find_twins(compiler *state) {
    const td_walk *walk = &state->pruning.walk;
    for (size_t i = 0; i < walk->count; i++) {
        const td_node *original = walk->order[i]->stands_for;
        if (original && td_walk_reached(walk, original)) {
            lowered *first = &state->nodes[original->position];
            state->nodes[i].twin = first->twin = first->twin ? first->twin : walk->order[i];
        }
    }
}

static td_status lower_once(compiler *state, td_node *node) {
    return state->nodes[node->position].outputs ? TD_OK : lower(state, node);
}

/* A twin may be lowered before its turn. The inputs that it adds depend on nothing. */
static td_status lower_or_replace(compiler *state, td_node *node) {
    td_node *twin = state->nodes[node->position].twin;
    if (!twin) {
        return lower_once(state, node);
    }
    for (size_t i = twin->stands_for->input_count; i < twin->input_count; i++) {
        td_node *added = twin->inputs[i].node;
        TD_TRY(td_walk_reached(&state->pruning.walk, added) ? lower_once(state, added) : TD_OK);
    }
    TD_TRY(lower_once(state, twin));
    state->nodes[node->position] = state->nodes[twin->position];
    return TD_OK;
}

static void count_use(td_plan *plan, td_operand operand) {
    if (!operand.constant) {
        plan->uses[operand.slot]++;
    }
}

static td_status count_uses(td_plan *plan) {
    plan->uses = td_scratch_array(&plan->scratch, plan->slot_count, sizeof *plan->uses);
    if (!plan->uses) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < plan->step_count; i++) {
        for (int input = 0; input < plan->steps[i]->binding->input_count; input++) {
            count_use(plan, plan->steps[i]->inputs[input]);
        }
    }
    for (size_t i = 0; i < plan->fetch_count; i++) {
        count_use(plan, plan->fetches[i].operand);
    }
    return TD_OK;
}

static void assign_stations(td_plan *plan) {
    for (size_t i = 0; i < plan->step_count; i++) {
        td_step *step = plan->steps[i];
        if (td_step_calls(step) || (step->binding->signature->op->flags & TD_OP_MAY_WAIT)) {
            step->station = ++plan->station_count;
            plan->station_inputs += step->binding->input_count;
        }
    }
}

static td_status lower_all(compiler *state, const td_ends *ends) {
    td_plan *plan = state->plan;
    const td_walk *walk = &state->pruning.walk;
    plan->slot_count = plan->feed_count = ends->feeds.count;
    plan->fetch_count = ends->fetches.count;
    plan->feeds = (td_edge *)td_scratch_copy(&plan->scratch, ends->feeds.items,
                                             plan->feed_count * sizeof *plan->feeds);
    plan->fetches = td_scratch_array(&plan->scratch, plan->fetch_count, sizeof *plan->fetches);
    plan->steps = td_scratch_array(&plan->scratch, walk->count, sizeof *plan->steps);
    state->nodes = td_scratch_array(&state->scratch, walk->count, sizeof *state->nodes);
    if (!plan->feeds || !plan->fetches || !plan->steps || !state->nodes) {
        return td_out_of_memory();
    }
    find_twins(state);
    for (size_t i = 0; i < walk->count; i++) {
        TD_TRY(lower_or_replace(state, walk->order[i]));
    }
    for (size_t i = 0; i < plan->fetch_count; i++) {
        td_edge edge = ends->fetches.items[i];
        plan->fetches[i] =
            (td_fetch){edge, state->pruning.region ? state->nodes[edge.node->position].outputs[0]
                                                   : operand_for(state, edge)};
    }
    for (size_t i = 0; !state->pruning.region && i < ends->targets.count; i++) {
        const td_node *target = ends->targets.items[i].node;
        if (td_walk_reached(walk, target) && state->nodes[target->position].step) {
            state->nodes[target->position].step->is_target = true;
        }
    }
    return count_uses(plan);
}

/* For a compiler whose pruning is done. */
static td_status finish(compiler *state, td_program *program, const td_ends *ends) {
    TD_TRY(lower_all(state, ends));
    TD_TRY(td_optimise(state->plan, &program->runtime->registry));
    assign_stations(state->plan);
    return td_group_steps(state->plan);
}

static void deinit_compiler(compiler *state) {
    td_pruning_deinit(&state->pruning);
    td_scratch_deinit(&state->scratch);
}

static td_plan *create_plan(void) {
    td_plan *plan = calloc(1, sizeof *plan);
    if (plan) {
        plan->references = 1;
    }
    return plan;
}

/* One iteration of a loop, or with no region what is outside them all. */
static td_status compile_region(td_plan *plan, td_program *program, const td_ends *ends,
                                const td_loops *loops, const td_loop_draft *region) {
    compiler state = {plan, {loops, region}};
    td_status status = plan ? td_prune(&state.pruning, program, ends) : td_out_of_memory();
    if (status == TD_OK) {
        status = finish(&state, program, ends);
    }
    deinit_compiler(&state);
    return status;
}

static td_status compile(compiler *state, td_program *program, const td_ends *ends,
                         td_loops *loops) {
    TD_TRY(td_prune(&state->pruning, program, ends));
    TD_TRY(td_loops_find(loops, &state->pruning, ends, state->plan));
    if (!loops->newest) {
        return finish(state, program, ends);
    }
    for (td_loop_draft *draft = loops->newest; draft; draft = draft->older) {
        draft->loop->plan = create_plan();
        TD_TRY(compile_region(draft->loop->plan, program, &draft->ends, loops, draft));
    }
    return compile_region(state->plan, program, ends, loops, NULL);
}

td_status td_plan_compile_ends(td_program *program, const td_ends *ends, td_plan **out_plan) {
    td_loops loops = {0};
    compiler state = {create_plan(), {&loops}};
    td_status status = state.plan ? compile(&state, program, ends, &loops) : td_out_of_memory();
    deinit_compiler(&state);
    td_loops_deinit(&loops);
    if (status != TD_OK) {
        td_plan_release(state.plan);
        return status;
    }
    program->runtime->plans_compiled++;
    *out_plan = state.plan;
    return TD_OK;
}

td_status td_plan_compile(td_program *program, const td_plan_request *request, td_plan **out_plan) {
    td_scratch scratch = {0};
    td_ends ends;
    td_status status = td_ends_find(program, request, &scratch, &ends);
    if (status == TD_OK) {
        status = td_plan_compile_ends(program, &ends, out_plan);
    }
    td_scratch_deinit(&scratch);
    return status;
}

static td_status copy_names(td_names names, td_scratch *scratch, td_names *out_copy) {
    char **items = td_scratch_array(scratch, names.count, sizeof *items);
    bool is_copied = items != NULL;
    for (size_t i = 0; is_copied && i < names.count; i++) {
        items[i] = td_scratch_string(scratch, names.items[i]);
        is_copied = items[i] != NULL;
    }
    *out_copy = (td_names){items, names.count};
    return is_copied ? TD_OK : td_out_of_memory();
}

td_status td_plan_request_copy(const td_plan_request *request, td_scratch *scratch,
                               td_plan_request *out_copy) {
    TD_TRY(copy_names(request->feeds, scratch, &out_copy->feeds));
    TD_TRY(copy_names(request->fetches, scratch, &out_copy->fetches));
    return copy_names(request->targets, scratch, &out_copy->targets);
}

void td_plan_release(td_plan *plan) {
    if (plan && --plan->references == 0) {
        for (td_graph_loop *loop = plan->loops; loop; loop = loop->older) {
            td_plan_release(loop->plan);
        }
        td_frame_destroy(plan->spare_frame, plan);
        td_constants_deinit(plan->constants);
        td_scratch_deinit(&plan->scratch);
        td_graph_charge_deinit(&plan->charge);
        free(plan);
    }
}
