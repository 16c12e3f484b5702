/* Ops that reduce the rows of a tensor by groups, which a tensor of ids gives. */
#include "kernels/cpu/row_order.h"
#include "kernels/ops/families.h"
#include "kernels/ops/indexing.h"
#include "kernels/primitives/place.h"
#include "kernels/primitives/segments.h"

#include <inttypes.h>

/* The ops for one kind of reduction differ in their inputs. */
enum { DATA, IDS, COUNT };
enum { SPARSE_INDICES = 1, SPARSE_IDS, SPARSE_COUNT };

static td_segments segments_of(const td_op *op) {
    return *(const td_segments *)op->data;
}

/* Output 0 has `count` rows like those of the data, which its first `axes` axes number. */
static td_status set_row_count(td_kernel *kernel, int64_t count, int axes) {
    return td_shape_splice(&(td_shape){1, {count}}, 1, &kernel->inputs[DATA].shape, axes,
                           &kernel->outputs[0].shape);
}

static td_status read_count(const td_kernel *kernel, int input, const char *what,
                            int64_t *out_count) {
    TD_TRY(td_kernel_read_scalar(kernel, input, what, out_count));
    return *out_count >= 0 ? TD_OK : td_invalid("%s is negative: %" PRId64, what, *out_count);
}

/* Sorted ids end with the greatest. That they are sorted is left to the kernel. */
static td_status count_sorted(const td_value *ids, int64_t *out_count) {
    int64_t length = td_value_count(ids), last = length ? td_value_index(ids, length - 1) : -1;
    if (length && (last < 0 || last >= TD_MAX_COUNT)) {
        return td_invalid("the last of segment_ids is %" PRId64 ", not in [0, %" PRId64 ")", last,
                          TD_MAX_COUNT);
    }
    *out_count = last + 1;
    return TD_OK;
}

static td_status read_sorted(td_kernel *kernel, int input, td_row_list *out_ids) {
    const td_value *ids = &kernel->inputs[input];
    for (int64_t i = 1, count = td_value_count(ids); i < count; i++) {
        if (td_value_index(ids, i) < td_value_index(ids, i - 1)) {
            return td_invalid("segment ids are not increasing: segment_ids[%" PRId64 "] is %" PRId64
                              ", after %" PRId64,
                              i, td_value_index(ids, i), td_value_index(ids, i - 1));
        }
    }
    return td_row_list_read(kernel, ids, "segment_ids", kernel->outputs[0].shape.dims[0],
                            TD_DROP_NONE, out_ids);
}

static double segment_cost(const td_kernel *kernel) {
    const td_value *output = &kernel->outputs[0];
    return td_rows_cost(td_value_count(&kernel->inputs[IDS]), td_row_width(output, 1)) +
           (double)td_value_count(output);
}

/* ---- Every row of the data ---- */

static td_status sorted_shape(td_kernel *kernel) {
    int64_t count;
    TD_TRY(td_kernel_expect_rank(kernel, IDS, "segment_ids", 1));
    TD_TRY(td_expect_row_per_index(&kernel->inputs[DATA], &kernel->inputs[IDS], "segment_ids"));
    TD_TRY(count_sorted(&kernel->inputs[IDS], &count));
    return set_row_count(kernel, count, 1);
}

static td_status sorted_run(td_kernel *kernel) {
    td_segments segments = segments_of(kernel->op);
    TD_TRY(read_sorted(kernel, IDS, &segments.ids));
    return td_segments_reduce(kernel, &segments, &kernel->inputs[DATA], &kernel->outputs[0]);
}

static td_status unsorted_shape(td_kernel *kernel) {
    int64_t count;
    TD_TRY(read_count(kernel, COUNT, "num_segments", &count));
    TD_TRY(td_expect_row_per_index(&kernel->inputs[DATA], &kernel->inputs[IDS], "segment_ids"));
    return set_row_count(kernel, count, kernel->inputs[IDS].shape.rank);
}

static td_status unsorted_run(td_kernel *kernel) {
    td_segments segments = segments_of(kernel->op);
    td_value *output = &kernel->outputs[0];
    /* TensorFlow does not look at the ids of empty rows either. */
    td_leniency leniency = td_row_width(output, 1) ? TD_DROP_NEGATIVE : TD_DROP_ALL;
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[IDS], "segment_ids", output->shape.dims[0],
                            leniency, &segments.ids));
    return td_segments_reduce(kernel, &segments, &kernel->inputs[DATA], output);
}

