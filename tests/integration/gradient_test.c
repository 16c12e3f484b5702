/* Reverse-mode gradients, against central differences in float64. */
#include "tests/integration/daemon.h"
#include "tests/integration/gradient_cases.h"

#include <math.h>
#include <stdio.h>

enum { MAX_UNKNOWNS = 5, MAX_RANK = 8, MAX_ELEMENTS = 256, MAX_OUTPUTS = 3 };

/* Inputs lie on a grid of 2^-9, so with this step they are exact even in float32, and no kink is
 * within a step of one. The differences are then good to about the square of the step. */
static const double step = 0x1p-18;
static const double tolerance = 2e-5;

/* An input that is differentiated. */
typedef struct unknown {
    td_output *node;
    td_output *source; /* the placeholder that is fed: `node`, unless that is a variable */
    int rank;
    int64_t shape[MAX_RANK];
    size_t count;
    double values[MAX_ELEMENTS];
} unknown;

static td_graph *graph;
static unknown unknowns[MAX_UNKNOWNS];
static size_t unknown_count;
static td_output *assign_variables; /* run before each evaluation, if there are any */
static int numbers_drawn;

static void begin_problem(void) {
    assert_ok(td_graph_create(session, &graph));
    unknown_count = 0;
    assign_variables = NULL;
    numbers_drawn = 0;
}

static void setup(void) {
    daemon_setup();
    begin_problem();
}

static void teardown(void) {
    td_graph_destroy(graph);
    daemon_teardown();
}

#define apply(op, ...) td_apply(graph, op, NULL, TD_OUTPUTS(__VA_ARGS__), 0, NULL)

/* Visits each point of a grid once, in a scattered order. */
static double draw_number(operand_kind kind) {
    enum { POINTS = 1021, JUMP = 389 };
    int point = ++numbers_drawn * JUMP % POINTS;
    return kind == OPERAND_POSITIVE ? 0.5 + point / 512.0 : (point - 510.5) / 256;
}

static unknown *add_unknown(const char *name, const operand *input) {
    ck_assert_uint_lt(unknown_count, MAX_UNKNOWNS);
    unknown *added = &unknowns[unknown_count++];
    /* Declaring no shape keeps gradients from relying on one. */
    td_output *node = td_placeholder(graph, name, TD_FLOAT64, -1, NULL);
    *added = (unknown){node, node, input->rank, .count = 1};
    ck_assert_int_le(input->rank, MAX_RANK);
    for (int axis = 0; axis < input->rank; axis++) {
        added->shape[axis] = input->shape[axis];
        added->count *= (size_t)input->shape[axis];
    }
    ck_assert_uint_le(added->count, MAX_ELEMENTS);
    for (size_t index = 0; index < added->count; index++) {
        added->values[index] =
            input->elements ? ((const double *)input->elements)[index] : draw_number(input->kind);
    }
    return added;
}

static td_output *input(const char *name, int rank, const int64_t *shape) {
    return add_unknown(name, &(operand){OPERAND_SIGNED, rank, shape})->node;
}

/* The caller releases the result. */
static td_tensor *evaluate(const char *what, td_output *output) {
    td_feed feeds[MAX_UNKNOWNS];
    for (size_t index = 0; index < unknown_count; index++) {
        const unknown *x = &unknowns[index];
        feeds[index] =
            (td_feed){x->source, td_input_array(TD_FLOAT64, x->rank, x->shape, x->values)};
    }
    if (assign_variables) {
        assert_ok(td_run(
            graph,
            TD_STEP(.feed_count = unknown_count, .feeds = feeds, TD_TARGETS(assign_variables)),
            NULL));
    }
    td_tensor *result = NULL;
    td_status status = td_run(
        graph, TD_STEP(.feed_count = unknown_count, .feeds = feeds, TD_FETCHES(output)), &result);
    ck_assert_msg(status == TD_OK, "%s: %s", what, td_error_message());
    return result;
}

/* The sum of the elements of a float64 output. */
static double evaluate_sum(const char *what, td_output *output) {
    td_tensor *result = evaluate(what, output);
    double elements[MAX_ELEMENTS], sum = 0;
    size_t count = td_tensor_count(result);
    ck_assert_uint_le(count, MAX_ELEMENTS);
    assert_ok(td_tensor_read(result, TD_FLOAT64, count, elements));
    td_tensor_release(result);
    for (size_t index = 0; index < count; index++) {
        sum += elements[index];
    }
    return sum;
}

/* `y` times a different weight for each element, so that a gradient that mixes elements up shows.
 */
