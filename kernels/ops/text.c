/* Ops that build and match strings. */
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static char *append(char *at, td_string text) {
    return text.size ? mempcpy(at, text.data, text.size) : at;
}

/* ---- StringJoin ---- */

static td_status join_shape(td_kernel *kernel) {
    td_shape *shape = &kernel->outputs[0].shape;
    for (int i = 0; i < kernel->input_count; i++) {
        const td_shape *given = &kernel->inputs[i].shape;
        if (shape->rank == 0) {
            *shape = *given;
        } else if (given->rank > 0 && !td_shape_equal(shape, given)) {
            return td_invalid("inputs must be scalars or have one shape, but are %s and %s",
                              td_shape_text(shape).text, td_shape_text(given).text);
        }
    }
    return TD_OK;
}

static td_string part_of(const td_value *input, int64_t element) {
    return ((const td_string *)td_value_data(input))[input->shape.rank ? element : 0];
}

static td_status join_run(td_kernel *kernel) {
    td_string separator = kernel->attrs[0].text, *joined = td_value_data(&kernel->outputs[0]);
    int64_t count = td_value_count(&kernel->outputs[0]), total = 0;
    for (int64_t element = 0; element < count && total <= TD_MAX_COUNT; element++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        for (int i = 0; i < kernel->input_count; i++) {
            total +=
                (int64_t)(part_of(&kernel->inputs[i], element).size + (i ? separator.size : 0));
        }
    }
    char *at;
    TD_TRY(td_kernel_temporary(kernel, total + 1, 1, &at));
    for (int64_t element = 0; element < count; element++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        const char *start = at;
        for (int i = 0; i < kernel->input_count; i++) {
            at = append(i ? append(at, separator) : at, part_of(&kernel->inputs[i], element));
        }
        joined[element] = (td_string){start, (size_t)(at - start)};
    }
    return TD_OK;
}

/* The inputs' bytes are counted for any op that makes strings. */
static double join_cost(const td_kernel *kernel) {
    return (double)td_value_count(&kernel->outputs[0]) * kernel->input_count *
           (double)(kernel->attrs[0].text.size + 1);
}

/* ---- ShardedFilename ---- */

static td_status sharded_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "basename", 0));
    TD_TRY(td_kernel_expect_rank(kernel, 1, "shard", 0));
    return td_kernel_expect_rank(kernel, 2, "num_shards", 0);
}

static td_status sharded_run(td_kernel *kernel) {
    enum { SUFFIX_BYTES = 32 };
    td_string base = part_of(&kernel->inputs[0], 0);
    char *name;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)base.size + SUFFIX_BYTES, 1, &name));
    int added = snprintf(append(name, base), SUFFIX_BYTES, "-%05d-of-%05d",
                         (int)td_value_index(&kernel->inputs[1], 0),
                         (int)td_value_index(&kernel->inputs[2], 0));
    *(td_string *)td_value_data(&kernel->outputs[0]) = (td_string){name, base.size + added};
    return TD_OK;
}

/* ---- StaticRegexFullMatch ---- */

enum { MAX_ATOMS = 63, ASCII_LIMIT = 128 };

/* A row of characters, each of which may be optional or repeat. Bit i of a set of states means that
 * the first i atoms have matched, so matching never backtracks. */
typedef struct pattern {
    uint64_t accepts[ASCII_LIMIT + 1]; /* the last is for every other character */
    uint64_t optional, repeats, end;
} pattern;

static td_status compile(td_string text, pattern *out) {
    *out = (pattern){.end = 1};
    const char *at = text.data + (text.data[0] == '^'), *end = text.data + text.size;
    for (; at < end && !(*at == '$' && at + 1 == end); out->end <<= 1) {
        bool is_escaped = *at == '\\' && ispunct((unsigned char)at[1]);
        at += is_escaped;
        unsigned char atom = (unsigned char)*at++;
        if (out->end >> MAX_ATOMS || atom >= ASCII_LIMIT ||
            (!is_escaped && strchr("\\^$*+?()[]{}|", atom))) {
            return td_fail(TD_UNIMPLEMENTED,
                           "a pattern can only be up to %d ASCII characters or dots, each with an "
                           "optional *, + or ?, but this is \"%s\"",
                           MAX_ATOMS, text.data);
        }
        for (int c = 0; c <= ASCII_LIMIT; c++) {
            out->accepts[c] |= (atom == '.' && !is_escaped ? c != '\n' : c == atom) ? out->end : 0;
        }
        out->optional |= *at == '*' || *at == '?' ? out->end : 0;
        out->repeats |= *at == '*' || *at == '+' ? out->end : 0;
        at += *at == '*' || *at == '+' || *at == '?';
    }
    return TD_OK;
}

static uint64_t skip_optional(const pattern *rule, uint64_t states) {
    for (uint64_t before = 0; before != states;) {
        before = states;
        states |= (states & rule->optional) << 1;
    }
    return states;
}

/* The bytes of the UTF-8 character that starts the text, or 0 if it is broken. */
static size_t character_size(const unsigned char *at, size_t left) {
    size_t size = *at < 0x80 ? 1 : *at < 0xc2 ? 0 : *at < 0xe0 ? 2 : *at < 0xf0 ? 3 : 4;
    for (size_t i = 1; i < size; i++) {
        if (*at > 0xf4 || i >= left || (at[i] & 0xc0) != 0x80) {
            return 0;
        }
    }
    return size;
}

static bool matches(const pattern *rule, td_string text) {
    uint64_t states = skip_optional(rule, 1);
    for (size_t done = 0; done < text.size && states;) {
        const unsigned char *at = (const unsigned char *)text.data + done;
        size_t size = character_size(at, text.size - done);
        uint64_t taken = size ? states & rule->accepts[size == 1 ? *at : ASCII_LIMIT] : 0;
        states = skip_optional(rule, taken << 1 | (taken & rule->repeats));
        done += size;
    }
    return states & rule->end;
}

static td_status match_run(td_kernel *kernel) {
    pattern rule;
    TD_TRY(compile(kernel->attrs[0].text, &rule));
    bool *results = td_value_data(&kernel->outputs[0]);
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[0]); i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        results[i] = matches(&rule, part_of(&kernel->inputs[0], i));
    }
    return TD_OK;
}

static double match_cost(const td_kernel *kernel) {
    return (double)kernel->inputs[0].buffer->size * MAX_ATOMS;
}

static const td_op ops[] = {
    {
        .name = "StringJoin",
        .summary = "Joins strings element by element; a scalar joins every element.",
        .inputs = "inputs: N * string",
        .outputs = "output: string",
        .attrs = "separator: string = \"\", N: int",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = join_shape,
        .run = {join_run},
        .cost = join_cost,
    },
    {
        .name = "ShardedFilename",
        .summary = "A name such as basename-00001-of-00004.",
        .inputs = "basename: string, shard: host int32, num_shards: host int32",
        .outputs = "filename: string",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = sharded_shape,
        .run = {sharded_run},
    },
    {
        .name = "StaticRegexFullMatch",
        .summary = "Whether each string matches a pattern of ASCII characters and dots, each with "
                   "an optional `*`, `+` or `?`.",
        .inputs = "input: string",
        .outputs = "output: host bool",
        .attrs = "pattern: string",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = td_shape_like_input,
        .run = {match_run},
        .cost = match_cost,
    },
};

TD_OP_FAMILY(text, "Strings", ops);
