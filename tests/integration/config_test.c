/* --config: a JSON file of settings. */
#include "tests/integration/program.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char path[PATH_MAX];

static void setup(void) {
    strcpy(the_daemon.directory, "/tmp/tensord-test-XXXXXX");
    ck_assert(mkdtemp(the_daemon.directory));
    snprintf(the_daemon.socket, sizeof the_daemon.socket, "%s/socket", the_daemon.directory);
    snprintf(path, sizeof path, "%s/tensord.json", the_daemon.directory);
}

static void teardown(void) {
    unlink(path);
    daemon_teardown();
}

static void save_bytes(const char *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    ck_assert(file && fwrite(bytes, 1, size, file) == size && fclose(file) == 0);
}

static void save(const char *text) {
    save_bytes(text, strlen(text));
}

static const char *refusal(void) {
    return program_run(2, COMMAND("daemon/tensord", "--config", path))->err;
}

START_TEST(a_file_from_windows_gives_settings_and_flags_win) {
    save("\xef\xbb\xbf{\r\n\"threads\": 5,\r\n\"memory-limit\": \"1.5 MiB\",\r\n"
         "\"cpu-devices\": 3.0, \"grpc-insecure\": false, \"gpu-memory-fraction\": 0.5}\r\n");
    daemon_start(&the_daemon, COMMAND("--threads", "3", "--config", path));
    session = connect_again();
    ck_assert_uint_eq(stat_now("memory_limit"), 3 << 19);
    ck_assert_uint_eq(stat_now("threads"), 3);
    assert_contains(program_run(0, COMMAND("client/cli/tensorctl", "devices"))->out, "CPU:2");
}
END_TEST

START_TEST(a_path_starts_from_the_files_folder) {
    save("{\"socket\": \"beside\", \"exit-when-idle\": 0, \"memory-limit\": 2048}");
    const char *log = program_run(0, COMMAND("daemon/tensord", "--config", path))->err;
    char expected[PATH_MAX];
    snprintf(expected, sizeof expected, "listening on %s/beside,", the_daemon.directory);
    assert_contains(log, expected);
    assert_contains(log, "limit of 2.0 KiB");
}
END_TEST

START_TEST(a_switch_that_is_false_stays_off) {
    save("{\"grpc\": \"0.0.0.0:0\", \"grpc-insecure\": false, \"exit-when-idle\": 0}");
    assert_contains(program_run(1, COMMAND("daemon/tensord", "--config", path))->err,
                    "add --grpc-insecure");
}
END_TEST

START_TEST(a_mistake_is_named) {
    static const char *const cases[][2] = {
        {"{\"thread\": 2}", "tensord.json: unknown key \"thread\""},
        {"{\"memory_limit\": 2}", "unknown key \"memory_limit\": write \"memory-limit\""},
        {"{\"\\u001b[2J\": 2}", "unknown key \"\\x1b[2J\""},
        {"{\"threads\": 2,\n\"threads\": 3}", "line 2, column 9: duplicate object key near '\"thr"},
        {"{\"threads\": \"2\"}", "\"threads\": it takes a number, not a string"},
        {"{\"threads\": 2.5}", "\"threads\": \"2.5\" is not a whole number"},
        {"{\"socket\": 7}", "\"socket\": it takes a string, not a number"},
        {"{\"socket\": \"\"}", "\"socket\": PATH cannot be empty"},
        {"{\"grpc\": null}", "\"grpc\": it takes a string, not null"},
        {"{\"grpc-insecure\": \"false\"}", "it takes true or false, not a string"},
        {"{\"memory-limit\": [1]}", "it takes a string or a number, not a list"},
        {"{\"log-level\": \"loud\"}", "\"loud\" is not debug, info, warning or error"},
        {"{\"config\": \"tensord.json\"}", "\"config\" is only for the command line"},
        {"{\"threads\": 2,}", "line 1, column 15"},
        {"[]", "it holds a list, not an object"},
        {"", "end of file"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        save(cases[i][0]);
        assert_contains(refusal(), cases[i][1]);
    }
    save_bytes("\xff\xfe{\0}\0", 6);
    assert_contains(refusal(), "save it as UTF-8");
    ck_assert_int_eq(truncate(path, 2 << 20), 0);
    assert_contains(refusal(), "over the limit of 1 MiB");
    unlink(path);
    assert_contains(refusal(), "tensord.json: cannot open it: No such file");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("config", setup, teardown, a_file_from_windows_gives_settings_and_flags_win,
                    a_path_starts_from_the_files_folder, a_switch_that_is_false_stays_off,
                    a_mistake_is_named);
}
