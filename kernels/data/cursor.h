/* A position in a dataset. The cursors of a pipeline form a tree, like its stages, and each pulls
 * from those below it. One thread at a time.
 *
 * A pull can pause at any point, and no cursor waits. One that pauses keeps what it has gathered,
 * or puts it back, and goes on from there at the next pull, on whatever thread. That one rule lets
 * a pull start on the loop thread, park without a thread, and be cancelled with nothing lost. */
#pragma once

#include "kernels/data/dataset.h"
#include "kernels/data/pipeline.h"

/* The terms of one pull. */
struct td_effort {
    const td_cancel *cancel;
    bool may_block;
    double budget; /* in nanoseconds, if it may not */
    int call_depth;
};

/* Where a cursor stands in its tree. */
typedef struct td_site {
    td_pipeline *pipeline;
    td_wakeup consumer; /* has the puller try again after TD_PARKED; it may be called for nothing */
    int depth;
    /* How often a cursor has been opened here, followed by the same for the stages below. Shuffles
     * are seeded by it: as in TensorFlow, one that is used in two places has the same order in
     * both. NULL under a dataset that a function gave, where the dataset's own count serves. */
    _Atomic uint64_t *passes;
} td_site;

struct td_cursor {
    td_dataset *dataset;
    td_site site;
    td_buffer *returned; /* see td_cursor_put_back */
    bool has_run_out;    /* its stage has given the end, which a pause may yet hold back */
    bool has_ended;

    /* For the stage's use. Closing frees all but what `state` points to. */
    int64_t position;
    td_ring rows;
    td_buffer *element;
    td_cursor *inner; /* on a dataset that a function gave */
    void *state;
    td_cursor *inputs[]; /* any may be NULL */
};

/* Starts a pipeline. */
TD_CHECKED td_status td_cursor_open_root(td_dataset *dataset, const td_scope *scope,
                                         td_wakeup consumer, td_cursor **out_cursor);
TD_CHECKED td_status td_cursor_open(td_dataset *dataset, td_site site, td_cursor **out_cursor);
/* Neither waits nor does long work. `consumer` is not called after it. Accepts NULL, and leaves
 * it. */
void td_cursor_close(td_cursor **cursor);

/* Gives the next element, or NULL at the end. A failure takes the place of one element, and the
 * sequence goes on after it. It pauses with TD_PARKED to wait for background work, and with
 * TD_DEFERRED if the effort is spent or cancelled, or the pipeline abandoned. */
TD_CHECKED td_status td_cursor_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element);

static inline bool td_is_pause(td_status status) {
    return status == TD_DEFERRED || status == TD_PARKED;
}

/* The element that it gave last will be given again. */
void td_cursor_put_back(td_cursor *cursor, td_buffer *element);
/* Ends a use of that element: puts it back if `status` is a pause, and otherwise destroys it.
 * Returns `status`. */
TD_CHECKED td_status td_cursor_settle(td_cursor *cursor, td_buffer *element, td_status status);

/* These are for stages. */

/* Pauses unless the effort allows this much more work. */
TD_CHECKED td_status td_effort_spend(td_effort *effort, double nanoseconds);
/* Turns a failure that came of cancelling the effort into a pause. */
TD_CHECKED td_status td_effort_judge(const td_effort *effort, td_status status);

/* That of its first input. */
td_site td_site_below(td_site site);
/* Opens a cursor on each input. */
TD_CHECKED td_status td_cursor_open_inputs(td_cursor *cursor);
/* Opens one below it, on the value that a function gave. */
TD_CHECKED td_status td_cursor_open_inner(const td_cursor *cursor, const td_value *dataset,
                                          td_cursor **out_cursor);
/* Pulls from the first input until `rows` has this many, or the input ends. */
TD_CHECKED td_status td_cursor_gather(td_cursor *cursor, td_effort *effort, int64_t count);

/* td_element_call of one of the dataset's callees. Any number of threads may do this at once. */
TD_CHECKED td_status td_site_call(const td_site *site, const td_dataset *dataset, int callee,
                                  td_effort *effort, td_values first, td_values second,
                                  td_buffer **out_element);
TD_CHECKED static inline td_status td_cursor_call(const td_cursor *cursor, int callee,
                                                  td_effort *effort, const td_buffer *argument,
                                                  td_buffer **out_element) {
    return td_site_call(&cursor->site, cursor->dataset, callee, effort, td_element_view(argument),
                        (td_values){0}, out_element);
}
