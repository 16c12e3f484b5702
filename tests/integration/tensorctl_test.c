#include "tests/integration/program.h"

#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { FAILED = 1, USAGE = 2, NOT_FOUND = 3, NO_DAEMON = 4, MAPPED_COUNT = 1 << 18 };

#define tensorctl_exits(code, ...) program_run(code, COMMAND("client/cli/tensorctl", __VA_ARGS__))
#define tensorctl(...) (tensorctl_exits(0, __VA_ARGS__)->out)

static const char *const command_names[] = {"ls",      "show",   "rm",  "stats",
                                            "devices", "health", "ops", "stop"};
static float zeros[MAPPED_COUNT];

/* The result lasts until the next call. */
static json_t *parsed(const char *text) {
    static json_t *document;
    json_error_t error;
    json_decref(document);
    document = json_loads(text, JSON_ALLOW_NUL, &error);
    ck_assert_msg(document, "%s in:\n%.2000s", error.text, text);
    return document;
}

#define assert_unpacks(value, ...)                                                                 \
    do {                                                                                           \
        json_error_t error_;                                                                       \
        ck_assert_msg(json_unpack_ex(value, &error_, 0, __VA_ARGS__) == 0, "%s", error_.text);     \
    } while (0)

static void put(const char *name, td_input value) {
    assert_ok(td_put(session, value, TD_PUT_OPTIONS(.name = name), NULL));
}

static void put_zeros(const char *name) {
    put(name, td_input_array(TD_FLOAT32, TD_SHAPE(2, 3), zeros));
}

static void publish_model(void) {
    const td_member members[] = {{"w", td_input_array(TD_FLOAT32, TD_SHAPE(4, 2), zeros)},
                                 {"b", td_input_array(TD_INT8, TD_SHAPE(2), zeros)}};
    assert_ok(td_publish(session, "model", 2, members, NULL, NULL));
}

/* What `show` prints for a value, below its metadata. */
static const char *shown(td_input value) {
    put("x", value);
    const char *gap = strstr(tensorctl("show", "x"), "\n\n");
    ck_assert(gap);
    return gap + 2;
}

/* The line of a table that has the phrase, with each run of spaces made one. */
static const char *row_with(const char *table, const char *phrase) {
    static char row[512];
    const char *at = strstr(table, phrase);
    ck_assert_msg(at, "no \"%s\" in:\n%.2000s", phrase, table);
    while (at > table && at[-1] != '\n') {
        at--;
    }
    size_t length = 0;
    for (; *at != '\n' && length < sizeof row - 1; at++) {
        row[length] = *at;
        length += at[0] != ' ' || at[1] != ' ';
    }
    row[length] = '\0';
    return row;
}

START_TEST(every_command_has_help_that_needs_no_daemon) {
    daemon_kill(&the_daemon);
    for (size_t i = 0; i < sizeof command_names / sizeof *command_names; i++) {
        char usage[64];
        snprintf(usage, sizeof usage, "Usage: tensorctl %s ", command_names[i]);
        const char *help = tensorctl(command_names[i], "--help");
        assert_contains(help, usage);
        assert_contains(help, "--json");
        help = tensorctl("-h", command_names[i]);
        assert_contains(help, usage);
        help = tensorctl("--help");
        assert_contains(help, command_names[i]);
    }
}

