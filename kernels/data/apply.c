/* Stages that call a function on each element, on the thread that pulls. */
#include "kernels/data/stages.h"

enum { FUNCTION, CAPTURED_DTYPES, PRESERVE_CARDINALITY, STATE_DTYPES };

/* A function that raises OutOfRange ends the sequence, unless the cardinality was promised. */
static td_status judge_end(const td_dataset *dataset, td_status status) {
    if (status != TD_OUT_OF_RANGE) {
        return status;
    }
    return dataset->option ? td_annotate(TD_INVALID_ARGUMENT, "the function raised OutOfRange")
                           : TD_OK;
}

static td_status map_configure(td_dataset *dataset, const td_attr *attrs) {
    td_dataset_bind(dataset, 0, &attrs[FUNCTION], 1);
    dataset->option = attrs[PRESERVE_CARDINALITY].flag;
    return dataset->option ? td_dataset_keep_cardinality(dataset, attrs) : TD_OK;
}

td_status td_map_apply(const td_site *site, const td_dataset *dataset, td_effort *effort,
                       const td_buffer *argument, td_buffer **out_element) {
    *out_element = NULL;
    return judge_end(dataset, td_site_call(site, dataset, 0, effort, td_element_view(argument),
                                           (td_values){0}, out_element));
}

static td_status map_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    td_buffer *argument;
    TD_TRY(td_cursor_next(cursor->inputs[0], effort, &argument));
    return argument ? td_cursor_settle(cursor->inputs[0], argument,
                                       td_map_apply(&cursor->site, cursor->dataset, effort,
                                                    argument, out_element))
                    : TD_OK;
}

const td_stage td_map_stage = {1, map_configure, map_next};

static td_status scan_configure(td_dataset *dataset, const td_attr *attrs) {
    dataset->count = (int64_t)attrs[STATE_DTYPES].list.count;
    td_dataset_bind(dataset, 0, &attrs[FUNCTION], 1 + (int)dataset->count);
    const td_function *function = attrs[FUNCTION].function;
    if (function->result_count < (size_t)dataset->count) {
        return td_invalid("function \"%s\" must return the new state first", function->name);
    }
    dataset->option = attrs[PRESERVE_CARDINALITY].flag;
    return dataset->option ? td_dataset_keep_cardinality(dataset, attrs) : TD_OK;
}

/* The cursor's `element` is the function's last results, which start with the state. */
static td_status scan_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    td_buffer *argument, *results = NULL;
    TD_TRY(td_cursor_next(cursor->inputs[0], effort, &argument));
    if (!argument) {
        return TD_OK;
    }
    td_values state = {cursor->element ? td_element_values(cursor->element)
                                       : dataset->arguments + 1,
                       (int)dataset->count};
    td_status status =
        td_site_call(&cursor->site, dataset, 0, effort, state, td_element_view(argument), &results);
    if (td_cursor_settle(cursor->inputs[0], argument, status) != TD_OK) {
        return judge_end(dataset, status);
    }
    td_element_clear(&cursor->element);
    cursor->element = results;
    td_values all = td_element_view(results);
    return td_element_of(dataset->memory,
                         (td_values){all.items + state.count, all.count - state.count},
                         out_element);
}

const td_stage td_scan_stage = {1, scan_configure, scan_next};

static td_status predicate_configure(td_dataset *dataset, const td_attr *attrs) {
    td_dataset_bind(dataset, 0, &attrs[FUNCTION], 1);
    return td_dataset_expect_result(dataset, 0, TD_BOOL);
}

static td_status test(const td_cursor *cursor, td_effort *effort, const td_buffer *element,
                      bool *out_passes) {
    td_buffer *results;
    TD_TRY(td_cursor_call(cursor, 0, effort, element, &results));
    const td_value *verdict = td_element_values(results);
    bool is_scalar = td_value_count(verdict) == 1;
    *out_passes = is_scalar && *(const uint8_t *)td_value_data(verdict);
    td_element_destroy(results);
    return is_scalar ? TD_OK : td_invalid("the predicate must return a scalar");
}

/* Gives the input's next element if it passes the predicate. */
static td_status take_while_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    td_buffer *element;
    TD_TRY(td_cursor_next(cursor->inputs[0], effort, &element));
    if (!element) {
        return TD_OK;
    }
    bool passes;
    td_status status = test(cursor, effort, element, &passes);
    if (status != TD_OK || !passes) {
        return td_cursor_settle(cursor->inputs[0], element, status);
    }
    *out_element = element;
    return TD_OK;
}

const td_stage td_take_while_stage = {1, predicate_configure, take_while_next};

static td_status filter_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    while (!*out_element && !cursor->inputs[0]->has_ended) {
        TD_TRY(take_while_next(cursor, effort, out_element));
    }
    return TD_OK;
}

const td_stage td_filter_stage = {1, predicate_configure, filter_next};
