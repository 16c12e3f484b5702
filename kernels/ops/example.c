/* Parsing tf.train.Example records.
 *
 * Each record is unpacked in turn, and the lists of the wanted features are kept in a table. Only
 * then are the outputs' shapes known, and the table is copied out a feature at a time. */
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "proto/example.pb-c.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { SERIALIZED, NAMES, SPARSE_KEYS, DENSE_KEYS, RAGGED_KEYS, FIRST_DEFAULT };
enum { NUM_SPARSE, SPARSE_TYPES, DENSE_TYPES, DENSE_SHAPES, RAGGED_TYPES, SPLIT_TYPES };

/* A padded feature is a dense one whose first dimension is unknown. */
typedef enum feature_form { SPARSE, FIXED, PADDED, RAGGED } feature_form;

typedef struct feature {
    td_string key; /* first, for td_record_compare_keys */
    feature_form form;
    td_dtype dtype;
    int output; /* of its values */
    /* For dense features. */
    const td_value *fallback;
    td_shape shape; /* without an unknown dimension */
} feature;

/* The elements of one feature in one record. */
typedef struct cell {
    const void *elements;
    int64_t count;
} cell;

typedef struct parser {
    td_kernel *kernel;
    feature *features; /* sorted by key */
    int sparse_count, dense_count, ragged_count, feature_count;
    int64_t record_count;
    bool is_batch;
    const Td__Feature **found; /* for each feature, in the current record */
    cell *cells;               /* [feature_count, record_count] */
} parser;

/* ---- What is wanted ---- */

static td_status expect_count(const char *what, int64_t count, const char *types, size_t wanted) {
    if (count != (int64_t)wanted) {
        return td_invalid("%s gives %" PRId64 " features, but %s has %zu", what, count, types,
                          wanted);
    }
    return TD_OK;
}

