#include "tests/fault/chaos/activities.h"

#include "proto/base/list.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    BULKY = 1 << 18, /* released at once, updated in parallel, and sent on a side connection */
    MEMBERS = 3,
    ROWS = 64,
    ROW_SIZE = 32,
    RUNS_AT_ONCE = 3,
};

#define BRIEF_WAIT 1e-3

static const char *const tensor_names[] = {"first", "second"};
static const char *const variable_names[VARIABLES] = {"shared/small", "shared/bulky"};
static const size_t variable_counts[VARIABLES] = {SMALL, BULKY};
static const char *const keys[MEMBERS] = {"array", "draft", "handle"};

/* ---- Values ---- */

static int pick(client *self, int count) {
    return rand_r(&self->random) % count;
}

static int32_t pick_seed(client *self) {
    return pick(self, 1 << 30);
}

static size_t pick_count(client *self) {
    static const size_t counts[] = {SMALL, MEDIUM, MEDIUM + 1000, BULKY};
    return counts[pick(self, TD_LENGTH(counts))];
}

static const char *pick_name(client *self) {
    return tensor_names[pick(self, TD_LENGTH(tensor_names))];
}

/* Lasts until the next call. */
static td_input array_of(size_t count, int32_t seed) {
    static int32_t elements[BULKY];
    static int64_t shape;
    shape = (int64_t)count;
    fill_pattern(elements, count, seed);
    return td_input_array(TD_INT32, 1, &shape, elements);
}

static td_status draft_of(client *self, size_t count, int32_t seed, td_draft **out_draft) {
    TD_TRY(td_draft_create(self->session, TD_INT32, TD_SHAPE(count), NULL, out_draft));
    fill_pattern(td_draft_data(*out_draft), count, seed);
    return TD_OK;
}

static td_status require(client *self, bool holds, const char *what, const char *fault) {
    if (!holds) {
        snprintf(self->fault, sizeof self->fault, "%s %s", what, fault);
    }
    return holds ? TD_OK : TD_DATA_LOSS;
}

static td_status let_go(client *self, kept_view *kept) {
    TD_TRY(require(self, has_pattern(kept->view.data, kept->view.count, kept->seed), "a view",
                   "changed while it was mapped"));
    self->checked.kept_views += kept->view.count != 0;
    td_view_unmap(&kept->view);
    return TD_OK;
}

/* Checks that the tensor is some pattern, and keeps its view in place of another. Each slot is
 * replaced half as often as the one before, so the last ones stay for thousands of turns. */
static td_status check(client *self, td_tensor *tensor, const char *what, int32_t *out_seed) {
    td_view view;
    TD_TRY(pick(self, 4) ? td_tensor_map(tensor, &view) : td_tensor_map_private(tensor, &view));
    *out_seed = *(const int32_t *)view.data;
    TD_TRY(require(self, has_pattern(view.data, view.count, *out_seed), what, "is torn"));
    kept_view *kept = &self->views[__builtin_ctz(rand_r(&self->random) | 1 << (KEPT_VIEWS - 1))];
    TD_TRY(let_go(self, kept));
    *kept = (kept_view){view, *out_seed};
    return TD_OK;
}

static td_status check_and_release(client *self, td_tensor *tensor, const char *what, long *count) {
    int32_t seed;
    td_status status = check(self, tensor, what, &seed);
    td_tensor_release(tensor);
    ++*count;
    return status;
}

/* ---- Writing ---- */

static td_status put_array(client *self) {
    return td_put(self->session, array_of(pick_count(self), pick_seed(self)),
                  TD_PUT_OPTIONS(.name = pick_name(self)), NULL);
}

static td_status put_draft(client *self) {
    size_t count = pick_count(self);
    td_draft *draft;
    TD_TRY(draft_of(self, count, pick_seed(self), &draft));
    TD_TRY(td_put(self->session, td_input_draft(draft), TD_PUT_OPTIONS(.name = pick_name(self)),
                  NULL));
    memset(td_draft_data(draft), 0, count / 16); /* which must reach nobody */
    td_draft_destroy(draft);
    return TD_OK;
}

static td_status publish(client *self) {
    int32_t seed = pick_seed(self);
    td_tensor *resident;
    td_draft *draft;
    TD_TRY(td_put(self->session, array_of(MEDIUM, seed), NULL, &resident));
    TD_TRY(draft_of(self, pick_count(self), seed, &draft));
    td_member members[MEMBERS] = {{keys[0], array_of(pick_count(self), seed)},
                                  {keys[1], td_input_draft(draft)},
                                  {keys[2], td_input_tensor(resident)}};
    TD_TRY(td_publish(self->session, "bundle", MEMBERS, members, NULL, NULL));
    td_draft_destroy(draft);
    td_tensor_release(resident);
    return TD_OK;
}

static td_status assign(client *self, int which) {
    td_input value = array_of(variable_counts[which], pick_seed(self));
    return td_run(self->adder.graph,
                  TD_STEP(TD_FEEDS({self->adder.x, value}), TD_TARGETS(self->assignments[which])),
                  NULL);
}

