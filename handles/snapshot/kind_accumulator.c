#include "handles/accumulator.h"
#include "handles/snapshot/object.h"
#include "handles/snapshot/waiting_sum.h"

enum { SUM, ROWS, ROW_COUNTS, VALUE_COUNT }; /* a dense one has only the first */

typedef struct accumulator_details {
    int64_t global_step, count;
    bool is_waiting; /* the object's values are each gradient's indices and rows in turn */
} accumulator_details;

static uint64_t revision(td_resource *resource) {
    return ((td_accumulator *)resource)->revision;
}

/* The index changes in place, so it is copied. */
static td_status copy_index(const td_row_index *index, td_memory *memory, td_value *values) {
    td_shape shape = {1, {index->count}};
    TD_TRY(td_value_init_from(&values[ROWS], memory, TD_INT64, &shape, index->rows));
    TD_TRY(td_value_init(&values[ROW_COUNTS], memory, TD_INT64, &shape));
    int64_t *counts = td_value_data(&values[ROW_COUNTS]);
    for (int64_t i = 0; i < index->count; i++) {
        counts[i] = index->tallies[i].gradient_count;
    }
    values[SUM].shape.dims[0] = index->count; /* without its spare rows */
    return TD_OK;
}

static td_status share_sum(td_object *object, const td_accumulator *accumulator,
                           td_memory *staging) {
    const td_gradient_sum *sum = &accumulator->sum;
    bool is_sparse = accumulator->options.is_sparse;
    size_t value_count = sum->count == 0 ? 0 : is_sparse ? VALUE_COUNT : 1;
    value_count = sum->waiting ? 2 * (size_t)sum->count : value_count;
    TD_TRY(td_object_allocate(object, value_count, sizeof(accumulator_details)));
    *(accumulator_details *)object->details =
        (accumulator_details){accumulator->global_step, sum->count, sum->waiting != NULL};
    for (int64_t i = 0; sum->waiting && i < sum->count; i++) {
        object->values[2 * i] = td_value_share(&sum->waiting[i].indices);
        object->values[2 * i + 1] = td_value_share(&sum->waiting[i].rows);
    }
    if (sum->count == 0 || sum->waiting) {
        return TD_OK;
    }
    object->values[SUM] = td_value_share(&sum->values);
    return is_sparse ? copy_index(&sum->index, staging, object->values) : TD_OK;
}

static td_status capture(td_object *object, td_memory *staging) {
    td_accumulator *accumulator = (td_accumulator *)object->resource;
    td_accumulator_begin_inspection(accumulator);
    td_status status = share_sum(object, accumulator, staging);
    td_accumulator_end_turn(accumulator);
    return status;
}

/* Gradients that wait are stored as their sum. It is made here, where no run waits for it. */
static void encode_waiting(const td_object *object, td_encoder *body) {
    td_memory *staging = body->writing->staging;
    td_value values[VALUE_COUNT] = {0};
    td_row_index index = {0};
    if (td_encoder_check(body, td_add_up_waiting(object->values, object->value_count / 2, staging,
                                                 &index, &values[SUM])) &&
        td_encoder_check(body, copy_index(&index, staging, values))) {
        const td_memory *home = object->values[1].buffer->memory;
        td_encode_elements(body, &(td_component){values[SUM].dtype, values[SUM].shape}, home,
                           td_value_data(&values[SUM]));
        td_encode_tensor(body, &values[ROWS]);
        td_encode_tensor(body, &values[ROW_COUNTS]);
    }
    td_row_index_deinit(&index);
    td_values_deinit(values, VALUE_COUNT);
}

static void encode(td_object *object, td_encoder *body) {
    const td_accumulator_options *options = &((td_accumulator *)object->resource)->options;
    const accumulator_details *details = object->details;
    td_encode_component(body, &options->gradient);
    td_encode_byte(body, options->is_mean);
    td_encode_number(body, details->global_step);
    td_encode_number(body, details->count);
    if (details->is_waiting) {
        encode_waiting(object, body);
        return;
    }
    for (size_t i = 0; i < object->value_count; i++) {
        td_encode_tensor(body, &object->values[i]);
    }
}

