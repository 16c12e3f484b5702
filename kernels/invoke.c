#include "kernels/invoke.h"

#include "handles/scope.h"
#include "handles/variable.h"
#include "kernels/placement.h"

#include <assert.h>
#include <math.h>
#include <string.h>

/* Copying takes about a nanosecond for this many bytes, when the pages are cold. */
enum { BYTES_PER_NANOSECOND = 1 };

/* A variable input. While the op runs, the input holds the variable's value instead. */
typedef struct opened {
    td_variable *variable; /* retained */
    int input;
    bool was_ref, is_checked_out;
    td_value old_strings; /* its value, while the op updates a draft of it */
} opened;

typedef struct invocation {
    td_kernel *kernel;
    const td_binding *binding;
    double *budget;
    td_device *home;   /* the node's device, which may not be where it runs */
    opened *variables; /* elsewhere: clearing room for them all was most of a small op's cost */
    int variable_count;
} invocation;

static td_memory *memory_for(const td_kernel *kernel, const td_argument *argument) {
    bool is_host = argument->is_host || argument->dtype == TD_STRING;
    return is_host ? kernel->device->host_memory : &kernel->device->memory;
}

/* Reads the refs that the op takes by value. Binding could not check the dtype of an input that is
 * fed in place of an unknown op's output, so this checks every one. */
static td_status read_inputs(const invocation *call) {
    td_kernel *kernel = call->kernel;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_argument *argument = &call->binding->inputs[i];
        td_value *input = &kernel->inputs[i];
        bool keeps_ref = argument->is_ref || (i == 0 && (kernel->op->flags & TD_OP_FORWARDS_REF));
        if (argument->use != TD_USE_VALUE || td_value_is_empty(input) ||
            (input->is_ref && keeps_ref)) {
            continue;
        }
        TD_TRY(input->is_ref ? td_value_dereference(input, !call->budget) : TD_OK);
        if (input->dtype != td_argument_dtype(argument)) {
            return td_invalid("input %d is %s, but must be %s", i, td_dtype_name(input->dtype),
                              td_dtype_name(td_argument_dtype(argument)));
        }
    }
    return TD_OK;
}

/* Takes the variables out of the inputs, in the order of their addresses. */
static td_status collect_variables(invocation *call) {
    for (int i = 0; i < call->kernel->input_count; i++) {
        const td_argument *argument = &call->binding->inputs[i];
        td_value *input = &call->kernel->inputs[i];
        if (argument->use == TD_USE_VALUE) {
            continue;
        }
        if (input->dtype != TD_RESOURCE) {
            return td_invalid("input %d must be a variable, but a value was fed in its place", i);
        }
        opened entry = {.input = i, .was_ref = input->is_ref};
        TD_TRY(td_variable_from(input->resource, argument->dtype, &entry.variable));
        *input = (td_value){0};
        assert(call->variable_count < TD_MAX_VARIABLE_INPUTS);
        int at = call->variable_count++;
        for (; at > 0 && (uintptr_t)call->variables[at - 1].variable > (uintptr_t)entry.variable;
             at--) {
            call->variables[at] = call->variables[at - 1];
        }
        call->variables[at] = entry;
        if (at > 0 && call->variables[at - 1].variable == entry.variable) {
            return td_invalid("variable \"%s\" is given twice", entry.variable->resource.name);
        }
    }
    return TD_OK;
}

static td_status uninitialised(const td_op *op, const opened *entry) {
    td_status status = td_variable_uninitialised(entry->variable);
    if (entry->was_ref || entry->variable->resource.is_deleted) {
        return status;
    }
    return op->if_uninitialised ? op->if_uninitialised : TD_NOT_FOUND;
}

