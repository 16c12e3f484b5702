/* Ops that measure, trim or recase each string. */
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

/* ---- Units ---- */

enum { UNIT };

static bool counts_characters(const td_kernel *kernel) {
    return strcmp(kernel->attrs[UNIT].text.data, "UTF8_CHAR") == 0;
}

static td_status check_unit(const td_kernel *kernel) {
    td_string unit = kernel->attrs[UNIT].text;
    if (!counts_characters(kernel) && strcmp(unit.data, "BYTE") != 0) {
        return td_invalid("unit must be BYTE or UTF8_CHAR, not \"%s\"", td_record_quote(unit).text);
    }
    return TD_OK;
}

static bool continues_character(char byte) {
    return (byte & 0xc0) == 0x80;
}

static int64_t count_characters(td_string text) {
    int64_t count = 0;
    for (size_t i = 0; i < text.size; i++) {
        count += !continues_character(text.data[i]);
    }
    return count;
}

/* The offset of the character that is `count` after the one at `at`, or else the end. */
static size_t skip_characters(td_string text, size_t at, int64_t count) {
    for (; count > 0 && at < text.size; count--) {
        do {
            at++;
        } while (at < text.size && continues_character(text.data[at]));
    }
    return at;
}

/* ---- StringLength ---- */

static td_status length_shape(td_kernel *kernel) {
    TD_TRY(check_unit(kernel));
    return td_shape_like_input(kernel);
}

static td_status length_run(td_kernel *kernel) {
    const td_string *texts = td_value_data(&kernel->inputs[0]);
    int32_t *lengths = td_value_data(&kernel->outputs[0]);
    bool in_characters = counts_characters(kernel);
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[0]); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        int64_t length = in_characters ? count_characters(texts[i]) : (int64_t)texts[i].size;
        if (length > INT32_MAX) {
            return td_invalid("a length of %" PRId64 " does not fit an int32", length);
        }
        lengths[i] = (int32_t)length;
    }
    return TD_OK;
}

/* ---- Substr ---- */

enum { TEXTS, POSITIONS, LENGTHS };

static td_status cut_shape(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    TD_TRY(check_unit(kernel));
    if (!td_shape_equal(&inputs[POSITIONS].shape, &inputs[LENGTHS].shape)) {
        return td_invalid("pos and len must have one shape, but are %s and %s",
                          td_shape_text(&inputs[POSITIONS].shape).text,
                          td_shape_text(&inputs[LENGTHS].shape).text);
    }
    return td_shape_broadcast(&inputs[TEXTS].shape, &inputs[POSITIONS].shape,
                              &kernel->outputs[0].shape);
}

/* Which element of `shape` is broadcast to element `index` of `whole`. */
static int64_t source_of(const td_shape *shape, const td_shape *whole, int64_t index) {
    int64_t source = 0, stride = 1;
    for (int back = 1; back <= shape->rank; back++) {
        int64_t size = shape->dims[shape->rank - back];
        source += index % size * stride;
        index /= whole->dims[whole->rank - back];
        stride *= size;
    }
    return source;
}

/* As in TensorFlow, a negative length takes the remaining bytes, but no characters. */
static td_status cut(td_string text, int64_t position, int64_t length, bool in_characters,
                     td_string *out_part) {
    int64_t size = in_characters ? count_characters(text) : (int64_t)text.size;
    if (position < -size || position > size) {
        return td_invalid("pos %" PRId64 " is out of range for \"%s\", of length %" PRId64,
                          position, td_record_quote(text).text, size);
    }
    position += position < 0 ? size : 0;
    size_t start = in_characters ? skip_characters(text, 0, position) : (size_t)position;
    size_t end = in_characters                            ? skip_characters(text, start, length)
                 : length < 0 || length > size - position ? text.size
                                                          : start + (size_t)length;
    *out_part = (td_string){end > start ? text.data + start : "", end - start};
    return TD_OK;
}

