/* tensorctl run. */
#include "client/cli/command.h"
#include "client/cli/entry.h"
#include "client/cli/fragment.h"
#include "client/cli/handle.h"
#include "client/cli/literal.h"
#include "client/cli/terminal.h"
#include "client/cli/trace_file.h"
#include "client/cli/values.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    const invocation *call;
    td_graph *graph;
    json_t *feeds, *fetches, *targets; /* by name, within the fragment's step */
    json_t *stores;                    /* for each name to store under, the name of an output */
    size_t feed_count, printed_count, result_count;
    td_feed *fed;
    td_tensor **fed_tensors;
    td_output **outputs; /* those to print, those to store, and then the targets */
    td_tensor **results;
    td_view *views;
} job;

/* ---- What to run ---- */

/* The caller frees the left side; the right one points into the text. */
static char *split_assignment(const char *text, const char *mark, const char **out_right) {
    *out_right = mark + 1;
    return allocated(strndup(text, mark - text));
}

static td_status add_feed(job *work, const char *text) {
    const char *value;
    char *name = split_assignment(text, strchr(text, '='), &value);
    json_error_t error;
    json_t *literal = json_loads(value, JSON_DECODE_ANY | JSON_ALLOW_NUL, &error);
    td_status status = TD_OK;
    if (!literal && *value && strchr("[{\"", *value)) {
        status = failure(TD_INVALID_ARGUMENT, "feed \"%s\": %s", name, error.text);
    } else {
        char *handle = expand_id(work->call->session, value);
        json_object_set_new_nocheck(
            work->feeds, name, literal ? literal : json_pack("{s:o}", "tensor", text_json(handle)));
        free(handle);
    }
    free(name);
    return status;
}

/* Feeds add to the file's. Any fetch, store or target replaces all of the file's. */
static td_status read_options(job *work) {
    const invocation *call = work->call;
    const char *text, *output;
    if (option_given(call, "fetch") || option_given(call, "store") ||
        option_given(call, "target")) {
        json_array_clear(work->fetches);
        json_array_clear(work->targets);
    }
    for (int i = 0; (text = option_text_at(call, "fetch", i)); i++) {
        json_array_append_new(work->fetches, text_json(text));
    }
    for (int i = 0; (text = option_text_at(call, "target", i)); i++) {
        json_array_append_new(work->targets, text_json(text));
    }
    for (int i = 0; (text = option_text_at(call, "store", i)); i++) {
        char *name = split_assignment(text, strrchr(text, '='), &output);
        json_object_set_new_nocheck(work->stores, name, text_json(output));
        free(name);
    }
    for (int i = 0; (text = option_text_at(call, "feed", i)); i++) {
        TD_TRY(add_feed(work, text));
    }
    work->printed_count = json_array_size(work->fetches);
    work->result_count = work->printed_count + json_object_size(work->stores);
    if (work->result_count + json_array_size(work->targets) == 0) {
        return failure(TD_INVALID_ARGUMENT, "nothing to run: give --fetch, --store or --target");
    }
    return TD_OK;
}

static td_status prepare_feed(job *work, const char *name, const json_t *value) {
    td_session *session = work->call->session;
    const char *resident = json_string_value(json_object_get(value, "tensor"));
    td_output *output;
    td_tensor *tensor;
    TD_TRY(td_graph_find(work->graph, name, &output));
    TD_TRY(resident ? td_get_session_tensor(session, resident, &tensor)
                    : literal_tensor(session, value, td_placeholder_dtype(output), &tensor));
    size_t place = 0; /* "x" and "x:0" are one output, and the later feed of it counts */
    while (place < work->feed_count && work->fed[place].output != output) {
        place++;
    }
    work->feed_count += place == work->feed_count;
    td_tensor_release(work->fed_tensors[place]);
    work->fed_tensors[place] = tensor;
    work->fed[place] = (td_feed){output, td_input_tensor(tensor)};
    return TD_OK;
}

static void *zeroed(size_t count, size_t size) {
    return allocated(calloc(count + 1, size));
}

static td_status prepare(job *work) {
    work->fed = zeroed(json_object_size(work->feeds), sizeof *work->fed);
    work->fed_tensors = zeroed(json_object_size(work->feeds), sizeof(td_tensor *));
    work->outputs =
        zeroed(work->result_count + json_array_size(work->targets), sizeof(td_output *));
    work->results = zeroed(work->result_count, sizeof(td_tensor *));
    work->views = zeroed(work->printed_count, sizeof *work->views);
    td_output **next = work->outputs;
    const char *name;
    const json_t *value;
    size_t index;
    json_object_foreach (work->feeds, name, value) {
        td_status status = prepare_feed(work, name, value);
        if (status != TD_OK) {
            return failure(status, "feed \"%s\": %s", name, failure_message());
        }
    }
    json_array_foreach (work->fetches, index, value) {
        TD_TRY(td_graph_find(work->graph, json_string_value(value), next++));
    }
    td_graph_set_device(work->graph, option_text(work->call, "device"));
    json_object_foreach (work->stores, name, value) {
        TD_TRY(td_graph_find(work->graph, json_string_value(value), next));
        *next = td_get_session_handle_op(*next);
        next++;
    }
    json_array_foreach (work->targets, index, value) {
        TD_TRY(td_graph_find(work->graph, json_string_value(value), next++));
    }
    return TD_OK;
}