static td_status open_variables(invocation *call) {
    TD_TRY(collect_variables(call));
    for (opened *entry = call->variables; entry < call->variables + call->variable_count; entry++) {
        const td_argument *argument = &call->binding->inputs[entry->input];
        td_value *input = &call->kernel->inputs[entry->input];
        if (td_argument_is_written(argument)) {
            TD_TRY(td_variable_check_out(entry->variable, !call->budget, input));
            entry->is_checked_out = true;
        } else {
            TD_TRY(td_variable_peek(entry->variable, !call->budget, input));
        }
        bool needs_value = argument->use == TD_USE_READ || argument->use == TD_USE_UPDATE;
        if (needs_value && td_value_is_empty(input)) {
            return uninitialised(call->kernel->op, entry);
        }
    }
    return TD_OK;
}

/* Returns a variable to its GPU after the CPU has written it. If there is no room it stays, whole,
 * and the next op brings it. */
static void send_home(const invocation *call, td_value *value) {
    if (call->kernel->device != call->home && !call->budget && !td_value_is_empty(value)) {
        td_value moved = td_value_share(value);
        if (td_value_move(&moved, &call->home->memory, NULL) == TD_OK &&
            td_kernel_charge(call->kernel, moved.buffer) == TD_OK) {
            td_value_deinit(value);
            *value = td_value_take(&moved);
        }
        td_value_deinit(&moved);
    }
}

static void close_variables(invocation *call, bool succeeded) {
    for (int i = 0; i < call->variable_count; i++) {
        opened *entry = &call->variables[i];
        td_value *input = &call->kernel->inputs[entry->input];
        if (!succeeded && !td_value_is_empty(&entry->old_strings)) {
            td_value_deinit(input);
            *input = td_value_take(&entry->old_strings);
        }
        td_value_deinit(&entry->old_strings);
        if (entry->is_checked_out && succeeded) {
            send_home(call, input);
        }
        if (entry->is_checked_out) {
            td_variable_check_in(entry->variable, input);
        }
        td_value_deinit(input);
        *input = (td_value){TD_RESOURCE, entry->was_ref, .resource = &entry->variable->resource};
    }
}

/* Strings that an op writes must be gathered afterwards, which can fail. So the op gets a draft,
 * whose elements point into the old value, and that is kept until all has gone well. */
static bool needs_draft(const td_argument *argument) {
    return argument->use == TD_USE_UPDATE && argument->dtype == TD_STRING;
}

static td_status draft_strings(invocation *call) {
    for (opened *entry = call->variables; entry < call->variables + call->variable_count; entry++) {
        td_value *input = &call->kernel->inputs[entry->input], draft;
        if (needs_draft(&call->binding->inputs[entry->input])) {
            TD_TRY(td_value_init(&draft, input->buffer->memory, TD_STRING, &input->shape));
            memcpy(td_value_data(&draft), td_value_data(input), td_value_size(input));
            entry->old_strings = *input;
            *input = draft;
        }
    }
    return TD_OK;
}

static td_status gather_drafts(const invocation *call) {
    for (int i = 0; i < call->variable_count; i++) {
        if (!td_value_is_empty(&call->variables[i].old_strings)) {
            TD_TRY(td_value_gather_strings(&call->kernel->inputs[call->variables[i].input]));
        }
    }
    return TD_OK;
}

static double copy_cost(const td_value *value, const td_memory *memory) {
    return td_value_is_on_host(value) && td_memory_is_host(memory)
               ? (double)value->buffer->size / BYTES_PER_NANOSECOND
               : INFINITY; /* a GPU's driver may block */
}

