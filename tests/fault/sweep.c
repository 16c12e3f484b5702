#include "tests/fault/sweep.h"

#include "proto/base/clock.h"
#include "tests/fault/state_folder.h"
#include "tests/integration/child.h"
#include "tests/integration/http.h"
#include "tests/integration/tensors.h"
#include "tests/support/effort.h"

#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 1000 };

/* ---- Faults ---- */

static fault_panel library_panel, *daemon_panel, *armed;
static int panel_file;

void injection_begin(void) {
    char number[16];
    snprintf(number, sizeof number, "%d", panel_file);
    setenv(PANEL_VARIABLE, number, 1);
    setenv("LD_PRELOAD", program_path("tests/fault/libinjector.so"), 1);
}

void injection_end(void) {
    unsetenv(PANEL_VARIABLE);
    unsetenv("LD_PRELOAD");
}

static void create_panels(void) {
    injector_panel = &library_panel;
    panel_file = memfd_create("panel", 0);
    ck_assert_int_eq(ftruncate(panel_file, sizeof *daemon_panel), 0);
    daemon_panel =
        mmap(NULL, sizeof *daemon_panel, PROT_READ | PROT_WRITE, MAP_SHARED, panel_file, 0);
    ck_assert_ptr_ne(daemon_panel, MAP_FAILED);
}

void fault_arm(const fault *now) {
    armed = now->is_in_library ? &library_panel : daemon_panel;
    armed->calls = 0;
    armed->first = now->call;
    armed->last = now->lasts ? LONG_MAX : now->call;
    armed->kind = now->kind;
}

bool fault_has_struck(void) {
    return armed->calls >= armed->first;
}

void fault_disarm(void) {
    armed->kind = NO_FAULT;
}

void fault_judge(const fault *now, td_status status, const char *message) {
    static const char *const kinds[] = {"", "allocation", "write", "short write"};
    bool has_struck = fault_has_struck();
    if (has_struck) {
        printf("%s %s %ld%s, %s: %s %.*s\n", now->is_in_library ? "library" : "daemon",
               kinds[now->kind], now->call, now->lasts ? " on" : "", armed->site,
               td_status_name(status), status ? (int)strcspn(message, "\n") : 0, message);
        fflush(stdout);
    }
    bool is_explained = has_struck && now->kind != SHORT_WRITES &&
                        (status == TD_RESOURCE_EXHAUSTED || status == TD_UNAVAILABLE);
    ck_assert_msg(status == TD_OK || is_explained, "%s: %s", td_status_name(status), message);
}

/* The first try has no fault, and counts the calls. */
static void for_each_call(void (*try_with)(const fault *now), fault now, long sample_size) {
    unsigned seed = effort_seed() + now.kind;
    now.call = LONG_MAX;
    try_with(&now);
    long count = armed->calls, stride = effort(count / sample_size + 1, 1);
    ck_assert_msg(count > 0 || now.kind != ALLOCATIONS, "the injector saw no allocation");
    for (int lasts = 0; lasts <= 1; lasts++) {
        now.lasts = lasts;
        for (now.call = 1 + rand_r(&seed) % stride; now.call <= count; now.call += stride) {
            try_with(&now);
        }
    }
}

void for_each_fault(void (*try_with)(const fault *now), bool includes_library, long sample_size) {
    for (int is_in_library = 0; is_in_library <= includes_library; is_in_library++) {
        for (fault_kind kind = ALLOCATIONS; kind <= SHORT_WRITES; kind++) {
            for_each_call(try_with, (fault){is_in_library, kind}, sample_size);
        }
    }
}

/* ---- The fixture ---- */

uint16_t sweep_grpc_port;

static void start_daemon(void) {
    char grpc[32];
    snprintf(grpc, sizeof grpc, "127.0.0.1:%d", sweep_grpc_port);
    injection_begin();
    daemon_start(&the_daemon,
                 (const char *const[]){STATE_FLAGS, "--grpc", grpc, "--grpc-grace", "0.001", NULL});
    injection_end();
    session = connect_again();
    await_stat("sessions", 1);
}

void sweep_setup(void) {
    create_panels();
    state_create();
    sweep_grpc_port = http_reserve_port();
    start_daemon();
}

void sweep_teardown(void) {
    daemon_teardown();
    state_remove();
}

/* ---- Leaks. Those of the heap are for LeakSanitizer to find, as each process exits. ---- */

