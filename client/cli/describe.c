/* tensorctl stats, devices, health and ops: what the daemon says of itself. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/table.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A visitor fills both forms, and one is printed. None of these lists is long. */
typedef struct report {
    const invocation *call;
    table rows;
    json_t *document;
    json_t *list; /* within the document */
} report;

static report report_of_list(const invocation *call, table rows, const char *key) {
    json_t *list = json_array();
    return (report){call, rows, json_pack("{s:o}", key, list), list};
}

static exit_code finish_report(report *made, td_status status) {
    if (status == TD_OK && made->call->json) {
        write_json(stdout, json_incref(made->document), JSON_INDENT(2));
        putchar('\n');
    } else if (status == TD_OK) {
        table_print(&made->rows);
    }
    table_deinit(&made->rows);
    json_decref(made->document);
    return conclude(made->call, status);
}

/* ---- stats ---- */

/* A counter's name tells its unit, so that those of a newer daemon are shown well too. */
static char *counter_text(const char *name, uint64_t value) {
    if (strstr(name, "bytes") || strstr(name, "memory")) {
        return size_text(value);
    }
    return strstr(name, "_seconds") ? duration_text((double)value) : formatted("%" PRIu64, value);
}

static td_status visit_stat(void *context, const char *name, uint64_t value) {
    report *made = context;
    table_field(&made->rows, name, counter_text(name, value));
    json_object_set_new(made->document, name, count_json(value));
    return TD_OK;
}

static exit_code run_stats(const invocation *call) {
    static const column columns[] = {{"COUNTER"}, {"VALUE", true}};
    report made = {call, TABLE_OF(columns), json_object()};
    return finish_report(&made, td_list_stats(call->session, visit_stat, &made));
}

const command stats_command = {
    .name = "stats",
    .summary = "Print the daemon's counters",
    .run = run_stats,
};

/* ---- devices ---- */

static td_status visit_device(void *context, const td_device_info *device) {
    report *made = context;
    table_add(&made->rows, short_device(device->name));
    table_add(&made->rows, device->kind);
    table_take(&made->rows, size_text(device->bytes_in_use));
    table_take(&made->rows, size_text(device->memory_limit));
    table_take(&made->rows, formatted("%s%s%s", device->description,
                                      *device->fault ? "; FAILED: " : "", device->fault));
    json_t *record = json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:o}", "name", text_json(device->name), "kind",
        text_json(device->kind), "description", text_json(device->description), "bytes_in_use",
        count_json(device->bytes_in_use), "memory_limit", count_json(device->memory_limit), "fault",
        *device->fault ? text_json(device->fault) : json_null());
    json_array_append_new(made->list, record);
    return TD_OK;
}

static exit_code run_devices(const invocation *call) {
    static const column columns[] = {
        {"DEVICE"}, {"KIND"}, {"IN USE", true}, {"LIMIT", true}, {"DESCRIPTION", .is_prose = true}};
    report made = report_of_list(call, TABLE_OF(columns), "devices");
    td_status status = td_find_gpu(call->session, &(int){0});
    char *absence = status == TD_NOT_FOUND ? formatted("%s", td_error_message()) : NULL;
    json_object_set_new(made.document, "gpu_absence", absence ? text_json(absence) : json_null());
    exit_code code = finish_report(&made, td_list_devices(call->session, visit_device, &made));
    if (code == EXIT_OK && absence && !call->json) {
        static const column note_columns[] = {{0}, {.is_prose = true}};
        table note = TABLE_OF(note_columns);
        table_add(&note, "No GPU:");
        table_add(&note, absence);
        putchar('\n');
        table_print(&note);
        table_deinit(&note);
    }
    free(absence);
    return code;
}

const command devices_command = {
    .name = "devices",
    .summary = "List the devices and their memory",
    .run = run_devices,
};

/* ---- health ---- */

static td_status visit_fault(void *faults, const td_device_info *device) {
    if (*device->fault) {
        json_array_append_new(faults, json_pack("{s:o, s:o}", "device", text_json(device->name),
                                                "fault", text_json(device->fault)));
    }
    return TD_OK;
}

static exit_code run_health(const invocation *call) {
    static const column columns[2];
    report made = report_of_list(call, TABLE_OF(columns), "faults");
    td_status status = td_list_devices(call->session, visit_fault, made.list);
    size_t index;
    json_t *fault;
    json_array_foreach (made.list, index, fault) {
        table_take(&made.rows,
                   formatted("%s has failed:",
                             short_device(json_string_value(json_object_get(fault, "device")))));
        table_add(&made.rows, json_string_value(json_object_get(fault, "fault")));
    }
    bool is_healthy = json_array_size(made.list) == 0;
    json_object_set_new(made.document, "healthy", json_boolean(is_healthy));
    exit_code code = finish_report(&made, status);
    if (code == EXIT_OK && is_healthy && !call->json) {
        puts("healthy");
    }
    return code == EXIT_OK && !is_healthy ? EXIT_FAILED : code;
}

const command health_command = {
    .name = "health",
    .summary = "Check that the daemon answers, and that its devices work",
    .details = "The exit status is 1 if a device has failed.",
    .run = run_health,
};

/* ---- ops ---- */

static void add_op_rows(table *rows, const td_op_info *op, bool with_signature) {
    const char *gradient = op->has_gradient ? "yes" : "";
    table_add(rows, op->name);
    if (with_signature) {
        table_add(rows, op->summary);
        table_field(rows, "  inputs", formatted("%s", op->inputs));
        table_field(rows, "  outputs", formatted("%s", op->outputs));
        table_field(rows, "  attributes", formatted("%s", op->attributes));
        table_field(rows, "  gradient", formatted("%s", gradient));
        table_field(rows, "  runs on", formatted("%s", op->is_cpu_only ? "the CPU" : "any device"));
    } else {
        table_add(rows, gradient);
        table_add(rows, op->summary);
    }
}

static td_status visit_op(void *context, const td_op_info *op) {
    report *made = context;
    if (!matches_pattern(made->call, op->name)) {
        return TD_OK;
    }
    add_op_rows(&made->rows, op, option_given(made->call, "all"));
    json_t *record =
        json_pack("{s:o, s:o, s:o, s:o, s:o, s:b, s:b}", "name", text_json(op->name), "summary",
                  text_json(op->summary), "inputs", text_json(op->inputs), "outputs",
                  text_json(op->outputs), "attributes", text_json(op->attributes), "has_gradient",
                  op->has_gradient, "is_cpu_only", op->is_cpu_only);
    json_array_append_new(made->list, record);
    return TD_OK;
}

static exit_code run_ops(const invocation *call) {
    static const column brief[] = {{"OP"}, {"GRADIENT"}, {"SUMMARY", .is_prose = true}};
    static const column full[] = {{0}, {.is_prose = true}};
    report made =
        report_of_list(call, option_given(call, "all") ? TABLE_OF(full) : TABLE_OF(brief), "ops");
    td_status status = td_list_ops(call->session, visit_op, &made);
    if (!option_given(call, "all")) {
        table_sort(&made.rows, 0);
    }
    return finish_report(&made, status);
}

const command ops_command = {
    .name = "ops",
    .operands = "[PATTERN]",
    .most_operands = 1,
    .completes = {VALUE_OP},
    .summary = "List the ops that a graph can hold",
    .details = "PATTERN is a shell pattern for ops' names, such as 'Assign*'.",
    .options =
        (const option[]){
            {"all", 'a', NULL, "also print inputs, outputs and attributes, as --json does"},
            {0},
        },
    .run = run_ops,
};