START_TEST(a_mistake_in_usage_is_named) {
    static const char *const mistakes[][3] = {
        {"list", NULL, "unknown command 'list'"},
        {"ls", "--colour", "unknown option '--colour'"},
        {"ls", "-x", "unknown option '-x'"},
        {"ls", "--address", "a value must follow '--address'"},
        {"show", NULL, "must follow 'show'"},
        {"stop", "now", "unexpected argument 'now'"},
        {"rm", "--all", "unknown option '--all'"},
        {"\x1b[2J", NULL, "'\\x1b[2J'"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        const program *run = tensorctl_exits(USAGE, mistakes[i][0], mistakes[i][1]);
        assert_contains(run->err, mistakes[i][2]);
    }
}

START_TEST(a_missing_daemon_has_its_own_exit_code) {
    char address[128];
    const char *status;
    snprintf(address, sizeof address, "%s/nobody", the_daemon.directory);
    const program *run = tensorctl_exits(NO_DAEMON, "--address", address, "ls", "--json");
    assert_contains(run->err, address);
    assert_unpacks(parsed(run->out), "{s:{s:s}}", "error", "status", &status);
    ck_assert_str_eq(status, "Unavailable");
}

START_TEST(output_that_cannot_be_written_is_a_failure) {
    char path[4096];
    snprintf(path, sizeof path, "%s", program_path("client/cli/tensorctl"));
    const program *run = program_run(FAILED, COMMAND("/bin/sh", "-c", "$0 stats >/dev/full", path));
    assert_contains(run->err, "cannot write");
}

START_TEST(ls_shows_tensors_bundles_and_variables) {
    td_tensor *held;
    td_graph *graph;
    char holder[32];
    snprintf(holder, sizeof holder, "tester[%d]", getpid());
    prctl(PR_SET_NAME, "tester");
    td_session *owner = connect_again();
    assert_ok(td_get_session_handle(owner, td_input_array(TD_INT16, TD_SHAPE(768), zeros), &held));
    assert_ok(td_put(session, td_input_scalar(TD_FLOAT64, zeros),
                     TD_PUT_OPTIONS(.name = "brief", .device = "CPU:1", .ttl = 5.5 * 3600), NULL));
    assert_ok(td_graph_create(owner, &graph));
    td_output *counter = td_variable(graph, "counter", TD_INT32, 0, NULL);
    td_output *set = td_assign(counter, td_scalar(graph, TD_INT32, 1));
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(set)), NULL));
    publish_model();

    const char *table = tensorctl("ls");
    assert_contains(row_with(table, td_tensor_handle(held)), "tensor int16 [768] 1.5 KiB CPU:0");
    assert_contains(row_with(table, td_tensor_handle(held)), holder);
    assert_contains(row_with(table, "brief"), "tensor float64 [] 8 B CPU:1");
    assert_contains(row_with(table, "brief"), " 5h ");
    assert_contains(row_with(table, "counter (private)"), "variable int32 []");
    assert_contains(row_with(table, "counter (private)"), holder);
    assert_contains(row_with(table, "model"), "bundle v1 - 2 members 34 B");
    assert_lacks(table, "model/w");
    table = tensorctl("ls", "--all");
    assert_contains(row_with(table, "model/w"), "member float32 [4,2] 32 B");

    td_graph_destroy(graph);
    td_tensor_release(held);
    td_disconnect(owner);
}

START_TEST(ls_says_who_maps_live_deleted_and_draft_bytes) {
    td_tensor *tensor;
    td_view view;
    td_draft *draft;
    char process[32];
    snprintf(process, sizeof process, "[%d]", getpid());
    assert_ok(td_put(session, td_input_array(TD_FLOAT32, TD_SHAPE(MAPPED_COUNT), zeros),
                     TD_PUT_OPTIONS(.name = "big"), &tensor));
    assert_ok(td_tensor_map(tensor, &view));
    const char *table = tensorctl("ls");
    assert_contains(row_with(table, " live "), process);

    assert_ok(td_delete(session, td_tensor_handle(tensor)));
    assert_ok(td_draft_create(session, TD_INT8, TD_SHAPE(3 << 20), NULL, &draft));
    table = tensorctl("ls");
    assert_contains(row_with(table, " deleted "), "deleted 1.0 MiB");
    assert_contains(row_with(table, "3.0 MiB"), "] draft 3.0 MiB");

    td_draft_destroy(draft);
    td_view_unmap(&view);
    td_tensor_release(tensor);
}

START_TEST(ls_filters_by_pattern_and_sorts_by_name) {
    put_zeros("layer10");
    put_zeros("layer2");
    put_zeros("other[0]");
    const char *table = tensorctl("ls", "layer*");
    assert_lacks(table, "other");
    assert_contains(table, "layer2\n");
    ck_assert(strstr(table, "layer2\n") < strstr(table, "layer10\n"));
    table = tensorctl("ls", "other[0]");
    assert_contains(table, "other[0]");
    ck_assert_str_eq(tensorctl("ls", "none*", "--json"), "{\"entries\": []}\n");
}

