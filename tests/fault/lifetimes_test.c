/* Random steps by several processes, with the daemon compared to a model after each. Every episode
 * starts from an empty daemon and has its own seed, so $TENSORD_SEED replays a failure at once. */
#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "tests/fault/lifetimes/model.h"
#include "tests/fault/lifetimes/puppet.h"
#include "tests/integration/tensors.h"
#include "tests/support/effort.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stddef.h>
#include <unistd.h>

static struct {
    unsigned seed, random;
    model world;
    puppet puppets[PROCESSES];
    puppet_order orders[MOST_STEPS + PROCESSES];
    outcome outcomes[MOST_STEPS + PROCESSES];
    int step_count;
} episode;

static model *const world = &episode.world;

/* Of all episodes: the steps that succeeded, and those that rightly failed. */
static long successes[VERB_COUNT], refusals;

__attribute__((format(printf, 1, 2))) static _Noreturn void diverge(const char *format, ...) {
    char complaint[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(complaint, sizeof complaint, format, arguments);
    va_end(arguments);
    for (int i = 0; i < episode.step_count; i++) {
        const outcome *result = &episode.outcomes[i];
        fprintf(stderr, "%3d ", i + 1);
        order_print(&episode.orders[i], stderr);
        fprintf(stderr, ": %s %s\n", td_status_name(result->status), result->handle);
    }
    ck_abort_msg("TENSORD_SEED=%u, after step %d: %s", episode.seed, episode.step_count, complaint);
    abort();
}

#define expect(condition, ...) ((condition) ? (void)0 : diverge(__VA_ARGS__))
#define expect_ok(call) expect((call) == TD_OK, "%s: %s", #call, td_error_message())

/* ---- Choosing ---- */

static int pick(int count) {
    return rand_r(&episode.random) % count;
}

static order_verb pick_verb(void) {
    enum { HEAVIEST = 30 };
    for (;;) {
        order_verb candidate = pick(VERB_COUNT);
        if (pick(HEAVIEST) < verbs[candidate].weight) {
            return candidate;
        }
    }
}

/* On both sides of each size at which bytes travel or are released another way. */
static pattern pick_pattern(void) {
    static const uint32_t counts[] = {1, SMALL, 4095, 4096, 4096, 4097, MEDIUM, 65537};
    return (pattern){pick(40) ? counts[pick(TD_LENGTH(counts))] : 1 << 18, pick(1 << 30)};
}

static void pick_reference(char reference[REFERENCE_SIZE]) {
    int handle = pick(2) && world->last_handle ? 1 + pick(world->last_handle) : 0;
    const char *name = name_texts[pick(NAMES)];
    if (handle) {
        memcpy(reference, world->handles[handle].text, REFERENCE_SIZE);
    } else if (pick(4)) {
        snprintf(reference, REFERENCE_SIZE, "%s", name);
    } else {
        snprintf(reference, REFERENCE_SIZE, "%s/%s", name, key_texts[pick(MEMBERS)]);
    }
}

/* Each kind mostly keeps to two names, or the commonest kind would take them all. */
static int pick_name(order_verb verb) {
    int first = verb >= PUBLISH ? 4 : verb >= ASSIGN ? 2 : 0;
    return pick(4) ? first + pick(2) : pick(2) ? pick(NAMES) : NO_NAME;
}

/* Left to chance, most steps would be refused, and change nothing. */
static bool would_be_refused(const puppet_order *order) {
    static model trial;
    trial = *world;
    return model_apply(&trial, order).status != TD_OK &&
           !trial.processes[order->process].is_waiting;
}

static puppet_order pick_order(void) {
    for (;;) {
        puppet_order next = {pick_verb()};
        next.process = pick(PROCESSES);
        next.child = pick(PROCESSES);
        next.source = pick(SOURCE_COUNT);
        next.fresh = pick_pattern();
        next.operand = pick(SLOTS);
        pick_reference(next.reference);
        next.name = pick_name(next.verb);
        uint64_t current = next.name == NO_NAME ? 0 : world->names[next.name].version;
        next.version = pick(3) ? current : (uint64_t)pick(3);
        next.member_count = 1 + pick(MEMBERS);
        next.target = pick(SLOTS);
        if (model_allows(world, &next) && (!pick(4) || !would_be_refused(&next))) {
            return next;
        }
    }
}

/* ---- Comparing ---- */

/* The daemon picks a handle's text, which must then be new, and stay. */
static void match_handle(int handle, const char *text) {
    char *known = world->handles[handle].text;
    if (handle && !*known) {
        expect(*text && !model_find_handle(world, text), "handle \"%s\" is not new", text);
        snprintf(known, REFERENCE_SIZE, "%s", text);
    }
    expect(strcmp(known, text) == 0, "got handle \"%s\", not \"%s\"", text, known);
}

typedef struct counter_check {
    model_counters expected;
    char complaint[128];
} counter_check;

static td_status compare_counter(void *context, const char *name, uint64_t value) {
    counter_check *check = context;
#define COUNTER(field)                                                                             \
    { #field, check->expected.field }
    const struct {
        const char *name;
        uint64_t value;
    } counters[] = {COUNTER(handles),      COUNTER(names),          COUNTER(bundles),
                    COUNTER(variables),    COUNTER(sessions),       COUNTER(pins),
                    COUNTER(bytes_in_use), COUNTER(calls_under_way)};
    for (size_t i = 0; i < TD_LENGTH(counters); i++) {
        if (strcmp(name, counters[i].name) == 0 && value != counters[i].value) {
            snprintf(check->complaint, sizeof check->complaint, "%s is %" PRIu64 ", not %" PRIu64,
                     name, value, counters[i].value);
        }
    }
    return TD_OK;
}

/* `calls_under_way` cannot tell a wait that has arrived from a call that is just ending. */
static td_status compare_waiting(void *context, const td_session_info *other) {
    counter_check *check = context;
    for (int i = 0; i < PROCESSES; i++) {
        if (world->processes[i].is_waiting && other->process->pid == episode.puppets[i].pid &&
            strcmp(other->kind, "native") == 0 && other->waiter_count != 1) {
            snprintf(check->complaint, sizeof check->complaint, "process %d is not waiting", i);
        }
    }
    return TD_OK;
}

/* It waits, since the daemon learns of a death or a fork in its own time. */
static void compare_counters(void) {
    int64_t deadline = td_now() + PATIENCE_SECONDS * TD_SECOND;
    counter_check check = {model_count(world)};
    check.expected.sessions++;
    expect_ok(td_flush(session));
    for (useconds_t pause = 100;; pause += pause < 10000 ? pause : 0) {
        check.complaint[0] = '\0';
        expect_ok(td_list_stats(session, compare_counter, &check));
        if (check.expected.calls_under_way) {
            expect_ok(td_list_sessions(session, compare_waiting, &check));
        }
        if (!check.complaint[0]) {
            return;
        }
        expect(td_now() < deadline, "%s", check.complaint);
        usleep(pause);
    }
}

/* Returns the tensor, held. */
static td_tensor *compare_value(const char *reference, int buffer) {
    pattern value = world->buffers[buffer];
    td_tensor *tensor;
    td_view view;
    expect_ok(td_get_session_tensor(session, reference, &tensor));
    expect_ok(td_tensor_map(tensor, &view));
    expect(view.count == value.count && has_pattern(view.data, value.count, value.seed),
           "\"%s\" no longer has %u elements from %d", reference, value.count, value.seed);
    td_view_unmap(&view);
    return tensor;
}

static void compare_handle(const char *reference, int handle) {
    td_tensor *tensor = compare_value(reference, world->handles[handle].buffer);
    match_handle(handle, td_tensor_handle(tensor));
    td_tensor_release(tensor);
}

static void compare_name(const char *text, const model_name *name) {
    if (name->kind == TENSOR) {
        compare_handle(text, name->handles[0]);
    } else if (name->buffer) {
        td_tensor_release(compare_value(text, name->buffer));
    }
    for (int i = 0; name->kind == BUNDLE && i < MEMBERS && name->handles[i]; i++) {
        char path[REFERENCE_SIZE];
        snprintf(path, sizeof path, "%s/%s", text, key_texts[i]);
        compare_handle(path, name->handles[i]);
    }
}

static td_status compare_holders(void *unused, const td_entry_info *entry) {
    (void)unused;
    if (strcmp(entry->kind, "tensor") != 0) {
        return TD_OK;
    }
    const model_handle *handle = &world->handles[model_find_handle(world, entry->handle)];
    expect(handle->buffer, "\"%s\" should be gone", entry->handle);
    size_t expected = 0, found = 0;
    for (int process = 0; process < PROCESSES; process++) {
        for (size_t i = 0; handle->holds[process].number && i < entry->holder_count; i++) {
            found += entry->holders[i]->pid == episode.puppets[process].pid;
        }
        expected += handle->holds[process].number != 0;
    }
    expect(found == expected && entry->holder_count == expected,
           "\"%s\" has %zu holders, of which %zu are among the %zu that it should have",
           entry->handle, entry->holder_count, found, expected);
    return TD_OK;
}

static void compare_slots(int process) {
    const model_process *owner = &world->processes[process];
    puppet_order inspection = {INSPECT};
    for (int i = 0; i < SLOTS; i++) {
        inspection.expected[i] = owner->slots[i].is_readable ? owner->slots[i].value : (pattern){0};
    }
    puppet_send(&episode.puppets[process], &inspection);
    outcome result = puppet_receive(&episode.puppets[process]);
    expect(result.status == TD_OK, "process %d: %s", process, result.message);
}

static void compare(void) {
    compare_counters();
    for (int name = 0; name < NAMES; name++) {
        compare_name(name_texts[name], &world->names[name]);
    }
    for (int handle = 1; handle <= world->last_handle; handle++) {
        if (world->handles[handle].buffer) {
            compare_handle(world->handles[handle].text, handle);
        }
    }
    expect_ok(td_list_entries(session, compare_holders, NULL));
    for (int process = 0; process < PROCESSES; process++) {
        if (world->processes[process].is_alive && !world->processes[process].is_waiting) {
            compare_slots(process);
        }
    }
    expect_ok(td_flush(session));
}

/* ---- Stepping ---- */

static void compare_outcome(const puppet_order *given, prediction expected, outcome *out_result) {
    outcome result = *out_result = puppet_receive(&episode.puppets[given->process]);
    expect(result.status == expected.status, "process %d got %s, not %s: %s", given->process,
           td_status_name(result.status), td_status_name(expected.status), result.message);
    if (result.status != TD_OK) {
        refusals++;
        return;
    }
    expect(result.version == expected.version, "got version %" PRIu64 ", not %" PRIu64,
           result.version, expected.version);
    match_handle(expected.handle, result.handle);
    successes[given->verb]++;
}

static void take_step(const puppet_order *next) {
    outcome *result = &episode.outcomes[episode.step_count];
    episode.orders[episode.step_count++] = *next;
    puppet *doer = &episode.puppets[next->process];
    prediction expected = model_apply(world, next);
    if (next->verb == SPAWN) {
        *doer = puppet_spawn();
    } else if (next->verb == FORK) {
        episode.puppets[next->child] = puppet_fork(doer);
    } else if (next->verb == KILL) {
        puppet_kill(doer);
    } else {
        puppet_send(doer, next);
    }
    if (next->verb <= KILL) {
        successes[next->verb]++;
    } else if (!world->processes[next->process].is_waiting) {
        compare_outcome(next, expected, result);
    }
    for (int process = 0; process < PROCESSES; process++) {
        if (model_wakes(world, process)) {
            puppet_order wait = world->processes[process].wait;
            compare_outcome(&wait, model_apply(world, &wait), &(outcome){0});
        }
    }
    compare();
}

static void play(unsigned seed) {
    memset(&episode, 0, sizeof episode);
    episode.seed = episode.random = seed;
    while (episode.step_count < MOST_STEPS) {
        puppet_order next = pick_order();
        take_step(&next);
    }
    for (int process = 0; process < PROCESSES; process++) {
        if (world->processes[process].is_alive) {
            take_step(&(puppet_order){KILL, process});
        }
    }
    for (int name = 0; name < NAMES; name++) {
        expect_ok(world->names[name].kind == UNUSED ? TD_OK : td_delete(session, name_texts[name]));
    }
    *world = (model){0};
    compare_counters();
}

START_TEST(the_daemon_agrees_with_the_model_after_every_step) {
    long episodes = effort(3, 400), steps = 0;
    puppets_init();
    for (long i = 0; i < episodes; i++) {
        play(effort_seed() + (unsigned)i);
        steps += episode.step_count;
    }
    printf("%ld steps in %ld episodes; %ld were rightly refused, and these succeeded:", steps,
           episodes, refusals);
    for (order_verb each = 0; each < INSPECT; each++) {
        printf(" %s %ld", verbs[each].text, successes[each]);
    }
    printf("\n");
    fflush(stdout);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("lifetimes", daemon_setup, daemon_teardown,
                    the_daemon_agrees_with_the_model_after_every_step);
}
