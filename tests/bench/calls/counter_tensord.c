/* The number is a variable that every session shares. */
#include "tests/bench/calls/counter.h"

#include <err.h>
#include <stdlib.h>
#include <tensord/tensord.h>

struct counter {
    td_graph *graph;
    td_output *sum;
    td_call *call;
};

static void require(td_status status) {
    if (status != TD_OK) {
        errx(EXIT_FAILURE, "%s", td_error_message());
    }
}

counter *counter_open(void) {
    counter *self = malloc(sizeof *self);
    if (!self) {
        err(EXIT_FAILURE, NULL);
    }
    td_session *session;
    require(td_connect(NULL, &session));
    require(td_graph_create(session, &self->graph));
    td_output *number = td_shared_variable(self->graph, "bench", "counter", TD_INT64, 0, NULL);
    self->sum = td_assign_add(number, td_scalar(self->graph, TD_INT64, 1));
    td_output *reset = td_assign(number, td_scalar(self->graph, TD_INT64, 0));
    require(td_run(self->graph, TD_STEP(TD_TARGETS(reset)), NULL));
    return self;
}

const char *counter_version(counter *self) {
    (void)self;
    return td_version();
}

static int64_t take_sum(td_tensor *result) {
    int64_t sum;
    require(td_tensor_read(result, TD_INT64, 1, &sum));
    td_tensor_release(result);
    return sum;
}

int64_t counter_increment(counter *self) {
    td_tensor *result;
    require(td_run(self->graph, TD_STEP(TD_FETCHES(self->sum)), &result));
    return take_sum(result);
}

void counter_ask(counter *self) {
    require(td_run_start(self->graph, TD_STEP(TD_FETCHES(self->sum)), &self->call));
}

int64_t counter_hear(counter *self) {
    td_tensor *result;
    require(td_call_finish(self->call, &result));
    return take_sum(result);
}

int counter_descriptor(counter *self) {
    (void)self;
    return -1;
}
