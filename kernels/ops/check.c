/* Ops that fail a run unless something holds. */
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"
#include "kernels/ops/value_text.h"

static td_status assert_run(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "the condition", 0));
    if (*(const uint8_t *)td_value_data(&kernel->inputs[0])) {
        return TD_OK;
    }
    td_draft data;
    td_draft_init(&data, kernel, TD_ERROR_SIZE); /* which also bounds the work */
    for (int input = 1; input < kernel->input_count && data.size < data.limit; input++) {
        td_draft_append(&data, " ", 1);
        td_draft_head(&data, &kernel->inputs[input], kernel->attrs[0].integer);
    }
    td_status status = td_invalid("assertion failed:%.*s", (int)data.size, data.text);
    td_draft_deinit(&data);
    return status;
}

static td_status ensure_shape(td_kernel *kernel) {
    const td_shape *shape = &kernel->inputs[0].shape, *pattern = kernel->attrs[0].shape;
    if (!td_shape_matches(shape, pattern)) {
        return td_invalid("shape %s is not compatible with the expected shape %s",
                          td_shape_text(shape).text, td_shape_text(pattern).text);
    }
    return td_shape_identity(kernel);
}

static const td_op ops[] = {
    {
        .name = "Assert",
        .summary = "Fails unless a condition is true, quoting `summarize` elements of each tensor.",
        .inputs = "condition: host bool, data: host T",
        .attrs = "summarize: int = 3, T: list of any",
        .flags = TD_OP_STATEFUL,
        .run = {assert_run},
        .cost = td_cost_constant,
    },
    {
        .name = "EnsureShape",
        .summary = "Its input, which must fit a shape.",
        .inputs = "input: T",
        .outputs = "output: T",
        .attrs = "shape: shape, T: type",
        .shape = ensure_shape,
        .gradient = td_gradient_identity,
    },
};

TD_OP_FAMILY(check, "Checks", ops);