static td_status update_variable(client *self) {
    int which = pick(self, VARIABLES);
    return pick(self, 4) ? td_run(self->adder.graph, TD_STEP(TD_TARGETS(self->bumps[which])), NULL)
                         : assign(self, which);
}

static td_input every_key(void) {
    static const int64_t count = ROWS;
    static int32_t numbers[ROWS];
    fill_pattern(numbers, ROWS, 0);
    return td_input_array(TD_INT32, 1, &count, numbers);
}

static td_status insert_rows(client *self) {
    const void *rows = array_of(ROWS * ROW_SIZE, pick_seed(self)).source;
    return td_table_insert(self->table, every_key(),
                           td_input_array(TD_INT32, TD_SHAPE(ROWS, ROW_SIZE), rows));
}

/* ---- Computing ---- */

static td_status run_several(client *self) {
    td_call *calls[RUNS_AT_ONCE];
    for (int i = 0; i < RUNS_AT_ONCE; i++) {
        td_input value = i ? td_input_handle(pick_name(self)) : array_of(pick_count(self), 0);
        TD_TRY(td_run_start(self->adder.graph,
                            TD_STEP(TD_FEEDS({self->adder.x, value}),
                                    TD_FETCHES(i % 2 ? self->adder.y : self->adder.handle)),
                            &calls[i]));
    }
    for (int i = 0; i < RUNS_AT_ONCE; i++) {
        td_tensor *result;
        TD_TRY(td_call_finish(calls[i], &result));
        TD_TRY(check_and_release(self, result, "a run's result", &self->checked.tensors));
    }
    return TD_OK;
}

/* These fit in a local session's rings. */
static td_status call_briefly(client *self) {
    for (int32_t i = 0; i < 20; i++) {
        td_tensor *stored, *sum;
        TD_TRY(td_put(self->session, td_input_scalar(TD_INT32, &i), NULL, &stored));
        TD_TRY(td_run(self->adder.graph,
                      TD_STEP(TD_FEEDS({self->adder.x, td_input_tensor(stored)}),
                              TD_FETCHES(self->adder.handle)),
                      &sum));
        td_tensor_release(stored);
        td_tensor_release(sum);
    }
    return TD_OK;
}

/* ---- Waiting ---- */

static td_status pass_element(client *self) {
    td_status status = td_queue_put(
        self->busy_queue, TD_INPUTS(array_of(pick_count(self), pick_seed(self))), BRIEF_WAIT);
    TD_TRY(status == TD_DEADLINE_EXCEEDED ? TD_OK : status);
    td_tensor *element;
    status = td_queue_take(self->busy_queue, BRIEF_WAIT, 1, &element);
    if (status == TD_OK) {
        return check_and_release(self, element, "a queue's element", &self->checked.elements);
    }
    return status == TD_DEADLINE_EXCEEDED ? TD_OK : status;
}

static td_status take_from_empty_queue(client *self) {
    td_tensor *element;
    return td_queue_take(self->empty_queue, TD_FOREVER, 1, &element);
}

static td_status put_in_full_queue(client *self) {
    return td_queue_put(self->full_queue, TD_INPUTS(array_of(pick_count(self), 0)), TD_FOREVER);
}

static td_status wait_for_absent_bundle(client *self) {
    td_bundle *bundle;
    return td_wait_bundle(self->session, "absent", 0, TD_FOREVER, &bundle);
}

/* ---- Reading ---- */

static td_status read_bundle(client *self) {
    td_bundle *bundle;
    TD_TRY(td_get_bundle(self->session, "bundle", &bundle));
    TD_TRY(require(self, td_bundle_count(bundle) == MEMBERS, "a bundle", "lacks members"));
    TD_TRY(
        require(self, td_bundle_version(bundle) >= self->latest_version, "a bundle", "went back"));
    self->latest_version = td_bundle_version(bundle);
    int32_t seeds[MEMBERS];
    for (int i = 0; i < MEMBERS; i++) {
        TD_TRY(check(self, td_bundle_find(bundle, keys[i]), "a bundle's member", &seeds[i]));
        TD_TRY(require(self, seeds[i] == seeds[0], "a bundle", "mixes versions"));
    }
    td_bundle_destroy(bundle);
    self->checked.bundles++;
    return TD_OK;
}

static td_status read_variable(client *self) {
    int which = pick(self, VARIABLES);
    td_tensor *value;
    TD_TRY(pick(self, 2)
               ? td_get_session_tensor(self->session, variable_names[which], &value)
               : td_run(self->adder.graph, TD_STEP(TD_FETCHES(self->values[which])), &value));
    return check_and_release(self, value, "a variable", &self->checked.variables);
}

td_status client_read(client *self) {
    td_tensor *tensor;
    TD_TRY(td_get_session_tensor(self->session, pick_name(self), &tensor));
    TD_TRY(check_and_release(self, tensor, "a named tensor", &self->checked.tensors));
    TD_TRY(td_table_lookup(self->table, every_key(), &tensor));
    TD_TRY(check_and_release(self, tensor, "a table", &self->checked.rows));
    TD_TRY(read_variable(self));
    return read_bundle(self);
}

