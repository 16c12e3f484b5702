/* Handles in a minute: a result stays in the daemon, and the next run starts from it.
 *
 *     cc handles.c $(pkg-config --cflags --libs tensord) -o handles && ./handles
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <tensord/tensord.h>

/* Replaces `*number` with twice its value, ten times. Only handles cross the socket. */
static td_status double_ten_times(td_graph *graph, td_tensor **number) {
    td_output *x = td_placeholder(graph, "x", TD_INT32, 0, NULL);
    td_output *doubled = td_get_session_handle_op(td_add(x, x));

    for (int i = 0; i < 10; i++) {
        td_tensor *next;
        TD_TRY(td_run(graph, TD_STEP(TD_FEEDS({x, td_input_tensor(*number)}), TD_FETCHES(doubled)),
                      &next));
        td_tensor_release(*number); /* the daemon frees what nobody holds */
        *number = next;
    }
    return TD_OK;
}

static td_status compute(td_session *session, td_graph *graph, td_tensor **number) {
    int32_t value = 5;
    TD_TRY(td_get_session_handle(session, td_input_scalar(TD_INT32, &value), number));
    TD_TRY(double_ten_times(graph, number));
    TD_TRY(td_tensor_read(*number, TD_INT32, 1, &value));
    printf("%s holds %d\n", td_tensor_handle(*number), value);

    /* A name outlives this program: try `tensorctl show result`. */
    return td_put(session, td_input_tensor(*number), TD_PUT_OPTIONS(.name = "result"), NULL);
}

int main(void) {
    td_session *session = NULL;
    td_graph *graph = NULL;
    td_tensor *number = NULL;

    bool succeeded = td_connect(NULL, &session) == TD_OK &&
                     td_graph_create(session, &graph) == TD_OK &&
                     compute(session, graph, &number) == TD_OK;
    if (!succeeded) {
        fprintf(stderr, "handles: %s\n", td_error_message());
    }

    td_tensor_release(number);
    td_graph_destroy(graph);
    td_disconnect(session);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
