/* Datasets that keep their elements in memory. */
#include "kernels/data/stages.h"

static td_status kept_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    (void)effort;
    const td_dataset *dataset = cursor->dataset;
    if (cursor->position < dataset->kept.count) {
        td_values values = td_element_view(td_ring_at(&dataset->kept, cursor->position));
        TD_TRY(td_element_of(dataset->memory, values, out_element));
        cursor->position++;
    }
    return TD_OK;
}

td_status td_dataset_of(const td_device *device, td_ring *elements, td_value *out_value) {
    static const td_stage stage = {.next = kept_next};
    TD_TRY(td_dataset_create(&stage, device, (td_values){0}, NULL, out_value));
    td_dataset *dataset = (td_dataset *)out_value->resource;
    dataset->cardinality = elements->count;
    for (int64_t i = 0; i < elements->count; i++) {
        dataset->keepers |= td_keepers_in(td_element_view(td_ring_at(elements, i)));
    }
    td_dataset_keep(dataset, elements);
    return TD_OK;
}

static td_status cache_configure(td_dataset *dataset, const td_attr *attrs) {
    const td_value *filename = &dataset->arguments[1];
    if (filename->shape.rank != 0 || ((const td_string *)td_value_data(filename))->size > 0) {
        return td_fail(TD_UNIMPLEMENTED, "a cache is kept only in memory: give it no filename");
    }
    dataset->keepers |= TD_KEEPER_CACHE;
    return td_dataset_keep_cardinality(dataset, attrs);
}

static td_status cache_open(td_cursor *cursor) {
    return cursor->dataset->is_kept ? TD_OK : td_cursor_open_inputs(cursor);
}

/* The first cursor to see every element leaves them with the dataset. */
static td_status cache_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    td_dataset *dataset = cursor->dataset;
    td_ring *seen = &cursor->rows;
    if (!cursor->inputs[0]) {
        return kept_next(cursor, effort, out_element);
    }
    if (cursor->position == dataset->cardinality) {
        return TD_OK;
    }
    TD_TRY(td_cursor_gather(cursor, effort, cursor->position + 1));
    if (seen->count > cursor->position) {
        td_values values = td_element_view(td_ring_at(seen, cursor->position));
        if (td_keepers_in(values)) {
            td_ring_drop_last(seen, 1); /* the failure takes its place */
            return td_invalid("a cache cannot keep an element that holds another cache, or an "
                              "anonymous iterator");
        }
        TD_TRY(td_element_of(dataset->memory, values, out_element));
        cursor->position++;
    }
    if (!*out_element || cursor->position == dataset->cardinality) {
        td_dataset_keep(dataset, seen);
    }
    return TD_OK;
}

const td_stage td_cache_stage = {1, cache_configure, cache_next, .open = cache_open};
