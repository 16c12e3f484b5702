/* The demo's own step, from the inputs that step.py writes. */
#include "docs/examples/mnist/network.h"
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <fcntl.h>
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

typedef struct training {
    network model;
    floats images, labels;
    int64_t next; /* image */
} training;

static td_status take_step(void *context, attempt *out_attempt) {
    training *run = context;
    float loss;
    int64_t start = td_now();
    TD_TRY(network_step(&run->model, run->images.values + run->next * PIXEL_COUNT,
                        run->labels.values + run->next * CLASS_COUNT, &loss));
    *out_attempt = (attempt){td_now() - start, loss};
    run->next = (run->next + IMAGES_PER_STEP) % (run->labels.count / CLASS_COUNT);
    return TD_OK;
}

static td_status compete(td_graph *graph, const char *device) {
    training run = {.images = map_floats("images"), .labels = map_floats("labels")};
    td_graph_set_device(graph, device);
    TD_TRY(network_init(&run.model, graph, PIXEL_COUNT, CLASS_COUNT, 1));
    TD_TRY(load_weights(&run.model));
    return contest_serve(take_step, &run);
}

int main(int argc, char **argv) {
    if (argc != 3 || chdir(argv[1]) != 0) {
        errx(EXIT_FAILURE, "give the folder of the inputs, and a device");
    }
    td_session *session = NULL;
    td_graph *graph = NULL;
    td_status status = td_connect(NULL, &session);
    if (status == TD_OK && (status = td_graph_create(session, &graph)) == TD_OK) {
        status = compete(graph, argv[2]);
    }
    int code = contest_exit_status(status);
    td_graph_destroy(graph);
    td_disconnect(session);
    return code;
}