typedef struct footprint {
    size_t descriptors, mappings;
} footprint;

/* The daemon keeps its arenas, each a descriptor and a mapping. */
static footprint footprint_of(pid_t pid) {
    size_t arenas = pid == the_daemon.pid ? process_mappings(pid, "/memfd:tensord ") : 0;
    return (footprint){process_descriptors(pid) - arenas,
                       process_mappings(pid, "/memfd:tensord") - arenas};
}

static void await_footprint(pid_t pid, footprint most) {
    int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;
    for (footprint now; now = footprint_of(pid),
                        now.descriptors > most.descriptors || now.mappings > most.mappings;) {
        ck_assert_msg(td_now() < deadline,
                      "%s has %zu descriptors and %zu mappings, not %zu and %zu",
                      pid == getpid() ? "the client" : "the daemon", now.descriptors, now.mappings,
                      most.descriptors, most.mappings);
        usleep(POLL_MICROSECONDS);
    }
}

/* ---- Scenarios ---- */

static const scenario *work;
static footprint of_daemon, of_client;

static void check_outcome(const fault *now, td_session *victim, td_status status) {
    char message[256];
    snprintf(message, sizeof message, "%s", td_error_message());
    fault_judge(now, status, message);
    bool has_survived = victim && td_flush(victim) == TD_OK;
    ck_assert_msg(has_survived || fault_has_struck(), "%s", td_error_message());
    await_stat("calls_under_way", 0);
    if (!has_survived) {
        await_stat("sessions", 1);
    }
    work->check(&(outcome){now, status, has_survived ? victim : NULL});
}

/* The flush leaves `session` with nothing to send meanwhile. */
static void rearm(const fault *now) {
    assert_ok(td_flush(session));
    armed->kind = now->kind;
}

/* The victim's releases, and then its end, must free all that they should with the fault on. */
static void clear_up(const fault *now, td_session *victim) {
    rearm(now);
    if (work->end) {
        work->end();
    }
    fault_disarm();
    /* A daemon that can allocate nothing is left with the most to free. */
    bool leaves_abruptly =
        (now->lasts && !now->is_in_library) || !victim || td_flush(victim) != TD_OK;
    if (!leaves_abruptly) {
        work->erase();
        await_nothing_resident();
    }
    rearm(now);
    td_disconnect(victim);
    library_panel.kind = NO_FAULT;
    await_footprint(the_daemon.pid, of_daemon);
    fault_disarm();
    await_stat("sessions", 1);
    if (leaves_abruptly) {
        work->erase();
    }
    await_nothing_resident();
    await_stat("record_bytes", 0);
}

/* `session` keeps the mappings that it has read and written through, and a check that stands in
 * for a lost victim may be the first to need one. */
static void map_the_arena(void) {
    td_tensor *tensor = put_pattern(session, NULL, LARGE, 0);
    assert_pattern(tensor, LARGE, 0);
    td_tensor_release(tensor);
    assert_ok(td_flush(session));
    await_nothing_resident();
}

static void try_scenario(const fault *now) {
    if (work->restarts && !now->is_in_library && now->kind == ALLOCATIONS && !now->lasts) {
        daemon_teardown();
        start_daemon();
    }
    if (work->prepare) {
        work->prepare();
    }
    assert_ok(td_flush(session));
    td_session *victim = NULL;
    if (work->begin) {
        victim = connect_again();
        work->begin(victim);
    }
    fault_arm(now);
    td_status status = victim ? TD_OK : td_connect(the_daemon.socket, &victim);
    status = status == TD_OK ? work->attempt(victim) : status;
    fault_disarm();
    check_outcome(now, victim, status);
    clear_up(now, victim);
    if (now->is_in_library && now->call == LONG_MAX) {
        map_the_arena();
        of_client = footprint_of(getpid());
    } else if (now->is_in_library) {
        await_footprint(getpid(), of_client);
    }
}

void sweep(const scenario *scenario_to_try, long sample_size) {
    work = scenario_to_try;
    of_daemon = footprint_of(the_daemon.pid);
    for_each_fault(try_scenario, !work->is_only_for_daemon, sample_size);
}

void erase_name(const char *name) {
    td_status status = td_delete(session, name);
    ck_assert_msg(status == TD_OK || status == TD_NOT_FOUND, "%s", td_error_message());
}
