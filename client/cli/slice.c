#include "client/cli/slice.h"

#include "client/cli/command.h"
#include "client/cli/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARTS = 2 * TD_MAX_RANK + 1 };

/* StridedSlice's arguments. Each mask has a bit for each part. */
typedef struct slice {
    int count;
    int64_t begin[MOST_PARTS], end[MOST_PARTS], strides[MOST_PARTS];
    int64_t open_begins, open_ends, ellipses, new_axes, single_positions;
} slice;

/* These two pass over the spaces around what they take, and say whether it was there. */

static bool take_word(const char **at, const char *word) {
    *at += strspn(*at, " ");
    if (strncmp(*at, word, strlen(word)) != 0) {
        return false;
    }
    *at += strlen(word);
    *at += strspn(*at, " ");
    return true;
}

static bool take_number(const char **at, int64_t *out_number) {
    static const int64_t beyond_any_size = INT64_C(1) << 62; /* and far from overflow */
    char *end;
    int64_t number = strtoll(*at, &end, 10);
    if (end == *at) {
        return false;
    }
    *out_number = number > beyond_any_size    ? beyond_any_size
                  : number < -beyond_any_size ? -beyond_any_size
                                              : number;
    *at = end + strspn(end, " ");
    return true;
}

static bool take_part(const char **at, slice *cut) {
    int part = cut->count++;
    int64_t bit = INT64_C(1) << part;
    cut->strides[part] = 1;
    if (take_word(at, "...")) {
        cut->ellipses |= bit;
        return true;
    }
    if (take_word(at, "None")) {
        cut->new_axes |= bit;
        return true;
    }
    bool has_begin = take_number(at, &cut->begin[part]);
    if (!take_word(at, ":")) {
        cut->single_positions |= bit;
        cut->end[part] = cut->begin[part] + 1;
        return has_begin;
    }
    cut->open_begins |= has_begin ? 0 : bit;
    cut->open_ends |= take_number(at, &cut->end[part]) ? 0 : bit;
    if (take_word(at, ":")) {
        take_number(at, &cut->strides[part]);
    }
    return true;
}

static td_status parse_slice(const char *index, slice *cut) {
    const char *at = index;
    bool is_valid;
    do {
        is_valid = cut->count < MOST_PARTS && take_part(&at, cut);
    } while (is_valid && *at && (is_valid = take_word(&at, ",")) && *at);
    return is_valid ? TD_OK
                    : failure(TD_INVALID_ARGUMENT,
                              "[%s] is not a slice: use numbers, ranges such as 2:8 or ::-1, "
                              "'...' and None, with commas between them",
                              index);
}

/* The daemon checks these too, but would speak of the op and its masks. */
static td_status check_slice(const slice *cut, const td_tensor *tensor) {
    int rank = td_tensor_rank(tensor);
    int used = cut->count - __builtin_popcountll(cut->ellipses | cut->new_axes);
    if (__builtin_popcountll(cut->ellipses) > 1) {
        return failure(TD_INVALID_ARGUMENT, "a slice can have only one '...'");
    }
    if (used > rank) {
        return failure(TD_INVALID_ARGUMENT, "too many indices: %d, and the tensor's rank is %d",
                       used, rank);
    }
    for (int part = 0, axis = 0; part < cut->count; part++) {
        int64_t bit = INT64_C(1) << part, position = cut->begin[part];
        if ((cut->ellipses | cut->new_axes) & bit) {
            axis += cut->ellipses & bit ? rank - used : 0;
            continue;
        }
        int64_t size = td_tensor_shape(tensor)[axis];
        if (cut->strides[part] == 0) {
            return failure(TD_INVALID_ARGUMENT, "a slice's step cannot be 0");
        }
        if (cut->single_positions & bit && (position < -size || position >= size)) {
            return failure(TD_OUT_OF_RANGE,
                           "index %" PRId64 " is outside axis %d, whose size is %" PRId64, position,
                           axis, size);
        }
        axis++;
    }
    return TD_OK;
}

td_status graph_beside(td_session *session, const td_tensor *tensor, td_graph **out_graph,
                       td_feed *out_feed) {
    TD_TRY(td_graph_create(session, out_graph));
    td_graph_set_device(*out_graph, td_tensor_device(tensor));
    *out_feed = (td_feed){td_placeholder(*out_graph, NULL, td_tensor_dtype(tensor), -1, NULL),
                          td_input_tensor(tensor)};
    return TD_OK;
}

td_status slice_tensor(td_session *session, td_tensor *tensor, const char *index,
                       td_tensor **out_slice) {
    slice cut = {0};
    td_graph *graph;
    td_feed whole;
    TD_TRY(parse_slice(index, &cut));
    TD_TRY(check_slice(&cut, tensor));
    TD_TRY(graph_beside(session, tensor, &graph, &whole));
    td_output *part = td_apply(
        graph, "StridedSlice", "slice",
        TD_OUTPUTS(whole.output, td_ints(graph, cut.count, cut.begin),
                   td_ints(graph, cut.count, cut.end), td_ints(graph, cut.count, cut.strides)),
        TD_ATTRIBUTES(td_attribute_int("begin_mask", cut.open_begins),
                      td_attribute_int("end_mask", cut.open_ends),
                      td_attribute_int("ellipsis_mask", cut.ellipses),
                      td_attribute_int("new_axis_mask", cut.new_axes),
                      td_attribute_int("shrink_axis_mask", cut.single_positions)));
    td_output *kept = td_get_session_handle_op(part);
    td_status status = td_run(graph, TD_STEP(TD_FEEDS(whole), TD_FETCHES(kept)), out_slice);
    td_graph_destroy(graph);
    return status;
}

td_status fetch_edges(td_session *session, td_tensor *tensor, td_tensor **out_edges) {
    enum { KEPT = 2 * EDGE_ITEMS + 1 };
    td_graph *graph;
    td_feed whole;
    TD_TRY(graph_beside(session, tensor, &graph, &whole));
    td_output *edges = whole.output;
    for (int axis = 0; axis < td_tensor_rank(tensor); axis++) {
        int64_t size = td_tensor_shape(tensor)[axis], positions[KEPT];
        for (int i = 0; i < KEPT; i++) {
            positions[i] = i < EDGE_ITEMS ? i : size - KEPT + i;
        }
        if (size > KEPT) {
            edges = td_apply(graph, "GatherV2", NULL,
                             TD_OUTPUTS(edges, td_ints(graph, KEPT, positions),
                                        td_scalar(graph, TD_INT32, axis)),
                             0, NULL);
        }
    }
    td_status status = td_run(graph, TD_STEP(TD_FEEDS(whole), TD_FETCHES(edges)), out_edges);
    td_graph_destroy(graph);
    return status;
}