/* ---- Looking on ---- */

static td_status save_snapshot(client *self) {
    return td_save_snapshot(self->session, NULL, NULL);
}

static td_status skip_entry(void *context, const td_entry_info *entry) {
    (void)context, (void)entry;
    return TD_OK;
}

static td_status skip_session(void *context, const td_session_info *other) {
    (void)context, (void)other;
    return TD_OK;
}

static td_status skip_event(void *context, const td_event_info *event) {
    (void)context, (void)event;
    return TD_OK;
}

static td_status monitor(client *self) {
    TD_TRY(td_start_watching(self->session, true));
    TD_TRY(td_list_entries(self->session, skip_entry, NULL));
    TD_TRY(td_list_sessions(self->session, skip_session, NULL));
    td_status status = td_next_events(self->session, BRIEF_WAIT, skip_event, NULL, NULL);
    TD_TRY(status == TD_DEADLINE_EXCEEDED ? TD_OK : status);
    td_trace *trace = NULL;
    status = td_trace_record(self->session, 0, BRIEF_WAIT, &trace);
    td_trace_destroy(trace);
    TD_TRY(status == TD_RESOURCE_EXHAUSTED ? TD_OK : status); /* the dead may still be recording */
    return td_stop_watching(self->session);
}

const activity activities[ACTIVITY_COUNT] = {
    {"putting arrays", put_array},
    {"filling drafts", put_draft},
    {"publishing", publish},
    {"updating variables", update_variable},
    {"inserting rows", insert_rows},
    {"running graphs", run_several},
    {"making small calls", call_briefly},
    {"holding views", client_read},
    {"using a queue", pass_element},
    {"saving snapshots", save_snapshot},
    {"monitoring", monitor},
    {"blocked in a take", take_from_empty_queue, .never_returns = true},
    {"blocked in a put", put_in_full_queue, .never_returns = true},
    {"waiting for a bundle", wait_for_absent_bundle, .never_returns = true},
};

/* ---- Clients ---- */

static td_status open_queue(client *self, const char *name, int64_t capacity,
                            td_shared **out_queue) {
    return td_queue_open(self->session, name,
                         TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32, -1}), .capacity = capacity),
                         out_queue);
}

static td_status build_graph(client *self) {
    increment *adder = &self->adder;
    TD_TRY(increment_build(self->session, adder));
    for (int i = 0; i < VARIABLES; i++) {
        const int64_t count = (int64_t)variable_counts[i];
        self->values[i] = td_shared_variable(
            adder->graph, "shared", strchr(variable_names[i], '/') + 1, TD_INT32, 1, &count);
        self->assignments[i] = td_assign(self->values[i], adder->x);
        self->bumps[i] =
            td_assign_add(self->values[i], td_fill(td_ints(adder->graph, 1, &count),
                                                   td_scalar(adder->graph, TD_INT32, 1)));
    }
    return TD_OK;
}

td_status client_connect(client *self, const char *address) {
    TD_TRY(td_connect_with(address, TD_CONNECT_OPTIONS(.token = FULL_TOKEN), &self->session));
    TD_TRY(open_queue(self, "busy", 4, &self->busy_queue));
    TD_TRY(open_queue(self, "empty", 1, &self->empty_queue));
    TD_TRY(open_queue(self, "full", 1, &self->full_queue));
    TD_TRY(td_table_open(self->session, "table",
                         TD_TABLE_OPTIONS(.key = TD_INT32, .value = {TD_INT32, TD_SHAPE(ROW_SIZE)}),
                         &self->table));
    return build_graph(self);
}

const char *client_complaint(const client *self) {
    return self->fault[0] ? self->fault : td_error_message();
}

td_status client_finish(client *self) {
    for (int i = 0; i < KEPT_VIEWS; i++) {
        TD_TRY(let_go(self, &self->views[i]));
    }
    return TD_OK;
}

td_status client_furnish(client *self) {
    for (size_t i = 0; i < TD_LENGTH(tensor_names); i++) {
        TD_TRY(td_put(self->session, array_of(BULKY, 0), TD_PUT_OPTIONS(.name = tensor_names[i]),
                      NULL));
    }
    for (int i = 0; i < VARIABLES; i++) {
        TD_TRY(assign(self, i));
    }
    TD_TRY(publish(self));
    TD_TRY(insert_rows(self));
    return put_in_full_queue(self);
}

td_status client_clear(td_session *cleaner) {
    const char *const names[] = {tensor_names[0],
                                 tensor_names[1],
                                 variable_names[0],
                                 variable_names[1],
                                 "bundle",
                                 "table",
                                 "busy",
                                 "empty",
                                 "full"};
    for (size_t i = 0; i < TD_LENGTH(names); i++) {
        TD_TRY(td_delete(cleaner, names[i]));
    }
    return TD_OK;
}