static td_output *weighted(const char *what, td_output *y) {
    td_tensor *sample = evaluate(what, y);
    double weights[MAX_ELEMENTS];
    ck_assert_uint_le(td_tensor_count(sample), MAX_ELEMENTS);
    for (size_t index = 0; index < td_tensor_count(sample); index++) {
        weights[index] = draw_number(OPERAND_SIGNED);
    }
    td_input constant =
        td_input_array(TD_FLOAT64, td_tensor_rank(sample), td_tensor_shape(sample), weights);
    td_output *wide = td_tensor_dtype(sample) == TD_FLOAT64 ? y : td_cast(y, TD_FLOAT64);
    td_output *product = td_multiply(wide, td_constant(graph, constant));
    td_tensor_release(sample);
    return product;
}

static td_output *total(td_output *x) {
    return td_sum(td_reshape(x, td_ints(graph, TD_SHAPE(-1))), td_ints(graph, TD_SHAPE(0)));
}

static double central_difference(const char *what, td_output *loss, double *element) {
    double centre = *element;
    *element = centre + step;
    double above = evaluate_sum(what, loss);
    *element = centre - step;
    double below = evaluate_sum(what, loss);
    *element = centre;
    return (above - below) / (2 * step);
}

static void check_unknown(const char *what, td_output *loss, size_t which, td_output *gradient) {
    unknown *x = &unknowns[which];
    td_tensor *result = evaluate(what, gradient);
    bool same_shape = td_tensor_rank(result) == x->rank;
    for (int axis = 0; same_shape && axis < x->rank; axis++) {
        same_shape = td_tensor_shape(result)[axis] == x->shape[axis];
    }
    ck_assert_msg(same_shape, "%s: the gradient of x%zu has another shape", what, which);
    double slopes[MAX_ELEMENTS];
    assert_ok(td_tensor_read(result, TD_FLOAT64, x->count, slopes));
    td_tensor_release(result);
    for (size_t index = 0; index < x->count; index++) {
        double expected = central_difference(what, loss, &x->values[index]);
        ck_assert_msg(fabs(slopes[index] - expected) <= tolerance * fmax(0.01, fabs(expected)),
                      "%s: the gradient of x%zu[%zu] is %.9g, but differences give %.9g", what,
                      which, index, slopes[index], expected);
    }
}

static void add_gradients(const char *what, td_output *loss, td_output **out_gradients) {
    td_output *xs[MAX_UNKNOWNS];
    for (size_t index = 0; index < unknown_count; index++) {
        xs[index] = unknowns[index].node;
    }
    td_status status = td_gradients(loss, unknown_count, xs, out_gradients);
    ck_assert_msg(status == TD_OK, "%s: %s", what, td_error_message());
}

/* For every unknown, and the sum of the elements of `loss`. */
static void check_gradients(const char *what, td_output *loss) {
    ck_assert_uint_gt(unknown_count, 0);
    td_output *gradients[MAX_UNKNOWNS];
    add_gradients(what, loss, gradients);
    for (size_t index = 0; index < unknown_count; index++) {
        check_unknown(what, loss, index, gradients[index]);
    }
}

/* ---- Each op ---- */

static td_attribute attribute_of(const case_attribute *given) {
    switch (given->kind) {
    case ATTRIBUTE_BOOL:
        return td_attribute_bool(given->name, given->value);
    case ATTRIBUTE_DTYPE:
        return td_attribute_dtype(given->name, (td_dtype)given->value);
    case ATTRIBUTE_STRING:
        return td_attribute_string(given->name, given->text);
    case ATTRIBUTE_INTS:
        return td_attribute_ints(given->name, (int)given->value, given->numbers);
    case ATTRIBUTE_VECTOR_SHAPE:
        return td_attribute_shape(given->name, 1, &given->value);
    default:
        return td_attribute_int(given->name, given->value);
    }
}

static td_output *build_case(const gradient_case *test) {
    td_output *inputs[CASE_MAX_INPUTS];
    td_attribute attributes[CASE_MAX_ATTRIBUTES];
    size_t input_count = 0, attribute_count = 0;
    for (; input_count < CASE_MAX_INPUTS && test->inputs[input_count].kind; input_count++) {
        const operand *x = &test->inputs[input_count];
        inputs[input_count] =
            x->kind == OPERAND_FIXED
                ? td_constant(graph, td_input_array(x->dtype, x->rank, x->shape, x->elements))
                : add_unknown(NULL, x)->node;
    }
    for (; attribute_count < CASE_MAX_ATTRIBUTES && test->attributes[attribute_count].name;
         attribute_count++) {
        attributes[attribute_count] = attribute_of(&test->attributes[attribute_count]);
    }
    return td_apply(graph, test->op, NULL, input_count, inputs, attribute_count, attributes);
}

