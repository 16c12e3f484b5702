/* Trains the network in the daemon, and publishes its weights as it goes. */
#include "idx.h"
#include "network.h"
#include "options.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS_PER_VERSION = 50, BAR_WIDTH = 30 };

/* ---- Batches ---- */

/* Deals the images in random order, each of them once before any comes again. */
typedef struct dealer {
    const dataset *data;
    size_t *deck, dealt;
    unsigned short random[3];
    float *images, *labels; /* for one step */
} dealer;

static void dealer_init(dealer *source, const dataset *data, unsigned short seed) {
    *source = (dealer){
        .data = data,
        .deck = calloc(data->count, sizeof(size_t)),
        .random = {0, seed, 0},
        .images = calloc(IMAGES_PER_STEP, data->pixel_count * sizeof(float)),
        .labels = calloc(IMAGES_PER_STEP, data->class_count * sizeof(float)),
    };
    if (!source->deck || !source->images || !source->labels) {
        errx(EXIT_FAILURE, "out of memory");
    }
    for (size_t i = 0; i < data->count; i++) {
        source->deck[i] = i;
    }
}

static void dealer_deinit(dealer *source) {
    free(source->deck);
    free(source->images);
    free(source->labels);
}

/* One move of a Fisher-Yates shuffle. */
static size_t draw(dealer *source) {
    size_t count = source->data->count, top = source->dealt++ % count;
    size_t other = top + (size_t)(erand48(source->random) * (double)(count - top));
    size_t drawn = source->deck[other];
    source->deck[other] = source->deck[top];
    source->deck[top] = drawn;
    return drawn;
}

static void deal_step(dealer *source) {
    const dataset *data = source->data;
    memset(source->labels, 0, IMAGES_PER_STEP * sizeof(float) * data->class_count);
    for (int row = 0; row < IMAGES_PER_STEP; row++) {
        size_t index = draw(source);
        dataset_image(data, index, source->images + row * data->pixel_count);
        source->labels[row * data->class_count + data->labels[index]] = 1;
    }
}

/* ---- Progress ---- */

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* A terminal gets a bar, redrawn in place. A pipe gets a line for each published version. */
static void show_progress(int step, int steps, double loss, bool was_published) {
    if (isatty(STDOUT_FILENO)) {
        char bar[BAR_WIDTH + 1] = "";
        memset(bar, '#', (size_t)step * BAR_WIDTH / steps);
        printf("train: [%-*s] step %d of %d, loss %.3f\033[K%c", BAR_WIDTH, bar, step, steps, loss,
               step < steps ? '\r' : '\n');
    } else if (was_published) {
        printf("train: step %d of %d, loss %.3f\n", step, steps, loss);
    }
    fflush(stdout);
}

/* ---- Training ---- */

/* The one that was asked for, or else a GPU if the daemon has one. */
static void choose_device(td_session *session, td_graph *graph, const char *device) {
    char gpu[16];
    int index;
    if (!device && td_find_gpu(session, &index) == TD_OK) {
        snprintf(gpu, sizeof gpu, "GPU:%d", index);
        device = gpu;
    }
    td_graph_set_device(graph, device);
    printf("train: on %s\n", device ? device : "the CPU");
}

static td_status train(td_session *session, td_graph *graph, dealer *source, int steps, int seed) {
    const dataset *data = source->data;
    printf("train: a %d-%d-%d-%d network, on %zu images\n", data->pixel_count, HIDDEN_SIZE,
           HIDDEN_SIZE, data->class_count, data->count);
    network model;
    TD_TRY(network_init(&model, graph, data->pixel_count, data->class_count, seed));

    double start = seconds_now(), recent_loss = 0;
    for (int step = 1; step <= steps; step++) {
        float loss;
        deal_step(source);
        TD_TRY(network_step(&model, source->images, source->labels, &loss));

        bool publishes = step % STEPS_PER_VERSION == 0 || step == steps;
        if (publishes) {
            TD_TRY(network_publish(&model, session, step, steps));
        }
        recent_loss = step == 1 ? loss : 0.9 * recent_loss + 0.1 * loss;
        show_progress(step, steps, recent_loss, publishes);
    }
    printf("train: done in %.1f s\n", seconds_now() - start);
    return TD_OK;
}

int main(int argc, char **argv) {
    const char *folder = FASHION_MNIST, *device = NULL;
    double steps = 700, seed = 1;
    const flag flags[] = {
        {"--data", "DIR", "MNIST-style IDX files (default: Fashion-MNIST)", .text = &folder},
        {"--device", "NAME", "such as CPU:0 (default: a GPU if there is one)", .text = &device},
        {"--steps", "N", "steps of 50 images (default: 700)", .number = &steps, 1, 1e9},
        {"--seed", "N", "for the weights and the order (default: 1)", .number = &seed, 1, 65535},
        {0},
    };
    parse_flags(argc, argv, "Trains a classifier, and publishes it as \"" MODEL_BUNDLE "\".",
                flags);

    dataset data;
    if (!dataset_load(folder, TRAINING_SPLIT, &data)) {
        return EXIT_FAILURE;
    }
    dealer source;
    dealer_init(&source, &data, (unsigned short)seed);

    td_session *session = NULL;
    td_graph *graph = NULL;
    bool succeeded =
        td_connect(NULL, &session) == TD_OK && td_graph_create(session, &graph) == TD_OK;
    if (succeeded) {
        choose_device(session, graph, device);
        succeeded = train(session, graph, &source, (int)steps, (int)seed) == TD_OK;
    }
    if (!succeeded) {
        warnx("%s", td_error_message());
    }

    /* The variables go with their graph. The bundle has a name, so it stays. */
    td_graph_destroy(graph);
    td_disconnect(session);
    dealer_deinit(&source);
    dataset_free(&data);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
