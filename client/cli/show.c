/* tensorctl show. */
#include "client/cli/show.h"

#include "client/cli/entry.h"
#include "client/cli/slice.h"
#include "client/cli/statistics.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static void print_bundle(const char *name, const td_bundle *bundle) {
    static const column field_columns[2];
    static const column member_columns[] = {
        {"KEY"}, {"DTYPE"}, {"SHAPE"}, {"SIZE", true}, {"DEVICE"}};
    table fields = TABLE_OF(field_columns), members = TABLE_OF(member_columns);
    size_t element_count = 0;
    for (size_t i = 0; i < td_bundle_count(bundle); i++) {
        const td_tensor *member = td_bundle_tensor(bundle, i);
        table_add(&members, td_bundle_key(bundle, i));
        table_add(&members, td_dtype_name(td_tensor_dtype(member)));
        table_take(&members, shape_text(td_tensor_rank(member), td_tensor_shape(member)));
        table_take(&members, tensor_size_text(member));
        table_add(&members, short_device(td_tensor_device(member)));
        element_count += td_tensor_count(member);
    }
    table_field(&fields, "bundle", formatted("%s", name));
    table_field(&fields, "version", formatted("%" PRIu64, td_bundle_version(bundle)));
    table_field(&fields, "members", formatted("%zu", td_bundle_count(bundle)));
    table_field(&fields, "elements", formatted("%zu", element_count));
    table_print(&fields);
    putchar('\n');
    table_print(&members);
    table_deinit(&fields);
    table_deinit(&members);
}

static void print_bundle_json(const char *name, const td_bundle *bundle) {
    json_t *members = json_array();
    for (size_t i = 0; i < td_bundle_count(bundle); i++) {
        json_t *member = json_pack("{s:o}", "key", text_json(td_bundle_key(bundle, i)));
        json_array_append_new(members, with_metadata(member, td_bundle_tensor(bundle, i)));
    }
    print_json(json_pack("{s:s, s:o, s:o, s:o}", "kind", "bundle", "name", text_json(name),
                         "version", count_json(td_bundle_version(bundle)), "members", members));
}

/* A name may itself end in brackets, so the whole text is tried first. */
static td_status find_tensor(td_session *session, const char *text, td_tensor **out_tensor) {
    td_status status = td_get_session_tensor(session, text, out_tensor);
    const char *open = strrchr(text, '['), *end = text + strlen(text);
    if (status == TD_OK || !open || open == text || end[-1] != ']') {
        return status;
    }
    char *name = allocated(strndup(text, open - text));
    char *index = allocated(strndup(open + 1, end - open - 2));
    td_tensor *whole;
    status = td_get_session_tensor(session, name, &whole);
    if (status == TD_OK) {
        status = slice_tensor(session, whole, index, out_tensor);
        td_tensor_release(whole);
    }
    free(name);
    free(index);
    return status;
}

static td_status show(const invocation *call, const char *name) {
    td_bundle *bundle;
    if (td_get_bundle(call->session, name, &bundle) == TD_OK) {
        (call->json ? print_bundle_json : print_bundle)(name, bundle);
        td_bundle_destroy(bundle);
        return TD_OK;
    }
    td_tensor *tensor;
    td_status status = find_tensor(call->session, name, &tensor);
    if (status == TD_INVALID_ARGUMENT) { /* perhaps a resource, which only the listing describes */
        status = failure(status, "%s", failure_message());
        return show_resource(call, name, status);
    }
    TD_TRY(status);
    status = show_tensor(call, name, tensor);
    td_tensor_release(tensor);
    return status;
}

static exit_code run_show(const invocation *call) {
    double bins = option_number(call, "bins", 1);
    if (bins < 1 || bins > MOST_BINS) {
        return refuse(call, "--bins must be from 1 to %d", MOST_BINS);
    }
    if (option_given(call, "no-stats") &&
        (option_given(call, "histogram") || option_given(call, "bins"))) {
        return refuse(call, "a histogram does not go with --no-stats");
    }
    return conclude(call, show(call, call->operands[0]));
}

static const option options[] = {
    {"all", 'a', NULL, "print every value of a large tensor or table"},
    {"histogram", 'H', NULL, "also draw a histogram"},
    {"bins", 0, "N", "draw a histogram with this many bins (default: 10)", VALUE_COUNT},
    {"no-stats", 0, NULL, "leave out the statistics, which read the whole tensor"},
    {"no-values", 0, NULL, "leave out the values"},
    {0},
};

const command show_command = {
    .name = "show",
    .operands = "NAME[SLICE]",
    .least_operands = 1,
    .most_operands = 1,
    .completes = {VALUE_NAME},
    .summary = "Print a tensor's values and statistics, or describe a name",
    .details = "NAME is a name, a handle, BUNDLE/KEY or CONTAINER/NAME. A slice is written as in "
               "NumPy. Quote both handles and slices, which mean something to the shell.\n"
               "The daemon slices and computes the statistics, on the tensor's own device. They "
               "leave out NaNs and infinities, and describe complex numbers by their magnitudes "
               "and strings by their lengths.",
    .examples = "tensorctl show 'model/w1[0, :5, ::2]'\n"
                "tensorctl show model/w1 --histogram\n"
                "tensorctl show model/w1 --json --no-values | jq .statistics.nan_count",
    .options = options,
    .run = run_show,
};
