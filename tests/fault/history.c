#include "tests/fault/history.h"

#include "tests/integration/tensors.h"

#include <stdio.h>

enum {
    TABLE_KEYS = 1500,  /* more than a manifest holds in itself; twice that after the first round */
    GROWING_ROUNDS = 3, /* after which the accumulators and the barrier are left alone */
};

/* Each change's object. Both ends of the queue are at "queue". */
static const char *const objects[CHANGES_PER_ROUND] = {
    "tensor", "toggled", "bundle", "sum",  "copy",    "queue",
    "queue",  "table",   "dense",  "rows", "barrier",
};

typedef struct name {
    char text[64];
} name;

static name name_of(const history *story, change which) {
    name result;
    snprintf(result.text, sizeof result.text, "%s/%s", story->container, objects[which]);
    return result;
}

static int64_t table_size(int32_t round) {
    return round > 1 ? 2 * TABLE_KEYS : round * TABLE_KEYS;
}

/* Every tensor that is written in a round, which count from 1, holds the round's pattern. */
static const int32_t *pattern_of(int32_t round, int64_t count) {
    static _Thread_local int32_t elements[LARGE];
    fill_pattern(elements, (size_t)count, round);
    return elements;
}

/* ---- Changes ---- */

typedef struct turn {
    td_session *writer;
    const history *story;
    name name;
    int32_t round;
    td_input value;
} turn;

static td_status put(const turn *now) {
    return td_put(now->writer, now->value, TD_PUT_OPTIONS(.name = now->name.text), NULL);
}

static td_status publish(const turn *now) {
    td_string text = {(const char *)&now->round, sizeof now->round};
    td_member members[] = {
        {"first", now->value}, {"text", td_input_scalar(TD_STRING, &text)}, {"last", now->value}};
    return td_publish(now->writer, now->name.text, 3, members, NULL, NULL);
}

static td_output *variable(const turn *now, td_graph *graph, change which) {
    return td_shared_variable(graph, now->story->container, objects[which], TD_INT32,
                              TD_SHAPE(now->story->count));
}

static td_status update_variables(const turn *now) {
    td_graph *graph;
    TD_TRY(td_graph_create(now->writer, &graph));
    td_output *fed = td_placeholder(graph, "fed", TD_INT32, -1, NULL);
    td_output *last = td_assign(variable(now, graph, ASSIGN_VARIABLE), fed);
    if (history_next(now->story) == ADD_TO_VARIABLE) {
        td_output *sum = variable(now, graph, ADD_TO_VARIABLE);
        td_output *ones =
            td_fill(td_ints(graph, TD_SHAPE(now->story->count)), td_scalar(graph, TD_INT32, 1));
        td_output *first = now->round == 1 ? td_assign(sum, fed) : td_assign_add(sum, ones);
        last = td_after(last, TD_OUTPUTS(first));
    }
    td_status status = td_run(graph, TD_STEP(TD_FEEDS({fed, now->value}), TD_TARGETS(last)), NULL);
    td_graph_destroy(graph);
    return status;
}

/* These leave what they open in `out_shared`. */

static td_status open_queue(td_session *opener, const history *story, td_shared **out_shared) {
    return td_queue_open(opener, name_of(story, ENQUEUE).text,
                         TD_QUEUE_OPTIONS(TD_COMPONENTS({TD_INT32, TD_SHAPE(story->count)})),
                         out_shared);
}

static td_status use_queue(const turn *now, td_shared **out_shared) {
    TD_TRY(open_queue(now->writer, now->story, out_shared));
    if (history_next(now->story) == ENQUEUE) {
        return td_queue_put(*out_shared, TD_INPUTS(now->value), TD_FOREVER);
    }
    td_tensor *element = NULL;
    TD_TRY(now->round > 1 ? td_queue_take(*out_shared, TD_FOREVER, 1, &element) : TD_OK);
    td_tensor_release(element);
    return TD_OK;
}

static td_status fill_table(const turn *now, td_shared **out_shared) {
    int32_t keys[2 * TABLE_KEYS];
    int64_t size = table_size(now->round);
    fill_pattern(keys, (size_t)size, 0);
    TD_TRY(td_table_open(now->writer, now->name.text,
                         TD_TABLE_OPTIONS(.key = TD_INT32, .value = {TD_INT32}), out_shared));
    return td_table_insert(*out_shared, td_input_array(TD_INT32, 1, &size, keys),
                           td_input_array(TD_INT32, 1, &size, pattern_of(now->round, size)));
}

