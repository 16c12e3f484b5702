#include "daemon/graph/call.h"

#include "daemon/graph/activation.h"
#include "handles/variable.h"

/* In nanoseconds: what a call or an iteration takes apart from its steps, and what each value that
 * goes in or out adds. A body may pass on thousands of values and have no step at all. */
enum { CALL_COST = 100, VALUE_COST = 20 };

/* An error names the calls that led to it, but so many would push its cause out of the message. */
enum { NAMED_DEPTH = 3 };

/* ---- One inner plan ---- */

/* Recursion makes frames without number, so they count against the memory limit. */
static td_status begin(td_execution *execution, td_callee *callee, td_plan *plan) {
    if (execution->scope.call_depth >= TD_MAX_CALL_DEPTH) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "calls and loops are nested deeper than the limit of %d: does a function "
                       "call itself without end?",
                       TD_MAX_CALL_DEPTH);
    }
    td_memory *memory = td_execution_devices(execution)->host_memory;
    TD_TRY(td_memory_charge(memory, td_frame_size(plan)));
    td_status status = td_activation_init(&callee->activation, plan);
    if (status == TD_OK) {
        callee->memory = memory;
    } else {
        td_memory_refund(memory, td_frame_size(plan));
    }
    return status;
}

void td_callee_end(td_callee *callee) {
    if (callee->activation.plan) {
        td_memory_refund(callee->memory, td_frame_size(callee->activation.plan));
        td_activation_deinit(&callee->activation);
    }
    callee->function = NULL;
}

static td_status run(td_execution *execution, td_callee *callee, double *budget) {
    TD_TRY(td_cancel_check(execution->cancel));
    const td_plan *plan = callee->activation.plan;
    size_t cost = CALL_COST + VALUE_COST * (plan->feed_count + plan->fetch_count);
    TD_TRY(td_execution_spend(execution, budget, (double)cost));
    execution->scope.call_depth++;
    td_status status = td_activation_continue(execution, &callee->activation, budget);
    execution->scope.call_depth--;
    return status;
}

/* ---- Functions ---- */

static td_status in_function(const td_execution *execution, const td_function *function,
                             td_status status) {
    return execution->scope.call_depth < NAMED_DEPTH
               ? td_annotate(status, "function \"%s\"", function->name)
               : status;
}

static td_status check_arguments(const td_function *function, td_value *arguments, size_t count,
                                 bool may_block) {
    if (count != function->argument_count) {
        return td_invalid("it takes %zu arguments, not %zu", function->argument_count, count);
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(td_value_dereference(&arguments[i], may_block));
        if (arguments[i].dtype != function->argument_dtypes[i]) {
            return td_invalid("argument %zu is %s, but must be %s", i,
                              td_dtype_name(arguments[i].dtype),
                              td_dtype_name(function->argument_dtypes[i]));
        }
    }
    return TD_OK;
}

static td_status prepare(td_execution *execution, td_callee *callee, td_function *function,
                         td_value *arguments, size_t count) {
    td_plan *plan;
    TD_TRY(td_definition_plan(td_definition_of(function), execution->scope.may_block, &plan));
    TD_TRY(check_arguments(function, arguments, count, execution->scope.may_block));
    TD_TRY(begin(execution, callee, plan));
    callee->function = function;
    return TD_OK;
}

/* An argument that nothing uses is let go, so that it keeps no other reference from being sole. */
static void feed(const td_callee *callee, size_t slot, td_value *value, bool keeps) {
    if (callee->activation.plan->uses[slot] > 0) {
        callee->activation.frame->slots[slot] =
            keeps ? td_value_share(value) : td_value_take(value);
    } else if (!keeps) {
        td_value_deinit(value);
    }
}

static td_status begin_function(td_execution *execution, td_callee *callee, td_function *function,
                                td_value *arguments, size_t count, bool keeps) {
    TD_TRY(
        in_function(execution, function, prepare(execution, callee, function, arguments, count)));
    for (size_t i = 0; i < count; i++) {
        feed(callee, i, &arguments[i], keeps);
    }
    return TD_OK;
}

