#include "daemon/graph/execution.h"

#include "daemon/graph/activation.h"
#include "daemon/graph/change.h"
#include "daemon/graph/plan_cache.h"
#include "handles/variable.h"

#include <string.h>

td_status td_execution_init(td_execution *execution, td_program *program,
                            const td_plan_request *request, td_holder *holder,
                            const td_cancel *cancel, bool may_block) {
    td_plan *plan;
    TD_TRY(td_plan_cache_get(program, request, may_block, &plan));
    td_activation top;
    td_status status = td_activation_init(&top, plan);
    if (status != TD_OK) {
        td_plan_release(plan);
        return status;
    }
    *execution =
        (td_execution){td_program_retain(program),
                       top,
                       {program->runtime->store, holder, &program->private_names, program->rules},
                       cancel,
                       .gate = program->runtime->gate};
    return TD_OK;
}

void td_execution_deinit(td_execution *execution) {
    td_plan *plan = execution->top.plan;
    if (plan) {
        td_change_leave(execution);
        td_scope_deinit(&execution->scope);
        td_activation_deinit(&execution->top);
        td_plan_release(plan);
        td_program_release(execution->program);
        *execution = (td_execution){0};
    }
}

td_status td_execution_feed(td_execution *execution, size_t feed, td_value *value) {
    td_edge edge = execution->top.plan->feeds[feed];
    td_value *slot = &execution->top.frame->slots[feed];
    *slot = td_value_take(value);
    if (edge.node->is_op_unknown) {
        return TD_OK; /* nothing says what it must be, until an op takes it */
    }
    TD_TRY(td_node_check(edge.node));
    if (slot->dtype != td_edge_dtype(edge)) {
        return td_invalid("node \"%s\" is %s, but was fed %s", edge.node->name,
                          td_dtype_name(td_edge_dtype(edge)), td_dtype_name(slot->dtype));
    }
    if (td_node_has_flag(edge.node, TD_OP_MUST_BE_FED)) {
        const td_shape *pattern = td_binding_attr(&edge.node->binding, "shape")->shape;
        if (!td_shape_matches(&slot->shape, pattern)) {
            return td_invalid("placeholder \"%s\" has shape %s, but was fed %s", edge.node->name,
                              td_shape_text(pattern).text, td_shape_text(&slot->shape).text);
        }
    }
    return TD_OK;
}

td_status td_execution_finish_devices(td_execution *execution) {
    for (uint64_t *busy = &execution->busy_devices; *busy; *busy &= *busy - 1) {
        TD_TRY(td_memory_finish(&td_execution_devices(execution)[__builtin_ctzll(*busy)].memory,
                                execution->cancel, execution->scope.may_block));
    }
    return TD_OK;
}

td_status td_execution_observe(const td_execution *execution, const td_step *step,
                               const td_kernel *kernel, int64_t start) {
    if (!td_execution_is_observed(execution)) {
        return TD_OK;
    }
    if (execution->scope.may_block) { /* so that the time is the device's, not that of recording */
        TD_TRY(td_memory_finish(&kernel->device->memory, execution->cancel, true));
    }
    return execution->observer->observe(execution->observer, step, kernel, start, td_now());
}

static td_status settle_fetch(td_execution *execution, size_t position) {
    const td_fetch *fetch = &execution->top.plan->fetches[position];
    td_value *result = td_activation_result(&execution->top, position);
    if (td_value_is_empty(result)) {
        return td_invalid("fetch \"%s:%d\" does not have a value: its branch was not taken",
                          fetch->edge.node->name, fetch->edge.index);
    }
    TD_TRY(td_value_dereference(result, execution->scope.may_block));
    return td_value_move_to_host(result, execution->cancel, execution->scope.may_block);
}

td_status td_execution_continue(td_execution *execution, double *budget) {
    td_agenda *agenda = &execution->top.agenda;
    execution->scope.may_block = !budget;
    execution->scope.budget = budget;
    td_change_resume(execution);
    td_status status = td_activation_continue(execution, &execution->top, budget);
    execution->scope.budget = NULL;
    TD_TRY(td_change_pause(execution, status));
    /* Fetches come first: then a step and its download are one batch, and one wait. */
    for (; agenda->next_fetch < agenda->fetch_count; agenda->next_fetch++) {
        TD_TRY(settle_fetch(execution, td_agenda_position(agenda, agenda->next_fetch)));
    }
    return td_execution_finish_devices(execution);
}

const td_value *td_execution_result(const td_execution *execution, size_t fetch) {
    return &execution->top.frame->results[td_agenda_position(&execution->top.agenda, fetch)];
}

td_status td_execution_hold_handle(const td_execution *execution, size_t fetch,
                                   td_found *out_found) {
    const td_fetch *record =
        &execution->top.plan->fetches[td_agenda_position(&execution->top.agenda, fetch)];
    if (!td_node_has_flag(record->edge.node, TD_OP_MAKES_HANDLE) ||
        record->operand.slot < execution->top.plan->feed_count) {
        return TD_OK;
    }
    const td_string *made = td_value_data(td_execution_result(execution, fetch));
    td_handle_string handle = {0};
    memcpy(handle.text, made->data, made->size);
    td_status status =
        td_store_get(execution->scope.store, execution->scope.holder, handle.text, true, out_found);
    return status == TD_NOT_FOUND ? TD_OK : status; /* the run may also have deleted it */
}