static td_status accumulate(const turn *now, bool is_sparse, td_shared **out_shared) {
    td_input rows = td_input_array(TD_FLOAT32, TD_SHAPE(1, 2), (const float[]){1, 2});
    td_spec gradient = {TD_FLOAT32, TD_SHAPE(is_sparse ? GROWING_ROUNDS + 1 : 1, 2)};
    TD_TRY(td_accumulator_open(now->writer, now->name.text,
                               TD_ACCUMULATOR_OPTIONS(.gradient = gradient, .sparse = is_sparse),
                               out_shared));
    td_input index = td_input_array(TD_INT32, TD_SHAPE(1), &now->round);
    return is_sparse ? td_accumulator_apply_sparse(*out_shared, index, rows, 0)
                     : td_accumulator_apply(*out_shared, rows, 0);
}

static td_status insert_in_barrier(const turn *now, td_shared **out_shared) {
    td_string key = {(const char *)&now->round, sizeof now->round};
    TD_TRY(td_barrier_open(now->writer, now->name.text,
                           TD_BARRIER_OPTIONS(TD_COMPONENTS({TD_INT32})), out_shared));
    return td_barrier_insert(*out_shared, 0, td_input_array(TD_STRING, TD_SHAPE(1), &key),
                             td_input_array(TD_INT32, TD_SHAPE(1), &now->round));
}

static td_status make(const turn *now, change which, td_shared **out_shared) {
    if (which >= ACCUMULATE && now->round > GROWING_ROUNDS) {
        return TD_OK;
    }
    switch (which) {
    case REPLACE_NAME:
        return put(now);
    case TOGGLE_NAME:
        return now->round % 2 ? put(now) : td_delete(now->writer, now->name.text);
    case PUBLISH:
        return publish(now);
    case ADD_TO_VARIABLE:
    case ASSIGN_VARIABLE:
        return update_variables(now);
    case ENQUEUE:
    case DEQUEUE:
        return use_queue(now, out_shared);
    case FILL_TABLE:
        return fill_table(now, out_shared);
    case INSERT_IN_BARRIER:
        return insert_in_barrier(now, out_shared);
    default:
        return accumulate(now, which == ACCUMULATE_ROWS, out_shared);
    }
}

long history_reach(const history *story) {
    return story->made + (history_next(story) == ADD_TO_VARIABLE ? 2 : 1);
}

td_status history_advance(history *story, td_session *writer) {
    int32_t round = (int32_t)(story->made / CHANGES_PER_ROUND) + 1;
    turn now = {writer, story, name_of(story, history_next(story)), round,
                td_input_array(TD_INT32, 1, &story->count, pattern_of(round, story->count))};
    td_shared *shared = NULL;
    td_status status = make(&now, history_next(story), &shared);
    td_shared_destroy(shared);
    story->made = status == TD_OK ? history_reach(story) : story->made;
    return status;
}

td_status history_advance_to(history *story, td_session *writer, long made) {
    while (story->made < made) {
        TD_TRY(history_advance(story, writer));
    }
    return TD_OK;
}

/* ---- What the daemon has ---- */

/* For each change, a number that its object shows: mostly the last round that made it. */
typedef struct state {
    int32_t shown[CHANGES_PER_ROUND];
} state;

static state state_after(long made) {
    state result;
    for (int which = 0; which < CHANGES_PER_ROUND; which++) {
        int32_t round = (int32_t)((made + CHANGES_PER_ROUND - 1 - which) / CHANGES_PER_ROUND);
        result.shown[which] =
            which >= ACCUMULATE && round > GROWING_ROUNDS ? GROWING_ROUNDS : round;
    }
    result.shown[TOGGLE_NAME] *= result.shown[TOGGLE_NAME] % 2;
    result.shown[DEQUEUE] = result.shown[DEQUEUE] ? result.shown[DEQUEUE] - 1 : 0;
    return result;
}

static int32_t round_of(td_tensor *tensor, int64_t count) {
    td_view view = map_view(tensor);
    int32_t round = *(const int32_t *)view.data;
    assert_view(view, (size_t)count, round);
    td_view_unmap(&view);
    return round;
}

/* False if it does not exist. */
static bool is_found(td_status status) {
    ck_assert_msg(status == TD_OK || status == TD_NOT_FOUND, "%s", td_error_message());
    return status == TD_OK;
}

static int32_t read_tensor(td_session *reader, const history *story, change which) {
    td_tensor *tensor;
    td_status status = td_get_session_tensor(reader, name_of(story, which).text, &tensor);
    if (status == TD_FAILED_PRECONDITION || !is_found(status)) { /* a variable may have no value */
        return 0;
    }
    int32_t round = round_of(tensor, story->count);
    td_tensor_release(tensor);
    return round;
}

