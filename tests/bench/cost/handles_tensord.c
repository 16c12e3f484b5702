/* Fills a daemon with scalar tensors, and times calls on them. Each line of input is a command and
 * a count. Each line of output gives its calls' median, 99th percentile and longest, in seconds. */
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/list.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The names get a TTL, so that the order of expiries is kept too. None reaches it. */
enum { MOST_CALLS = 1 << 24, TTL = 3600 };

typedef struct crowd {
    td_session *owner, *other;
    td_graph *graph;
    td_output *x, *next;
    td_tensor **held;
    size_t held_count, name_count;
    int64_t *times;
    size_t time_count;
} crowd;

typedef struct name {
    char text[128];
} name;

static name name_of(size_t number) {
    name result;
    snprintf(result.text, sizeof result.text, "tensor-%zu", number);
    return result;
}

/* A copy, made before the clock starts, since the original has long left this process's caches. */
static name handle_of(const td_tensor *tensor) {
    name result;
    snprintf(result.text, sizeof result.text, "%s", td_tensor_handle(tensor));
    return result;
}

static size_t any_below(size_t count) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % count;
}

static td_status timed(crowd *self, int64_t start, td_status status) {
    self->times[self->time_count++ % MOST_CALLS] = td_now() - start;
    return status;
}

static td_status put(crowd *self, const char *text, td_tensor **out_tensor) {
    static const float one = 1;
    int64_t start = td_now();
    return timed(self, start,
                 td_put(self->owner, td_input_scalar(TD_FLOAT32, &one),
                        TD_PUT_OPTIONS(.name = text, .ttl = text ? TTL : 0), out_tensor));
}

static td_status get(crowd *self, const char *reference) {
    td_tensor *tensor;
    int64_t start = td_now();
    TD_TRY(timed(self, start, td_get_session_tensor(self->other, reference, &tensor)));
    td_tensor_release(tensor);
    return TD_OK;
}

static td_status delete_(crowd *self, const char *reference) {
    int64_t start = td_now();
    return timed(self, start, td_delete(self->owner, reference));
}

/* Scalars are served from the allocator's caches, even while it is busy with all that has been
 * freed. This is too large for them, and too small for shared pages. */
static td_status put_beside(crowd *self) {
    static const float row[2048];
    td_tensor *tensor;
    int64_t start = td_now();
    TD_TRY(timed(self, start,
                 td_get_session_handle(self->other,
                                       td_input_array(TD_FLOAT32, TD_SHAPE(TD_LENGTH(row)), row),
                                       &tensor)));
    td_tensor_release(tensor);
    return TD_OK;
}

static td_status sometimes_put_beside(crowd *self) {
    enum { PERIOD = 32 }; /* far under a millisecond's worth of calls */
    return self->time_count % PERIOD ? TD_OK : put_beside(self);
}

/* Keeps the time of a call that only restores the count out of the figures. */
static td_status untimed(crowd *self, td_status status) {
    self->time_count--;
    return status;
}

/* ---- The commands ---- */

static td_status add_handle(crowd *self) {
    return put(self, NULL, &self->held[self->held_count++]);
}

static td_status add_name(crowd *self) {
    return put(self, name_of(self->name_count++).text, NULL);
}

static td_status replace_handle(crowd *self) {
    td_tensor **place = &self->held[any_below(self->held_count)];
    td_tensor_release(*place);
    return put(self, NULL, place);
}

static td_status replace_name(crowd *self) {
    return put(self, name_of(any_below(self->name_count)).text, NULL);
}

static td_status get_handle(crowd *self) {
    return get(self, handle_of(self->held[any_below(self->held_count)]).text);
}

static td_status get_name(crowd *self) {
    return get(self, name_of(any_below(self->name_count)).text);
}

static td_status run_by_handle(crowd *self) {
    td_tensor **place = &self->held[any_below(self->held_count)], *old = *place;
    name handle = handle_of(old);
    int64_t start = td_now();
    TD_TRY(timed(
        self, start,
        td_run(self->graph,
               TD_STEP(TD_FEEDS({self->x, td_input_handle(handle.text)}), TD_FETCHES(self->next)),
               place)));
    td_tensor_release(old);
    return TD_OK;
}