START_TEST(ls_json_has_every_field) {
    const char *kind, *name, *handle, *dtype, *device;
    json_int_t rows, columns, bytes, version, member_count;
    double age;
    int member, private, deleted;
    put_zeros("café");
    publish_model();
    assert_unpacks(
        parsed(tensorctl("--json", "ls", "caf?")),
        "{s:[{s:s, s:s, s:s, s:s, s:[II!], s:I, s:s, s:f, s:n, s:n, s:n, s:n, s:n, s:[], s:b, "
        "s:b, s:b !}!]!}",
        "entries", "kind", &kind, "name", &name, "handle", &handle, "dtype", &dtype, "shape", &rows,
        &columns, "bytes", &bytes, "device", &device, "age_seconds", &age, "ttl_seconds", "version",
        "member_count", "item_count", "waiter_count", "holders", "is_member", &member, "is_private",
        &private, "is_deleted", &deleted);
    ck_assert_str_eq(kind, "tensor");
    ck_assert_str_eq(name, "café");
    ck_assert_str_eq(dtype, "float32");
    assert_contains(handle, device);
    ck_assert(rows == 2 && columns == 3 && bytes == 24 && age >= 0);
    ck_assert(!member && !private && !deleted);

    assert_unpacks(parsed(tensorctl("ls", "model", "--json")), "{s:[{s:n, s:n, s:I, s:I}!]}",
                   "entries", "dtype", "shape", "version", &version, "member_count", &member_count);
    ck_assert(version == 1 && member_count == 2);
}

START_TEST(a_process_name_cannot_reach_the_terminal_or_break_json) {
    td_tensor *held;
    prctl(PR_SET_NAME, "a\x1b[2J\xff\n");
    td_session *holder = connect_again();
    assert_ok(td_get_session_handle(holder, td_input_scalar(TD_INT8, zeros), &held));
    const char *table = tensorctl("ls");
    assert_contains(table, "a\\x1b[2J\\xff");
    ck_assert(!strpbrk(table, "\x1b\xff"));
    ck_assert_uint_eq(
        json_array_size(json_object_get(parsed(tensorctl("ls", "--json")), "entries")), 1);
    td_tensor_release(held);
    td_disconnect(holder);
}

/* Two elements of each stored dtype but string. */
static const struct {
    td_dtype dtype;
    const void *elements;
    const char *text, *json;
} samples[] = {
    {TD_BOOL, (const uint8_t[]){2, 0}, "[ True False]", "[true, false]"},
    {TD_INT8, (const int8_t[]){-128, 7}, "[-128    7]", "[-128, 7]"},
    {TD_INT16, (const int16_t[]){-300, 300}, "[-300  300]", "[-300, 300]"},
    {TD_INT32, (const int32_t[]){-1, 70000}, "[   -1 70000]", "[-1, 70000]"},
    {TD_INT64, (const int64_t[]){INT64_MIN, 1}, "[-9223372036854775808                    1]",
     "[-9223372036854775808, 1]"},
    {TD_UINT8, (const uint8_t[]){255, 0}, "[255   0]", "[255, 0]"},
    {TD_UINT16, (const uint16_t[]){65535, 1}, "[65535     1]", "[65535, 1]"},
    {TD_UINT32, (const uint32_t[]){UINT32_MAX, 1}, "[4294967295          1]", "[4294967295, 1]"},
    {TD_UINT64, (const uint64_t[]){UINT64_MAX, 1}, "[18446744073709551615                    1]",
     "[18446744073709551615, 1]"},
    {TD_FLOAT8_E4M3FN, (const uint8_t[]){0x7e, 0x7f}, "[448.0 nan  ]", "[448.0, \"NaN\"]"},
    {TD_FLOAT8_E5M2, (const uint8_t[]){0x3e, 0xfc}, "[   1.5 -inf  ]", "[1.5, \"-Infinity\"]"},
    {TD_FLOAT16, (const uint16_t[]){0x2e66, 0x7bff}, "[    0.1 65504.0]", "[0.1, 65504.0]"},
    {TD_BFLOAT16, (const uint16_t[]){0x4049, 0x8000}, "[ 3.14 -0.0 ]", "[3.14, -0.0]"},
    {TD_FLOAT32, (const float[]){0.1F, 1.0F / 3}, "[0.1        0.33333334]", "[0.1, 0.33333334]"},
    {TD_FLOAT64, (const double[]){0.1 + 0.2, INFINITY},
     "[  0.30000000000000004 inf                  ]", "[0.30000000000000004, \"Infinity\"]"},
    {TD_COMPLEX64, (const float[]){1, -2, 3, 0.5F}, "[1.0-2.0j 3.0+0.5j]",
     "[{\"real\": 1.0, \"imag\": -2.0}, {\"real\": 3.0, \"imag\": 0.5}]"},
    {TD_COMPLEX128, (const double[]){1, 2, 3, NAN}, "[1.0+2.0j 3.0+nanj]",
     "[{\"real\": 1.0, \"imag\": 2.0}, {\"real\": 3.0, \"imag\": \"NaN\"}]"},
};

