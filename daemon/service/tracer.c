#include "daemon/service/tracer.h"

#include "proto/base/error.h"
#include "proto/base/text.h"
#include "proto/message.h"

#include <string.h>

enum { OUTPUT_SIZE = 64 }; /* encoded, from above */

/* An output on a branch that was not taken is left with no dtype. */
static td_status describe_output(const td_value *value, td_scratch *scratch,
                                 Td__TraceOutput *output) {
    if (td_value_is_empty(value)) {
        return TD_OK;
    }
    output->dtype = value->dtype;
    if (value->dtype == TD_RESOURCE) {
        return TD_OK;
    }
    output->bytes = value->buffer->size;
    output->n_shape = value->shape.rank;
    output->shape = (int64_t *)td_scratch_copy(scratch, value->shape.dims,
                                               output->n_shape * sizeof *output->shape);
    return output->shape ? TD_OK : td_out_of_memory();
}

Td__TraceEvent *td_trace_describe_step(const td_step *step, const td_kernel *kernel,
                                       td_scratch *scratch) {
    Td__TraceEvent *event = td_message_create(&td__trace_event__descriptor, scratch);
    if (!event) {
        return NULL;
    }
    /* A copy, since the plan may be gone before the reply is packed. */
    event->node = td_scratch_string(scratch, step->name);
    event->op = (char *)step->binding->signature->op->name;
    event->device = (char *)kernel->device->name;
    event->n_outputs = kernel->output_count;
    event->outputs =
        td_message_create_array(&td__trace_output__descriptor, event->n_outputs, scratch);
    bool is_whole = event->node && event->outputs;
    for (size_t i = 0; is_whole && i < event->n_outputs; i++) {
        is_whole = describe_output(&kernel->outputs[i], scratch, event->outputs[i]) == TD_OK;
    }
    return is_whole ? event : NULL;
}

size_t td_trace_step_size(const td_step *step) {
    return TD_TRACE_EVENT_SIZE + strlen(step->name) +
           (size_t)step->binding->output_count * OUTPUT_SIZE;
}

static td_status observe(td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end) {
    td_tracer *tracer = (td_tracer *)observer;
    Td__TraceEvent *event = td_trace_describe_step(step, kernel, tracer->scratch);
    if (!event) {
        return td_out_of_memory();
    }
    event->start = start;
    event->duration = end - start;
    tracer->trace.events[tracer->trace.n_events++] = event;
    return TD_OK;
}

static td_status check_fits(const td_agenda *agenda) {
    size_t size = 0;
    for (size_t i = 0; i < agenda->step_count; i++) {
        size += td_trace_step_size(agenda->steps[i]);
    }
    if (size > TD_MAX_TRACE_SIZE) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "the trace of these %zu steps could take %s, which is over the limit of %s",
                       agenda->step_count, td_size_text(size).text,
                       td_size_text(TD_MAX_TRACE_SIZE).text);
    }
    return TD_OK;
}

td_status td_tracer_init(td_tracer *tracer, td_execution *execution, td_scratch *scratch) {
    TD_TRY(check_fits(&execution->top.agenda));
    *tracer = (td_tracer){{observe}, scratch, TD__TRACE__INIT};
    tracer->trace.events =
        td_scratch_array(scratch, execution->top.agenda.step_count, sizeof *tracer->trace.events);
    if (!tracer->trace.events) {
        return td_out_of_memory();
    }
    execution->observer = &tracer->observer;
    return TD_OK;
}
