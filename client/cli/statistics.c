#include "client/cli/statistics.h"

#include "client/cli/slice.h"

#include <math.h>
#include <string.h>

/* The tensor is read a piece at a time, so that its float64 copy takes little of the daemon's
 * memory: a few MiB on a CPU, where that also stays in the cache. */
enum { CPU_PIECE = 1 << 17, GPU_PIECE = 1 << 21, MOST_FETCHES = 6 };

typedef struct survey {
    td_graph *graph;
    td_feed whole;
    td_output *begin, *size; /* of the piece */
    td_output *exact, *real; /* the piece, in the statistics' dtype and in float64 */
    td_output *is_finite;
    int64_t count, piece_size;
    statistics *found;
} survey;

#define APPLY(op, ...) td_apply(work->graph, op, NULL, TD_OUTPUTS(__VA_ARGS__), 0, NULL)

static td_output *number(survey *work, double value) {
    return td_scalar(work->graph, TD_FLOAT64, value);
}

static td_output *along(survey *work, const char *op, td_output *x, int axis) {
    return APPLY(op, x, td_scalar(work->graph, TD_INT32, axis));
}

static td_output *if_finite(survey *work, td_output *x, double otherwise) {
    return APPLY("SelectV2", work->is_finite, x, number(work, otherwise));
}

/* The parts are scaled by the larger, so that their squares do not overflow. */
static td_output *magnitudes(survey *work, td_output *x, td_dtype part) {
    td_output *parts = td_cast(td_apply(work->graph, "Bitcast", NULL, TD_OUTPUTS(x),
                                        TD_ATTRIBUTES(td_attribute_dtype("type", part))),
                               TD_FLOAT64);
    td_output *larger = along(work, "Max", APPLY("Abs", parts), 1);
    td_output *can_scale =
        APPLY("LogicalAnd", APPLY("IsFinite", larger), APPLY("Greater", larger, number(work, 0)));
    td_output *scale = APPLY("SelectV2", can_scale, larger, number(work, 1));
    td_output *scaled = td_divide(parts, along(work, "ExpandDims", scale, 1));
    return td_multiply(scale, APPLY("Sqrt", along(work, "Sum", APPLY("Square", scaled), 1)));
}

static td_dtype widest_like(td_dtype dtype) {
    switch (dtype) {
    case TD_UINT64:
        return TD_UINT64;
    case TD_BOOL:
    case TD_STRING:
    case TD_INT8:
    case TD_INT16:
    case TD_INT32:
    case TD_INT64:
    case TD_UINT8:
    case TD_UINT16:
    case TD_UINT32:
        return TD_INT64;
    default:
        return TD_FLOAT64;
    }
}

static void build_piece(survey *work, td_dtype dtype) {
    work->begin = td_placeholder(work->graph, NULL, TD_INT64, TD_SHAPE(1));
    work->size = td_placeholder(work->graph, NULL, TD_INT64, TD_SHAPE(1));
    td_output *flat = td_reshape(work->whole.output, td_ints(work->graph, TD_SHAPE(-1)));
    td_output *piece = APPLY("Slice", flat, work->begin, work->size);
    if (dtype == TD_STRING) {
        piece = APPLY("StringLength", piece);
    } else if (dtype == TD_COMPLEX64 || dtype == TD_COMPLEX128) {
        piece = magnitudes(work, piece, dtype == TD_COMPLEX64 ? TD_FLOAT32 : TD_FLOAT64);
    }
    work->exact = td_cast(piece, work->found->dtype);
    work->real = td_cast(work->exact, TD_FLOAT64);
    work->is_finite = APPLY("IsFinite", work->real);
}

/* Copies each fetch, whose elements have eight bytes, to its destination. */
static td_status run_piece(survey *work, int64_t begin, size_t count, td_output *const *fetches,
                           void *const *destinations) {
    int64_t size = work->count - begin < work->piece_size ? work->count - begin : work->piece_size;
    td_tensor *results[MOST_FETCHES];
    TD_TRY(td_run(
        work->graph,
        TD_STEP(TD_FEEDS(work->whole, {work->begin, td_input_array(TD_INT64, TD_SHAPE(1), &begin)},
                         {work->size, td_input_array(TD_INT64, TD_SHAPE(1), &size)}),
                .fetch_count = count, .fetches = fetches),
        results));
    td_status status = TD_OK;
    for (size_t i = 0; i < count; i++) {
        if (status == TD_OK) {
            status = td_tensor_read(results[i], td_tensor_dtype(results[i]),
                                    td_tensor_count(results[i]), destinations[i]);
        }
        td_tensor_release(results[i]);
    }
    return status;
}

static bool is_less(td_dtype dtype, extreme a, extreme b) {
    return dtype == TD_FLOAT64 ? a.real < b.real
           : dtype == TD_INT64 ? a.integer < b.integer
                               : a.natural < b.natural;
}

static double real_of(td_dtype dtype, extreme value) {
    return dtype == TD_FLOAT64 ? value.real
           : dtype == TD_INT64 ? (double)value.integer
                               : (double)value.natural;
}

