/* Running the methods of a td_shared, and the calls that are the same for every kind. */
#include "client/lib/shared/shared.h"

#include "client/lib/upload.h"

#include <stdio.h>
#include <string.h>

/* ---- Errors ---- */

static void reword(const char *kind, const char *name) {
    static const char node_prefix[] = "node \"";
    const char *message = td_error_message(), *rest = strstr(message, ": ");
    bool names_node = rest && strncmp(message, node_prefix, strlen(node_prefix)) == 0;
    char reason[TD_ERROR_SIZE], subject[256];
    snprintf(reason, sizeof reason, "%s", names_node ? rest + strlen(": ") : message);
    snprintf(subject, sizeof subject, "%s \"%.200s\"", kind, name);
    if (strncmp(reason, subject, strlen(subject)) == 0) {
        td_error_format("%s", reason);
    } else {
        td_error_format("%s: %s", subject, reason);
    }
}

td_status td_shared_explain(const char *kind, const char *name, td_status status) {
    if (status != TD_OK) {
        reword(kind, name);
    }
    return status;
}

static td_status explain(const td_shared *shared, td_status status) {
    return td_shared_explain(shared->kind, shared->name, status);
}

td_status td_shared_check(const td_shared *shared, const char *kind) {
    if (!shared) {
        return td_invalid("the %s is NULL", kind ? kind : "object");
    }
    if (kind && strcmp(shared->kind, kind) != 0) {
        return explain(shared, td_invalid("that call is for the kind \"%s\"", kind));
    }
    return TD_OK;
}

td_status td_shared_check_components(const td_shared *shared, const char *kind, size_t count) {
    TD_TRY(td_shared_check(shared, kind));
    if (count != shared->component_count) {
        return explain(shared, td_invalid("its elements have %zu components, not %zu",
                                          shared->component_count, count));
    }
    return TD_OK;
}

/* ---- Calls ---- */

td_step td_method_step(const td_method *method, const td_feed *feeds, double timeout) {
    return *TD_STEP(.feed_count = method->feed_count, .feeds = feeds,
                    .fetch_count = method->fetch_count, .fetches = method->fetches,
                    .target_count = method->fetch_count ? 0 : 1, .targets = &method->node,
                    .timeout = timeout);
}

static td_status run_method(td_shared *shared, const td_method_call *call, td_scratch *scratch,
                            td_tensor **out_results) {
    const td_method *method = &shared->methods[call->method];
    td_feed *feeds = td_scratch_array(scratch, method->feed_count, sizeof *feeds);
    if (!feeds) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < call->input_count; i++) {
        feeds[i] = (td_feed){method->feeds[i], call->inputs[i]};
    }
    td_step step = td_method_step(method, feeds, call->timeout);
    return td_run(shared->graph, &step, out_results);
}

td_status td_shared_call(td_shared *shared, const td_method_call *call, td_tensor **out_results) {
    td_status status = td_shared_check(shared, call->kind);
    if (status == TD_OK) {
        max_align_t space[512 / sizeof(max_align_t)];
        td_scratch scratch;
        td_scratch_init(&scratch, space, sizeof space);
        status = explain(shared, run_method(shared, call, &scratch, out_results));
        td_scratch_deinit(&scratch);
    }
    return status == TD_OK ? TD_OK : td_inputs_spend(status, call->input_count, call->inputs);
}

td_status td_inputs_spend(td_status status, size_t count, const td_input *inputs) {
    for (size_t i = 0; inputs && i < count; i++) {
        td_input_spend(inputs[i]);
    }
    return status;
}

td_status td_integer_consume(td_tensor *tensor, int64_t *out_integer) {
    int32_t narrow = 0;
    bool is_narrow = td_tensor_dtype(tensor) == TD_INT32;
    td_status status = is_narrow ? td_tensor_read(tensor, TD_INT32, 1, &narrow)
                                 : td_tensor_read(tensor, TD_INT64, 1, out_integer);
    if (status == TD_OK && is_narrow) {
        *out_integer = narrow;
    }
    td_tensor_release(tensor);
    return status;
}

td_status td_shared_count(td_shared *shared, const char *kind, size_t method, int64_t *out_count) {
    td_tensor *count;
    TD_TRY(td_shared_call(shared, &(td_method_call){kind, method}, &count));
    return td_integer_consume(count, out_count);
}

td_status td_shared_size(td_shared *shared, int64_t *out_size) {
    return td_shared_count(shared, NULL, TD_METHOD_SIZE, out_size);
}

td_status td_shared_close(td_shared *shared, bool cancel) {
    TD_TRY(td_shared_check(shared, NULL));
    size_t method = cancel ? TD_METHOD_CANCEL : TD_METHOD_CLOSE;
    if (!shared->methods[method].node) {
        return explain(shared, td_invalid("only a queue or a barrier can be closed"));
    }
    return td_shared_call(shared, &(td_method_call){NULL, method}, NULL);
}
