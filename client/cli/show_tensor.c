#include "client/cli/entry.h"
#include "client/cli/show.h"
#include "client/cli/slice.h"
#include "client/cli/summary.h"
#include "client/cli/values.h"

enum { DEFAULT_BINS = 10 };

/* All that is printed. It is gathered first, so that a failure prints none of it. */
typedef struct portrait {
    const invocation *call;
    const char *name;
    td_tensor *tensor;
    bool has_values, has_statistics, is_elided;
    td_view values;
    statistics found;
} portrait;

static void print_text(const portrait *shown) {
    static const column field_columns[2];
    const td_tensor *tensor = shown->tensor;
    table fields = TABLE_OF(field_columns);
    table_field(&fields, "name", formatted("%s", shown->name));
    table_field(&fields, "dtype", formatted("%s", td_dtype_name(td_tensor_dtype(tensor))));
    table_field(&fields, "shape", shape_text(td_tensor_rank(tensor), td_tensor_shape(tensor)));
    if (td_tensor_dtype(tensor) != TD_STRING) {
        table_field(&fields, "size", tensor_size_text(tensor));
    }
    table_field(&fields, "device", formatted("%s", short_device(td_tensor_device(tensor))));
    if (shown->has_statistics && (td_tensor_count(tensor) > 1 || !shown->has_values)) {
        add_statistics_fields(&fields, &shown->found, td_tensor_dtype(tensor));
    }
    table_print(&fields);
    table_deinit(&fields);
    if (shown->has_values) {
        putchar('\n');
        if (shown->is_elided) {
            print_elided_values(&shown->values);
        } else {
            print_values(&shown->values, option_given(shown->call, "all"));
        }
    }
    if (shown->found.bin_count &&
        (option_given(shown->call, "histogram") || option_given(shown->call, "bins"))) {
        putchar('\n');
        print_histogram(&shown->found);
    }
}

/* The values are streamed, since there may be more of them than a tree of JSON could hold. */
static void print_record(const portrait *shown) {
    json_t *record = json_pack("{s:s, s:o}", "kind", "tensor", "name", text_json(shown->name));
    putchar('{');
    write_json(stdout, with_metadata(record, shown->tensor), JSON_EMBED);
    fputs(", \"statistics\": ", stdout);
    if (shown->has_statistics) {
        print_statistics_json(&shown->found, td_tensor_dtype(shown->tensor));
    } else {
        fputs("null", stdout);
    }
    fputs(", \"values\": ", stdout);
    if (shown->has_values) {
        print_values_json(&shown->values);
    } else {
        fputs("null", stdout);
    }
    puts("}");
}

/* A daemon that is full is one that people look into. So the two below do without what needs
 * memory there. */

static td_status map_values(portrait *shown) {
    td_tensor *edges = NULL;
    td_status status =
        shown->is_elided ? fetch_edges(shown->call->session, shown->tensor, &edges) : TD_OK;
    if (status == TD_OK || status == TD_RESOURCE_EXHAUSTED) {
        status = td_tensor_map(edges ? edges : shown->tensor, &shown->values);
    }
    td_tensor_release(edges);
    return status;
}

static td_status find_statistics(portrait *shown) {
    int bins = (int)option_number(shown->call, "bins", DEFAULT_BINS);
    td_status status = compute_statistics(shown->call->session, shown->tensor, bins, &shown->found);
    if (status == TD_RESOURCE_EXHAUSTED && shown->has_values) {
        complain(failure(status, "no statistics: %s", failure_message()));
        shown->has_statistics = false;
        shown->found.bin_count = 0;
        return TD_OK;
    }
    return status;
}

td_status show_tensor(const invocation *call, const char *name, td_tensor *tensor) {
    portrait shown = {call, name, tensor, !option_given(call, "no-values"),
                      !option_given(call, "no-stats")};
    shown.is_elided =
        !call->json && !option_given(call, "all") && td_tensor_count(tensor) > MOST_UNELIDED;
    if (shown.has_statistics) {
        TD_TRY(find_statistics(&shown));
    }
    if (shown.has_values) {
        TD_TRY(map_values(&shown));
    }
    (call->json ? print_record : print_text)(&shown);
    td_view_unmap(&shown.values);
    return TD_OK;
}