static int32_t read_bundle(td_session *reader, const history *story) {
    td_bundle *bundle;
    if (!is_found(td_get_bundle(reader, name_of(story, PUBLISH).text, &bundle))) {
        return 0;
    }
    int32_t round = (int32_t)td_bundle_version(bundle);
    ck_assert_uint_eq(td_bundle_count(bundle), 3);
    assert_pattern(td_bundle_find(bundle, "first"), (size_t)story->count, round);
    assert_pattern(td_bundle_find(bundle, "last"), (size_t)story->count, round);
    td_view view = map_view(td_bundle_find(bundle, "text"));
    const td_string *text = view.data;
    ck_assert(text->size == sizeof round && memcmp(text->data, &round, sizeof round) == 0);
    td_view_unmap(&view);
    td_bundle_destroy(bundle);
    return round;
}

static int32_t size_of(td_shared *shared) {
    int64_t size;
    assert_ok(td_shared_size(shared, &size));
    return (int32_t)size;
}

/* Each element goes round to the back, which leaves the queue as it was. */
static void read_queue(td_session *reader, const history *story, state *found) {
    td_shared *queue;
    if (!is_found(td_queue_open(reader, name_of(story, ENQUEUE).text, NULL, &queue))) {
        return;
    }
    for (int32_t i = 0, size = size_of(queue); i < size; i++) {
        td_tensor *element;
        assert_ok(td_queue_take(queue, TD_FOREVER, 1, &element));
        int32_t round = round_of(element, story->count);
        ck_assert_msg(i == 0 || round == found->shown[ENQUEUE] + 1, "the queue is out of order");
        found->shown[ENQUEUE] = round;
        found->shown[DEQUEUE] = round - i - 1;
        assert_ok(td_queue_put(queue, TD_INPUTS(td_input_tensor(element)), TD_FOREVER));
        td_tensor_release(element);
    }
    td_shared_destroy(queue);
}

static int32_t read_table(td_session *reader, const history *story) {
    td_shared *table;
    if (!is_found(td_table_open(reader, name_of(story, FILL_TABLE).text, NULL, &table))) {
        return 0;
    }
    int64_t size = size_of(table);
    int32_t round = 0;
    if (size > 0) {
        td_tensor *values;
        assert_ok(td_table_lookup(table, td_input_array(TD_INT32, 1, &size, pattern_of(0, size)),
                                  &values));
        round = round_of(values, size);
        td_tensor_release(values);
    }
    ck_assert_int_eq(size, table_size(round));
    td_shared_destroy(table);
    return round;
}

static int32_t count_items(td_session *reader, const history *story, change which) {
    td_shared *shared;
    name place = name_of(story, which);
    if (!is_found(which == INSERT_IN_BARRIER
                      ? td_barrier_open(reader, place.text, NULL, &shared)
                      : td_accumulator_open(reader, place.text, NULL, &shared))) {
        return 0;
    }
    int32_t size = size_of(shared);
    td_shared_destroy(shared);
    return size;
}

static state read_state(td_session *reader, const history *story) {
    state found = {{
        [REPLACE_NAME] = read_tensor(reader, story, REPLACE_NAME),
        [TOGGLE_NAME] = read_tensor(reader, story, TOGGLE_NAME),
        [PUBLISH] = read_bundle(reader, story),
        [ADD_TO_VARIABLE] = read_tensor(reader, story, ADD_TO_VARIABLE),
        [ASSIGN_VARIABLE] = read_tensor(reader, story, ASSIGN_VARIABLE),
        [FILL_TABLE] = read_table(reader, story),
    }};
    read_queue(reader, story, &found);
    for (change which = ACCUMULATE; which < CHANGES_PER_ROUND; which++) {
        found.shown[which] = count_items(reader, story, which);
    }
    return found;
}

void history_locate(history *story, td_session *reader, long least, long most) {
    state found = read_state(reader, story);
    for (story->made = most; story->made >= least; story->made--) {
        state expected = state_after(story->made);
        if (memcmp(&found, &expected, sizeof found) == 0) {
            return;
        }
    }
    char text[512], *end = text;
    for (int which = 0; which < CHANGES_PER_ROUND; which++) {
        end += sprintf(end, " %s %d (%d)", objects[which], found.shown[which],
                       state_after(least).shown[which]);
    }
    ck_abort_msg("\"%s\" is not as after %ld to %ld changes. It has (and after %ld had):%s",
                 story->container, least, most, least, text);
}

void history_erase(history *story, td_session *writer) {
    for (int which = 0; which < CHANGES_PER_ROUND; which++) {
        is_found(td_delete(writer, name_of(story, which).text));
    }
    story->made = 0;
}