/* Copies the inputs that are on another device, and the variables whose bytes a reader shares. */
static td_status place_inputs(const invocation *call) {
    td_kernel *kernel = call->kernel;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_argument *argument = &call->binding->inputs[i];
        td_value *input = &kernel->inputs[i];
        bool is_unread = argument->is_shape_only || argument->use == TD_USE_PEEK ||
                         argument->use == TD_USE_ASSIGN ||
                         ((kernel->op->flags & TD_OP_KEEPS_INPUTS) && !argument->is_host);
        if (is_unread || input->dtype == TD_RESOURCE || td_value_is_empty(input)) {
            continue;
        }
        td_memory *memory = memory_for(kernel, argument);
        bool is_overwritten = argument->use == TD_USE_UPDATE && !needs_draft(argument);
        if (input->buffer->memory == memory
                ? is_overwritten && !td_buffer_is_exclusive(input->buffer)
                : !td_stays_on_host(call->binding, kernel, i)) {
            TD_TRY(td_budget_spend(call->budget, copy_cost(input, memory)));
            TD_TRY(is_overwritten ? td_value_replace_with_copy(input, memory)
                                  : td_kernel_move(kernel, input, memory));
            TD_TRY(td_kernel_charge(kernel, input->buffer));
        }
    }
    return TD_OK;
}

static bool needs_storage(const invocation *call, int output) {
    return td_value_is_empty(&call->kernel->outputs[output]) &&
           !call->binding->outputs[output].is_ref;
}

/* Also checks the shapes that the shape rule chose, before anything multiplies them out. */
static td_status find_work(const invocation *call, bool *out_has_work) {
    const td_kernel *kernel = call->kernel;
    *out_has_work = kernel->output_count == 0 || call->binding->signature->writes_variables;
    for (int i = 0; i < kernel->output_count; i++) {
        if (needs_storage(call, i)) {
            TD_TRY(td_shape_check(&kernel->outputs[i].shape));
            *out_has_work = true;
        }
    }
    return TD_OK;
}

static double elements_cost(const td_value *value) {
    bool is_text = value->dtype == TD_STRING && !td_value_is_empty(value);
    return is_text ? (double)value->buffer->size : (double)td_value_count(value);
}

static double cost(const invocation *call) {
    const td_kernel *kernel = call->kernel;
    if (kernel->device->host) {
        return INFINITY;
    }
    double elements = 0, text_size = 0, strings = 0;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_value *input = &kernel->inputs[i];
        elements += call->binding->inputs[i].is_shape_only ? 0 : elements_cost(input);
        text_size += input->dtype == TD_STRING ? elements_cost(input) : 0;
        strings += needs_draft(&call->binding->inputs[i]) ? (double)td_value_count(input) : 0;
    }
    for (int i = 0; i < kernel->output_count; i++) {
        const td_value *output = &kernel->outputs[i];
        elements += elements_cost(output);
        strings += output->dtype == TD_STRING ? (double)td_value_count(output) : 0;
    }
    /* At worst, each string that comes out is a copy of all that went in. */
    return (kernel->op->cost ? kernel->op->cost(kernel) : elements) + strings * text_size;
}

static bool reuse_input(const invocation *call) {
    td_kernel *kernel = call->kernel;
    td_value *output = &kernel->outputs[0];
    for (int i = 0; output->dtype != TD_STRING && i < kernel->input_count; i++) {
        const td_value *input = &kernel->inputs[i];
        if (call->binding->inputs[i].use == TD_USE_VALUE && input->dtype == output->dtype &&
            input->buffer->memory == memory_for(kernel, &call->binding->outputs[0]) &&
            td_value_count(input) == td_value_count(output) &&
            td_buffer_is_exclusive(input->buffer)) {
            output->buffer = td_buffer_retain(input->buffer);
            return true;
        }
    }
    return false;
}

static td_status allocate_outputs(const invocation *call) {
    td_kernel *kernel = call->kernel;
    for (int i = 0; i < kernel->output_count; i++) {
        td_value *output = &kernel->outputs[i];
        if (!needs_storage(call, i) || output->shape.rank == TD_UNKNOWN_SIZE ||
            (i == 0 && (kernel->op->flags & TD_OP_IN_PLACE) && reuse_input(call))) {
            continue;
        }
        TD_TRY(td_value_init(output, memory_for(kernel, &call->binding->outputs[i]), output->dtype,
                             &output->shape));
        TD_TRY(td_kernel_charge(kernel, output->buffer));
    }
    return TD_OK;
}