START_TEST(show_prints_every_stored_dtype) {
    for (size_t i = 0; i < sizeof samples / sizeof *samples; i++) {
        const char *text =
            shown(td_input_array(samples[i].dtype, TD_SHAPE(2), samples[i].elements));
        assert_contains(text, samples[i].text);
        text = tensorctl("show", "x", "--json");
        assert_contains(text, samples[i].json);
        assert_contains(text, td_dtype_name(samples[i].dtype));
    }
}

START_TEST(show_json_gives_floats_that_read_back_exactly) {
    enum { COUNT = 2000 };
    static float values[COUNT];
    for (uint32_t i = 0; i < COUNT; i++) {
        uint32_t bits = i * (0x7f7fffffU / (COUNT - 1)) + 1; /* subnormal to nearly the largest */
        memcpy(&values[i], &bits, sizeof bits);
    }
    put("x", td_input_array(TD_FLOAT32, TD_SHAPE(COUNT), values));
    json_t *read = json_object_get(parsed(tensorctl("show", "x", "--json")), "values");
    ck_assert_uint_eq(json_array_size(read), COUNT);
    for (size_t i = 0; i < COUNT; i++) {
        ck_assert_float_eq((float)json_number_value(json_array_get(read, i)), values[i]);
    }
}

START_TEST(show_escapes_strings) {
    const td_string strings[] = {
        {"é \"q\"", 6}, {"\x1b[2J\0\xc2\x9b", 7}, {"\xff\x00", 2}, {"", 0}};
    ck_assert_str_eq(shown(td_input_array(TD_STRING, TD_SHAPE(4), strings)),
                     "[\"é \\\"q\\\"\" \"\\x1b[2J\\x00\\xc2\\x9b\" \"\\xff\\x00\" \"\"]\n");
    const char *json = tensorctl("show", "x", "--json");
    parsed(json);
    assert_contains(json, "\"\\u001B[2J\\u0000\\u009B\", {\"hex\": \"ff00\"}, \"\"]");
}

START_TEST(show_nests_dimensions_and_elides_as_numpy_does) {
    static int32_t numbers[2000];
    for (int i = 0; i < 2000; i++) {
        numbers[i] = i;
    }
    ck_assert_str_eq(shown(td_input_scalar(TD_INT32, &numbers[7])), "7\n");
    ck_assert_str_eq(shown(td_input_array(TD_INT32, TD_SHAPE(1000000000, 0), numbers)), "[]\n");
    ck_assert_str_eq(shown(td_input_array(TD_INT32, TD_SHAPE(2, 2, 3), numbers)),
                     "[[[ 0  1  2]\n  [ 3  4  5]]\n\n [[ 6  7  8]\n  [ 9 10 11]]]\n");
    const char *text = tensorctl("show", "x", "--json");
    assert_contains(text, "[[[0, 1, 2], [3, 4, 5]], [[6, 7, 8], [9, 10, 11]]]");
    ck_assert_str_eq(shown(td_input_array(TD_INT32, TD_SHAPE(20, 100), numbers)),
                     "[[   0    1    2 ...   97   98   99]\n"
                     " [ 100  101  102 ...  197  198  199]\n"
                     " [ 200  201  202 ...  297  298  299]\n"
                     " ...\n"
                     " [1700 1701 1702 ... 1797 1798 1799]\n"
                     " [1800 1801 1802 ... 1897 1898 1899]\n"
                     " [1900 1901 1902 ... 1997 1998 1999]]\n");
    text = tensorctl("show", "x", "--all");
    assert_contains(text, "  18\n    19 ");
    assert_contains(text, " 1050 ");
    assert_lacks(text, "...");
}

START_TEST(show_gives_a_bundle_its_version_and_members) {
    json_int_t version;
    const char *first, *second;
    publish_model();
    publish_model();
    const char *text = tensorctl("show", "model");
    ck_assert_str_eq(row_with(text, "version"), "version 2");
    ck_assert_str_eq(row_with(text, "int8"), "b int8 [2] 2 B CPU:0");
    assert_unpacks(parsed(tensorctl("show", "model", "--json")), "{s:I, s:[{s:s}, {s:s}!]}",
                   "version", &version, "members", "key", &first, "key", &second);
    ck_assert(version == 2 && strcmp(first, "w") == 0 && strcmp(second, "b") == 0);
    text = tensorctl("show", "model/b");
    assert_contains(text, "\n[0 0]\n");
}

START_TEST(show_names_what_it_cannot_find) {
    const program *run = tensorctl_exits(NOT_FOUND, "show", "absent");
    assert_contains(run->err, "absent");
    ck_assert_str_eq(run->out, "");
}

