#include "kernels/data/cursor.h"

#include "kernels/data/background.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

enum {
    PULL_NANOSECONDS = 50, /* for one element to pass one stage */
    /* This many stages count as one call towards the limit on nested calls, which guards the stack
     * when a function pulls from another pipeline. */
    STAGES_PER_CALL = 8,
};

static size_t state_offset(const td_dataset *dataset) {
    return sizeof(td_cursor) + dataset->input_count * sizeof(td_cursor *);
}

static size_t footprint(const td_dataset *dataset) {
    return state_offset(dataset) + dataset->stage->state_size;
}

td_status td_cursor_open(td_dataset *dataset, td_site site, td_cursor **out_cursor) {
    if (site.depth + dataset->depth > TD_MAX_DATASET_DEPTH) {
        return td_invalid("datasets are nested more than %d deep", TD_MAX_DATASET_DEPTH);
    }
    TD_TRY(td_memory_charge(dataset->memory, footprint(dataset)));
    td_cursor *cursor = calloc(1, footprint(dataset));
    if (!cursor) {
        td_memory_refund(dataset->memory, footprint(dataset));
        return td_out_of_memory();
    }
    td_resource_retain(&dataset->resource);
    td_pipeline_retain(site.pipeline);
    *cursor = (td_cursor){dataset, site, .state = (char *)cursor + state_offset(dataset)};
    td_status status =
        (dataset->stage->open ? dataset->stage->open : td_cursor_open_inputs)(cursor);
    if (status != TD_OK) {
        td_cursor_close(&cursor);
    }
    *out_cursor = cursor;
    return status;
}

td_status td_cursor_open_root(td_dataset *dataset, const td_scope *scope, td_wakeup consumer,
                              td_cursor **out_cursor) {
    td_pipeline *pipeline;
    TD_TRY(td_pipeline_create(scope, dataset->size, &pipeline));
    td_status status =
        td_cursor_open(dataset, (td_site){pipeline, consumer, 0, pipeline->passes}, out_cursor);
    td_pipeline_release(pipeline);
    return status;
}

td_site td_site_below(td_site site) {
    site.depth++;
    site.passes = site.passes ? site.passes + 1 : NULL;
    return site;
}

td_status td_cursor_open_inputs(td_cursor *cursor) {
    td_site site = td_site_below(cursor->site);
    for (int i = 0; i < cursor->dataset->input_count; i++) {
        td_dataset *input = td_dataset_input(cursor->dataset, i);
        TD_TRY(td_cursor_open(input, site, &cursor->inputs[i]));
        site.passes = site.passes ? site.passes + input->size : NULL;
    }
    return TD_OK;
}

td_status td_cursor_open_inner(const td_cursor *cursor, const td_value *dataset,
                               td_cursor **out_cursor) {
    td_dataset *inner;
    TD_TRY(td_dataset_from(dataset, &inner));
    td_site site = td_site_below(cursor->site);
    site.passes = NULL;
    return td_cursor_open(inner, site, out_cursor);
}

/* Frees what it holds, which it does as soon as it ends: files are closed and threads stop. */
static void end(td_cursor *cursor) {
    cursor->has_ended = true;
    if (cursor->dataset->stage->close) {
        cursor->dataset->stage->close(cursor);
    }
    for (int i = 0; i < cursor->dataset->input_count; i++) {
        td_cursor_close(&cursor->inputs[i]);
    }
    td_cursor_close(&cursor->inner);
    td_element_clear(&cursor->element);
    td_background_discard(&cursor->rows);
}

void td_cursor_close(td_cursor **cursor) {
    td_cursor *closed = *cursor;
    if (!closed) {
        return;
    }
    if (!closed->has_ended) {
        end(closed);
    }
    td_element_clear(&closed->returned);
    td_memory_refund(closed->dataset->memory, footprint(closed->dataset));
    td_resource_release(&closed->dataset->resource);
    td_pipeline_release(closed->site.pipeline);
    free(closed);
    *cursor = NULL;
}

td_status td_effort_spend(td_effort *effort, double nanoseconds) {
    bool is_spent = !effort->may_block && (effort->budget -= nanoseconds) < 0;
    return is_spent || td_cancel_check(effort->cancel) != TD_OK ? TD_DEFERRED : TD_OK;
}

td_status td_effort_judge(const td_effort *effort, td_status status) {
    bool is_stop = status == TD_CANCELLED || status == TD_DEADLINE_EXCEEDED;
    return is_stop && td_cancel_check(effort->cancel) != TD_OK ? TD_DEFERRED : status;
}

/* To close one can be long work: it may have thousands of files open, or of windows half full. */
static bool has_unfinished_input(const td_cursor *cursor) {
    for (int i = 0; i < cursor->dataset->input_count; i++) {
        if (cursor->inputs[i] && !cursor->inputs[i]->has_ended) {
            return true;
        }
    }
    return false;
}

td_status td_cursor_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    *out_element = NULL;
    TD_TRY(cursor->site.pipeline->is_abandoned ? TD_DEFERRED
                                               : td_effort_spend(effort, PULL_NANOSECONDS));
    if (cursor->returned || cursor->has_ended) {
        *out_element = cursor->returned;
        cursor->returned = NULL;
        return TD_OK;
    }
    TD_TRY(cursor->has_run_out ? TD_OK : cursor->dataset->stage->next(cursor, effort, out_element));
    if (!*out_element) {
        cursor->has_run_out = true;
        TD_TRY(has_unfinished_input(cursor) ? td_effort_spend(effort, INFINITY) : TD_OK);
        end(cursor);
    }
    return TD_OK;
}

void td_cursor_put_back(td_cursor *cursor, td_buffer *element) {
    assert(!cursor->returned);
    cursor->returned = element;
}

td_status td_cursor_settle(td_cursor *cursor, td_buffer *element, td_status status) {
    if (td_is_pause(status)) {
        td_cursor_put_back(cursor, element);
    } else {
        td_element_destroy(element);
    }
    return status;
}

td_status td_cursor_gather(td_cursor *cursor, td_effort *effort, int64_t count) {
    while (cursor->rows.count < count) {
        td_buffer *row;
        if (td_ring_room(&cursor->rows) == 0) {
            TD_TRY(td_effort_spend(effort, (double)cursor->rows.count));
            TD_TRY(td_ring_reserve(&cursor->rows, cursor->dataset->memory, 1));
        }
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, &row));
        if (!row) {
            break;
        }
        td_ring_push(&cursor->rows, row);
    }
    return TD_OK;
}

td_status td_site_call(const td_site *site, const td_dataset *dataset, int callee,
                       td_effort *effort, td_values first, td_values second,
                       td_buffer **out_element) {
    TD_TRY(td_effort_spend(effort, INFINITY));
    td_scope scope =
        td_pipeline_scope(site->pipeline, effort->call_depth + site->depth / STAGES_PER_CALL);
    td_status status = td_element_call(&dataset->callees[callee], &scope, effort->cancel,
                                       dataset->memory, first, second, out_element);
    td_scope_deinit(&scope);
    /* It could be the one that is pulling, whose buffers would then keep it. */
    if (status == TD_OK && (td_keepers_in(td_element_view(*out_element)) & TD_KEEPER_ITERATOR)) {
        td_element_clear(out_element);
        return td_invalid("function \"%s\" cannot give a dataset an anonymous iterator",
                          dataset->callees[callee].function->name);
    }
    return td_effort_judge(effort, status);
}