START_TEST(each_op_agrees_with_finite_differences) {
    int variant = 0;
    for (const gradient_case *test = gradient_cases; test->op; test++) {
        variant = test > gradient_cases && strcmp(test->op, test[-1].op) == 0 ? variant + 1 : 1;
        char what[80];
        snprintf(what, sizeof what, "%s, case %d", test->op, variant);
        td_output *node = build_case(test), *loss = NULL;
        for (int output = 0; output < MAX_OUTPUTS; output++) {
            if ((test->outputs ? test->outputs : 1) >> output & 1) {
                td_output *term = weighted(what, td_output_at(node, output));
                loss = loss ? td_add(total(loss), total(term)) : term;
            }
        }
        check_gradients(what, loss);
        td_graph_destroy(graph);
        begin_problem();
    }
}
END_TEST

/* Ops that the table cannot describe, which have tests of their own: below, or for calls
 * and lists in tests/python/test_control_gradients.py. */
static const char *const tested_apart[] = {"ReadVariableOp",
                                           "ResourceGather",
                                           "ResourceGatherNd",
                                           "If",
                                           "StatelessIf",
                                           "Case",
                                           "StatelessCase",
                                           "While",
                                           "StatelessWhile",
                                           "PartitionedCall",
                                           "StatefulPartitionedCall",
                                           "TensorListPushBack",
                                           "TensorListPopBack",
                                           "TensorListSetItem",
                                           "TensorListGetItem",
                                           "TensorListStack",
                                           "TensorListFromTensor",
                                           NULL};

typedef struct coverage {
    int differentiable;
    char missing[1024];
} coverage;

static td_status note_coverage(void *context, const td_op_info *op) {
    coverage *found = context;
    bool has_case = false;
    for (const gradient_case *test = gradient_cases; test->op; test++) {
        has_case = has_case || strcmp(test->op, op->name) == 0;
    }
    for (const char *const *name = tested_apart; *name; name++) {
        has_case = has_case || strcmp(*name, op->name) == 0;
    }
    found->differentiable += op->has_gradient;
    if (op->has_gradient && !has_case) {
        size_t used = strlen(found->missing);
        snprintf(found->missing + used, sizeof found->missing - used, " %s", op->name);
    }
    return TD_OK;
}

START_TEST(every_op_with_a_gradient_has_a_case) {
    coverage found = {0};
    assert_ok(td_list_ops(session, note_coverage, &found));
    ck_assert_int_gt(found.differentiable, 0);
    ck_assert_msg(!*found.missing, "gradient_cases.c has no case for:%s", found.missing);
}
END_TEST

/* ---- Graphs ---- */

START_TEST(the_gradients_of_an_input_used_many_times_add_up) {
    td_output *x = input("x", TD_SHAPE(3, 3));
    td_output *square = td_multiply(x, x);
    td_output *y = apply("AddN", td_matmul(x, x), square, square, x);
    check_gradients("reuse", weighted("reuse", y));
}
END_TEST

/* The mean loss of a small classifier whose hidden layers share their weights. */
static td_output *network_loss(int depth) {
    td_output *hidden = input("batch", TD_SHAPE(2, 3));
    td_output *weights = input("weights", TD_SHAPE(3, 3)), *bias = input("bias", TD_SHAPE(3));
    for (int layer = 0; layer < depth; layer++) {
        td_output *change = td_elu(td_add(td_matmul(hidden, weights), bias));
        hidden = td_add(hidden, td_multiply(change, td_scalar(graph, TD_FLOAT64, 0.5 / depth)));
    }
    td_output *labels = td_constant(
        graph, td_input_array(TD_FLOAT64, TD_SHAPE(2, 3), (double[]){0, 1, 0, 0, 0, 1}));
    return td_mean(td_softmax_cross_entropy(hidden, labels), td_ints(graph, TD_SHAPE(0)));
}

START_TEST(a_deep_network_agrees_with_finite_differences) {
    check_gradients("network", network_loss(40));
}
END_TEST

/* A weighted sum of the first gradients, whose own gradient is a Hessian times a vector. */
static void check_second_order(const char *what, td_output *loss) {
    td_output *gradients[MAX_UNKNOWNS], *sum = td_scalar(graph, TD_FLOAT64, 0);
    add_gradients(what, loss, gradients);
    for (size_t index = 0; index < unknown_count; index++) {
        sum = td_add(sum, total(weighted(what, gradients[index])));
    }
    check_gradients(what, sum);
}

START_TEST(gradients_can_be_differentiated_again) {
    td_output *a = input("a", TD_SHAPE(2, 3)), *b = input("b", TD_SHAPE(3));
    td_output *rows = apply("Tile", td_multiply(a, b), td_ints(graph, TD_SHAPE(2, 1)));
    td_output *wide = apply("ConcatV2", rows, apply("Exp", rows), td_ints(graph, TD_SHAPE(1)));
    td_output *y = td_matmul(apply("Transpose", wide, td_ints(graph, TD_SHAPE(1, 0))), rows);
    check_second_order("arrays", weighted("arrays", y));
}
END_TEST