START_TEST(rm_goes_on_past_a_missing_name) {
    const char *first, *second, *missing, *status;
    put_zeros("a");
    put_zeros("-kept");
    publish_model();
    const program *run = tensorctl_exits(NOT_FOUND, "rm", "a", "absent\xff", "model", "--json");
    assert_contains(run->err, "absent");
    assert_unpacks(parsed(run->out), "{s:[ss!], s:[{s:s, s:{s:s}}!]}", "removed", &first, &second,
                   "failed", "name", &missing, "error", "status", &status);
    ck_assert(strcmp(first, "a") == 0 && strcmp(second, "model") == 0);
    ck_assert_str_eq(missing, "absent\ufffd");
    ck_assert_str_eq(status, "NotFound");
    ck_assert_uint_eq(stat_now("handles"), 1);
    ck_assert_str_eq(tensorctl("rm", "--", "-kept"), "");
    ck_assert_uint_eq(stat_now("handles"), 0);
}

START_TEST(stats_has_every_documented_counter) {
    static const char *const documented[] = {
        "handles",         "names",          "bundles",      "variables",
        "sessions",        "pins",           "bytes_in_use", "bytes_cached",
        "memory_limit",    "runs",           "threads",      "plans_compiled",
        "calls_under_way", "uptime_seconds", "resources",    "waiters"};
    daemon_restart_with("--memory-limit", "67108864");
    put_zeros("x");
    json_t *counters = parsed(tensorctl("stats", "--json"));
    for (size_t i = 0; i < sizeof documented / sizeof *documented; i++) {
        ck_assert_msg(json_is_integer(json_object_get(counters, documented[i])), "%s",
                      documented[i]);
    }
    ck_assert_int_eq(json_integer_value(json_object_get(counters, "names")), 1);
    ck_assert_str_eq(row_with(tensorctl("stats"), "memory_limit"), "memory_limit 64.0 MiB");
    ck_assert_str_eq(row_with(tensorctl("stats"), "snapshot_microseconds"),
                     "snapshot_microseconds 0");
}

START_TEST(devices_and_ops_are_listed) {
    const char *name, *inputs;
    json_int_t used, limit;
    int has_gradient;
    assert_unpacks(parsed(tensorctl("devices", "--json")), "{s:[{}, {s:s, s:I, s:I}!]}", "devices",
                   "name", &name, "bytes_in_use", &used, "memory_limit", &limit);
    assert_contains(name, "CPU:1");
    ck_assert(used == 0 && limit > 0);
    const char *text = tensorctl("devices");
    assert_contains(row_with(text, "CPU:1"), " 0 B ");
    assert_contains(text, "\nNo GPU: ");
    ck_assert_str_eq(tensorctl("health"), "healthy\n");

    assert_unpacks(parsed(tensorctl("ops", "MatMul", "--json")), "{s:[{s:s, s:b}!]}", "ops",
                   "inputs", &inputs, "has_gradient", &has_gradient);
    ck_assert(has_gradient && strstr(inputs, "a: "));
    text = tensorctl("ops");
    assert_contains(row_with(text, "MatMul "), "MatMul yes ");
    text = tensorctl("ops", "--all", "MatMul");
    assert_contains(row_with(text, "attributes"), "transpose_a");
}

START_TEST(stop_ends_the_daemon_cleanly) {
    int status;
    ck_assert_str_eq(tensorctl("stop", "--json"), "{\"stopped\": true}\n");
    ck_assert_int_eq(waitpid(the_daemon.pid, &status, 0), the_daemon.pid);
    the_daemon.pid = 0;
    ck_assert_int_eq(status, 0);
    tensorctl_exits(NO_DAEMON, "stop");
}

Suite *test_suite(void) {
    return SUITE_OF(
        "tensorctl", daemon_setup, daemon_teardown, every_command_has_help_that_needs_no_daemon,
        a_mistake_in_usage_is_named, a_missing_daemon_has_its_own_exit_code,
        output_that_cannot_be_written_is_a_failure, ls_shows_tensors_bundles_and_variables,
        ls_says_who_maps_live_deleted_and_draft_bytes, ls_filters_by_pattern_and_sorts_by_name,
        ls_json_has_every_field, a_process_name_cannot_reach_the_terminal_or_break_json,
        show_prints_every_stored_dtype, show_json_gives_floats_that_read_back_exactly,
        show_escapes_strings, show_nests_dimensions_and_elides_as_numpy_does,
        show_gives_a_bundle_its_version_and_members, show_names_what_it_cannot_find,
        rm_goes_on_past_a_missing_name, stats_has_every_documented_counter,
        devices_and_ops_are_listed, stop_ends_the_daemon_cleanly);
}
