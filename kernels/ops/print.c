/* Ops for watching a run: text on the daemon's standard streams, and the time. */
#include "kernels/console.h"
#include "kernels/containers/container.h"
#include "kernels/gradient.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"
#include "kernels/ops/value_text.h"

#include <math.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* In nanoseconds: writing a float so that it reads back the same. */
enum { ELEMENT_COST = 500 };

/* Prints the draft, and ends it. */
static td_status publish(td_draft *draft, int descriptor) {
    td_status status = draft->status;
    if (status == TD_OK) {
        td_string text = {draft->text, draft->size};
        status = td_console_print(descriptor, text, draft->kernel->cancel);
    }
    td_draft_deinit(draft);
    return status;
}

static td_status print_run(td_kernel *kernel) {
    td_string message = kernel->attrs[0].text;
    uint64_t first_n = kernel->attrs[1].integer; /* a negative one is never reached */
    td_kernel_forward(kernel, 0, &kernel->inputs[0], NULL);
    TD_TRY(*kernel->counter < first_n ? td_state_afford(kernel, INFINITY) : TD_OK);
    if ((*kernel->counter)++ >= first_n) {
        return TD_OK;
    }
    td_draft line;
    td_draft_init(&line, kernel, SIZE_MAX);
    td_draft_append(&line, message.data, message.size);
    for (int input = 1; input < kernel->input_count; input++) {
        td_draft_head(&line, &kernel->inputs[input], kernel->attrs[2].integer);
    }
    td_draft_append(&line, "\n", 1);
    return publish(&line, STDERR_FILENO);
}

static td_status find_stream(const char *name, int *out_descriptor) {
    static const char *const errors[] = {"stderr", "log(info)", "log(warning)", "log(error)"};
    bool is_error = false;
    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++) {
        is_error |= strcmp(name, errors[i]) == 0;
    }
    *out_descriptor = is_error ? STDERR_FILENO : STDOUT_FILENO;
    if (is_error || strcmp(name, "stdout") == 0) {
        return TD_OK;
    }
    return td_fail(strncmp(name, "file://", strlen("file://")) ? TD_INVALID_ARGUMENT
                                                               : TD_UNIMPLEMENTED,
                   "cannot print to \"%s\": the streams are stdout, stderr, log(info), "
                   "log(warning) and log(error)",
                   name);
}

static td_status print_text_run(td_kernel *kernel) {
    int descriptor;
    TD_TRY(find_stream(kernel->attrs[0].text.data, &descriptor));
    TD_TRY(td_kernel_expect_rank(kernel, 0, "the text", 0));
    TD_TRY(td_state_afford(kernel, INFINITY));
    const td_string *text = td_value_data(&kernel->inputs[0]), *end = &kernel->attrs[1].text;
    td_draft line;
    td_draft_init(&line, kernel, SIZE_MAX);
    td_draft_append(&line, text->data, text->size);
    td_draft_append(&line, end->data, end->size);
    return publish(&line, descriptor);
}

/* Returns the number of placeholders, whether or not there is an input for each. */
static size_t fill_template(const td_kernel *kernel, td_draft *draft) {
    td_string rest = kernel->attrs[0].text, mark = kernel->attrs[1].text;
    size_t count = 0;
    for (const char *found; (found = memmem(rest.data, rest.size, mark.data, mark.size)); count++) {
        size_t before = found - rest.data;
        td_draft_append(draft, rest.data, before);
        if (count < (size_t)kernel->input_count) {
            td_draft_ends(draft, &kernel->inputs[count], kernel->attrs[2].integer);
        }
        rest = (td_string){found + mark.size, rest.size - before - mark.size};
    }
    td_draft_append(draft, rest.data, rest.size);
    return count;
}

static td_status format_run(td_kernel *kernel) {
    if (kernel->attrs[1].text.size == 0) {
        return td_invalid("the placeholder cannot be empty");
    }
    td_draft draft;
    td_draft_init(&draft, kernel, SIZE_MAX);
    size_t count = fill_template(kernel, &draft);
    td_status status = draft.status;
    if (count != (size_t)kernel->input_count) {
        status = td_invalid("the template has %zu placeholders, for %d inputs", count,
                            kernel->input_count);
    } else if (status == TD_OK) {
        status = td_value_init_from(&kernel->outputs[0], kernel->device->host_memory, TD_STRING,
                                    &(td_shape){0}, &(td_string){draft.text, draft.size});
    }
    td_draft_deinit(&draft);
    return status;
}

static double format_cost(const td_kernel *kernel) {
    double elements = (double)kernel->attrs[0].text.size;
    for (const td_value *input = kernel->inputs; input < kernel->inputs + kernel->input_count;
         input++) {
        elements +=
            input->dtype == TD_STRING ? (double)input->buffer->size : (double)td_value_count(input);
    }
    return elements * ELEMENT_COST;
}

static td_status timestamp_run(td_kernel *kernel) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    *(double *)td_value_data(&kernel->outputs[0]) = (double)now.tv_sec + (double)now.tv_nsec / 1e9;
    return TD_OK;
}

static const td_op ops[] = {
    {"Print", "Its input. It prints a message and some tensors on the daemon's standard error.",
     "input: T, data: host U", "output: T",
     "message: string = \"\", first_n: int = -1, summarize: int = 3, T: type, U: list of type",
     TD_OP_STATEFUL | TD_OP_KEEPS_INPUTS, TD_CONTAINER_KERNEL(print_run),
     .gradient = td_gradient_identity},
    {"PrintV2", "Prints a string on the daemon's standard error or output.", "input: string", NULL,
     "output_stream: string = \"stderr\", end: string = \"\\n\"", TD_OP_STATEFUL,
     .run = {print_text_run}},
    {"StringFormat", "A template, with `summarize` elements from the ends of each tensor put in.",
     "inputs: host T", "output: string",
     "template: string = \"%s\", placeholder: string = \"%s\", summarize: int = 3, T: list of type",
     .shape = td_shape_left_to_kernel, .run = {format_run}, .cost = format_cost},
    {"Timestamp", "The seconds since 1970.", NULL, "ts: host float64", NULL, TD_OP_STATEFUL,
     .run = {timestamp_run}},
};

TD_OP_FAMILY(print, "Printing", ops);
