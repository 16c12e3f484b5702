#include "tests/fuzz/inner_daemon.h"

#include "daemon/net/outbox.h"
#include "daemon/service/counters.h"
#include "kernels/files/root.h"
#include "proto/remote/link.h"
#include "tests/fuzz/fuzzer.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROUNDS = 100000, MOST_DESCRIPTORS = 128, LISTING_SIZE = 64, LONG_ENOUGH = 3600 };

static td_loop loop;
static td_service service;
static bool (*exchange_bytes)(void);
static int descriptors_at_rest;

/* ---- The outside world ---- */

int ignore_signal(pid_t process, int signal) IN_PLACE_OF(kill);
void forbid_lookup(void) IN_PLACE_OF(getaddrinfo);
void forbid_dial(void) IN_PLACE_OF(connect);

/* The Stop call's. */
int ignore_signal(pid_t process, int signal) {
    (void)process, (void)signal;
    return 0;
}

void forbid_lookup(void) {
    fuzz_fail(__FILE__, __LINE__, "no address is resolved");
}

void forbid_dial(void) {
    fuzz_fail(__FILE__, __LINE__, "no address is dialled");
}

void inner_socket_pair(int type, int *out_ours, int *out_theirs) {
    int ends[2];
    fuzz_require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *out_ours = ends[0];
    *out_theirs = ends[1];
}

static bool is_ready(int descriptor, int events) {
    return poll(&(struct pollfd){descriptor, (short)events}, 1, 0) > 0;
}

static int count_descriptors(void) {
    struct pollfd all[MOST_DESCRIPTORS];
    for (int i = 0; i < MOST_DESCRIPTORS; i++) {
        all[i] = (struct pollfd){i};
    }
    poll(all, MOST_DESCRIPTORS, 0);
    int count = 0;
    for (int i = 0; i < MOST_DESCRIPTORS; i++) {
        count += !(all[i].revents & POLLNVAL);
    }
    return count;
}

/* ---- Workers and carriers ---- */

static td_list tasks = {&tasks, &tasks};
static struct {
    td_haul *haul;
    int events;
} hauls[MOST_DESCRIPTORS];
static size_t haul_count;

void keep_task(td_pool *pool, td_task *task) IN_PLACE_OF(td_pool_submit);
td_status keep_haul(td_carriers *carriers, td_haul *haul) IN_PLACE_OF(td_carriers_add);

void keep_task(td_pool *pool, td_task *task) {
    (void)pool;
    td_list_append(&tasks, &task->link);
}

td_status keep_haul(td_carriers *carriers, td_haul *haul) {
    (void)carriers;
    if (haul_count == TD_LENGTH(hauls)) {
        return td_out_of_memory();
    }
    hauls[haul_count].haul = haul;
    hauls[haul_count++].events = POLLIN;
    return TD_OK;
}

/* False if there is none. */
static bool run_task(td_list *link) {
    if (link == &tasks) {
        return false;
    }
    td_list_remove(link);
    td_task *task = TD_CONTAINER(link, td_task, link);
    task->run(task);
    return true;
}

/* False if none was ready. */
static bool serve_hauls(void) {
    bool has_served = false;
    for (size_t i = haul_count; i-- > 0;) {
        td_haul *haul = hauls[i].haul;
        if (is_ready(td_stream_socket(haul->stream), hauls[i].events)) {
            has_served = true;
            hauls[i].events = haul->serve(haul);
        }
        if (!hauls[i].events) {
            hauls[i] = hauls[--haul_count];
            td_stream_destroy(haul->stream);
            haul->end(haul);
        }
    }
    return has_served;
}

static uint32_t flickers;

bool is_truly_congested(const td_outbox *outbox) THE_REAL(td_outbox_is_congested);
bool seems_congested(const td_outbox *outbox) IN_PLACE_OF(td_outbox_is_congested);

bool seems_congested(const td_outbox *outbox) {
    bool is_flicker = flickers & 1;
    flickers >>= 1;
    return is_flicker || is_truly_congested(outbox);
}

void inner_daemon_flicker(uint32_t looks) {
    flickers = looks;
}

/* ---- Time ---- */

void tend_without_clock(td_link *link) IN_PLACE_OF(td_link_tend);

/* The clients send no heartbeats, and must not be given up because the machine is slow. */
void tend_without_clock(td_link *link) {
    td_link_receive(link);
    td_link_send(link);
}

static bool loop_has_work(void) {
    return uv_backend_timeout(&loop.uv) == 0 || is_ready(uv_backend_fd(&loop.uv), POLLIN);
}