/* ---- Running it ---- */

typedef struct name_search {
    const char *name;
    bool is_tensor;
} name_search;

static td_status refuse_if_not_tensor(void *context, const td_entry_info *entry) {
    name_search *search = context;
    if (entry->is_private || entry->is_member || is_mapping(entry) ||
        strcmp(entry->name, search->name) != 0) {
        return TD_OK;
    }
    search->is_tensor = is_kind(entry, "tensor");
    return search->is_tensor
               ? TD_OK
               : failure(TD_ALREADY_EXISTS, "cannot store over the %s \"%s\": delete that first",
                         entry->kind, entry->name);
}

/* A run may have effects and cannot simply be repeated, so what would fail to store fails first. */
static td_status check_name(td_session *session, const char *name) {
    /* This tells a name that is free, and good, without a listing. */
    td_bundle *bundle = NULL;
    td_status status = td_get_bundle(session, name, &bundle);
    td_bundle_destroy(bundle);
    if (status != TD_OK && status != TD_INVALID_ARGUMENT) {
        return status == TD_NOT_FOUND ? TD_OK : status;
    }
    status = status == TD_OK ? TD_OK : failure(status, "%s", failure_message());
    name_search search = {name};
    TD_TRY(td_list_entries(session, refuse_if_not_tensor, &search));
    if (search.is_tensor) {
        forget_failure();
        return TD_OK;
    }
    return status;
}

static td_status check_names(const job *work) {
    const char *name;
    const json_t *output;
    json_object_foreach (work->stores, name, output) {
        TD_TRY(check_name(work->call->session, name));
    }
    return TD_OK;
}

/* Each result to store gives way to the tensor that has the name. */
static td_status store_results(job *work) {
    td_tensor **result = work->results + work->printed_count;
    const char *name;
    const json_t *output;
    json_object_foreach (work->stores, name, output) {
        td_tensor *stored;
        TD_TRY(td_put(work->call->session, td_input_tensor(*result),
                      TD_PUT_OPTIONS(.name = name, .device = option_text(work->call, "device"),
                                     .ttl = option_number(work->call, "ttl", 0)),
                      &stored));
        td_tensor_release(*result);
        *result++ = stored;
    }
    return TD_OK;
}

static td_status execute(job *work, td_trace **out_trace) {
    TD_TRY(
        td_run(work->graph,
               TD_STEP(.feed_count = work->feed_count, .feeds = work->fed,
                       .fetch_count = work->result_count, .fetches = work->outputs,
                       .target_count = json_array_size(work->targets),
                       .targets = work->outputs + work->result_count,
                       .timeout = option_number(work->call, "timeout", 0), .out_trace = out_trace),
               work->results));
    TD_TRY(store_results(work));
    for (size_t i = 0; i < work->printed_count; i++) {
        TD_TRY(td_tensor_map(work->results[i], &work->views[i]));
    }
    return TD_OK;
}

static td_status execute_with_trace(job *work, const char *path) {
    trace_file out;
    TD_TRY(trace_file_open(path, &out));
    td_trace *trace = NULL;
    td_status status = execute(work, &trace);
    status = trace_file_close(&out, status, trace);
    td_trace_destroy(trace);
    return status;
}

/* ---- What it gave ---- */

static void print_caption(const char *verb, const char *name, const td_tensor *tensor) {
    char *shown = escaped(name, strlen(name), false);
    char *shape = shape_text(td_tensor_rank(tensor), td_tensor_shape(tensor));
    printf("%s%s%s%s  %s %s\n", verb, colour(stdout, COLOUR_BOLD), shown,
           colour(stdout, COLOUR_PLAIN), td_dtype_name(td_tensor_dtype(tensor)), shape);
    free(shown);
    free(shape);
}

static void print_text(const job *work) {
    size_t index = 0;
    for (; index < work->printed_count; index++) {
        print_caption("", json_string_value(json_array_get(work->fetches, index)),
                      work->results[index]);
        print_values(&work->views[index], option_given(work->call, "all"));
        fputs(index + 1 < work->result_count ? "\n" : "", stdout);
    }
    const char *name;
    const json_t *output;
    json_object_foreach (work->stores, name, output) {
        print_caption("stored ", name, work->results[index++]);
    }
}

