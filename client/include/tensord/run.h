/* Running a graph. */
#ifndef TENSORD_RUN_H
#define TENSORD_RUN_H

#include <tensord/graph.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_feed {
    td_output *output; /* any output, not only a placeholder */
    td_input value;
} td_feed;

/* What to run. Only the nodes that the fetches and targets need are executed. Write
 *
 *     TD_STEP(TD_FEEDS({x, td_input_tensor(batch)}), TD_FETCHES(loss), TD_TARGETS(train))
 */
typedef struct td_step {
    size_t size; /* see td_put_options */
    size_t feed_count;
    const td_feed *feeds;
    size_t fetch_count;
    td_output *const *fetches;
    size_t target_count;
    td_output *const *targets;
    double timeout; /* after which the run fails with DeadlineExceeded; 0 for none */
} td_step;

#define TD_STEP(...) (&(const td_step){.size = sizeof(td_step), __VA_ARGS__})
#define TD_FEEDS(...)                                                                              \
    .feed_count = sizeof((const td_feed[]){__VA_ARGS__}) / sizeof(td_feed),                        \
    .feeds = ((const td_feed[]){__VA_ARGS__})
#define TD_FETCHES(...) .fetch_count = TD_OUTPUTS(__VA_ARGS__)
#define TD_TARGETS(...) .target_count = TD_OUTPUTS(__VA_ARGS__)

/* Gives a tensor for each fetch, which the caller releases. A run that fails leaves no new handle;
 * the updates that it had finished stay. */
TD_API TD_CHECKED td_status td_run(td_graph *graph, const td_step *step, td_tensor **out_results);

/* A run under way. Runs that overlap may execute in any order, or at once. */
typedef struct td_call td_call;

/* Returns once the run is sent. Its feeds are no longer needed then. */
TD_API TD_CHECKED td_status td_run_start(td_graph *graph, const td_step *step, td_call **out_call);

/* Waits for at most `timeout`, which may be 0, and says whether td_call_finish would now return at
 * once. */
TD_API bool td_call_poll(td_call *call, double timeout);

/* Asks the run to stop, and does not wait. It then fails with Cancelled, unless it had finished. */
TD_API void td_call_cancel(td_call *call);

/* Waits, gives what td_run would, and ends the call. A NULL `out_results` drops them. */
TD_API TD_CHECKED td_status td_call_finish(td_call *call, td_tensor **out_results);

#ifdef __cplusplus
}
#endif

#endif
