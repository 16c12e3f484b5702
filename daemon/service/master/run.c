#include "daemon/service/master/run.h"

#include "kernels/tensor_proto.h"
#include "proto/message.h"
#include "proto/string_codec.h"

#include <string.h>

/* A TensorHandle that is fed in place of its value arrives as one resource. */
static td_status read_handle(td_master_call *call, const Td__TensorProto *tensor,
                             td_value *out_value) {
    Td__ResourceHandleProto *handle =
        tensor->n_resource_handle_val == 1 ? tensor->resource_handle_val[0] : NULL;
    if (!handle) {
        td_string bytes;
        TD_TRY(
            td_strings_decode(tensor->tensor_content.data, tensor->tensor_content.len, 1, &bytes));
        TD_TRY(td_message_unpack(&td__resource_handle_proto__descriptor,
                                 (const uint8_t *)bytes.data, bytes.size, &call->scratch, &handle));
    }
    if (strcmp(handle->container, "TensorHandle") != 0) {
        return td_invalid("only a session handle can be fed as a resource");
    }
    td_found found;
    td_status status = td_store_get(call->job.service->runtime.store, NULL, handle->name,
                                    call->job.may_block, &found);
    TD_TRY(td_scope_status(&call->session->program->rules, status));
    *out_value = found.value;
    return TD_OK;
}

static td_status read_feed(td_master_call *call, const Td__TensorProto *tensor,
                           td_value *out_value) {
    if (!tensor) {
        return td_invalid("no value was given");
    }
    if (tensor->dtype == TD_RESOURCE) {
        return read_handle(call, tensor, out_value);
    }
    if (tensor->tensor_content.len == 0) { /* a short list can stand for any number of elements */
        TD_TRY(td_job_leave_loop(&call->job));
    }
    return td_value_import(out_value, td_service_host_memory(call->job.service), tensor);
}

td_status td_master_read_feeds(td_master_call *call, td_names names,
                               Td__TensorProto *const *tensors) {
    if (!call->feeds) {
        call->feeds = td_scratch_array(&call->scratch, names.count, sizeof *call->feeds);
    }
    if (!call->feeds) {
        return td_out_of_memory();
    }
    for (; call->feeds_read < names.count; call->feeds_read++) {
        size_t i = call->feeds_read;
        TD_TRY(td_annotate(read_feed(call, tensors[i], &call->feeds[i]), "the value for \"%s\"",
                           names.items[i]));
    }
    return TD_OK;
}

td_status td_master_begin_run(td_master_call *call, td_execution *execution,
                              const size_t *positions, const Td__RunOptions *options) {
    call->execution = execution;
    execution->cancel = &call->job.cancel;
    execution->observer = NULL;
    if (options && options->trace_level > 0) {
        TD_TRY(td_step_stats_init(&call->trace, &call->scratch, execution->top.agenda.step_count));
        execution->observer = &call->trace.observer;
    }
    uint64_t timeout = options ? td_milliseconds(options->timeout_in_ms) : 0;
    td_job_set_timeout(&call->job, timeout ? timeout : call->session->timeout);
    call->job.service->runs++;
    for (size_t i = 0; i < call->feeds_read; i++) {
        TD_TRY(td_execution_feed(execution, positions ? positions[i] : i, &call->feeds[i]));
    }
    return TD_OK;
}

td_status td_master_begin_whole_run(td_master_call *call, const td_plan_request *wanted,
                                    const Td__RunOptions *options) {
    TD_TRY(td_execution_init(&call->own_execution, call->session->program, wanted,
                             &call->session->holder, NULL, call->job.may_block));
    return td_master_begin_run(call, &call->own_execution, NULL, options);
}

/* TensorFlow's client finds this mark, and shows where the script made the node. */
static td_status blame_node(const td_execution *execution, td_status status) {
    if (!td_is_failure(status) || !td_execution_has_steps(execution)) {
        return status;
    }
    return td_fail(status, "%s [[{{node %s}}]]", td_error_message(),
                   execution->top.agenda.steps[execution->top.agenda.next_step]->node->name);
}

/* Before strings are encoded, which copies a tensor as often as it is fetched. */
static td_status check_results_fit(const td_execution *execution) {
    size_t size = 0;
    for (size_t i = 0; i < execution->top.agenda.fetch_count; i++) {
        size += td_value_wire_size(td_execution_result(execution, i));
        TD_TRY(td_master_check_response_size(size));
    }
    return TD_OK;
}

static td_status export_results(td_master_call *call, Td__TensorProto ***out_tensors) {
    const td_execution *execution = call->execution;
    size_t count = execution->top.agenda.fetch_count;
    TD_TRY(check_results_fit(execution));
    *out_tensors = td_message_create_array(&td__tensor_proto__descriptor, count, &call->scratch);
    call->holds = td_scratch_array(&call->scratch, count, sizeof *call->holds);
    if (!*out_tensors || !call->holds) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        TD_TRY(
            td_value_export(td_execution_result(execution, i), &call->scratch, (*out_tensors)[i]));
        td_found found = {0};
        TD_TRY(td_execution_hold_handle(execution, i, &found));
        call->holds[call->hold_count] = found.hold;
        call->hold_count += found.hold != 0;
        td_value_deinit(&found.value);
    }
    return TD_OK;
}

td_status td_master_finish_run(td_master_call *call, Td__TensorProto ***out_tensors,
                               Td__RunMetadata **out_metadata) {
    td_execution *execution = call->execution;
    TD_TRY(blame_node(execution, td_job_compute(&call->job, execution)));
    size_t size = 0;
    for (size_t i = 0; i < execution->top.agenda.fetch_count; i++) {
        size += td_execution_result(execution, i)->buffer->size;
    }
    if (size > TD_MAX_COPY_ON_LOOP || execution->observer) {
        TD_TRY(td_job_leave_loop(&call->job));
    }
    if (execution->observer) {
        TD_TRY(
            td_step_stats_finish(&call->trace, &call->job.service->runtime.devices, out_metadata));
    }
    return export_results(call, out_tensors);
}
