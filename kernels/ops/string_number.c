/* Numbers as text, and back. */
#include "kernels/cpu/convert.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/ops/string_list.h"

#include <stdio.h>
#include <string.h>

/* ---- AsString ---- */

enum { PRECISION, SCIENTIFIC, SHORTEST, WIDTH, FILL };
enum {
    MAX_FIELD = 1024,          /* of a width or a precision */
    MAX_WHOLE_PART = 320,      /* a double's digits before the point, its sign and so on */
    NUMBER_NANOSECONDS = 1000, /* printf on a large double */
};

static td_status print_shape(td_kernel *kernel) {
    const td_attr *attrs = kernel->attrs;
    td_dtype dtype = kernel->inputs[0].dtype;
    td_string fill = attrs[FILL].text;
    if (!td_dtype_in(dtype, TD_FLOATS | TD_COMPLEXES) &&
        (attrs[PRECISION].integer >= 0 || attrs[SCIENTIFIC].flag || attrs[SHORTEST].flag)) {
        return td_invalid("precision, scientific and shortest are not for %s",
                          td_dtype_name(dtype));
    }
    if (attrs[SCIENTIFIC].flag && attrs[SHORTEST].flag) {
        return td_invalid("scientific and shortest cannot both be set");
    }
    if (fill.size > 1 || fill.size != strspn(fill.data, " +-0#")) {
        return td_invalid("fill must be empty, a space or one of +-0#, not \"%s\"",
                          td_record_quote(fill).text);
    }
    if (attrs[PRECISION].integer > MAX_FIELD || attrs[WIDTH].integer > MAX_FIELD) {
        return td_invalid("width and precision must be at most %d", MAX_FIELD);
    }
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

typedef struct printer {
    char format[sizeof "%+*.*lld"];
    int width, precision;
    char text[MAX_FIELD + MAX_WHOLE_PART];
} printer;

static void printer_init(printer *out, const td_kernel *kernel) {
    const td_attr *attrs = kernel->attrs;
    td_dtype dtype = kernel->inputs[0].dtype;
    const char *conversion = td_dtype_in(dtype, TD_SIGNED)     ? "lld"
                             : td_dtype_in(dtype, TD_UNSIGNED) ? "llu"
                             : attrs[SHORTEST].flag            ? "g"
                             : attrs[SCIENTIFIC].flag          ? "e"
                                                               : "f";
    snprintf(out->format, sizeof out->format, "%%%.1s*.*%s", attrs[FILL].text.data, conversion);
    out->width = attrs[WIDTH].integer < 0 ? 0 : (int)attrs[WIDTH].integer;
    out->precision = attrs[PRECISION].integer < 0 ? -1 : (int)attrs[PRECISION].integer;
}

/* printer_init makes the format from a checked flag and fixed parts. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
static td_string print_real(printer *out, td_dtype dtype, const void *element) {
    int size;
    if (td_dtype_in(dtype, TD_INTEGERS)) {
        long long number;
        td_convert(&number, TD_INT64, element, dtype, 1);
        size = snprintf(out->text, sizeof out->text, out->format, out->width, -1, number);
    } else {
        double number;
        td_convert(&number, TD_FLOAT64, element, dtype, 1);
        size =
            snprintf(out->text, sizeof out->text, out->format, out->width, out->precision, number);
    }
    return (td_string){out->text, (size_t)size};
}
#pragma GCC diagnostic pop

static td_status add_complex(printer *out, td_dtype dtype, const char *element,
                             td_string_list *texts) {
    td_dtype part = dtype == TD_COMPLEX64 ? TD_FLOAT32 : TD_FLOAT64;
    TD_TRY(td_string_list_add(texts, (td_string){"(", 1}));
    TD_TRY(td_string_list_extend(texts, print_real(out, part, element)));
    TD_TRY(td_string_list_extend(texts, (td_string){",", 1}));
    TD_TRY(td_string_list_extend(texts, print_real(out, part, element + td_dtype_size(part))));
    return td_string_list_extend(texts, (td_string){")", 1});
}

static td_status add_padded(printer *out, td_string text, td_string_list *texts) {
    size_t width = (size_t)out->width, size = text.size < width ? width - text.size : 0;
    td_string padding = {memset(out->text, ' ', size), size};
    bool is_left = out->format[1] == '-';
    TD_TRY(td_string_list_add(texts, is_left ? text : padding));
    return td_string_list_extend(texts, is_left ? padding : text);
}

static td_status add_element(printer *out, td_dtype dtype, const void *element,
                             td_string_list *texts) {
    if (dtype == TD_BOOL) {
        const char *word = *(const uint8_t *)element ? "true" : "false";
        return td_string_list_add(texts, (td_string){word, strlen(word)});
    }
    if (dtype == TD_STRING) {
        return add_padded(out, *(const td_string *)element, texts);
    }
    return td_dtype_in(dtype, TD_COMPLEXES)
               ? add_complex(out, dtype, element, texts)
               : td_string_list_add(texts, print_real(out, dtype, element));
}

static td_status print_all(td_kernel *kernel, td_string_list *texts) {
    const td_value *input = &kernel->inputs[0];
    const char *elements = td_value_data(input);
    printer out;
    printer_init(&out, kernel);
    for (int64_t i = 0, count = td_value_count(input); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(add_element(&out, input->dtype, elements + i * td_dtype_size(input->dtype), texts));
    }
    return td_string_list_to_value(texts, &input->shape, &kernel->outputs[0]);
}

static td_status print_run(td_kernel *kernel) {
    td_string_list texts = {kernel->device->host_memory};
    td_status status = print_all(kernel, &texts);
    td_string_list_deinit(&texts);
    return status;
}

static double print_cost(const td_kernel *kernel) {
    return (double)td_value_count(&kernel->inputs[0]) * NUMBER_NANOSECONDS +
           (double)kernel->inputs[0].buffer->size;
}

/* ---- StringToNumber ---- */

static td_status parse_run(td_kernel *kernel) {
    const td_string *texts = td_value_data(&kernel->inputs[0]);
    const td_value *output = &kernel->outputs[0];
    char *numbers = td_value_data(output);
    for (int64_t i = 0, count = td_value_count(output); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_record_parse_number(texts[i], output->dtype,
                                      numbers + i * td_dtype_size(output->dtype)));
    }
    return TD_OK;
}

static const td_op ops[] = {
    {
        .name = "AsString",
        .summary = "Each element as text, as printf would write it; `fill` is printf's flag.",
        .inputs = "input: T",
        .outputs = "output: string",
        .attrs = "precision: int = -1, scientific: bool = false, shortest: bool = false, "
                 "width: int = -1, fill: string = \"\", T: real|complex|bool|string",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = print_shape,
        .run = {print_run},
        .cost = print_cost,
    },
    {
        .name = "StringToNumber",
        .summary = "The number that each string spells.",
        .inputs = "string_tensor: string",
        .outputs = "output: out_type",
        .attrs = "out_type: float32|float64|int32|int64|uint32|uint64 = float32",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = td_shape_like_input,
        .run = {parse_run},
        .cost = td_record_cost,
    },
};

TD_OP_FAMILY(string_number, "Numbers as strings", ops);
