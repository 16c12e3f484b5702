/* Ops that fail a run unless something holds. */
#include "kernels/cpu/convert.h"
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* ---- Assert ---- */

/* Text that stops growing when an error could hold no more, which bounds the work of writing it. */
typedef struct report {
    char text[TD_ERROR_SIZE];
    size_t size;
} report;

static bool is_full(const report *out) {
    return out->size >= sizeof out->text - 1;
}

TD_PRINTF(2) static void print(report *out, const char *format, ...) {
    if (is_full(out)) {
        return;
    }
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(out->text + out->size, sizeof out->text - out->size, format, arguments);
    va_end(arguments);
    out->size += size > 0 ? (size_t)size : 0;
}

/* With few digits, unless it takes more to tell the number from its neighbours. */
static void print_real(report *out, double number, bool is_double) {
    char brief[32];
    snprintf(brief, sizeof brief, "%.*g", is_double ? 15 : 6, number);
    if ((is_double ? strtod(brief, NULL) : strtof(brief, NULL)) == number) {
        print(out, "%s", brief);
    } else {
        print(out, "%.*g", is_double ? 17 : 9, number);
    }
}

static void print_element(report *out, const td_value *value, int64_t index) {
    td_dtype dtype = value->dtype;
    const void *element = (const char *)td_value_data(value) + index * td_dtype_size(dtype);
    if (dtype == TD_STRING) {
        const td_string *string = element;
        char escaped[TD_ERROR_SIZE];
        td_text_escape(string->data, string->size, escaped, sizeof escaped);
        print(out, "%s", escaped);
    } else if (dtype == TD_UINT64) {
        print(out, "%" PRIu64, *(const uint64_t *)element);
    } else if (dtype == TD_BOOL || td_dtype_in(dtype, TD_INTEGERS)) {
        int64_t number;
        td_convert(&number, TD_INT64, element, dtype, 1);
        print(out, "%" PRId64, number);
    } else {
        double parts[2];
        td_convert(parts, TD_COMPLEX128, element, dtype, 1);
        bool is_double = dtype == TD_FLOAT64 || dtype == TD_COMPLEX128;
        print_real(out, parts[0], is_double);
        if (td_dtype_in(dtype, TD_COMPLEXES)) {
            print(out, "%+gj", parts[1]);
        }
    }
}

/* In TensorFlow's form, which programs match: "[[0 1 2][3...]...]". A negative limit is none. */
static void print_value(report *out, const td_value *value, int64_t limit) {
    const td_shape *shape = &value->shape;
    int64_t count = td_value_count(value), shown = limit < 0 || limit > count ? count : limit;
    print(out, " [");
    for (int64_t index = 0; index < shown && !is_full(out); index++) {
        int opened = 0, closed = 0;
        for (int axis = 1; axis < shape->rank; axis++) {
            int64_t span = td_shape_span(shape, axis, shape->rank);
            opened += index % span == 0;
            closed += (index + 1) % span == 0;
        }
        print(out, "%s%.*s", index > 0 && opened == 0 ? " " : "", opened, "[[[[[[[[[[[[");
        print_element(out, value, index);
        if (index + 1 == shown && shape->rank > 1) {
            print(out, "%s", closed == 0 ? "..." : "");
            closed = shape->rank - 1;
        }
        print(out, "%.*s", closed, "]]]]]]]]]]]]");
    }
    print(out, "%s]", shown < count ? "..." : "");
}

static td_status assert_run(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "the condition", 0));
    if (*(const uint8_t *)td_value_data(&kernel->inputs[0])) {
        return TD_OK;
    }
    report data = {0};
    for (int input = 1; input < kernel->input_count && !is_full(&data); input++) {
        print_value(&data, &kernel->inputs[input], kernel->attrs[0].integer);
    }
    return td_invalid("assertion failed:%s", data.text);
}

/* ---- EnsureShape ---- */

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