td_status td_callee_begin(td_execution *execution, td_callee *callee, td_function *function,
                          td_value *arguments, size_t count) {
    return begin_function(execution, callee, function, arguments, count, false);
}

static td_status finish_function(td_execution *execution, td_callee *callee, double *budget) {
    TD_TRY(run(execution, callee, budget));
    for (size_t i = 0; i < callee->function->result_count; i++) {
        td_value *result = td_activation_result(&callee->activation, i);
        if (td_value_is_empty(result)) {
            return td_invalid("result %zu does not have a value: its branch was not taken", i);
        }
        TD_TRY(td_value_dereference(result, !budget));
    }
    return TD_OK;
}

td_status td_callee_continue(td_execution *execution, td_callee *callee, double *budget) {
    return in_function(execution, callee->function, finish_function(execution, callee, budget));
}

static td_status check_results(const td_function *function, const td_binding *binding) {
    bool fits = function->result_count == (size_t)binding->output_count;
    for (int i = 0; fits && i < binding->output_count; i++) {
        fits = function->result_dtypes[i] == binding->outputs[i].dtype;
    }
    return fits ? TD_OK
                : td_invalid("the results of function \"%s\" differ from the node's outputs, in "
                             "number or in dtype",
                             function->name);
}

static void take_results(td_callee *callee, td_value *values) {
    for (size_t i = 0; i < callee->function->result_count; i++) {
        values[i] = td_value_take(&callee->activation.frame->results[i]);
    }
    td_callee_end(callee);
}

static td_status bring_to_host(const td_execution *execution, td_value *value) {
    TD_TRY(td_value_dereference(value, execution->scope.may_block));
    if (value->dtype == TD_RESOURCE) {
        return td_invalid("a resource cannot be a condition");
    }
    return td_value_move_to_host(value, execution->cancel, execution->scope.may_block);
}

/* A scalar is true unless it is zero or "", and any other tensor unless it has no elements. */
static bool is_true(const td_value *value) {
    if (value->shape.rank != 0) {
        return td_value_count(value) > 0;
    }
    if (value->dtype == TD_STRING) {
        return ((const td_string *)td_value_data(value))->size > 0;
    }
    const uint8_t *bytes = td_value_data(value);
    size_t last = td_value_size(value) - 1;
    uint8_t bits = bytes[last] & (td_dtype_in(value->dtype, TD_FLOATS) ? 0x7f : 0xff); /* -0 */
    for (size_t i = 0; i < last; i++) {
        bits |= bytes[i];
    }
    return bits != 0;
}

static td_status choose(const td_execution *execution, const td_binding *binding,
                        td_value *selector, td_function **out_function) {
    const td_attr *attrs = binding->attrs;
    td_flow flow = binding->signature->op->flow;
    TD_TRY(flow == TD_FLOW_CALL ? TD_OK : bring_to_host(execution, selector));
    if (flow != TD_FLOW_CASE) {
        *out_function = attrs[flow == TD_FLOW_IF && !is_true(selector)].function;
        return TD_OK;
    }
    if (selector->dtype != TD_INT32 || selector->shape.rank != 0 || attrs->list.count == 0) {
        return td_invalid("it needs an int32 scalar for an index, and at least one branch");
    }
    size_t index = (size_t)td_value_index(selector, 0), last = attrs->list.count - 1;
    *out_function = attrs->list.items[index < last ? index : last].function;
    return TD_OK;
}

static td_status continue_once(td_execution *execution, const td_binding *binding,
                               td_station *station, td_value *outputs, double *budget) {
    td_callee *callee = &station->callee;
    if (!callee->function) {
        td_function *function;
        int skipped = binding->signature->op->flow != TD_FLOW_CALL;
        TD_TRY(choose(execution, binding, station->inputs, &function));
        TD_TRY(check_results(function, binding));
        TD_TRY(td_callee_begin(execution, callee, function, station->inputs + skipped,
                               binding->input_count - skipped));
    }
    TD_TRY(td_callee_continue(execution, callee, budget));
    take_results(callee, outputs);
    return TD_OK;
}