static td_status example_shape(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs, *names = &inputs[NAMES];
    const td_attr *attrs = kernel->attrs;
    const td_shape *batch = &inputs[SERIALIZED].shape;
    if (batch->rank > 1) {
        return td_invalid("serialized must be a scalar or a vector, not of shape %s",
                          td_shape_text(batch).text);
    }
    if (td_value_count(names) ? !td_shape_equal(&names->shape, batch) : names->shape.rank > 1) {
        return td_invalid("names must be an empty vector or have the shape of serialized, not %s",
                          td_shape_text(&names->shape).text);
    }
    size_t sparse = attrs[SPARSE_TYPES].list.count, dense = attrs[DENSE_TYPES].list.count,
           ragged = attrs[RAGGED_TYPES].list.count;
    TD_TRY(expect_count("num_sparse", attrs[NUM_SPARSE].integer, "sparse_types", sparse));
    TD_TRY(
        expect_count("sparse_keys", td_value_count(&inputs[SPARSE_KEYS]), "sparse_types", sparse));
    TD_TRY(expect_count("dense_keys", td_value_count(&inputs[DENSE_KEYS]), "Tdense", dense));
    TD_TRY(expect_count("dense_shapes", (int64_t)attrs[DENSE_SHAPES].list.count, "Tdense", dense));
    TD_TRY(expect_count("ragged_keys", td_value_count(&inputs[RAGGED_KEYS]), "ragged_value_types",
                        ragged));
    TD_TRY(expect_count("ragged_split_types", (int64_t)attrs[SPLIT_TYPES].list.count,
                        "ragged_value_types", ragged));
    for (int i = 0; i < kernel->output_count; i++) {
        kernel->outputs[i].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}

static td_status describe_dense(feature *wanted, const td_shape *pattern) {
    if (pattern->rank == TD_UNKNOWN_SIZE) {
        return td_invalid("its shape must have a known rank");
    }
    int unknown = pattern->rank > 0 && pattern->dims[0] == TD_UNKNOWN_SIZE;
    wanted->form = unknown ? PADDED : FIXED;
    TD_TRY(td_annotate(
        td_shape_init(&wanted->shape, (size_t)(pattern->rank - unknown), pattern->dims + unknown),
        "shape %s, of which only the first dimension may be unknown", td_shape_text(pattern).text));
    const td_shape *given = &wanted->fallback->shape;
    if (unknown && td_shape_count(given) != 1) {
        return td_invalid("its default is the padding, so must be one element, not of shape %s",
                          td_shape_text(given).text);
    }
    if (!unknown && td_shape_count(given) > 0 && !td_shape_equal(given, pattern)) {
        return td_invalid("its shape is %s, but that of its default is %s",
                          td_shape_text(pattern).text, td_shape_text(given).text);
    }
    return TD_OK;
}

/* Adds a feature for each key of an input. Their values go to the outputs from `output` on. */
static feature *add_features(parser *state, int input, feature_form form, int output) {
    const td_kernel *kernel = state->kernel;
    const td_string *keys = td_value_data(&kernel->inputs[input]);
    feature *first = state->features + state->feature_count;
    for (int i = 0; i < td_value_count(&kernel->inputs[input]); i++) {
        state->features[state->feature_count++] =
            (feature){keys[i], form, kernel->outputs[output + i].dtype, output + i};
    }
    return first;
}

static td_status list_features(parser *state) {
    td_kernel *kernel = state->kernel;
    int sparse = state->sparse_count, count = sparse + state->dense_count + state->ragged_count;
    state->features = td_scratch_array(&kernel->scratch, count + 1, sizeof(feature)); /* never 0 */
    if (!state->features) {
        return td_out_of_memory();
    }
    add_features(state, SPARSE_KEYS, SPARSE, sparse);
    feature *dense = add_features(state, DENSE_KEYS, FIXED, 3 * sparse);
    add_features(state, RAGGED_KEYS, RAGGED, 3 * sparse + state->dense_count);
    for (int i = 0; i < state->dense_count; i++) {
        dense[i].fallback = &kernel->inputs[FIRST_DEFAULT + i];
        TD_TRY(
            td_annotate(describe_dense(&dense[i], kernel->attrs[DENSE_SHAPES].list.items[i].shape),
                        "feature \"%s\"", td_record_quote(dense[i].key).text));
    }
    qsort(state->features, count, sizeof(feature), td_record_compare_keys);
    return TD_OK;
}

/* ---- Reading records ---- */

static bool is_dense(const feature *wanted) {
    return wanted->form == FIXED || wanted->form == PADDED;
}

static cell *column_of(const parser *state, int index) {
    return state->cells + index * state->record_count;
}

/* Offers an entry to each feature that has its key. */
static void find_entry(const parser *state, const Td__FeatureEntry *entry) {
    td_string key = {(const char *)entry->key.data, entry->key.len};
    const feature *first = state->features, *end = first + state->feature_count;
    const feature *wanted =
        bsearch(&key, first, state->feature_count, sizeof *wanted, td_record_compare_keys);
    if (!wanted) {
        return;
    }
    while (wanted > first && td_record_compare_keys(&key, wanted - 1) == 0) {
        wanted--;
    }
    bool has_list = entry->value && entry->value->kind_case != TD__FEATURE__KIND__NOT_SET;
    for (; wanted < end && td_record_compare_keys(&key, wanted) == 0; wanted++) {
        /* In TensorFlow an entry with no list hides an earlier one only in these cases. */
        if (has_list || (state->is_batch && !is_dense(wanted))) {
            state->found[wanted - first] = has_list ? entry->value : NULL;
        }
    }
}

/* Points `out_cell` into the message, where strings are still ProtobufCBinaryData. */
static td_dtype view_list(const Td__Feature *list, cell *out_cell) {
    switch (list->kind_case) {
    case TD__FEATURE__KIND_FLOAT_LIST:
        *out_cell = (cell){list->float_list->value, (int64_t)list->float_list->n_value};
        return TD_FLOAT32;
    case TD__FEATURE__KIND_INT64_LIST:
        *out_cell = (cell){list->int64_list->value, (int64_t)list->int64_list->n_value};
        return TD_INT64;
    default:
        *out_cell = (cell){list->bytes_list->value, (int64_t)list->bytes_list->n_value};
        return TD_STRING;
    }
}

static td_status read_list(const feature *wanted, const Td__Feature *list, cell *out_cell) {
    *out_cell = (cell){0};
    if (!list && wanted->form == FIXED) {
        *out_cell = (cell){td_value_data(wanted->fallback), td_value_count(wanted->fallback)};
        return out_cell->count ? TD_OK : td_invalid("it is missing, and has no default");
    }
    td_dtype dtype = list ? view_list(list, out_cell) : wanted->dtype;
    if (dtype != wanted->dtype) {
        return td_invalid("it is %s, but must be %s", td_dtype_name(dtype),
                          td_dtype_name(wanted->dtype));
    }
    int64_t count = out_cell->count, stride = td_shape_count(&wanted->shape);
    bool fits = wanted->form == PADDED && stride > 0 ? count % stride == 0 : count == stride;
    if (is_dense(wanted) && !fits) {
        return td_invalid("it has %" PRId64 " values, which do not fill %s %s", count,
                          wanted->form == PADDED ? "rows of shape" : "shape",
                          td_shape_text(&wanted->shape).text);
    }
    return TD_OK;
}

/* The room that keep_list needs, in multiples of the widest alignment. */
static size_t kept_size(td_dtype dtype, cell list) {
    size_t size = list.count * td_dtype_size(dtype);
    for (int64_t i = 0; dtype == TD_STRING && i < list.count; i++) {
        size += ((const ProtobufCBinaryData *)list.elements)[i].len;
    }
    return (size + sizeof(int64_t) - 1) / sizeof(int64_t);
}

/* Moves a list out of its message. */
static void keep_list(td_dtype dtype, cell *list, void *room) {
    if (dtype == TD_STRING) {
        const ProtobufCBinaryData *items = list->elements;
        td_string *strings = room;
        char *text = (char *)(strings + list->count);
        for (int64_t i = 0; i < list->count; text += items[i++].len) {
            strings[i] = (td_string){text, items[i].len};
            if (items[i].len > 0) {
                memcpy(text, items[i].data, items[i].len);
            }
        }
    } else if (list->count > 0) {
        memcpy(room, list->elements, list->count * td_dtype_size(dtype));
    }
    list->elements = room;
}

static td_status read_lists(const parser *state, int64_t row) {
    size_t words = 0;
    for (int i = 0; i < state->feature_count; i++) {
        const feature *wanted = &state->features[i];
        cell *list = &column_of(state, i)[row];
        TD_TRY(td_annotate(read_list(wanted, state->found[i], list), "feature \"%s\"",
                           td_record_quote(wanted->key).text));
        words += state->found[i] ? kept_size(wanted->dtype, *list) : 0;
    }
    int64_t *room;
    TD_TRY(td_kernel_temporary(state->kernel, (int64_t)words, sizeof *room, &room));
    for (int i = 0; i < state->feature_count; i++) {
        if (state->found[i]) {
            cell *list = &column_of(state, i)[row];
            size_t size = kept_size(state->features[i].dtype, *list);
            keep_list(state->features[i].dtype, list, room);
            room += size;
        }
    }
    return TD_OK;
}

static td_status read_record(const parser *state, int64_t row, td_scratch *scratch) {
    const td_string *records = td_value_data(&state->kernel->inputs[SERIALIZED]);
    Td__Example *example;
    TD_TRY(td_record_unpack(&td__example__descriptor, records[row], scratch, &example));
    if (state->feature_count == 0) {
        return TD_OK;
    }
    for (int i = 0; i < state->feature_count; i++) {
        state->found[i] = NULL;
    }
    for (size_t part = 0; part < example->n_features; part++) {
        for (size_t i = 0; i < example->features[part]->n_entry; i++) {
            find_entry(state, example->features[part]->entry[i]);
        }
    }
    return read_lists(state, row);
}

static td_status read_records(parser *state) {
    td_kernel *kernel = state->kernel;
    size_t count = (size_t)state->feature_count;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)count, sizeof(Td__Feature *), &state->found));
    TD_TRY(td_kernel_temporary(kernel, state->record_count, count * sizeof(cell), &state->cells));
    const td_string *names = td_value_data(&kernel->inputs[NAMES]);
    for (int64_t row = 0; row < state->record_count; row++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        td_scratch scratch = {0};
        td_status status = read_record(state, row, &scratch);
        td_scratch_deinit(&scratch);
        TD_TRY(td_value_count(&kernel->inputs[NAMES])
                   ? td_annotate(status, "example \"%s\"", td_record_quote(names[row]).text)
                   : td_annotate(status, "example %" PRId64, row));
    }
    return TD_OK;
}