static td_status delete_handle(crowd *self) {
    td_tensor **place = &self->held[any_below(self->held_count)];
    TD_TRY(delete_(self, handle_of(*place).text));
    td_tensor_release(*place);
    return untimed(self, put(self, NULL, place));
}

static td_status delete_name(crowd *self) {
    name chosen = name_of(any_below(self->name_count));
    TD_TRY(delete_(self, chosen.text));
    return untimed(self, put(self, chosen.text, NULL));
}

/* In no order, which leaves the daemon's heap in as many pieces as it can be. */
static td_status remove_handle(crowd *self) {
    td_tensor **place = &self->held[any_below(self->held_count)];
    TD_TRY(delete_(self, handle_of(*place).text));
    td_tensor_release(*place);
    *place = self->held[--self->held_count];
    return sometimes_put_beside(self);
}

static td_status remove_name(crowd *self) {
    TD_TRY(delete_(self, name_of(--self->name_count).text));
    return sometimes_put_beside(self);
}

/* Ends the owner's session, and times the other's calls until only the names are left. */
static td_status leave(crowd *self) {
    td_disconnect(self->owner);
    for (uint64_t handles = UINT64_MAX; handles > self->name_count;) {
        TD_TRY(put_beside(self));
        int64_t start = td_now();
        TD_TRY(td_flush(self->other));
        TD_TRY(timed(self, start, td_get_stat(self->other, "handles", &handles)));
    }
    self->held_count = 0;
    return td_connect(NULL, &self->owner);
}

static const struct command {
    const char *word;
    td_status (*call)(crowd *self);
} commands[] = {
    {"add-handle", add_handle},       {"add-name", add_name},
    {"put-handle", replace_handle},   {"put-name", replace_name},
    {"get-handle", get_handle},       {"get-name", get_name},
    {"delete-handle", delete_handle}, {"delete-name", delete_name},
    {"remove-handle", remove_handle}, {"remove-name", remove_name},
    {"run-handle", run_by_handle},    {"leave", leave},
};

static int compare_times(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left, b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static td_status obey(crowd *self, const char *word, size_t count) {
    const struct command *command = commands;
    while (strcmp(command->word, word) != 0) {
        if (++command == commands + TD_LENGTH(commands)) {
            errx(EXIT_FAILURE, "there is no command \"%s\"", word);
        }
    }
    self->time_count = 0;
    for (size_t i = 0; i < count; i++) {
        TD_TRY(command->call(self));
    }
    size_t kept = self->time_count < MOST_CALLS ? self->time_count : MOST_CALLS;
    qsort(self->times, kept, sizeof *self->times, compare_times);
    const size_t ranks[] = {kept / 2, kept * 99 / 100, kept - 1};
    for (size_t i = 0; i < TD_LENGTH(ranks); i++) {
        printf("%.9f ", (double)self->times[ranks[i]] / TD_SECOND);
    }
    TD_TRY(td_flush(self->owner));
    return td_flush(self->other);
}

static td_status serve(crowd *self) {
    TD_TRY(td_connect(NULL, &self->owner));
    TD_TRY(td_connect(NULL, &self->other));
    TD_TRY(td_graph_create(self->owner, &self->graph));
    self->x = td_placeholder(self->graph, "x", TD_FLOAT32, 0, NULL);
    td_output *sum = td_add(self->x, td_scalar(self->graph, TD_FLOAT32, 1));
    self->next = td_get_session_handle_op(sum);
    for (char line[64]; puts("") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        char *count = line;
        const char *word = strsep(&count, " ");
        TD_TRY(obey(self, word, count ? strtoul(count, NULL, 10) : 1));
    }
    return TD_OK;
}

int main(void) {
    static td_tensor *held[MOST_CALLS];
    static int64_t times[MOST_CALLS];
    return contest_exit_status(serve(&(crowd){.held = held, .times = times}));
}
