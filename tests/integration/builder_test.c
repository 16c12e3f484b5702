/* The library's side of building a graph: names, failures, constants and sending. */
#include "tests/integration/tensors.h"

#include <math.h>

static td_graph *graph;

static void setup(void) {
    daemon_setup();
    assert_ok(td_graph_create(session, &graph));
}

static void teardown(void) {
    td_graph_destroy(graph);
    daemon_teardown();
}

static td_tensor *fetch(td_output *output) {
    td_tensor *result;
    assert_ok(td_run(graph, TD_STEP(TD_FETCHES(output)), &result));
    return result;
}

static double fetch_number(td_output *output) {
    td_tensor *result = fetch(td_cast(output, TD_FLOAT64));
    double value;
    assert_ok(td_tensor_read(result, TD_FLOAT64, 1, &value));
    td_tensor_release(result);
    return value;
}

static td_output *number(double value) {
    return td_scalar(graph, TD_FLOAT32, value);
}

/* `built` failed, and runs say why. Then starts a new graph. */
static void assert_spoilt(td_output *built, td_status status, const char *phrase) {
    ck_assert_ptr_null(built);
    ck_assert_ptr_null(td_elu(td_add(built, number(1))));
    assert_fails(td_run(graph, TD_STEP(TD_FETCHES(built)), NULL), status, phrase);
    assert_fails(td_graph_status(graph), status, phrase);
    td_graph_destroy(graph);
    assert_ok(td_graph_create(session, &graph));
    assert_ok(td_graph_status(graph));
}

static td_output *named(const char *name) {
    return td_placeholder(graph, name, TD_FLOAT32, 0, NULL);
}

START_TEST(the_first_failed_builder_is_what_a_run_reports) {
    assert_spoilt(named("two words"), TD_INVALID_ARGUMENT, "\"two words\" is not a node name");
    assert_spoilt(named("_x"), TD_INVALID_ARGUMENT, "\"_x\" is not a node name");
    assert_spoilt(td_add(named("x"), named("x")), TD_ALREADY_EXISTS, "\"x\"");
    assert_spoilt(td_add(number(1), NULL), TD_INVALID_ARGUMENT, "input 1 is NULL");
    assert_spoilt(td_scalar(graph, TD_UINT8, 256), TD_INVALID_ARGUMENT, "uint8 cannot hold 256");
    assert_spoilt(td_scalar(graph, TD_INT64, NAN), TD_INVALID_ARGUMENT, "cannot hold");
    assert_spoilt(td_scalar(graph, TD_STRING, 1), TD_INVALID_ARGUMENT, "string");
    assert_spoilt(td_placeholder(graph, "p", TD_INT8, TD_SHAPE(-2)), TD_INVALID_ARGUMENT,
                  "node \"p\": attribute \"shape\"");
    assert_spoilt(td_constant(graph, td_input_handle("absent")), TD_NOT_FOUND, "absent");
    assert_spoilt(td_output_at(named("x"), -1), TD_INVALID_ARGUMENT, "no output -1");

    increment other = increment_create(session);
    assert_fails(td_run(graph, TD_STEP(TD_FETCHES(other.x)), NULL), TD_INVALID_ARGUMENT,
                 "\"x\" belongs to another graph");
    assert_spoilt(td_add(number(1), other.x), TD_INVALID_ARGUMENT, "another graph");
    td_graph_destroy(other.graph);

    td_output *sent = td_elu(number(1));
    ck_assert_double_eq(fetch_number(sent), 1);
    assert_spoilt(td_after(sent, TD_OUTPUTS(number(2))), TD_FAILED_PRECONDITION,
                  "has reached the daemon");
}
END_TEST

