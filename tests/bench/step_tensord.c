/* The demo's own step, from the inputs that step.py writes. contest.py describes the exchange. */
#include "docs/examples/mnist/network.h"
#include "proto/base/clock.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PIXEL_COUNT = 784, CLASS_COUNT = 10 };

typedef struct floats {
    const float *values;
    int64_t count;
} floats;

/* The mapping lasts until the process exits. */
static floats map_floats(const char *name) {
    struct stat facts;
    int file = open(name, O_RDONLY);
    if (file < 0 || fstat(file, &facts) != 0) {
        err(EXIT_FAILURE, "%s", name);
    }
    void *values = mmap(NULL, facts.st_size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    if (values == MAP_FAILED) {
        err(EXIT_FAILURE, "%s", name);
    }
    close(file);
    return (floats){values, facts.st_size / (int64_t)sizeof(float)};
}

static td_status load_weights(const network *model) {
    for (int i = 0; i < PARAMETER_COUNT; i += 2) {
        floats w = map_floats(parameter_names[i]), b = map_floats(parameter_names[i + 1]);
        const int64_t shape[] = {w.count / b.count, b.count};
        td_output *weights =
            td_constant(model->graph, td_input_array(TD_FLOAT32, 2, shape, w.values));
        td_output *biases =
            td_constant(model->graph, td_input_array(TD_FLOAT32, 1, &b.count, b.values));
        td_output *set_weights = td_assign(model->parameters[i], weights);
        td_output *set_biases = td_assign(model->parameters[i + 1], biases);
        TD_TRY(td_run(model->graph, TD_STEP(TD_TARGETS(set_weights, set_biases)), NULL));
    }
    return TD_OK;
}

static td_status serve(const network *model) {
    floats images = map_floats("images"), labels = map_floats("labels");
    int64_t image_count = labels.count / CLASS_COUNT, next = 0;
    puts(td_version());
    for (char line[32]; fflush(stdout) == 0 && fgets(line, sizeof line, stdin);) {
        long count = strtol(line, NULL, 10);
        double total = 0;
        printf("{\"seconds\": [");
        for (long i = 0; i < count; i++, next = (next + IMAGES_PER_STEP) % image_count) {
            float loss;
            int64_t start = td_now();
            TD_TRY(network_step(model, images.values + next * PIXEL_COUNT,
                                labels.values + next * CLASS_COUNT, &loss));
            printf("%s%.9f", i ? ", " : "", (double)(td_now() - start) / TD_SECOND);
            total += loss;
        }
        printf("], \"result\": %.9g}\n", total / (double)count);
    }
    return TD_OK;
}

int main(int argc, char **argv) {
    if (argc != 2 || chdir(argv[1]) != 0) {
        errx(EXIT_FAILURE, "give the folder of the inputs");
    }
    td_session *session = NULL;
    td_graph *graph = NULL;
    network model;
    bool succeeded = td_connect(NULL, &session) == TD_OK &&
                     td_graph_create(session, &graph) == TD_OK &&
                     network_init(&model, graph, PIXEL_COUNT, CLASS_COUNT, 1) == TD_OK &&
                     load_weights(&model) == TD_OK && serve(&model) == TD_OK;
    if (!succeeded) {
        warnx("%s", td_error_message());
    }
    td_graph_destroy(graph);
    td_disconnect(session);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
