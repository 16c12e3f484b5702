/* Follows a training from another process: maps each version of the weights, and scores it. */
#include "idx.h"
#include "network.h"
#include "options.h"
#include "score.h"

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* One version of the model. Its views stay as they are while the trainer moves on. */
typedef struct snapshot {
    uint64_t version;
    int64_t step, last_step;
    td_view parameters[PARAMETER_COUNT];
} snapshot;

static void snapshot_unmap(snapshot *model) {
    for (int i = 0; i < PARAMETER_COUNT; i++) {
        td_view_unmap(&model->parameters[i]);
    }
}

static td_tensor *member(const td_bundle *bundle, const char *key) {
    td_tensor *tensor = td_bundle_find(bundle, key);
    if (!tensor) {
        errx(EXIT_FAILURE, "bundle \"" MODEL_BUNDLE "\" is not the trainer's: it lacks %s", key);
    }
    return tensor;
}

/* Takes the bundle. Mapping copies nothing, and a view needs nothing else to stay valid. */
static td_status snapshot_map(snapshot *model, td_bundle *bundle) {
    snapshot_unmap(model);
    model->version = td_bundle_version(bundle);
    td_status status = td_tensor_read(member(bundle, "step"), TD_INT64, 1, &model->step);
    if (status == TD_OK) {
        status = td_tensor_read(member(bundle, "last_step"), TD_INT64, 1, &model->last_step);
    }
    for (int i = 0; i < PARAMETER_COUNT && status == TD_OK; i++) {
        status = td_tensor_map(member(bundle, parameter_names[i]), &model->parameters[i]);
    }
    td_bundle_destroy(bundle);
    return status;
}

/* A bundle that was finished before the watching began is an earlier training's. */
static td_status skip_finished_training(td_session *session, snapshot *model) {
    td_bundle *bundle;
    td_status status = td_get_bundle(session, MODEL_BUNDLE, &bundle);
    if (status != TD_OK) {
        return status == TD_NOT_FOUND ? TD_OK : status;
    }
    TD_TRY(snapshot_map(model, bundle));
    if (model->step != model->last_step) {
        model->version--; /* this one is under way, so it counts as new */
    }
    return TD_OK;
}

/* Waits, without polling, for a version after the model's. Any that came in between are skipped. */
static td_status await_version(td_session *session, snapshot *model, double patience) {
    td_bundle *bundle;
    TD_TRY(td_wait_bundle(session, MODEL_BUNDLE, model->version, patience, &bundle));
    return snapshot_map(model, bundle);
}

static bool follow(td_session *session, snapshot *model, const dataset *data, double patience,
                   double expected) {
    const char *clear_line = isatty(STDOUT_FILENO) ? "\033[K" : ""; /* of the trainer's bar */
    double accuracy;
    printf("%swatch: waiting for \"" MODEL_BUNDLE "\"\n", clear_line);
    do {
        td_status status = await_version(session, model, patience);
        if (status != TD_OK) {
            warnx("%s%s", td_error_message(),
                  status == TD_DEADLINE_EXCEEDED ? "; is the trainer running?" : "");
            return false;
        }
        if (!parameters_fit(model->parameters, data)) {
            return false;
        }
        accuracy = percent_correct(model->parameters, data);
        printf("%swatch: version %" PRIu64 ", step %" PRId64 ": %.2f%% of %zu test images right\n",
               clear_line, model->version, model->step, accuracy, data->count);
    } while (model->step != model->last_step);

    if (accuracy < expected) {
        warnx("the final accuracy is under the expected %g%%", expected);
    }
    return accuracy >= expected;
}

int main(int argc, char **argv) {
    const char *folder = FASHION_MNIST;
    double expected = 0, patience = 60, after = -1;
    const flag flags[] = {
        {"--data", "DIR", "MNIST-style IDX files (default: Fashion-MNIST)", .text = &folder},
        {"--expect", "PERCENT", "fail if the final accuracy is lower", .number = &expected, 0, 100},
        {"--patience", "SECONDS", "fail if no version comes for so long (default: 60)",
         .number = &patience, 0.001, 1e6},
        {"--after", "VERSION", "start after this version (default: skip a finished training)",
         .number = &after, 0, 1e15},
        {0},
    };
    parse_flags(argc, argv, "Scores \"" MODEL_BUNDLE "\" on the test images while it is trained.",
                flags);
    setlinebuf(stdout);

    dataset data;
    if (!dataset_load(folder, TEST_SPLIT, &data)) {
        return EXIT_FAILURE;
    }
    td_session *session = NULL;
    snapshot model = {.version = after < 0 ? 0 : (uint64_t)after};
    bool is_ready = td_connect(NULL, &session) == TD_OK &&
                    (after >= 0 || skip_finished_training(session, &model) == TD_OK);
    if (!is_ready) {
        warnx("%s", td_error_message());
    }
    bool succeeded = is_ready && follow(session, &model, &data, patience, expected);

    snapshot_unmap(&model);
    td_disconnect(session);
    dataset_free(&data);
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