START_TEST(automatic_names_avoid_those_in_use) {
    td_output *taken = named("Elu_1");
    td_output *made = td_elu(taken);
    ck_assert_str_eq(td_output_name(made), "Elu_2");
    ck_assert_str_eq(td_output_name(td_output_at(made, 1)), "Elu_2:1");
    ck_assert_ptr_eq(td_output_at(td_output_at(made, 1), 0), made);
    ck_assert_ptr_eq(td_output_at(td_output_at(made, 2), 1), td_output_at(made, 1));
    ck_assert_ptr_ne(td_output_at(taken, 1), td_output_at(made, 1));
    named("gradients_1/mine");
    td_output *gradient;
    assert_ok(td_gradients(made, TD_OUTPUTS(taken), &gradient));
    ck_assert_ptr_nonnull(strstr(td_output_name(gradient), "gradients_2/"));
    assert_spoilt(named("gradients_2/late"), TD_ALREADY_EXISTS, "gradients");
}
END_TEST

START_TEST(a_scalar_takes_any_real_dtype) {
    const td_dtype signed_dtypes[] = {TD_FLOAT16, TD_BFLOAT16, TD_FLOAT32, TD_FLOAT64,
                                      TD_INT8,    TD_INT16,    TD_INT32,   TD_INT64};
    for (int i = 0; i < 8; i++) {
        ck_assert_double_eq(fetch_number(td_scalar(graph, signed_dtypes[i], -128)), -128);
    }
    ck_assert_double_eq(fetch_number(td_scalar(graph, TD_UINT8, 255)), 255);
    ck_assert_double_eq(fetch_number(td_scalar(graph, TD_UINT64, 0x1p63)), 0x1p63);
    ck_assert_double_eq(fetch_number(td_scalar(graph, TD_BOOL, 0.5)), 1);
}
END_TEST

START_TEST(a_constant_keeps_the_value_that_it_was_given) {
    static int32_t elements[LARGE];
    fill_pattern(elements, LARGE, 1);
    td_tensor_release(put_pattern(session, "name", LARGE, 1));
    td_draft *draft = draft_pattern(session, LARGE, 1);
    td_output *constants[] = {
        td_constant(graph, td_input_array(TD_INT32, TD_SHAPE(SMALL), elements)),
        td_constant(graph, td_input_array(TD_INT32, TD_SHAPE(LARGE), elements)),
        td_constant(graph, td_input_handle("name")),
        td_constant(graph, td_input_draft(draft)),
    };
    fill_pattern(elements, LARGE, 2);
    assert_ok(td_delete(session, "name"));
    td_draft_destroy(draft);
    for (int i = 0; i < 4; i++) {
        td_tensor *result = fetch(constants[i]);
        assert_pattern(result, i ? LARGE : SMALL, 1);
        td_tensor_release(result);
    }
    ck_assert_uint_eq(stat_now("handles"), 0);
    ck_assert_ptr_nonnull(td_constant(graph, td_input_array(TD_INT32, TD_SHAPE(LARGE), elements)));
    td_graph_destroy(graph);
    graph = NULL;
    await_stat("bytes_in_use", 0);
}
END_TEST

START_TEST(a_graph_too_large_for_one_request_keeps_its_dependencies) {
    enum { NODES = 30000 };
    td_output *variable = td_variable(graph, "v", TD_FLOAT32, 0, NULL);
    td_output *early = td_group(graph, 0, NULL);
    td_output *sum = number(0);
    for (int i = 1; i <= NODES; i++) {
        sum = td_add(sum, number(1));
        if (i == NODES / 2) {
            td_after(early, TD_OUTPUTS(td_assign(variable, sum)));
        }
    }
    assert_ok(td_run(graph, TD_STEP(TD_TARGETS(early)), NULL));
    ck_assert_double_eq(fetch_number(variable), NODES / 2.0);
    ck_assert_double_eq(fetch_number(sum), NODES);
}
END_TEST

START_TEST(a_graph_stays_usable_after_gradients_are_refused) {
    td_output *x = number(3), *unused = named("unused"), *gradients[2];
    td_output *y = td_multiply(x, td_multiply(x, x));
    assert_fails(td_gradients(y, TD_OUTPUTS(x, unused), gradients), TD_INVALID_ARGUMENT, "unused");
    assert_ok(td_gradients(y, TD_OUTPUTS(x), &gradients[0]));
    assert_ok(td_gradients(gradients[0], TD_OUTPUTS(x), &gradients[1]));
    ck_assert_double_eq(fetch_number(gradients[0]), 27);
    ck_assert_double_eq(fetch_number(gradients[1]), 18);
}
END_TEST

