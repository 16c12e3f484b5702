/* Traces of runs, as events and as JSON. */
#include "tests/integration/tensors.h"

#include <jansson.h>
#include <string.h>

/* Of y on the first device, and then z = y * y on the second. */
static td_trace *trace_two_devices(void) {
    td_graph_set_device(step.graph, "/cpu:1");
    td_output *z = td_apply(step.graph, "Mul", "z", TD_OUTPUTS(step.y, step.y), 0, NULL);
    td_trace *trace;
    assert_ok(td_run(
        step.graph,
        TD_STEP(TD_FEEDS({step.x, td_input_array(TD_INT32, TD_SHAPE(2, 3), (int32_t[6]){0})}),
                TD_FETCHES(z), .out_trace = &trace),
        NULL));
    return trace;
}

START_TEST(each_step_is_an_event_on_the_device_that_ran_it) {
    td_trace *trace = trace_two_devices();
    const td_trace_event *y = td_trace_event_at(trace, 0), *z = td_trace_event_at(trace, 1);
    ck_assert(y && z && !td_trace_event_at(trace, 2));
    ck_assert_str_eq(y->node, td_output_name(step.y));
    ck_assert_str_eq(z->node, "z");
    ck_assert_str_eq(z->op, "Mul");
    ck_assert(strstr(y->device, "CPU:0") && strstr(z->device, "CPU:1"));
    ck_assert(y->start > 0 && y->start <= z->start && z->output_count == 1);
    const td_trace_output *output = z->outputs[0];
    ck_assert(output->dtype == TD_INT32 && output->bytes == 24);
    ck_assert(output->rank == 2 && output->shape[0] == 2 && output->shape[1] == 3);
    td_trace_destroy(trace);
}
END_TEST

static const char *argument(const json_t *event, const char *key) {
    return json_string_value(json_object_get(json_object_get(event, "args"), key));
}

START_TEST(the_json_has_a_named_track_for_each_device) {
    td_trace *trace = trace_two_devices();
    FILE *file = tmpfile();
    assert_ok(td_trace_write_json(trace, file));
    ck_assert_int_eq(fseek(file, 0, SEEK_SET), 0);
    json_t *document = json_loadf(file, 0, NULL),
           *events = json_object_get(document, "traceEvents");
    ck_assert_uint_eq(json_array_size(events), 5); /* the process, two tracks, two steps */
    for (size_t i = 0; i < 2; i++) {
        const json_t *track = json_array_get(events, 1 + i), *event = json_array_get(events, 3 + i);
        ck_assert_str_eq(argument(track, "name"), td_trace_event_at(trace, i)->device);
        ck_assert_str_eq(argument(event, "device"), argument(track, "name"));
        ck_assert_int_eq(json_integer_value(json_object_get(track, "tid")), 1 + i);
        ck_assert_int_eq(json_integer_value(json_object_get(event, "tid")), 1 + i);
    }
    json_decref(document);
    fclose(file);
    td_trace_destroy(trace);
}
END_TEST

START_TEST(a_failed_write_is_reported) {
    td_trace *trace = trace_two_devices();
    FILE *file = fopen("/dev/full", "w");
    assert_fails(td_trace_write_json(trace, file), TD_DATA_LOSS, "No space left");
    fclose(file);
    td_trace_destroy(trace);
}
END_TEST

START_TEST(a_run_too_long_to_trace_is_refused) {
    td_output *last = step.x;
    for (int i = 0; i < 13; i++) {
        last = td_apply(step.graph, "Unpack", NULL, TD_OUTPUTS(last),
                        TD_ATTRIBUTES(td_attribute_int("num", 1 << 16)));
    }
    td_trace *trace = NULL;
    assert_fails(td_run(step.graph,
                        TD_STEP(TD_FEEDS({step.x, td_input_scalar(TD_INT32, &(int32_t){0})}),
                                TD_FETCHES(last), .out_trace = &trace),
                        NULL),
                 TD_RESOURCE_EXHAUSTED, "the trace of these 13 steps");
    ck_assert_ptr_null(trace);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("trace", step_setup, step_teardown,
                    each_step_is_an_event_on_the_device_that_ran_it,
                    the_json_has_a_named_track_for_each_device, a_failed_write_is_reported,
                    a_run_too_long_to_trace_is_refused);
}