/* Gives each row of the data its segment's row of `edge`. */
static td_edge emit_spread(td_gradient *gradient, td_edge edge) {
    return td_emit_rows(gradient, edge, gradient->inputs[IDS]);
}

/* Reduces `edge`, which is like the data, over the same segments. */
static td_edge emit_reduced(td_gradient *gradient, const char *unsorted_op, td_edge edge) {
    td_edge dims = td_emit_dims(gradient, gradient->outputs[0]);
    return td_emit(gradient, unsorted_op, edge, gradient->inputs[IDS],
                   td_emit(gradient, "Gather", dims, td_emit_int(gradient, 0)));
}

static td_edge emit_row_count(td_gradient *gradient, td_edge edge) {
    return td_emit(gradient, "Gather", td_emit(gradient, "Shape", edge), td_emit_int(gradient, 0));
}

static void sum_gradient(td_gradient *gradient) {
    gradient->results[DATA] = emit_spread(gradient, gradient->upstream[0]);
}

static void mean_gradient(td_gradient *gradient) {
    td_edge ids = gradient->inputs[IDS];
    gradient->results[DATA] = td_emit(gradient, "SparseSegmentMeanGrad", gradient->upstream[0],
                                      td_emit_positions(gradient, td_emit_dims(gradient, ids)), ids,
                                      emit_row_count(gradient, ids));
}

/* The product of the other factors, found without dividing by zero. */
static void product_gradient(td_gradient *gradient) {
    td_edge data = gradient->inputs[DATA];
    td_edge is_zero = td_emit(gradient, "Equal", data, td_emit_scalar(gradient, 0, data));
    td_edge zeros = td_emit_cast(gradient, is_zero, TD_INT64);
    td_edge all_zeros = emit_spread(gradient, emit_reduced(gradient, "UnsortedSegmentSum", zeros));
    td_edge factors =
        td_emit(gradient, "SelectV2", is_zero, td_emit_scalar(gradient, 1, data), data);
    td_edge scaled = td_emit(gradient, "Mul", gradient->upstream[0],
                             emit_reduced(gradient, "UnsortedSegmentProd", factors));
    gradient->results[DATA] =
        td_emit_only_where(gradient, td_emit(gradient, "Equal", zeros, all_zeros),
                           td_emit(gradient, "Div", emit_spread(gradient, scaled), factors));
}

/* Elements that tie share it equally. */
static void extreme_gradient(td_gradient *gradient) {
    td_edge data = gradient->inputs[DATA];
    td_edge chosen = td_emit(gradient, "Equal", data, emit_spread(gradient, gradient->outputs[0]));
    td_edge ties = emit_reduced(gradient, "UnsortedSegmentSum",
                                td_emit_cast(gradient, chosen, td_gradient_dtype(gradient, data)));
    td_edge share = td_emit(gradient, "Div", gradient->upstream[0], ties);
    gradient->results[DATA] = td_emit_only_where(gradient, chosen, emit_spread(gradient, share));
}

/* ---- The rows that indices pick ---- */

static td_status check_sparse(const td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    TD_TRY(td_kernel_expect_rank(kernel, SPARSE_INDICES, "indices", 1));
    if (!td_shape_equal(&inputs[SPARSE_IDS].shape, &inputs[SPARSE_INDICES].shape)) {
        return td_invalid("segment_ids must have the shape of indices, %s, but has %s",
                          td_shape_text(&inputs[SPARSE_INDICES].shape).text,
                          td_shape_text(&inputs[SPARSE_IDS].shape).text);
    }
    return inputs[DATA].shape.rank ? TD_OK : td_invalid("input 0 must be at least 1 dimensional");
}

static td_status read_sources(td_kernel *kernel, int64_t limit, td_segments *segments) {
    td_row_list indices;
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[SPARSE_INDICES], "indices", limit, TD_DROP_NONE,
                            &indices));
    segments->sources = indices.rows;
    return TD_OK;
}

static td_status sparse_shape(td_kernel *kernel) {
    int64_t count;
    TD_TRY(check_sparse(kernel));
    TD_TRY(kernel->input_count > SPARSE_COUNT
               ? read_count(kernel, SPARSE_COUNT, "num_segments", &count)
               : count_sorted(&kernel->inputs[SPARSE_IDS], &count));
    return set_row_count(kernel, count, 1);
}