/* ---- Writing outputs ---- */

static int64_t longest(const parser *state, const cell *column) {
    int64_t most = 0;
    for (int64_t row = 0; row < state->record_count; row++) {
        most = column[row].count > most ? column[row].count : most;
    }
    return most;
}

/* Lays the lists end to end, each padded to `length` elements if it is shorter. */
static td_status write_values(const parser *state, const feature *wanted, const cell *column,
                              const td_shape *shape, int64_t length) {
    TD_TRY(td_kernel_allocate(state->kernel, wanted->output, shape));
    size_t width = td_dtype_size(wanted->dtype);
    char *out = td_value_data(&state->kernel->outputs[wanted->output]);
    for (int64_t row = 0; row < state->record_count; row++) {
        if (column[row].count > 0) {
            memcpy(out, column[row].elements, column[row].count * width);
            out += column[row].count * width;
        }
        for (int64_t i = column[row].count; i < length; i++, out += width) {
            memcpy(out, td_value_data(wanted->fallback), width);
        }
    }
    return TD_OK;
}

static td_status write_dense(const parser *state, const feature *wanted, const cell *column) {
    td_shape shape = state->kernel->inputs[SERIALIZED].shape;
    int64_t length = longest(state, column);
    if (wanted->form == PADDED) {
        TD_TRY(td_shape_append(&shape, length ? length / td_shape_count(&wanted->shape) : 0));
    }
    for (int axis = 0; axis < wanted->shape.rank; axis++) {
        TD_TRY(td_shape_append(&shape, wanted->shape.dims[axis]));
    }
    return write_values(state, wanted, column, &shape, length);
}

