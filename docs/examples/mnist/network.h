/* A classifier with two hidden ELU layers, whose variables live and learn in the daemon. */
#pragma once

#include <tensord/tensord.h>

enum {
    LAYER_COUNT = 3,
    PARAMETER_COUNT = 2 * LAYER_COUNT,
    HIDDEN_SIZE = 1200,
    BATCH_SIZE = 10,
    BATCHES_PER_STEP = 5,
    IMAGES_PER_STEP = BATCH_SIZE * BATCHES_PER_STEP,
};

/* The published bundle has each parameter under its name, and two int64 scalars that say how far
 * training has come: "step" and "last_step". */
#define MODEL_BUNDLE "model"

/* Each layer's weights, [inputs, outputs], and then its biases. */
extern const char *const parameter_names[PARAMETER_COUNT];

typedef struct network {
    td_graph *graph;
    int pixel_count, class_count;
    td_output *images, *labels, *loss;
    td_output *parameters[PARAMETER_COUNT];
    td_output *handles[PARAMETER_COUNT];   /* of the parameters' current values */
    td_output *clear, *accumulate, *apply; /* the three kinds of run in a step */
} network;

/* Adds the network to a graph, and gives its variables their first values. */
TD_CHECKED td_status network_init(network *model, td_graph *graph, int pixel_count, int class_count,
                                  int64_t seed);

/* Learns from IMAGES_PER_STEP images and their one-hot labels, and gives their mean loss. */
TD_CHECKED td_status network_step(const network *model, const float *images, const float *labels,
                                  float *out_loss);

/* Makes the parameters, as they are now, the next version of MODEL_BUNDLE. */
TD_CHECKED td_status network_publish(const network *model, td_session *session, int64_t step,
                                     int64_t last_step);