static td_status sparse_run(td_kernel *kernel) {
    const td_value *data = &kernel->inputs[DATA];
    td_segments segments = segments_of(kernel->op);
    TD_TRY(read_sorted(kernel, SPARSE_IDS, &segments.ids));
    TD_TRY(read_sources(kernel, data->shape.dims[0], &segments));
    return td_segments_reduce(kernel, &segments, data, &kernel->outputs[0]);
}

/* The sparse ops are linear, so each has its transpose, one of `ops`, as its gradient. */
static void emit_transpose(td_gradient *gradient, const char *const *ops, td_edge upstream) {
    const td_edge *inputs = gradient->inputs;
    gradient->results[DATA] =
        td_emit(gradient, ops[segments_of(gradient->op).divisor], upstream, inputs[SPARSE_INDICES],
                inputs[SPARSE_IDS], emit_row_count(gradient, inputs[DATA]));
}

static void sparse_gradient(td_gradient *gradient) {
    static const char *const ops[] = {[TD_UNDIVIDED] = "SparseSegmentSumGrad",
                                      [TD_BY_COUNT] = "SparseSegmentMeanGrad",
                                      [TD_BY_ROOT_OF_COUNT] = "SparseSegmentSqrtNGrad"};
    emit_transpose(gradient, ops, gradient->upstream[0]);
}

/* ---- Their gradients. Those with a second output keep only the rows that are named. ---- */

static td_status spread_shape(td_kernel *kernel) {
    int64_t count;
    TD_TRY(check_sparse(kernel));
    TD_TRY(read_count(kernel, SPARSE_COUNT, "output_dim0", &count));
    if (kernel->output_count == 1) {
        return set_row_count(kernel, count, 1);
    }
    kernel->outputs[0].shape.rank = kernel->outputs[1].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

/* Gives the sources their numbers among the rows that are named. Then allocates the outputs, and
 * lists those rows in the second. */
static td_status keep_named_rows(td_kernel *kernel, int64_t limit, td_segments *segments) {
    const td_value *indices = &kernel->inputs[SPARSE_INDICES];
    td_row_list named = {segments->sources, segments->ids.count};
    int64_t count;
    TD_TRY(td_row_list_renumber(kernel, &named, limit, &count));
    TD_TRY(set_row_count(kernel, count, 1));
    TD_TRY(td_kernel_allocate(kernel, 0, &kernel->outputs[0].shape));
    TD_TRY(td_kernel_allocate(kernel, 1, &(td_shape){1, {count}}));
    td_scatter listing = {TD_FORMULA_replace, td_array_stored(&kernel->outputs[1]),
                          td_array_stored(indices), 1, named};
    TD_TRY(td_array_place(kernel, &listing.from));
    return td_scatter_run(&listing, kernel);
}

static td_status spread_run(td_kernel *kernel) {
    const td_value *data = &kernel->inputs[DATA];
    int64_t limit = td_value_index(&kernel->inputs[SPARSE_COUNT], 0);
    td_segments segments = segments_of(kernel->op);
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[SPARSE_IDS], "segment_ids", data->shape.dims[0],
                            TD_DROP_NONE, &segments.ids));
    TD_TRY(read_sources(kernel, limit, &segments));
    if (kernel->output_count > 1) {
        TD_TRY(keep_named_rows(kernel, limit, &segments));
    }
    return td_segments_spread(kernel, &segments, data, &kernel->outputs[0]);
}

static double spread_cost(const td_kernel *kernel) {
    const td_value *data = &kernel->inputs[DATA];
    return td_rows_cost(td_value_count(&kernel->inputs[SPARSE_IDS]), td_row_width(data, 1)) +
           (double)td_value_count(data) + (double)td_value_count(&kernel->outputs[0]);
}

static void spread_gradient(td_gradient *gradient) {
    static const char *const ops[] = {[TD_UNDIVIDED] = "SparseSegmentSumWithNumSegments",
                                      [TD_BY_COUNT] = "SparseSegmentMeanWithNumSegments",
                                      [TD_BY_ROOT_OF_COUNT] = "SparseSegmentSqrtNWithNumSegments"};
    td_edge upstream = gradient->upstream[0];
    if (gradient->output_count > 1) {
        upstream = td_emit(gradient, "UnsortedSegmentSum", upstream, gradient->outputs[1],
                           gradient->inputs[SPARSE_COUNT]);
    }
    emit_transpose(gradient, ops, upstream);
}

