/* Running the methods of a td_shared, and the calls that are the same for every kind. */
#include "client/lib/shared/shared.h"

#include "client/lib/run.h"
#include "client/lib/upload.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* ---- Errors ---- */

static void reword(const char *kind, const char *name) {
    static const char node_prefix[] = "node \"";
    const char *message = td_error_message(), *rest = strstr(message, ": ");
    bool names_node = rest && strncmp(message, node_prefix, strlen(node_prefix)) == 0;
    char reason[TD_ERROR_SIZE], subject[256];
    snprintf(reason, sizeof reason, "%s", names_node ? rest + strlen(": ") : message);
    snprintf(subject, sizeof subject, "%s \"%.200s\"", kind, name);
    if (strncmp(reason, subject, strlen(subject)) == 0) {
        td_error_format("%s", reason);
    } else {
        td_error_format("%s: %s", subject, reason);
    }
}

td_status td_shared_explain(const char *kind, const char *name, td_status status) {
    if (status != TD_OK) {
        reword(kind, name);
    }
    return status;
}

static td_status explain(const td_shared *shared, td_status status) {
    return td_shared_explain(shared->kind, shared->name, status);
}

td_status td_shared_check(const td_shared *shared, const char *kind) {
    if (!shared) {
        return td_invalid("the %s is NULL", kind ? kind : "object");
    }
    if (kind && strcmp(shared->kind, kind) != 0) {
        return explain(shared, td_invalid("that call is for the kind \"%s\"", kind));
    }
    return TD_OK;
}

td_status td_shared_check_components(const td_shared *shared, const char *kind, size_t count) {
    TD_TRY(td_shared_check(shared, kind));
    if (count != shared->component_count) {
        return explain(shared, td_invalid("its elements have %zu components, not %zu",
                                          shared->component_count, count));
    }
    return TD_OK;
}

/* ---- Calls ---- */

static td_step step_of(const td_method *method, const td_feed *feeds, double timeout) {
    return *TD_STEP(.feed_count = method->feed_count, .feeds = feeds,
                    .fetch_count = method->fetch_count, .fetches = method->fetches,
                    .target_count = method->fetch_count ? 0 : 1, .targets = &method->node,
                    .timeout = timeout);
}

static td_status run_method(td_shared *shared, const td_method_call *call, td_scratch *scratch,
                            td_tensor **out_results) {
    const td_method *method = &shared->methods[call->method];
    td_feed *feeds = td_scratch_array(scratch, method->feed_count, sizeof *feeds);
    if (!feeds) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < call->input_count; i++) {
        feeds[i] = (td_feed){method->feeds[i], call->inputs[i]};
    }
    td_step step = step_of(method, feeds, call->timeout);
    return td_run(shared->graph, &step, out_results);
}

td_status td_shared_call(td_shared *shared, const td_method_call *call, td_tensor **out_results) {
    td_status status = td_shared_check(shared, call->kind);
    if (status == TD_OK) {
        max_align_t space[512 / sizeof(max_align_t)];
        td_scratch scratch;
        td_scratch_init(&scratch, space, sizeof space);
        status = explain(shared, run_method(shared, call, &scratch, out_results));
        td_scratch_deinit(&scratch);
    }
    return status == TD_OK ? TD_OK : td_inputs_spend(status, call->input_count, call->inputs);
}

td_status td_inputs_spend(td_status status, size_t count, const td_input *inputs) {
    for (size_t i = 0; inputs && i < count; i++) {
        td_input_spend(inputs[i]);
    }
    return status;
}

td_status td_integer_consume(td_tensor *tensor, int64_t *out_integer) {
    int32_t narrow = 0;
    bool is_narrow = td_tensor_dtype(tensor) == TD_INT32;
    td_status status = is_narrow ? td_tensor_read(tensor, TD_INT32, 1, &narrow)
                                 : td_tensor_read(tensor, TD_INT64, 1, out_integer);
    if (status == TD_OK && is_narrow) {
        *out_integer = narrow;
    }
    td_tensor_release(tensor);
    return status;
}

td_status td_shared_count(td_shared *shared, const char *kind, size_t method, int64_t *out_count) {
    td_tensor *count;
    TD_TRY(td_shared_call(shared, &(td_method_call){kind, method}, &count));
    return td_integer_consume(count, out_count);
}

