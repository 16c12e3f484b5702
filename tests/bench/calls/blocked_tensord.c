/* Small runs, while another session has some takes blocked on an empty queue. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdlib.h>

enum { MOST_TAKES = 4000, RUNS = 1000 };

typedef struct crowd {
    td_session *session;
    td_graph *waiting, *working;
    td_output *take, *x, *y;
    int count;
    td_call *calls[MOST_TAKES];
} crowd;

static td_status crowd_init(crowd *work, td_session *other) {
    TD_TRY(td_graph_create(other, &work->waiting));
    TD_TRY(td_graph_create(work->session, &work->working));
    td_attribute dtypes = td_attribute_dtypes("component_types", 1, &(td_spec){TD_INT32});
    td_output *queue = td_apply(work->waiting, "FIFOQueueV2", NULL, 0, NULL, 1, &dtypes);
    work->take = td_apply(work->waiting, "QueueDequeueV2", NULL, TD_OUTPUTS(queue), 1, &dtypes);
    work->x = td_placeholder(work->working, "x", TD_INT32, 0, NULL);
    work->y = td_add(work->x, td_scalar(work->working, TD_INT32, 1));
    return TD_OK;
}

static td_status await_waiters(const crowd *work, uint64_t count) {
    for (uint64_t waiters = UINT64_MAX; waiters != count;) {
        TD_TRY(td_get_stat(work->session, "waiters", &waiters));
    }
    return TD_OK;
}

static td_status count_up(const crowd *work, attempt *out_attempt) {
    int32_t number = 0;
    int64_t start = td_now();
    for (int i = 0; i < RUNS; i++) {
        td_tensor *next;
        TD_TRY(td_run(
            work->working,
            TD_STEP(TD_FEEDS({work->x, td_input_scalar(TD_INT32, &number)}), TD_FETCHES(work->y)),
            &next));
        td_status status = td_tensor_read(next, TD_INT32, 1, &number);
        td_tensor_release(next);
        TD_TRY(status);
    }
    *out_attempt = (attempt){td_now() - start, number};
    return TD_OK;
}

/* The contenders share a daemon, so the takes must not outlast the attempt. */
static td_status compute(void *context, attempt *out_attempt) {
    crowd *work = context;
    for (int i = 0; i < work->count; i++) {
        TD_TRY(td_run_start(work->waiting, TD_STEP(TD_FETCHES(work->take)), &work->calls[i]));
    }
    TD_TRY(await_waiters(work, work->count));
    TD_TRY(count_up(work, out_attempt));
    for (int i = 0; i < work->count; i++) {
        td_call_cancel(work->calls[i]);
        td_status status = td_call_finish(work->calls[i], NULL);
        TD_TRY(status == TD_CANCELLED ? TD_OK : status);
    }
    return TD_OK;
}

int main(int argc, char **argv) {
    static crowd work;
    work.count = argc == 2 ? (int)strtol(argv[1], NULL, 10) : -1;
    if (work.count < 0 || work.count > MOST_TAKES) {
        errx(EXIT_FAILURE, "give a number of takes, up to %d", MOST_TAKES);
    }
    td_session *other = NULL;
    td_status status = td_connect(NULL, &work.session);
    if (status == TD_OK && (status = td_connect(NULL, &other)) == TD_OK &&
        (status = crowd_init(&work, other)) == TD_OK) {
        status = contest_serve(compute, &work);
    }
    int code = contest_exit_status(status);
    td_graph_destroy(work.waiting);
    td_graph_destroy(work.working);
    td_disconnect(other);
    td_disconnect(work.session);
    return code;
}