static td_status cut_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs, *output = &kernel->outputs[0];
    const td_string *texts = td_value_data(&inputs[TEXTS]);
    td_string *parts = td_value_data(output);
    bool in_characters = counts_characters(kernel);
    for (int64_t i = 0, count = td_value_count(output); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        int64_t at = source_of(&inputs[POSITIONS].shape, &output->shape, i);
        TD_TRY(cut(texts[source_of(&inputs[TEXTS].shape, &output->shape, i)],
                   td_value_index(&inputs[POSITIONS], at), td_value_index(&inputs[LENGTHS], at),
                   in_characters, &parts[i]));
    }
    return TD_OK;
}

/* ---- StringStrip ---- */

static td_status strip_run(td_kernel *kernel) {
    const td_string *texts = td_value_data(&kernel->inputs[0]);
    td_string *results = td_value_data(&kernel->outputs[0]);
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[0]); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        results[i] = td_record_strip(texts[i]);
    }
    return TD_OK;
}

/* ---- StringLower and StringUpper ---- */

enum { ENCODING };

static td_status recase_shape(td_kernel *kernel) {
    td_string encoding = kernel->attrs[ENCODING].text;
    if (encoding.size > 0 && strcmp(encoding.data, "utf-8") != 0) {
        return td_invalid("encoding must be empty or utf-8, not \"%s\"",
                          td_record_quote(encoding).text);
    }
    return td_shape_like_input(kernel);
}

static td_status recase(td_kernel *kernel, int (*change)(int)) {
    const td_value *input = &kernel->inputs[0];
    const td_string *texts = td_value_data(input);
    td_string *results = td_value_data(&kernel->outputs[0]);
    char *at;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)td_record_total_size(input) + 1, 1, &at));
    for (int64_t i = 0, count = td_value_count(input); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        results[i] = (td_string){at, texts[i].size};
        for (size_t j = 0; j < texts[i].size; j++) {
            unsigned char byte = (unsigned char)texts[i].data[j];
            if (!isascii(byte) && kernel->attrs[ENCODING].text.size > 0) {
                return td_fail(TD_UNIMPLEMENTED,
                               "only ASCII letters can change case, but \"%s\" has other "
                               "characters: with no encoding, they are left as they are",
                               td_record_quote(texts[i]).text);
            }
            *at++ = (char)change(byte);
        }
    }
    return TD_OK;
}

static td_status lower_run(td_kernel *kernel) {
    return recase(kernel, tolower);
}

static td_status upper_run(td_kernel *kernel) {
    return recase(kernel, toupper);
}

#define DECLARE(name, summary, inputs, output, attrs, shape, run)                                  \
    {                                                                                              \
        name, summary, "input: string" inputs, "output: " output, attrs, TD_OP_STOPS_GRADIENT,     \
            shape, {                                                                               \
            run                                                                                    \
        }                                                                                          \
    }
#define UNIT_ATTR "unit: string = \"BYTE\""
#define ENCODING_ATTR "encoding: string = \"\""

static const td_op ops[] = {
    DECLARE("StringLength", "The length of each string, in bytes or UTF-8 characters.", "", "int32",
            UNIT_ATTR, length_shape, length_run),
    DECLARE("Substr", "A part of each string; a negative `pos` counts from its end.",
            ", pos: host T, len: host T", "string", UNIT_ATTR ", T: index", cut_shape, cut_run),
    DECLARE("StringStrip", "Each string without the ASCII white space at its ends.", "", "string",
            NULL, td_shape_like_input, strip_run),
    DECLARE("StringLower", "Each string with its ASCII letters in lower case.", "", "string",
            ENCODING_ATTR, recase_shape, lower_run),
    DECLARE("StringUpper", "Each string with its ASCII letters in upper case.", "", "string",
            ENCODING_ATTR, recase_shape, upper_run),
};

TD_OP_FAMILY(string_edit, "Parts of strings", ops);
