#include "tests/fuzz/op_scripts.h"

#include "tests/fuzz/fuzzer.h"
#include "tests/support/sandbox.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

typedef struct writer {
    const td_signature *signature;
    script words, before, after; /* of all the hints */
    const char *made, *whole;
    script line;
} writer;

/* ---- Hints ---- */

static void gather_hints(writer *state) {
    for (const op_hint *hint = op_hints; hint->ops; hint++) {
        char pattern[1024];
        snprintf(pattern, sizeof pattern, "@(%s)", hint->ops);
        if (fnmatch(pattern, state->signature->op->name, FNM_EXTMATCH) == 0) {
            script_write(&state->words, " %s ", hint->words ? hint->words : "");
            script_write(&state->before, "%s", hint->before ? hint->before : "");
            script_write(&state->after, "%s", hint->after ? hint->after : "");
            state->made = hint->made ? hint->made : state->made;
            state->whole = hint->whole;
        }
    }
}

/* With no data if no hint gives it. */
static td_string find_hint(const writer *state, const char *name) {
    char key[128];
    size_t size = snprintf(key, sizeof key, " %s=", name);
    td_string found = {0};
    for (const char *at = state->words.text; (at = strstr(at, key)); at += size) {
        found = (td_string){at + size, strcspn(at + size, " ")};
    }
    return found;
}

static void write_hint(script *out, td_string hint) {
    for (size_t i = 0; i < hint.size; i++) {
        script_write(out, "%c", hint.data[i] == '+' ? ' ' : hint.data[i]);
    }
}

static void write_controls(writer *state) {
    for (const char *at = state->words.text; (at = strstr(at, " ^")); at++) {
        script_write(&state->line, " %.*s", (int)strcspn(at + 1, " "), at + 1);
    }
}

/* ---- Arguments ---- */

static const char *plain_dtype(const writer *state, int attr) {
    static const td_dtype preferred[] = {TD_FLOAT32, TD_INT32, TD_INT64, TD_UINT8};
    const td_attr_spec *spec = &state->signature->attrs[attr];
    td_string hint = find_hint(state, spec->name);
    for (td_dtype dtype = 0; hint.data && dtype < (td_dtype)TD_DTYPE_LIMIT; dtype++) {
        const char *name = td_dtype_name(dtype);
        if (strlen(name) == hint.size && memcmp(name, hint.data, hint.size) == 0) {
            return name;
        }
    }
    const td_dtype *dtype = preferred;
    while (dtype < preferred + TD_LENGTH(preferred) - 1 && !td_dtype_in(*dtype, spec->allowed)) {
        dtype++;
    }
    return td_dtype_name(*dtype);
}

static td_string plain_tensor(const td_parameter *input, const char *dtype) {
    const char *text = strcmp(dtype, "string") == 0                        ? "{\"a\"}"
                       : input->argument.is_host || !strcmp(dtype, "bool") ? "{1}"
                                                                           : "<2,3>";
    return (td_string){text, strlen(text)};
}

static void write_variable(writer *state, const td_parameter *input, const char *dtype,
                           td_string tensor) {
    bool is_ref = input->argument.is_ref;
    const char *name = input->name;
    script_write(&state->before, "%s = %s dtype=%s shape=<*>\n%s_set = %s %s $%s%.*s\n", name,
                 is_ref ? "VariableV2" : "VarHandleOp", dtype, name,
                 is_ref ? "Assign" : "AssignVariableOp", name, dtype, (int)tensor.size,
                 tensor.data);
    script_write(&state->line, " %s ^%s_set", name, name);
}

static void write_input(writer *state, const td_parameter *input) {
    const char *dtype = input->type_attr != TD_NO_ATTR ? plain_dtype(state, input->type_attr)
                        : input->argument.dtype == TD_RESOURCE
                            ? "float32"
                            : td_dtype_name(input->argument.dtype);
    td_string text = find_hint(state, input->name);
    text = text.data ? text : plain_tensor(input, dtype);
    bool is_tensor = text.size > 0 && strchr("<{", *text.data);
    if (is_tensor && (input->argument.is_ref || input->argument.is_resource ||
                      input->argument.use != TD_USE_VALUE)) {
        write_variable(state, input, dtype, text);
        return;
    }
    for (int count = is_tensor && input->count_attr != TD_NO_ATTR ? 2 : 1; count > 0; count--) {
        script_write(&state->line, " %s%s", is_tensor && !input->argument.is_host ? "$" : "",
                     is_tensor ? dtype : "");
        write_hint(&state->line, text);
    }
}

/* ---- Attributes ---- */

static bool is_implied(const td_signature *signature, int attr) {
    bool is = false;
    for (int i = 0; i < signature->inputs.count; i++) {
        const td_parameter *input = &signature->inputs.items[i];
        is |= input->type_attr == attr || input->count_attr == attr;
    }
    return is;
}

static void write_attr(writer *state, int attr) {
    static const char *const plain[] = {
        [TD_ATTR_BOOL] = "true",   [TD_ATTR_INT] = "2",       [TD_ATTR_FLOAT] = "0.5",
        [TD_ATTR_STRING] = "\"\"", [TD_ATTR_SHAPE] = "<2,3>", [TD_ATTR_TENSOR] = "float32<2,3>",
        [TD_ATTR_FUNCTION] = "@f"};
    const td_attr_spec *spec = &state->signature->attrs[attr];
    td_string hint = find_hint(state, spec->name);
    if (!hint.data && (spec->has_default || is_implied(state->signature, attr))) {
        return;
    }
    script_write(&state->line, " %s=", spec->name);
    if (hint.data) {
        write_hint(&state->line, hint);
    } else {
        script_write(&state->line, spec->is_list ? "[%s]" : "%s",
                     spec->kind == TD_ATTR_TYPE ? plain_dtype(state, attr) : plain[spec->kind]);
    }
}

/* ---- The script ---- */

static void write_made(script *out, const char *lines) {
    td_scratch scratch = {0};
    const Td__GraphDef *definition = script_parse((td_string){lines, strlen(lines)}, &scratch);
    fuzz_require(definition);
    sandbox_graph graph;
    td_value made;
    fuzz_require_ok(sandbox_graph_init(&graph, definition));
    sandbox_request request = {{&definition->node[definition->n_node - 1]->name, 1}};
    fuzz_require_ok(sandbox_run(&graph, &request, &made));
    script_write_escaped(out, *(const td_string *)td_value_data(&made));
    td_value_deinit(&made);
    sandbox_graph_deinit(&graph);
    td_scratch_deinit(&scratch);
    fuzz_require(sandbox_sweep());
}

void op_script_write(script *out, const td_signature *signature) {
    writer state = {signature};
    gather_hints(&state);
    if (state.whole) {
        script_write(out, "%s", state.whole);
        return;
    }
    for (int i = 0; i < signature->inputs.count; i++) {
        write_input(&state, &signature->inputs.items[i]);
    }
    for (int i = 0; i < signature->attr_count; i++) {
        write_attr(&state, i);
    }
    write_controls(&state);
    script_write(out, "%sx = %s", state.before.text, signature->op->name);
    const char *rest = state.line.text;
    for (const char *mark; (mark = strchr(rest, '~')); rest = mark + 1) {
        script_write(out, "%.*s", (int)(mark - rest), rest);
        write_made(out, state.made);
    }
    script_write(out, "%s\n%s", rest, state.after.text);
}