static void settle(void) {
    for (int rounds = 0;; rounds++) {
        fuzz_require(rounds < MOST_ROUNDS);
        uv_run(&loop.uv, UV_RUN_NOWAIT);
        if (!run_task(tasks.next) && !exchange_bytes() && !serve_hauls() && !loop_has_work()) {
            return;
        }
    }
}

void inner_daemon_advance(unsigned pace) {
    pace %= PACE_COUNT;
    if (pace == PACE_SETTLE) {
        settle();
    } else if (pace != PACE_STILL) {
        uv_run(&loop.uv, UV_RUN_NOWAIT);
        serve_hauls();
        run_task(pace == PACE_OLDEST_TASK   ? tasks.next
                 : pace == PACE_NEWEST_TASK ? tasks.previous
                                            : &tasks);
    }
}

void inner_daemon_skip(uint32_t seconds) {
    service.pulls.next_sweep = 0; /* which an earlier skip may have put in the future */
    service.janitor.chore(service.janitor.context, td_now() + seconds * TD_SECOND);
}

/* ---- Beginnings and ends ---- */

/* Makes the descriptors that come on first use, and stay. */
static void warm_up(void) {
    td_buffer *buffer;
    fuzz_require_ok(td_buffer_allocate_shareable(td_service_host_memory(&service), 1, &buffer));
    td_buffer_release(buffer);
    fuzz_require_ok(td_carriers_prepare(&service.carriers));
    settle();
}

td_service *inner_daemon_start(bool (*exchange)(void)) {
    static char *const arguments[] = {"tensord",
                                      "--threads=1",
                                      "--cpu-devices=2",
                                      "--listen-grace=3600",
                                      "--memory-limit=6M",
                                      "--session-memory-limit=4M",
                                      "--session-handle-limit=16",
                                      "--session-graph-limit=128K"};
    static td_config config;
    exchange_bytes = exchange;
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    fuzz_require_ok(td_config_parse(TD_LENGTH(arguments), arguments, &config));
    fuzz_require(!config.files_root && !config.state_dir && !config.peers);
    td_log_open(TD_LOG_ERROR, TD_LOG_TEXT);
    fuzz_require_ok(td_files_set_root(NULL));
    fuzz_require_ok(td_loop_init(&loop));
    for (size_t i = 0; i < TD_LENGTH(loop.signals); i++) {
        uv_signal_stop(&loop.signals[i]);
    }
    loop.rings.spinner.shy_until = TD_NEVER; /* no client runs while it spins */
    fuzz_require_ok(td_service_init(&service, &loop, &config));
    td_janitor_stop(&service.janitor);
    warm_up();
    return &service;
}

void inner_daemon_begin(void) {
    descriptors_at_rest = count_descriptors(); /* a sanitizer opens some when it first reports */
    flickers = 0;
    service.roster.last_number = 0;
}

typedef td_status lister(td_store *store, uint32_t *cursor, td_listing *listing);

static void delete_listed(lister *list) {
    td_summary summaries[LISTING_SIZE];
    td_scratch scratch = {0};
    td_listing page = {summaries, LISTING_SIZE, LISTING_SIZE, &scratch};
    for (uint32_t cursor = 0; page.count == LISTING_SIZE;) {
        page.count = 0;
        fuzz_require_ok(list(service.runtime.store, &cursor, &page));
        for (size_t i = 0; i < page.count; i++) {
            fuzz_require(summaries[i].name && !summaries[i].is_private);
            fuzz_require_ok(td_store_delete(service.runtime.store, summaries[i].name));
        }
    }
    td_scratch_deinit(&scratch);
}

static void require_zero_counters(void) {
    static const char names[] = " handles names bundles variables resources sessions pins "
                                "bytes_in_use record_bytes calls_under_way waiters ";
    td_counter counters[TD_MAX_COUNTERS];
    for (size_t i = td_counters_read(&service, counters); i-- > 0;) {
        const char *found = counters[i].value ? strstr(names, counters[i].name) : NULL;
        if (found && found[-1] == ' ' && found[strlen(counters[i].name)] == ' ') {
            fuzz_fail(__FILE__, __LINE__, counters[i].name);
        }
    }
}

void inner_daemon_require_empty(void) {
    settle();
    td_tethers_close(&service.tethers); /* in place of their grace period */
    inner_daemon_skip(LONG_ENOUGH);
    settle();
    service.tethers.closing_time = TD_NEVER;
    delete_listed(td_store_list_names);
    delete_listed(td_store_list_handles);
    inner_daemon_skip(LONG_ENOUGH);
    require_zero_counters();
    fuzz_require(loop.holds == 0 && haul_count == 0 && td_list_is_empty(&tasks));
    fuzz_require(count_descriptors() == descriptors_at_rest);
}