static td_status build_index(td_gradient_sum *sum, td_memory *memory, td_value *rows,
                             const td_value *counts) {
    int64_t count = td_value_count(rows), *numbers = td_value_data(rows);
    for (int64_t i = 0; i < count; i++) {
        int64_t gradient_count = td_value_index(counts, i);
        if (numbers[i] < 0 || gradient_count < 1 || gradient_count > sum->count) {
            return td_damaged("a row's index or count is out of range");
        }
    }
    TD_TRY(td_row_index_reserve(&sum->index, memory, count));
    td_row_index_number(&sum->index, numbers, count);
    if (sum->index.count != count) {
        return td_damaged("a row is there twice");
    }
    for (int64_t i = 0; i < count; i++) {
        sum->index.tallies[i].gradient_count = td_value_index(counts, i);
    }
    return TD_OK;
}

static td_status decode_sparse_sum(td_decoder *body, td_dtype dtype, td_gradient_sum *sum) {
    enum { BRIEF = TD_NEEDS_HOST | TD_NEEDS_OWN_BUFFER | TD_NEEDS_STAGING };
    TD_TRY(td_decode_tensor(body, &(td_component){dtype, {TD_UNKNOWN_SIZE}}, TD_NEEDS_HOST,
                            &sum->values));
    if (sum->values.shape.rank == 0) {
        return td_damaged("its sum has no rows");
    }
    td_component column = {TD_INT64, {1, {sum->values.shape.dims[0]}}};
    td_value rows, counts = {0};
    td_status status = td_decode_tensor(body, &column, BRIEF, &rows);
    status = status == TD_OK ? td_decode_tensor(body, &column, BRIEF, &counts) : status;
    status = status == TD_OK ? build_index(sum, body->reading->site->host, &rows, &counts) : status;
    td_value_deinit(&rows);
    td_value_deinit(&counts);
    return status;
}

static td_status decode(td_decoder *body, const char *name, bool is_sparse,
                        td_resource **out_resource) {
    td_accumulator_options options = {.is_sparse = is_sparse};
    TD_TRY(td_decode_component(body, &options.gradient));
    TD_TRY(td_decode_flag(body, &options.is_mean));
    if (!td_dtype_in(options.gradient.dtype, TD_FLOATS & ~TD_DTYPE_BIT(TD_BFLOAT16))) {
        return td_damaged("a gradient cannot be %s", td_dtype_name(options.gradient.dtype));
    }
    td_resource_recipe recipe = td_accumulator_recipe(&options);
    TD_TRY(recipe.create(recipe.context, name, out_resource));
    td_accumulator *accumulator = (td_accumulator *)*out_resource;
    td_gradient_sum *sum = &accumulator->sum;
    TD_TRY(td_decode_number(body, INT64_MIN, INT64_MAX, &accumulator->global_step));
    TD_TRY(td_decode_number(body, 0, TD_MAX_COUNT, &sum->count));
    if (sum->count > 0) {
        TD_TRY(is_sparse ? decode_sparse_sum(body, options.gradient.dtype, sum)
                         : td_decode_tensor(body, &options.gradient, TD_NEEDS_HOST, &sum->values));
    }
    td_accumulator_end_turn(accumulator); /* which publishes its count */
    return TD_OK;
}

static td_status decode_dense(td_decoder *body, const char *name, td_resource **out_resource) {
    return decode(body, name, false, out_resource);
}

static td_status decode_sparse(td_decoder *body, const char *name, td_resource **out_resource) {
    return decode(body, name, true, out_resource);
}

const td_kind td_accumulator_kind = {
    TD_RECORD_ACCUMULATOR, encode, &td_accumulator_type, revision, capture, .decode = decode_dense};
const td_kind td_sparse_accumulator_kind = {
    TD_RECORD_SPARSE_ACCUMULATOR, encode, &td_sparse_accumulator_type, revision, capture,
    .decode = decode_sparse};
