#include "daemon/graph/function_import.h"

#include "daemon/graph/attr_import.h"
#include "daemon/graph/import.h"
#include "daemon/graph/library.h"

#include <string.h>

static td_status import_arguments(Td__FunctionSignature__Argument *const *arguments, size_t count,
                                  td_scratch *scratch, td_names *out_names,
                                  const td_dtype **out_dtypes) {
    if (count > TD_MAX_ARGUMENTS) {
        return td_invalid("it has more than the limit of %d arguments or results",
                          TD_MAX_ARGUMENTS);
    }
    char **names = td_scratch_array(scratch, count, sizeof *names);
    td_dtype *dtypes = td_scratch_array(scratch, count, sizeof *dtypes);
    bool is_copied = names && dtypes;
    for (size_t i = 0; is_copied && i < count; i++) {
        dtypes[i] = td_edge_dtype_import(arguments[i]->type);
        names[i] = td_scratch_string(scratch, arguments[i]->name);
        is_copied = names[i] != NULL;
    }
    *out_names = (td_names){names, count};
    *out_dtypes = dtypes;
    return is_copied ? TD_OK : td_out_of_memory();
}

static td_status import_signature(td_definition *definition, const Td__FunctionDef *message) {
    const Td__FunctionSignature *signature = message->signature;
    td_function *function = &definition->function;
    td_program *body = definition->body;
    for (size_t i = 0; i < message->n_attr; i++) { /* input pipelines belong on the host */
        body->view.prefers_gpu &= strcmp(message->attr[i]->key, "_tf_data_function") != 0;
    }
    TD_TRY(import_arguments(signature->input_arg, signature->n_input_arg, &body->scratch,
                            &definition->ends.feeds, &function->argument_dtypes));
    TD_TRY(import_arguments(signature->output_arg, signature->n_output_arg, &body->scratch,
                            &definition->result_names, &function->result_dtypes));
    function->argument_count = signature->n_input_arg;
    function->result_count = signature->n_output_arg;
    return TD_OK;
}

static td_status add_argument_nodes(td_extension *extension, const td_definition *definition) {
    for (size_t i = 0; i < definition->function.argument_count; i++) {
        const char *name = definition->ends.feeds.items[i];
        td_node *node;
        TD_TRY(td_extension_add(extension, name, "Placeholder", 0, 0, &node));
        td_attrs attrs = TD_ATTRS({"dtype", TD_TYPE_ATTR(definition->function.argument_dtypes[i])});
        TD_TRY(td_annotate(td_extension_bind(extension, node, attrs), "argument \"%s\"", name));
    }
    return TD_OK;
}

static int compare_keys(const void *left, const void *right) {
    return strcmp((*(Td__StringEntry *const *)left)->key, (*(Td__StringEntry *const *)right)->key);
}

/* `sources` is sorted. The name is of the form that a run's fetches have. */
static td_status name_result(td_extension *extension, Td__StringEntry *const *sources, size_t count,
                             char *result, td_dtype dtype, char **out_name) {
    const Td__StringEntry *wanted = &(Td__StringEntry){.key = result};
    Td__StringEntry *const *source =
        bsearch(&wanted, sources, count, sizeof *sources, compare_keys);
    if (!source) {
        return td_invalid("nothing gives it");
    }
    td_edge edge;
    TD_TRY(td_import_find_edge(extension->program, (*source)->value, &edge));
    if (td_edge_dtype(edge) != dtype && td_edge_dtype(edge) != TD_NO_DTYPE) {
        return td_invalid("it is declared as %s, but is %s", td_dtype_name(dtype),
                          td_dtype_name(td_edge_dtype(edge)));
    }
    *out_name = td_edge_name(edge, &extension->scratch);
    return *out_name ? TD_OK : td_out_of_memory();
}

static td_status import_ends(td_extension *extension, td_definition *definition,
                             const Td__FunctionDef *message) {
    td_scratch *scratch = &extension->scratch;
    td_names results = definition->result_names;
    Td__StringEntry **sources = td_scratch_array(scratch, message->n_ret, sizeof *sources);
    char **fetches = td_scratch_array(scratch, results.count, sizeof *fetches);
    char **targets = td_scratch_array(scratch, message->n_control_ret, sizeof *targets);
    if (!sources || !fetches || !targets) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < message->n_ret; i++) {
        sources[i] = message->ret[i];
    }
    qsort(sources, message->n_ret, sizeof *sources, compare_keys);
    for (size_t i = 0; i < results.count; i++) {
        TD_TRY(td_annotate(name_result(extension, sources, message->n_ret, results.items[i],
                                       definition->function.result_dtypes[i], &fetches[i]),
                           "result \"%s\"", results.items[i]));
    }
    for (size_t i = 0; i < message->n_control_ret; i++) {
        td_node *node;
        TD_TRY(td_program_find_node(extension->program, message->control_ret[i]->value, &node));
        targets[i] = (char *)node->name;
    }
    definition->ends.fetches = (td_names){fetches, results.count};
    definition->ends.targets = (td_names){targets, message->n_control_ret};
    return TD_OK;
}

static td_status fill_body(td_extension *extension, td_definition *definition,
                           const Td__FunctionDef *message) {
    TD_TRY(add_argument_nodes(extension, definition));
    TD_TRY(td_import_nodes(extension, message->node_def, message->n_node_def));
    return import_ends(extension, definition, message);
}

static td_status import_body(td_definition *definition, const Td__FunctionDef *message) {
    td_extension extension;
    td_extension_begin(&extension, definition->body);
    td_status status = td_extension_end(&extension, fill_body(&extension, definition, message));
    td_definition_finish(definition);
    if (status == TD_RESOURCE_EXHAUSTED) { /* that may pass, so the client must be able to retry */
        return td_annotate(status, "function \"%s\"", definition->function.name);
    }
    if (status != TD_OK) {
        td_error_keep(&definition->failure, TD_INVALID_ARGUMENT);
    }
    return TD_OK;
}

/* `added` has room for them all, and is left NULL for those that are skipped. */
static td_status import_all(td_program *program, const Td__FunctionDefLibrary *functions,
                            td_definition **added) {
    for (size_t i = 0; i < functions->n_function; i++) {
        const Td__FunctionDef *message = functions->function[i];
        if (!message->signature) {
            return td_invalid("a function has no signature");
        }
        const char *name = message->signature->name;
        if (!td_library_find(program->library, name)) {
            TD_TRY(td_library_add(program, name, &added[i]));
            TD_TRY(td_annotate(import_signature(added[i], message), "function \"%s\"", name));
        }
    }
    /* Only now, since a body may call any of them. */
    for (size_t i = 0; i < functions->n_function; i++) {
        TD_TRY(added[i] ? import_body(added[i], functions->function[i]) : TD_OK);
    }
    return TD_OK;
}

td_status td_functions_import(td_extension *extension, const Td__FunctionDefLibrary *functions) {
    if (!functions || functions->n_function == 0) {
        return TD_OK;
    }
    td_definition **added = calloc(functions->n_function, sizeof *added);
    td_status status =
        added ? import_all(extension->program, functions, added) : td_out_of_memory();
    free(added);
    TD_TRY(status);
    return td_extension_check_size(extension);
}