START_TEST(a_network_can_be_differentiated_twice) {
    check_second_order("network", network_loss(2));
}
END_TEST

START_TEST(a_ref_variable_has_a_gradient) {
    td_output *value = input("value", TD_SHAPE(2, 2));
    td_output *variable = td_apply(graph, "VariableV2", "variable", 0, NULL,
                                   TD_ATTRIBUTES(td_attribute_dtype("dtype", TD_FLOAT64),
                                                 td_attribute_shape("shape", TD_SHAPE(2, 2))));
    unknowns[0].node = variable;
    assign_variables = apply("Assign", variable, value);
    check_gradients("ref", weighted("ref", td_matmul(variable, apply("Identity", variable))));
}
END_TEST

START_TEST(a_resource_variable_has_the_gradients_of_all_its_reads) {
    td_output *value = input("value", TD_SHAPE(2, 2));
    td_attribute dtype = td_attribute_dtype("dtype", TD_FLOAT64);
    td_output *variable =
        td_apply(graph, "VarHandleOp", "variable", 0, NULL,
                 TD_ATTRIBUTES(dtype, td_attribute_shape("shape", TD_SHAPE(2, 2))));
    unknowns[0].node = variable;
    assign_variables =
        td_apply(graph, "AssignVariableOp", NULL, TD_OUTPUTS(variable, value), 1, &dtype);
    td_output *first = td_apply(graph, "ReadVariableOp", NULL, 1, &variable, 1, &dtype);
    td_output *second = td_apply(graph, "ReadVariableOp", NULL, 1, &variable, 1, &dtype);
    td_output *indices = td_ints(graph, TD_SHAPE(1, 0));
    td_output *rows =
        td_apply(graph, "ResourceGather", NULL, TD_OUTPUTS(variable, indices), 1, &dtype);
    td_output *element =
        td_apply(graph, "ResourceGatherNd", NULL, TD_OUTPUTS(variable, indices), 1, &dtype);
    td_output *y = td_add(td_matmul(first, second), td_multiply(rows, element));
    check_gradients("resource", weighted("resource", y));
}
END_TEST

START_TEST(no_gradient_flows_through_stop_gradient) {
    td_output *x = input("x", TD_SHAPE(3)), *gradient;
    assert_ok(td_gradients(td_multiply(x, apply("StopGradient", x)), 1, &x, &gradient));
    ck_assert_double_eq(evaluate_sum("gradient", gradient), evaluate_sum("x", x));
}
END_TEST

/* ---- Errors ---- */

START_TEST(an_input_that_the_loss_ignores_is_named_and_the_graph_stays_usable) {
    td_output *x = input("x", TD_SHAPE(3)), *gradients[2];
    td_output *unused = td_variable(graph, "unused_bias", TD_FLOAT64, TD_SHAPE(3));
    td_output *loss = weighted("loss", apply("Square", x));
    assert_fails(td_gradients(loss, TD_OUTPUTS(x, unused), gradients), TD_INVALID_ARGUMENT,
                 "unused_bias");
    check_gradients("afterwards", loss);
}
END_TEST

START_TEST(an_input_that_gives_only_its_shape_is_named) {
    td_output *x = input("only_shape", TD_SHAPE(3)), *gradient;
    td_output *loss = td_fill(apply("Shape", x), td_scalar(graph, TD_FLOAT64, 1));
    assert_fails(td_gradients(loss, 1, &x, &gradient), TD_INVALID_ARGUMENT, "only_shape");
}
END_TEST

START_TEST(an_op_with_no_gradient_is_named) {
    td_output *x = input("x", TD_SHAPE(3)), *gradient;
    td_output *sum = td_assign_add(td_variable(graph, "sum", TD_FLOAT64, TD_SHAPE(3)), x);
    assert_fails(td_gradients(apply("Square", sum), 1, &x, &gradient), TD_UNIMPLEMENTED,
                 "(AssignAdd): that op has no gradient");
    check_gradients("afterwards", apply("Square", x));
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "gradient", setup, teardown, each_op_agrees_with_finite_differences,
        every_op_with_a_gradient_has_a_case, the_gradients_of_an_input_used_many_times_add_up,
        a_deep_network_agrees_with_finite_differences, gradients_can_be_differentiated_again,
        a_network_can_be_differentiated_twice, a_ref_variable_has_a_gradient,
        a_resource_variable_has_the_gradients_of_all_its_reads,
        no_gradient_flows_through_stop_gradient,
        an_input_that_the_loss_ignores_is_named_and_the_graph_stays_usable,
        an_input_that_gives_only_its_shape_is_named, an_op_with_no_gradient_is_named);
}