/* Settles where the op runs, brings its inputs there, and applies its shape rule. */
static td_status prepare(const invocation *call, bool *out_has_work) {
    td_kernel *kernel = call->kernel;
    td_device *home = call->home;
    bool is_suited = !home->host || td_suits_device(call->binding, home);
    if (!is_suited || (home->host && td_is_shape_arithmetic(call->binding, kernel))) {
        kernel->device = home->host;
    }
    TD_TRY(place_inputs(call));
    if (kernel->op->shape) {
        TD_TRY(kernel->op->shape(kernel));
    }
    TD_TRY(find_work(call, out_has_work));
    if (kernel->device != home && is_suited && *out_has_work && !td_has_small_outputs(kernel)) {
        kernel->device = home; /* a few integers make a large tensor, as in a Fill or a Range */
        return place_inputs(call);
    }
    return TD_OK;
}

static td_status execute(invocation *call) {
    td_kernel *kernel = call->kernel;
    TD_TRY(read_inputs(call));
    if (call->binding->signature->has_variables) {
        TD_TRY(open_variables(call));
    }
    bool has_work;
    TD_TRY(prepare(call, &has_work));
    td_status (*run)(td_kernel *) = kernel->op->run[kernel->device->backend];
    if (!run || !has_work) {
        return TD_OK;
    }
    TD_TRY(td_budget_spend(call->budget, call->budget ? cost(call) : 0));
    TD_TRY(allocate_outputs(call));
    TD_TRY(draft_strings(call));
    if (call->binding->signature->writes_variables) {
        kernel->cancel = NULL; /* it must not stop halfway */
    }
    TD_TRY(run(kernel));
    for (int i = 0; i < kernel->output_count; i++) {
        td_value *output = &kernel->outputs[i];
        /* A shared buffer was forwarded, so it is gathered already. */
        if (output->dtype == TD_STRING && !td_value_is_empty(output) &&
            td_buffer_is_exclusive(output->buffer)) {
            TD_TRY(td_value_gather_strings(output));
        }
    }
    return gather_drafts(call);
}

static void forward_variable(const invocation *call) {
    const td_binding *binding = call->binding;
    if (binding->output_count == 0 || !binding->outputs[0].is_ref) {
        return;
    }
    for (int i = 0; i < binding->input_count; i++) {
        if (binding->inputs[i].use != TD_USE_VALUE) {
            call->kernel->outputs[0] = td_value_share(&call->kernel->inputs[i]);
            return;
        }
    }
}

/* In two parts: GCC clears more at once with a string instruction, which is slow to start. */
static void clear_output(td_value *output, td_dtype dtype) {
    size_t half = sizeof *output / 2;
    memset(output, 0, half);
    memset((char *)output + half, 0, sizeof *output - half);
    output->dtype = dtype;
}

td_status td_invoke(td_kernel *kernel, const td_binding *binding, double *budget) {
    kernel->op = binding->signature->op;
    kernel->attrs = binding->attrs;
    kernel->input_count = binding->input_count;
    kernel->output_count = binding->output_count;
    for (int i = 0; i < binding->output_count; i++) {
        clear_output(&kernel->outputs[i], td_argument_dtype(&binding->outputs[i]));
    }
    const td_cancel *cancel = kernel->cancel;

    opened variables[TD_MAX_VARIABLE_INPUTS];
    invocation call = {kernel, binding, budget, kernel->device, variables};
    td_status status = execute(&call);
    close_variables(&call, status == TD_OK);
    td_kernel_free_temporaries(kernel);
    kernel->cancel = cancel;
    if (status == TD_OK) {
        forward_variable(&call);
    } else {
        td_values_deinit(kernel->outputs, kernel->output_count);
    }
    return status;
}
