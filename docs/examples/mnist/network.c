#include "network.h"

#include <math.h>
#include <stdio.h>

const char *const parameter_names[PARAMETER_COUNT] = {"w1", "b1", "w2", "b2", "w3", "b3"};

static const double learning_rate = 0.01;
static const double initial_squares = 0.1; /* Adagrad's, as in TensorFlow */

/* A parameter's shape and first value. */
typedef struct blueprint {
    int rank;
    int64_t shape[2];
    td_output *initial_value;
} blueprint;

/* ---- The graph ----
 *
 * Builders return no status. If one fails, the next call that does return a status says why. */

static td_output *real(td_graph *graph, double value) {
    return td_scalar(graph, TD_FLOAT32, value);
}

static td_output *filled(td_graph *graph, const blueprint *like, double value) {
    return td_fill(td_ints(graph, like->rank, like->shape), real(graph, value));
}

/* Xavier initialisation: uniform, in a range that keeps the signal's variance steady. */
static blueprint weights(td_graph *graph, int64_t inputs, int64_t outputs, int64_t seed) {
    double limit = sqrt(6.0 / (double)(inputs + outputs));
    td_output *unit =
        td_random_uniform(td_ints(graph, TD_SHAPE(inputs, outputs)), TD_FLOAT32, seed);
    td_output *value = td_subtract(td_multiply(unit, real(graph, 2 * limit)), real(graph, limit));
    return (blueprint){2, {inputs, outputs}, value};
}

static blueprint biases(td_graph *graph, int64_t outputs) {
    blueprint zeros = {1, {outputs}};
    zeros.initial_value = filled(graph, &zeros, 0);
    return zeros;
}

static td_output *variable(td_graph *graph, int parameter, const char *role,
                           const blueprint *like) {
    char name[32];
    snprintf(name, sizeof name, "%s%s", parameter_names[parameter], role);
    return td_variable(graph, name, TD_FLOAT32, like->rank, like->shape);
}

static td_output *mean_loss(const network *model) {
    td_output *x = model->images;
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        td_output *w = model->parameters[2 * layer], *b = model->parameters[2 * layer + 1];
        x = td_add(td_matmul(layer == 0 ? x : td_elu(x), w), b);
    }
    return td_mean(td_softmax_cross_entropy(x, model->labels), td_ints(model->graph, TD_SHAPE(0)));
}

/* Gives each parameter a sum of gradients and Adagrad's sum of their squares. Both are variables,
 * so they stay in the daemon from one run to the next. */
static td_status add_training(network *model, const blueprint *blueprints,
                              td_output **out_initialize) {
    td_graph *graph = model->graph;
    td_output *gradients[PARAMETER_COUNT], *initialize[PARAMETER_COUNT], *clear[PARAMETER_COUNT],
        *accumulate[PARAMETER_COUNT], *apply[PARAMETER_COUNT];
    TD_TRY(td_gradients(model->loss, PARAMETER_COUNT, model->parameters, gradients));

    for (int i = 0; i < PARAMETER_COUNT; i++) {
        const blueprint *like = &blueprints[i];
        td_output *parameter = model->parameters[i];
        td_output *sum = variable(graph, i, "_gradient", like);
        td_output *squares = variable(graph, i, "_squares", like);

        initialize[i] =
            td_group(graph, TD_OUTPUTS(td_assign(parameter, like->initial_value),
                                       td_assign(squares, filled(graph, like, initial_squares))));
        clear[i] = td_assign(sum, filled(graph, like, 0));
        accumulate[i] = td_assign_add(sum, gradients[i]);
        apply[i] = td_apply_adagrad(parameter, squares, real(graph, learning_rate), sum);
    }
    *out_initialize = td_group(graph, PARAMETER_COUNT, initialize);
    model->clear = td_group(graph, PARAMETER_COUNT, clear);
    model->accumulate = td_group(graph, PARAMETER_COUNT, accumulate);
    model->apply = td_group(graph, PARAMETER_COUNT, apply);
    return TD_OK;
}