START_TEST(a_loop_calls_parts_of_its_graph_and_has_a_gradient) {
    td_output *x = number(3), *value = td_placeholder(graph, "value", TD_FLOAT32, 0, NULL), *slope;
    td_output *is_small = td_apply(graph, "Less", NULL, TD_OUTPUTS(value, number(100)), 0, NULL);
    td_output *product = td_multiply(value, x);
    assert_ok(
        td_define_function(graph, "test", TD_OUTPUTS(value, x), TD_OUTPUTS(is_small), 0, NULL));
    assert_ok(
        td_define_function(graph, "step", TD_OUTPUTS(value, x), TD_OUTPUTS(product, x), 0, NULL));
    td_output *power = td_apply(graph, "While", NULL, TD_OUTPUTS(number(1), x),
                                TD_ATTRIBUTES(td_attribute_function("cond", "test"),
                                              td_attribute_function("body", "step")));
    assert_ok(td_gradients(power, TD_OUTPUTS(x), &slope));
    ck_assert_double_eq(fetch_number(power), 243);
    ck_assert_double_eq(fetch_number(slope), 5 * 81);
}
END_TEST

static td_output *call(const char *function, td_output *argument) {
    return td_apply(graph, "PartitionedCall", NULL, TD_OUTPUTS(argument),
                    TD_ATTRIBUTES(td_attribute_function("f", function),
                                  td_attribute_dtypes("Tout", 1, &(td_spec){TD_FLOAT32})));
}

START_TEST(a_graph_stays_usable_after_a_function_is_refused) {
    td_output *x = number(3), *value = td_placeholder(graph, "value", TD_FLOAT32, 0, NULL), *slope;
    td_output *sum = td_add(value, x);
    assert_fails(td_define_function(graph, "f", TD_OUTPUTS(x), TD_OUTPUTS(sum), 0, NULL),
                 TD_INVALID_ARGUMENT, "placeholder \"value\"");
    assert_fails(td_define_function(graph, "f", TD_OUTPUTS(value, value), TD_OUTPUTS(sum), 0, NULL),
                 TD_INVALID_ARGUMENT, "twice");
    assert_fails(td_define_function(graph, "f", TD_OUTPUTS(td_output_at(x, 1)), 0, NULL, 0, NULL),
                 TD_INVALID_ARGUMENT, "output");
    assert_ok(td_define_function(graph, "f", TD_OUTPUTS(value), TD_OUTPUTS(sum), 0, NULL));
    assert_fails(td_define_function(graph, "f", 0, NULL, 0, NULL, 0, NULL), TD_INVALID_ARGUMENT,
                 "already has a function");
    assert_fails(td_gradients(call("f", x), TD_OUTPUTS(x), &slope), TD_UNIMPLEMENTED,
                 "without being an argument");
    assert_ok(td_define_function(graph, "g", TD_OUTPUTS(value, x), TD_OUTPUTS(sum), 0, NULL));
    assert_fails(td_gradients(call("g", x), TD_OUTPUTS(x), &slope), TD_INVALID_ARGUMENT,
                 "wrong number");
    ck_assert_double_eq(fetch_number(call("f", number(1))), 4);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF("builder", setup, teardown, the_first_failed_builder_is_what_a_run_reports,
                    automatic_names_avoid_those_in_use, a_scalar_takes_any_real_dtype,
                    a_constant_keeps_the_value_that_it_was_given,
                    a_graph_too_large_for_one_request_keeps_its_dependencies,
                    a_graph_stays_usable_after_gradients_are_refused,
                    a_loop_calls_parts_of_its_graph_and_has_a_gradient,
                    a_graph_stays_usable_after_a_function_is_refused);
}