static td_status test(td_execution *execution, td_function *condition, td_station *station,
                      size_t count, double *budget, bool *out_holds) {
    td_callee *callee = &station->callee;
    if (condition->result_count != 1) {
        return td_invalid("its condition, \"%s\", must have one result", condition->name);
    }
    if (!callee->function) {
        TD_TRY(begin_function(execution, callee, condition, station->inputs, count, true));
    }
    TD_TRY(td_callee_continue(execution, callee, budget));
    td_value *result = callee->activation.frame->results;
    TD_TRY(bring_to_host(execution, result));
    *out_holds = is_true(result);
    td_callee_end(callee);
    return TD_OK;
}

/* The station's inputs are the loop's variables. */
static td_status continue_while(td_execution *execution, const td_binding *binding,
                                td_station *station, td_value *outputs, double *budget) {
    td_function *condition = binding->attrs[0].function, *body = binding->attrs[1].function;
    td_callee *callee = &station->callee;
    size_t count = binding->input_count;
    TD_TRY(check_results(body, binding));
    for (;;) {
        if (!station->is_in_body) {
            TD_TRY(test(execution, condition, station, count, budget, &station->is_in_body));
        }
        if (!station->is_in_body) {
            break;
        }
        if (!callee->function) {
            TD_TRY(td_callee_begin(execution, callee, body, station->inputs, count));
        }
        TD_TRY(td_callee_continue(execution, callee, budget));
        take_results(callee, station->inputs);
        station->is_in_body = false;
    }
    for (size_t i = 0; i < count; i++) {
        outputs[i] = td_value_take(&station->inputs[i]);
    }
    return TD_OK;
}

/* ---- Loops of Enter and Exit nodes: see loops.h ---- */

/* What is not constant is taken, and so is dead after the first iteration. */
static void feed_entries(const td_graph_loop *loop, td_station *station) {
    for (size_t i = 0; i < loop->node.input_count; i++) {
        feed(&station->callee, i, &station->inputs[i], loop->is_constant[i]);
    }
}

/* Keeps what exits, and feeds what is handed on. Returns whether anything was. */
static bool hand_on(const td_graph_loop *loop, td_callee *callee, td_value *outputs) {
    td_activation *iteration = &callee->activation;
    for (size_t i = 0; i < iteration->plan->fetch_count; i++) {
        td_value *result = td_activation_result(iteration, i);
        if (i >= loop->next_count && !td_value_is_empty(result)) {
            td_value_deinit(&outputs[i - loop->next_count]);
            outputs[i - loop->next_count] = td_value_take(result);
        }
    }
    bool goes_on = false;
    for (size_t i = 0; i < loop->next_count; i++) {
        goes_on |= !td_value_is_empty(&iteration->frame->results[i]);
        feed(callee, loop->node.input_count + i, &iteration->frame->results[i], false);
    }
    return goes_on;
}

static td_status continue_loop(td_execution *execution, const td_graph_loop *loop,
                               td_station *station, td_value *outputs, double *budget) {
    td_callee *callee = &station->callee;
    if (!callee->activation.plan) {
        TD_TRY(begin(execution, callee, loop->plan));
        feed_entries(loop, station);
    }
    TD_TRY(run(execution, callee, budget));
    while (hand_on(loop, callee, outputs)) {
        td_activation_rewind(&callee->activation);
        feed_entries(loop, station);
        TD_TRY(run(execution, callee, budget));
    }
    td_callee_end(callee);
    return TD_OK;
}

td_status td_call_continue(td_execution *execution, const td_step *step, td_station *station,
                           td_value *outputs, double *budget) {
    td_flow flow = td_node_flow(step->node);
    if (flow == TD_FLOW_LOOP) { /* the nodes' names say which loop they are in */
        return continue_loop(execution, TD_CONTAINER(step->node, td_graph_loop, node), station,
                             outputs, budget);
    }
    td_status status = (flow == TD_FLOW_WHILE ? continue_while : continue_once)(
        execution, step->binding, station, outputs, budget);
    return execution->scope.call_depth < NAMED_DEPTH
               ? td_annotate(status, "node \"%s\" (%s)", step->name, step->node->op_name)
               : status;
}