/* The first pass: counts, extremes and the mean. */
static td_status find_range(survey *work) {
    static const double shrinkage = 0x1p-64; /* keeps a second sum finite where the first is not */
    statistics *found = work->found;
    bool is_real = found->dtype == TD_FLOAT64;
    td_output *terms = if_finite(work, work->real, 0);
    td_output *const fetches[] = {
        along(work, "Min", is_real ? if_finite(work, work->real, INFINITY) : work->exact, 0),
        along(work, "Max", is_real ? if_finite(work, work->real, -INFINITY) : work->exact, 0),
        along(work, "Sum", terms, 0),
        along(work, "Sum", td_multiply(terms, number(work, shrinkage)), 0),
        along(work, "Sum", td_cast(work->is_finite, TD_FLOAT64), 0),
        along(work, "Sum", td_cast(APPLY("IsNan", work->real), TD_FLOAT64), 0)};
    double total = 0, shrunk_total = 0;
    for (int64_t begin = 0; begin < work->count; begin += work->piece_size) {
        extreme least, greatest;
        double sum, shrunk_sum, finite_count, nan_count;
        TD_TRY(
            run_piece(work, begin, MOST_FETCHES, fetches,
                      (void *[]){&least, &greatest, &sum, &shrunk_sum, &finite_count, &nan_count}));
        if (begin == 0 || is_less(found->dtype, least, found->minimum)) {
            found->minimum = least;
        }
        if (begin == 0 || is_less(found->dtype, found->maximum, greatest)) {
            found->maximum = greatest;
        }
        total += sum;
        shrunk_total += shrunk_sum;
        found->finite_count += (uint64_t)finite_count;
        found->nan_count += (uint64_t)nan_count;
    }
    double count = (double)found->finite_count;
    found->infinite_count = work->count - found->finite_count - found->nan_count;
    found->mean = isfinite(total) ? total / count : shrunk_total / count / shrinkage;
    return TD_OK;
}

/* Here and below, distances are halved: one between two finite doubles can overflow. Returns half
 * the width of a bin. */
static double choose_bins(statistics *found, int most_bins) {
    double least = real_of(found->dtype, found->minimum);
    double greatest = real_of(found->dtype, found->maximum);
    double half_width = (greatest / 2 - least / 2) / most_bins;
    found->bin_count = half_width > 0 ? most_bins : 1;
    if (found->dtype != TD_FLOAT64) {
        double span = greatest - least + 1, width = ceil(span / most_bins);
        found->bin_count = (int)fmin(ceil(span / width), most_bins);
        half_width = width / 2;
    }
    for (int i = 0; i <= found->bin_count; i++) {
        found->edges[i] = i ? 2 * (least / 2 + i * half_width) : least;
    }
    if (found->dtype == TD_FLOAT64) {
        found->edges[found->bin_count] = greatest;
    }
    return half_width > 0 ? half_width : 1;
}

static td_output *distances(survey *work, double origin, double half_unit) {
    td_output *halves = td_multiply(if_finite(work, work->real, origin), number(work, 0.5));
    return td_divide(td_subtract(halves, number(work, origin / 2)), number(work, half_unit));
}

/* The second pass: the deviation and the histogram. */
static td_status find_spread(survey *work, int most_bins) {
    statistics *found = work->found;
    double half_width = choose_bins(found, most_bins), squares = 0;
    td_output *bins = APPLY("Minimum", distances(work, found->edges[0], half_width),
                            number(work, found->bin_count - 1));
    td_output *const fetches[] = {
        along(work, "Sum", APPLY("Square", distances(work, found->mean, half_width)), 0),
        APPLY("UnsortedSegmentSum", td_cast(work->is_finite, TD_FLOAT64), td_cast(bins, TD_INT32),
              td_scalar(work->graph, TD_INT32, found->bin_count))};
    for (int64_t begin = 0; begin < work->count; begin += work->piece_size) {
        double sum, counts[MOST_BINS];
        TD_TRY(run_piece(work, begin, 2, fetches, (void *[]){&sum, counts}));
        squares += sum;
        for (int i = 0; i < found->bin_count; i++) {
            found->counts[i] += (uint64_t)counts[i];
        }
    }
    found->deviation = sqrt(squares / (double)found->finite_count) * half_width * 2;
    if (!is_less(found->dtype, found->minimum, found->maximum)) { /* whatever the sums rounded to */
        found->mean = found->edges[0];
        found->deviation = 0;
    }
    return TD_OK;
}

td_status compute_statistics(td_session *session, td_tensor *tensor, int most_bins,
                             statistics *out_statistics) {
    *out_statistics = (statistics){.dtype = widest_like(td_tensor_dtype(tensor))};
    survey work = {.count = (int64_t)td_tensor_count(tensor),
                   .piece_size = strstr(td_tensor_device(tensor), "GPU") ? GPU_PIECE : CPU_PIECE,
                   .found = out_statistics};
    TD_TRY(graph_beside(session, tensor, &work.graph, &work.whole));
    build_piece(&work, td_tensor_dtype(tensor));
    td_status status = find_range(&work);
    if (status == TD_OK && out_statistics->finite_count) {
        status = find_spread(&work, most_bins);
    }
    td_graph_destroy(work.graph);
    return status;
}
