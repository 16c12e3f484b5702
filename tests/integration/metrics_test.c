/* --metrics: its pages, and the limits of its HTTP server. */
#include "tests/integration/http.h"
#include "tests/integration/program.h"
#include "tests/integration/tensors.h"

#include <stdio.h>
#include <stdlib.h>

static uint16_t port;
static char address[32];

static void setup(void) {
    port = http_reserve_port();
    snprintf(address, sizeof address, "127.0.0.1:%d", port);
    daemon_restart_with("--metrics", address, "--cpu-devices", "2", "--memory-limit", "1G");
}

static const char *scrape(void) {
    const char *response = http_ask(port, "GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n");
    assert_contains(response, "HTTP/1.1 200 OK\r\nContent-Type: text/plain; version=0.0.4");
    const char *body = strstr(response, "\r\n\r\n") + 4;
    ck_assert_uint_eq(strtoul(strstr(response, "Length: ") + 8, NULL, 10), strlen(body));
    return body;
}

static double sample(const char *page, const char *series) {
    char start[128];
    snprintf(start, sizeof start, "\ntensord_%s ", series);
    assert_contains(page, start);
    return strtod(strstr(page, start) + strlen(start), NULL);
}

START_TEST(promtool_accepts_the_page) {
    const char *script = "printf %s \"$0\" | promtool check metrics";
    ck_assert_str_eq(program_run(0, COMMAND("/bin/sh", "-c", script, scrape()))->err, "");
    const char *bad = "# HELP a A.\n# TYPE a counter\na 1\n";
    assert_contains(program_run(3, COMMAND("/bin/sh", "-c", script, bad))->err, "_total");
}
END_TEST

START_TEST(the_page_follows_what_clients_do) {
    td_tensor *tensor = put_pattern(session, "table", LARGE, 1), *missing;
    td_graph *graph;
    assert_ok(td_graph_create(session, &graph));
    td_output *one = td_scalar(graph, TD_FLOAT32, 1);
    for (int i = 0; i < 3; i++) {
        assert_ok(td_run(graph, TD_STEP(TD_TARGETS(one)), NULL));
    }
    assert_fails(td_get_session_tensor(session, "absent", &missing), TD_NOT_FOUND, "absent");

    const char *page = scrape();
    assert_contains(page, "# TYPE tensord_runs_total counter\ntensord_runs_total 3\n");
    assert_contains(page, "# TYPE tensord_names gauge\ntensord_names 1\n");
    ck_assert(sample(page, "memory_used_bytes") == (double)stat_now("bytes_in_use"));
    ck_assert(sample(page, "device_memory_used_bytes{device=\"CPU:0\"}") >= LARGE * 4);
    ck_assert(sample(page, "device_memory_used_bytes{device=\"CPU:1\"}") == 0);
    ck_assert(sample(page, "device_memory_limit_bytes{device=\"CPU:1\"}") == 1 << 30);
    ck_assert(sample(page, "errors_total{code=\"NotFound\"}") == 1);
    ck_assert(sample(page, "errors_total{code=\"Internal\"}") == 0);
    ck_assert(sample(page, "run_duration_seconds_count") == 3);
    ck_assert(sample(page, "run_duration_seconds_bucket{le=\"+Inf\"}") == 3);
    ck_assert(sample(page, "run_duration_seconds_sum") > 0);
    td_graph_destroy(graph);
    td_tensor_release(tensor);
}
END_TEST

START_TEST(each_request_gets_its_status) {
    static const char *const cases[][2] = {
        {"GET /healthz HTTP/1.1\r\n\r\n", "\r\n\r\nok\n"},
        {"GET /healthz?verbose HTTP/1.0\n\n", "1.1 200 "},
        {"GET / HTTP/1.1\r\n\r\n", "Not Found. You can GET: /metrics /healthz\n"},
        {"GET /metrics2 HTTP/1.1\r\n\r\n", "1.1 404 "},
        {"POST /metrics HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi", "1.1 405 "},
        {"\x16\x03\x01 as TLS begins", "1.1 400 "},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_contains(http_ask(port, cases[i][0]), cases[i][1]);
    }
    const char *head = http_ask(port, "HEAD /healthz HTTP/1.1\r\n\r\n");
    assert_contains(head, "Content-Length: 3\r\n");
    assert_lacks(head, "ok\n");

    static char request[20000];
    snprintf(request, sizeof request, "GET /%02000d HTTP/1.1\r\n\r\n", 0);
    assert_contains(http_ask(port, request), "1.1 414 ");
    snprintf(request, sizeof request, "GET /healthz HTTP/1.1\r\nCookie: %019000d\r\n\r\n", 0);
    assert_contains(http_ask(port, request), "1.1 431 ");
}
END_TEST

START_TEST(silent_peers_make_way_for_a_scrape_and_do_not_delay_the_end) {
    enum { LIMIT = 64 };
    int peers[LIMIT];
    for (int i = 0; i < LIMIT; i++) {
        peers[i] = http_dial(port);
    }
    http_say(peers[1], "GET /hea");
    assert_contains(scrape(), "tensord_sessions 1\n");
    ck_assert_str_eq(http_hear_out(peers[0]), "");
    http_say(peers[1], "lthz HTTP/1.1\r\n\r\n");
    assert_contains(http_hear_out(peers[1]), "ok\n");
}
END_TEST

START_TEST(an_address_that_cannot_be_served_is_named) {
    assert_contains(program_run(1, COMMAND("daemon/tensord", "--metrics", address))->err,
                    "bind: Address already in use");
    assert_contains(program_run(1, COMMAND("daemon/tensord", "--metrics", "9464"))->err,
                    "cannot serve metrics on 9464: it is not HOST:PORT");
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("metrics", setup, daemon_teardown, promtool_accepts_the_page,
                    the_page_follows_what_clients_do, each_request_gets_its_status,
                    silent_peers_make_way_for_a_scrape_and_do_not_delay_the_end,
                    an_address_that_cannot_be_served_is_named);
}
