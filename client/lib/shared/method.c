/* Building the nodes that a td_shared's calls run. */
#include "client/lib/shared/shared.h"

#include <stdio.h>
#include <string.h>

td_status td_shared_reserve(td_shared *shared, size_t end) {
    shared->methods = td_scratch_array(&shared->kept, end, sizeof *shared->methods);
    return shared->methods ? TD_OK : td_out_of_memory();
}

void td_shared_define(td_shared *shared, size_t method, const td_method_plan *plan) {
    size_t feed_count = plan->input_count - 1 - plan->fixed_count;
    td_output **feeds =
        td_scratch_array(&shared->kept, feed_count + plan->fetch_count, sizeof *feeds);
    if (!feeds) {
        td_graph_fail(shared->graph, td_out_of_memory());
        return;
    }
    td_output *node = td_apply(shared->graph, plan->op, NULL, plan->input_count, plan->inputs,
                               plan->attribute_count, plan->attributes);
    td_output **fetches = feeds + feed_count;
    memcpy(feeds, plan->inputs + 1, feed_count * sizeof *feeds);
    for (size_t i = 0; i < plan->fetch_count; i++) {
        fetches[i] = td_output_at(node, (int)(plan->first_fetch + i));
    }
    shared->methods[method] = (td_method){node, feed_count, plan->fetch_count, feeds, fetches};
}

void td_shared_define_all(td_shared *shared, size_t count, const td_method_plan *plans) {
    for (size_t i = 0; i < count; i++) {
        if (plans[i].op) {
            td_shared_define(shared, i, &plans[i]);
        }
    }
}

void td_shared_define_closing(td_shared *shared, const char *op, td_output *handle) {
    for (size_t method = TD_METHOD_CLOSE; method <= TD_METHOD_CANCEL; method++) {
        td_attribute cancels =
            td_attribute_bool("cancel_pending_enqueues", method == TD_METHOD_CANCEL);
        td_shared_define(shared, method, &(td_method_plan){op, 1, &handle, 1, &cancels});
    }
}

td_output *td_shared_input(td_shared *shared, const char *name, td_dtype dtype) {
    return td_placeholder(shared->graph, name, dtype, TD_UNKNOWN_SIZE, NULL);
}

td_output *td_shared_component_input(td_shared *shared, size_t component) {
    char name[40];
    snprintf(name, sizeof name, "component_%zu", component);
    return td_shared_input(shared, name, shared->components[component].dtype);
}
