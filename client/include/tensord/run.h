/* Running a graph. */
#ifndef TENSORD_RUN_H
#define TENSORD_RUN_H

#include <tensord/graph.h>
#include <tensord/trace.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct td_feed {
    td_output *output; /* any output, not only a placeholder */
    td_input value;
} td_feed;

typedef struct td_partial_run td_partial_run;

/* What to run. Only the nodes that the fetches and targets need are executed. Write
 *
 *     TD_STEP(TD_FEEDS({x, td_input_tensor(batch)}), TD_FETCHES(loss), TD_TARGETS(train))
 */
typedef struct td_step {
    size_t size;
    size_t feed_count;
    const td_feed *feeds;
    size_t fetch_count;
    td_output *const *fetches;
    size_t target_count;
    td_output *const *targets;
    double timeout;          /* after which the run fails with DeadlineExceeded */
    td_partial_run *partial; /* makes the step a round of this; NULL for a whole run */
    td_trace **out_trace; /* asks for a trace, set along with the results; the caller destroys it */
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

/* Waits for at most `timeout`, and says whether td_call_finish would now return at once. A timeout
 * that is negative does not wait. */
TD_API bool td_call_wait(td_call *call, double timeout);

/* Asks the run to stop, and does not wait. It then fails with Cancelled, unless it had finished. */
TD_API void td_call_cancel(td_call *call);

/* Waits, gives what td_run would, and ends the call. A NULL `out_results` drops them. */
TD_API TD_CHECKED td_status td_call_finish(td_call *call, td_tensor **out_results);

/* Opens a run that gets its feeds, and gives its fetches, over several rounds: steps whose
 * `partial` is this. Each feed and fetch may be in one round. A round executes every node that the
 * feeds so far allow, and fails if that leaves one of its fetches or targets undone.
 *
 * A round that is refused, for its names, its feeds, or because another is under way, changes
 * nothing. One that fails as it computes, or is cancelled, ends the partial run. */
TD_API TD_CHECKED td_status td_partial_run_create(td_graph *graph, size_t feed_count,
                                                  td_output *const *feeds, size_t fetch_count,
                                                  td_output *const *fetches, size_t target_count,
                                                  td_output *const *targets,
                                                  td_partial_run **out_partial);

/* Frees the values that it keeps between rounds, as the end of its graph or session also does. It
 * may be called after those, and while a round is under way. */
TD_API void td_partial_run_destroy(td_partial_run *partial);

#ifdef __cplusplus
}
#endif

#endif