td_status network_init(network *model, td_graph *graph, int pixel_count, int class_count,
                       int64_t seed) {
    *model = (network){graph, pixel_count, class_count};
    const int64_t sizes[LAYER_COUNT + 1] = {pixel_count, HIDDEN_SIZE, HIDDEN_SIZE, class_count};
    blueprint blueprints[PARAMETER_COUNT];
    for (int layer = 0; layer < LAYER_COUNT; layer++) {
        blueprints[2 * layer] =
            weights(graph, sizes[layer], sizes[layer + 1], seed * LAYER_COUNT + layer);
        blueprints[2 * layer + 1] = biases(graph, sizes[layer + 1]);
    }
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        model->parameters[i] = variable(graph, i, "", &blueprints[i]);
        model->handles[i] = td_get_session_handle_op(model->parameters[i]);
    }
    model->images = td_placeholder(graph, "images", TD_FLOAT32, TD_SHAPE(-1, pixel_count));
    model->labels = td_placeholder(graph, "labels", TD_FLOAT32, TD_SHAPE(-1, class_count));
    model->loss = mean_loss(model);

    td_output *initialize;
    TD_TRY(add_training(model, blueprints, &initialize));
    return td_run(graph, TD_STEP(TD_TARGETS(initialize)), NULL);
}

/* ---- Running it ---- */

/* One batch goes in and one number comes out. The gradients never leave the daemon. */
static td_status accumulate_batch(const network *model, const float *images, const float *labels,
                                  float *out_loss) {
    td_input x = td_input_array(TD_FLOAT32, TD_SHAPE(BATCH_SIZE, model->pixel_count), images);
    td_input y = td_input_array(TD_FLOAT32, TD_SHAPE(BATCH_SIZE, model->class_count), labels);
    td_tensor *loss;
    TD_TRY(td_run(model->graph,
                  TD_STEP(TD_FEEDS({model->images, x}, {model->labels, y}), TD_FETCHES(model->loss),
                          TD_TARGETS(model->accumulate)),
                  &loss));
    td_status status = td_tensor_read(loss, TD_FLOAT32, 1, out_loss);
    td_tensor_release(loss);
    return status;
}

td_status network_step(const network *model, const float *images, const float *labels,
                       float *out_loss) {
    float total = 0;
    TD_TRY(td_run(model->graph, TD_STEP(TD_TARGETS(model->clear)), NULL));
    for (int first = 0; first < IMAGES_PER_STEP; first += BATCH_SIZE) {
        float loss;
        TD_TRY(accumulate_batch(model, images + first * model->pixel_count,
                                labels + first * model->class_count, &loss));
        total += loss;
    }
    TD_TRY(td_run(model->graph, TD_STEP(TD_TARGETS(model->apply)), NULL));
    *out_loss = total / BATCHES_PER_STEP;
    return TD_OK;
}

/* No weight passes through this process. A handle's value never changes, so readers of this version
 * are safe from the steps that follow. */
td_status network_publish(const network *model, td_session *session, int64_t step,
                          int64_t last_step) {
    td_tensor *values[PARAMETER_COUNT];
    TD_TRY(td_run(model->graph, TD_STEP(.fetch_count = PARAMETER_COUNT, .fetches = model->handles),
                  values));

    td_member members[PARAMETER_COUNT + 2] = {
        [PARAMETER_COUNT] = {"step", td_input_scalar(TD_INT64, &step)},
        {"last_step", td_input_scalar(TD_INT64, &last_step)},
    };
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        members[i] = (td_member){parameter_names[i], td_input_tensor(values[i])};
    }
    td_status status = td_publish(session, MODEL_BUNDLE, PARAMETER_COUNT + 2, members, NULL, NULL);

    for (int i = 0; i < PARAMETER_COUNT; i++) {
        td_tensor_release(values[i]);
    }
    return status;
}