static td_status write_indices(const parser *state, int values, const cell *column, int64_t total) {
    td_kernel *kernel = state->kernel;
    int indices = values - state->sparse_count, extents = values + state->sparse_count;
    int rank = 1 + state->is_batch;
    TD_TRY(td_kernel_allocate(kernel, indices, &(td_shape){2, {total, rank}}));
    TD_TRY(td_kernel_allocate(kernel, extents, &(td_shape){1, {rank}}));
    int64_t *out = td_value_data(&kernel->outputs[indices]);
    for (int64_t row = 0; row < state->record_count; row++) {
        for (int64_t i = 0; i < column[row].count; i++, out += rank) {
            out[0] = row;
            out[rank - 1] = i;
        }
    }
    out = td_value_data(&kernel->outputs[extents]);
    out[0] = state->record_count;
    out[rank - 1] = longest(state, column);
    return TD_OK;
}

/* A record on its own has no splits. */
static td_status write_splits(const parser *state, int values, const cell *column, int64_t total) {
    int output = values + state->ragged_count;
    const td_value *splits = &state->kernel->outputs[output];
    if (splits->dtype == TD_INT32 && total > INT32_MAX) {
        return td_invalid("%" PRId64 " values are too many for int32 row splits", total);
    }
    int64_t count = state->is_batch ? state->record_count + 1 : 0, end = 0;
    TD_TRY(td_kernel_allocate(state->kernel, output, &(td_shape){1, {count}}));
    for (int64_t i = 0; i < count; i++) {
        end += i > 0 ? column[i - 1].count : 0;
        if (splits->dtype == TD_INT32) {
            ((int32_t *)td_value_data(splits))[i] = (int32_t)end;
        } else {
            ((int64_t *)td_value_data(splits))[i] = end;
        }
    }
    return TD_OK;
}

static td_status write_feature(const parser *state, const feature *wanted, const cell *column) {
    if (is_dense(wanted)) {
        return write_dense(state, wanted, column);
    }
    int64_t total = 0;
    for (int64_t row = 0; row < state->record_count; row++) {
        total += column[row].count;
    }
    TD_TRY(write_values(state, wanted, column, &(td_shape){1, {total}}, 0));
    return wanted->form == SPARSE ? write_indices(state, wanted->output, column, total)
                                  : write_splits(state, wanted->output, column, total);
}

static td_status example_run(td_kernel *kernel) {
    parser state = {
        .kernel = kernel,
        .sparse_count = (int)kernel->attrs[SPARSE_TYPES].list.count,
        .dense_count = (int)kernel->attrs[DENSE_TYPES].list.count,
        .ragged_count = (int)kernel->attrs[RAGGED_TYPES].list.count,
        .record_count = td_value_count(&kernel->inputs[SERIALIZED]),
        .is_batch = kernel->inputs[SERIALIZED].shape.rank == 1,
    };
    TD_TRY(list_features(&state));
    TD_TRY(read_records(&state));
    for (int i = 0; i < state.feature_count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(write_feature(&state, &state.features[i], column_of(&state, i)));
    }
    return TD_OK;
}

/* At worst every record gets every default, and is padded to the longest. */
static double example_cost(const td_kernel *kernel) {
    return td_record_cost(kernel) * (double)(td_value_count(&kernel->inputs[SERIALIZED]) + 1);
}

static const td_op ops[] = {
    {
        .name = "ParseExampleV2",
        .summary = "Sparse, dense and ragged features of one tf.train.Example, or of a vector.",
        .inputs = "serialized: string, names: string, sparse_keys: string, dense_keys: string, "
                  "ragged_keys: string, dense_defaults: Tdense",
        .outputs = "sparse_indices: num_sparse * int64, sparse_values: sparse_types, "
                   "sparse_shapes: num_sparse * int64, dense_values: Tdense, "
                   "ragged_values: ragged_value_types, ragged_row_splits: ragged_split_types",
        .attrs = "num_sparse: int, sparse_types: list of float32|int64|string, "
                 "Tdense: list of float32|int64|string, dense_shapes: list of shape, "
                 "ragged_value_types: list of float32|int64|string, "
                 "ragged_split_types: list of index",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = example_shape,
        .run = {example_run},
        .cost = example_cost,
    },
};

TD_OP_FAMILY(example, "Parsing examples", ops);
