/* The calls of a td_shared whose results must not be lost.
 *
 * The daemon may have answered a take before it hears of the cancellation. So an interrupted take
 * is not abandoned, as other calls are: it stays here until the next one like it reads its reply.
 */
#include "client/lib/shared/shared.h"

#include "client/lib/run.h"

#include <inttypes.h>
#include <stdlib.h>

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

static void keep(td_shared *shared, take *unfinished) {
    pthread_mutex_lock(&shared->lock);
    td_list_append(&shared->interrupted, &unfinished->link);
    pthread_mutex_unlock(&shared->lock);
}

static void interrupt(td_shared *shared, take *pending) {
    td_call_cancel(pending->call);
    keep(shared, pending);
}

/* Fails, and gives the take to the object, if it is interrupted. */
static td_status await(td_shared *shared, take *pending) {
    td_status status = td_call_settle(pending->call);
    if (status != TD_OK) {
        interrupt(shared, pending);
    }
    return status;
}

/* One whose results there is no memory for is kept too. */
static td_status finish(td_shared *shared, take *answered, td_tensor **out_results) {
    td_status status = td_call_collect(&answered->call, out_results);
    if (answered->call) {
        keep(shared, answered);
    } else {
        free(answered);
    }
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
    td_step step = td_method_step(method, &feed, timeout);
    td_status status = td_call_start(shared->graph, &step, &pending->call);
    if (status != TD_OK) {
        if (pending->call) {
            interrupt(shared, pending);
        } else {
            free(pending);
        }
        return status;
    }
    TD_TRY(await(shared, pending));
    return finish(shared, pending, out_results);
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
        td_status status = finish(shared, earlier, out_results);
        if (status == TD_OK || status == TD_RESOURCE_EXHAUSTED) {
            return status;
        }
    }
    return take_anew(shared, method, (int32_t)count, timeout, out_results);
}

td_status td_shared_take(td_shared *shared, const char *kind, size_t method, int64_t count,
                         double timeout, td_tensor **out_results) {
    TD_TRY(td_shared_check(shared, kind));
    return td_shared_explain(shared->kind, shared->name,
                             take_once(shared, method, count, timeout, out_results));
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