/* clang-format off */
#define KERNEL(kind, cost_kind, gradient_kind, formula, ...)                                       \
    .shape = kind##_shape, .run = TD_ANY_DEVICE(kind##_run), .cost = cost_kind##_cost,             \
    .gradient = gradient_kind##_gradient,                                                          \
    .data = &(const td_segments){TD_FORMULA_##formula, __VA_ARGS__}

#define SORTED(name, formula, divisor, gradient_kind, summary)                                     \
    {"Segment" name, summary, "data: T, segment_ids: host Tindices", "output: T",                  \
     "T: real, Tindices: index", KERNEL(sorted, segment, gradient_kind, formula, divisor, true)}

#define UNSORTED(name, formula, gradient_kind, summary)                                            \
    {"UnsortedSegment" name, summary,                                                              \
     "data: T, segment_ids: host Tindices, num_segments: host Tnumsegments", "output: T",          \
     "T: real, Tindices: index, Tnumsegments: index = int32",                                      \
     KERNEL(unsorted, segment, gradient_kind, formula, TD_UNDIVIDED, false)}

#define SPARSE_LISTS "indices: host Tidx, segment_ids: host Tsegmentids"
#define SPARSE_ATTRS(dtypes) "T: " dtypes ", Tidx: index = int32, Tsegmentids: index = int32"

#define SPARSE(name, dtypes, divisor, summary)                                                     \
    {"SparseSegment" name, summary, "data: T, " SPARSE_LISTS,                                      \
     "output: T", SPARSE_ATTRS(dtypes), KERNEL(sparse, segment, sparse, add, divisor, true)},      \
    {"SparseSegment" name "WithNumSegments", "SparseSegment" name " with a given number of rows.", \
     "data: T, " SPARSE_LISTS ", num_segments: host Tnumsegments",                                 \
     "output: T", SPARSE_ATTRS(dtypes) ", Tnumsegments: index = int32",                            \
     KERNEL(sparse, segment, sparse, add, divisor, true)},                                         \
    {"SparseSegment" name "Grad", "The gradient of SparseSegment" name ".",                        \
     "grad: T, " SPARSE_LISTS ", output_dim0: host int32", "output: T",                            \
     SPARSE_ATTRS("floating"), KERNEL(spread, spread, spread, add, divisor, false)},               \
    {"SparseSegment" name "GradV2", "The rows of SparseSegment" name "Grad that indices name.",    \
     "grad: T, " SPARSE_LISTS ", dense_output_dim0: host int32",                                   \
     "output: T, sorted_unique_indices: Tidx",                                                     \
     SPARSE_ATTRS("floating"), KERNEL(spread, spread, spread, add, divisor, false)}
/* clang-format on */

static const td_op ops[] = {
    SORTED("Sum", add, TD_UNDIVIDED, sum, "Row i sums the rows whose id is i; ids are sorted."),
    SORTED("Mean", add, TD_BY_COUNT, mean, "SegmentSum, but a mean; 0 for no rows."),
    SORTED("Prod", multiply, TD_UNDIVIDED, product, "SegmentSum, but a product; 1 for no rows."),
    SORTED("Max", maximum, TD_UNDIVIDED, extreme, "SegmentSum, but a maximum; 0 for no rows."),
    SORTED("Min", minimum, TD_UNDIVIDED, extreme, "SegmentSum, but a minimum; 0 for no rows."),
    UNSORTED("Sum", add, sum, "Row i sums the rows whose id is i; a negative id drops its row."),
    UNSORTED("Prod", multiply, product, "UnsortedSegmentSum, but a product."),
    UNSORTED("Max", maximum, extreme,
             "UnsortedSegmentSum, but a maximum, which starts from the least finite number."),
    UNSORTED("Min", minimum, extreme,
             "UnsortedSegmentSum, but a minimum, which starts from the greatest finite number."),
    SPARSE("Sum", "real", TD_UNDIVIDED, "SegmentSum of the rows that the indices name."),
    SPARSE("Mean", "floating", TD_BY_COUNT, "SegmentMean of the rows that the indices name."),
    SPARSE("SqrtN", "floating", TD_BY_ROOT_OF_COUNT,
           "SparseSegmentSum, over the square root of each segment's size."),
};

TD_OP_FAMILY(segment, "Segments", ops);