static void print_record(const job *work) {
    size_t index = 0;
    fputs("{\"fetches\": [", stdout);
    for (; index < work->printed_count; index++) {
        const td_view *view = &work->views[index];
        fputs(index ? ", {" : "{", stdout);
        write_json(stdout,
                   json_pack("{s:O, s:s, s:o}", "name", json_array_get(work->fetches, index),
                             "dtype", td_dtype_name(view->dtype), "shape",
                             shape_json(view->rank, view->shape)),
                   JSON_EMBED);
        fputs(", \"values\": ", stdout);
        print_values_json(view);
        putchar('}');
    }
    json_t *stored = json_array();
    const char *name;
    const json_t *output;
    json_object_foreach (work->stores, name, output) {
        json_t *record = json_pack("{s:o}", "name", text_json(name));
        json_array_append_new(stored, with_metadata(record, work->results[index++]));
    }
    fputs("], \"stored\": ", stdout);
    write_json(stdout, stored, 0);
    puts("}");
}

static void job_deinit(job *work) {
    for (size_t i = 0; i < work->feed_count; i++) {
        td_tensor_release(work->fed_tensors[i]);
    }
    for (size_t i = 0; work->results && i < work->result_count; i++) {
        td_tensor_release(work->results[i]);
    }
    for (size_t i = 0; work->views && i < work->printed_count; i++) {
        td_view_unmap(&work->views[i]);
    }
    free(work->fed);
    free(work->fed_tensors);
    free(work->outputs);
    free(work->results);
    free(work->views);
    json_decref(work->stores);
    td_graph_destroy(work->graph);
}

static td_status run_fragment(job *work, json_t **out_step) {
    const invocation *call = work->call;
    TD_TRY(td_graph_create(call->session, &work->graph));
    TD_TRY(load_fragment(call->session, call->operands[0], work->graph, out_step));
    work->feeds = json_object_get(*out_step, "feeds");
    work->fetches = json_object_get(*out_step, "fetches");
    work->targets = json_object_get(*out_step, "targets");
    TD_TRY(read_options(work));
    TD_TRY(prepare(work));
    TD_TRY(check_names(work));
    const char *trace_path = option_text(call, "trace");
    TD_TRY(trace_path ? execute_with_trace(work, trace_path) : execute(work, NULL));
    (call->json ? print_record : print_text)(work);
    return TD_OK;
}

static exit_code run_run(const invocation *call) {
    for (int i = 0; i < call->setting_count; i++) {
        const setting *given = &call->settings[i];
        const char *form = given->declared->argument;
        if (form && strchr(form, '=') && (!strchr(given->text, '=') || *given->text == '=')) {
            return refuse(call, "--%s takes %s, not '%s'", given->declared->name, form,
                          given->text);
        }
    }
    if (!option_given(call, "store") &&
        (option_given(call, "device") || option_given(call, "ttl"))) {
        return refuse(call, "--device and --ttl go only with --store");
    }
    if (option_given(call, "trace") && strcmp(option_text(call, "trace"), "-") == 0) {
        return refuse(call, "--trace needs a file, since the results go to standard output");
    }
    job work = {call, .stores = json_object()};
    json_t *step = NULL;
    exit_code code = conclude(call, run_fragment(&work, &step));
    job_deinit(&work);
    json_decref(step);
    return code;
}

static const option options[] = {
    {"feed", 0, "OUTPUT=VALUE", "feed JSON, such as 2.5 or [[1,2]], or else a name or a handle"},
    {"fetch", 'f', "OUTPUT", "print this output"},
    {"target", 't', "NODE", "run this node for its effect"},
    {"store", 's', "NAME=OUTPUT", "keep this output in the daemon, under a name"},
    {"device", 'd', "DEVICE", "where --store keeps it (default: CPU:0)", VALUE_DEVICE},
    {"ttl", 0, "TIME", "how long --store keeps it (default: until it is removed)", VALUE_SECONDS},
    {"timeout", 0, "TIME", "fail if the run takes longer, such as 0.5 or 2m", VALUE_SECONDS},
    {"trace", 0, "FILE", "write a Chrome trace of the run", VALUE_FILE},
    {"all", 'a', NULL, "print every value of a large tensor"},
    {0},
};

const command run_command = {
    .name = "run",
    .operands = "FILE",
    .least_operands = 1,
    .most_operands = 1,
    .completes = {VALUE_FILE},
    .summary = "Run a graph from a JSON or GraphDef file",
    .details = "FILE is a GraphDef, binary or in protobuf's JSON, or is in the form of the second "
               "example; - is standard input. An OUTPUT is NODE or NODE:INDEX. The first four "
               "options can be repeated.",
    .examples = "tensorctl run model.pb --feed x=batch --fetch loss --store guesses=logits\n"
                "tensorctl run - --fetch y <<'END'\n"
                "{\"nodes\": [{\"name\": \"w\", \"tensor\": \"model/w1\"},\n"
                "           {\"name\": \"half\", \"value\": 0.5},\n"
                "           {\"name\": \"y\", \"op\": \"Mul\", \"inputs\": [\"w\", \"half\"]}]}\n"
                "END",
    .options = options,
    .need = STARTS_DAEMON,
    .run = run_run,
};
