/* The elementwise chain that chain.py describes, on the first GPU. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdlib.h>

typedef struct chain {
    td_graph *graph;
    td_output *y, *handle, *last_element, *checksum;
} chain;

/* `count` values from -1 up to 1. The caller frees them. */
static float *ramp(int64_t count) {
    float *values = calloc(count, sizeof *values);
    if (!values) {
        errx(EXIT_FAILURE, "out of memory");
    }
    for (int64_t i = 0; i < count; i++) {
        values[i] = (float)(2.0 * (double)i / (double)count - 1);
    }
    return values;
}

/* A row plus a column, which are fed so that only the GPU ever holds their sum. */
static td_status fill_input(td_graph *graph, td_output *x, int64_t rows, int64_t columns) {
    td_output *column = td_placeholder(graph, "column", TD_FLOAT32, TD_SHAPE(rows, 1));
    td_output *row = td_placeholder(graph, "row", TD_FLOAT32, TD_SHAPE(columns));
    float *down = ramp(rows), *across = ramp(columns);
    td_status status =
        td_run(graph,
               TD_STEP(TD_FEEDS({column, td_input_array(TD_FLOAT32, TD_SHAPE(rows, 1), down)},
                                {row, td_input_array(TD_FLOAT32, TD_SHAPE(columns), across)}),
                       TD_TARGETS(td_assign(x, td_add(column, row)))),
               NULL);
    free(down);
    free(across);
    return status;
}

static td_output *real(td_graph *graph, double value) {
    return td_scalar(graph, TD_FLOAT32, value);
}

static td_status chain_init(chain *work, td_graph *graph, int64_t rows, int64_t columns) {
    td_graph_set_device(graph, "GPU:0");
    td_output *x = td_variable(graph, "x", TD_FLOAT32, TD_SHAPE(rows, columns));
    td_output *gate = td_elu(td_add(td_multiply(x, real(graph, 1.5)), real(graph, 0.25)));
    td_output *y = td_subtract(td_multiply(gate, x), real(graph, 0.5));
    td_output *corner = td_ints(graph, TD_SHAPE(rows - 1, columns - 1));
    td_output *row_means = td_mean(td_multiply(y, x), td_ints(graph, TD_SHAPE(1)));
    *work = (chain){graph, y, td_get_session_handle_op(y),
                    td_apply(graph, "Slice", NULL,
                             TD_OUTPUTS(y, corner, td_ints(graph, TD_SHAPE(1, 1))), 0, NULL),
                    td_mean(row_means, td_ints(graph, TD_SHAPE(0)))};
    return fill_input(graph, x, rows, columns);
}

static td_status check(const chain *work, const td_tensor *y, double *out_checksum) {
    td_tensor *checksum;
    float value = 0;
    TD_TRY(td_run(work->graph,
                  TD_STEP(TD_FEEDS({work->y, td_input_tensor(y)}), TD_FETCHES(work->checksum)),
                  &checksum));
    td_status status = td_tensor_read(checksum, TD_FLOAT32, 1, &value);
    td_tensor_release(checksum);
    *out_checksum = value;
    return status;
}

/* The handle makes the whole result exist, and the element makes the run wait for it. */
static td_status compute(void *context, attempt *out_attempt) {
    const chain *work = context;
    td_tensor *results[2];
    int64_t start = td_now();
    TD_TRY(td_run(work->graph, TD_STEP(TD_FETCHES(work->handle, work->last_element)), results));
    out_attempt->nanoseconds = td_now() - start;
    td_status status = check(work, results[0], &out_attempt->result);
    td_tensor_release(results[0]);
    td_tensor_release(results[1]);
    return status;
}

static td_status compete(td_graph *graph, int64_t rows, int64_t columns) {
    chain work;
    TD_TRY(chain_init(&work, graph, rows, columns));
    return contest_serve(compute, &work);
}

int main(int argc, char **argv) {
    if (argc != 3) {
        errx(EXIT_FAILURE, "give the numbers of rows and columns");
    }
    td_session *session = NULL;
    td_graph *graph = NULL;
    td_status status = td_connect(NULL, &session);
    if (status == TD_OK && (status = td_graph_create(session, &graph)) == TD_OK) {
        status = compete(graph, strtoll(argv[1], NULL, 10), strtoll(argv[2], NULL, 10));
    }
    int code = contest_exit_status(status);
    td_graph_destroy(graph);
    td_disconnect(session);
    return code;
}