td_status td_shared_size(td_shared *shared, int64_t *out_size) {
    return td_shared_count(shared, NULL, TD_METHOD_SIZE, out_size);
}

td_status td_shared_close(td_shared *shared, bool cancel) {
    TD_TRY(td_shared_check(shared, NULL));
    size_t method = cancel ? TD_METHOD_CANCEL : TD_METHOD_CLOSE;
    if (!shared->methods[method].node) {
        return explain(shared, td_invalid("only a queue or a barrier can be closed"));
    }
    return td_shared_call(shared, &(td_method_call){NULL, method}, NULL);
}

/* ---- Takes ----
 *
 * The daemon may have answered a take before it hears of the cancellation. So an interrupted take
 * is not abandoned, as other calls are: it stays here until the next one like it reads its reply.
 */

typedef struct take {
    td_list link;
    size_t method;
    int32_t count;
    td_call *call;
} take;

static take *resume(td_shared *shared, size_t method, int32_t count) {
    take *found = NULL;
    pthread_mutex_lock(&shared->lock);
    TD_LIST_EACH (link, &shared->interrupted) {
        take *earlier = TD_CONTAINER(link, take, link);
        if (earlier->method == method && earlier->count == count) {
            td_list_remove(link);
            found = earlier;
            break;
        }
    }
    pthread_mutex_unlock(&shared->lock);
    return found;
}

static void keep(td_shared *shared, take *interrupted) {
    td_call_cancel(interrupted->call);
    pthread_mutex_lock(&shared->lock);
    td_list_append(&shared->interrupted, &interrupted->link);
    pthread_mutex_unlock(&shared->lock);
}

/* Fails, and gives the take to the object, if it is interrupted. */
static td_status await(td_shared *shared, take *pending) {
    td_status status = td_call_settle(pending->call);
    if (status != TD_OK) {
        keep(shared, pending);
    }
    return status;
}

static td_status finish(take *answered, td_tensor **out_results) {
    td_status status = td_call_finish(answered->call, out_results);
    free(answered);
    return status;
}

static td_status take_anew(td_shared *shared, size_t position, int32_t count, double timeout,
                           td_tensor **out_results) {
    take *pending = malloc(sizeof *pending);
    if (!pending) {
        return td_out_of_memory();
    }
    *pending = (take){.method = position, .count = count};
    const td_method *method = &shared->methods[position];
    td_feed feed = {method->feed_count ? method->feeds[0] : NULL,
                    td_input_scalar(TD_INT32, &count)};
    td_step step = step_of(method, &feed, timeout);
    td_status status = td_call_start(shared->graph, &step, &pending->call);
    if (status != TD_OK) {
        if (pending->call) {
            keep(shared, pending);
        } else {
            free(pending);
        }
        return status;
    }
    TD_TRY(await(shared, pending));
    return finish(pending, out_results);
}

static td_status take_once(td_shared *shared, size_t method, int64_t count, double timeout,
                           td_tensor **out_results) {
    td_connection *connection = &shared->graph->session->connection;
    if (connection->is_inherited) { /* and so may the lock be */
        return td_connection_check(connection);
    }
    if (count < 0 || count > INT32_MAX) {
        return td_invalid("the count is %" PRId64 ", outside [0, %d]", count, INT32_MAX);
    }
    for (take *earlier; (earlier = resume(shared, method, (int32_t)count));) {
        TD_TRY(await(shared, earlier));
        if (finish(earlier, out_results) == TD_OK) {
            return TD_OK;
        }
    }
    return take_anew(shared, method, (int32_t)count, timeout, out_results);
}

td_status td_shared_take(td_shared *shared, const char *kind, size_t method, int64_t count,
                         double timeout, td_tensor **out_results) {
    TD_TRY(td_shared_check(shared, kind));
    return explain(shared, take_once(shared, method, count, timeout, out_results));
}

void td_shared_forget_takes(td_shared *shared) {
    /* It can be locked only in a child, forked while another thread was changing the list. */
    if (pthread_mutex_trylock(&shared->lock) != 0) {
        return;
    }
    TD_LIST_EACH (link, &shared->interrupted) {
        take *earlier = TD_CONTAINER(link, take, link);
        td_call_abandon(earlier->call);
        free(earlier);
    }
    td_list_init(&shared->interrupted);
    pthread_mutex_unlock(&shared->lock);
}
