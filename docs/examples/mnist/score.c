#include "score.h"

#include <cblas.h>
#include <err.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Images at a time: enough that BLAS spends its time multiplying, not packing the weights. */
enum { CHUNK = 500 };

bool parameters_fit(const td_view parameters[PARAMETER_COUNT], const dataset *data) {
    int64_t inputs = data->pixel_count;
    for (int i = 0; i < PARAMETER_COUNT; i += 2) {
        const td_view *w = &parameters[i], *b = &parameters[i + 1];
        if (w->dtype != TD_FLOAT32 || w->rank != 2 || w->count == 0 || b->dtype != TD_FLOAT32 ||
            (int64_t)b->count != w->shape[1] || b->count > HIDDEN_SIZE) {
            warnx("%s and %s are not a layer", parameter_names[i], parameter_names[i + 1]);
            return false;
        }
        if (w->shape[0] != inputs) {
            warnx("%s takes %lld inputs, but the test images give it %lld", parameter_names[i],
                  (long long)w->shape[0], (long long)inputs);
            return false;
        }
        inputs = w->shape[1];
    }
    return true;
}

/* y = x w + b. BLAS reads `w` straight from the daemon's pages. */
static void dense(const float *x, int rows, const td_view *w, const td_view *b, float *y) {
    int inputs = (int)w->shape[0], outputs = (int)w->shape[1];
    for (int row = 0; row < rows; row++) {
        memcpy(y + row * outputs, b->data, outputs * sizeof *y);
    }
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, rows, outputs, inputs, 1, x, inputs,
                w->data, outputs, 1, y, outputs);
}

static void elu(const float *x, size_t count, float *y) {
    for (size_t i = 0; i < count; i++) {
        y[i] = x[i] > 0 ? x[i] : expf(x[i]) - 1;
    }
}

static size_t best_class(const float *scores, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++) {
        best = scores[i] > scores[best] ? i : best;
    }
    return best;
}

/* Starts from the images in `x`, which it overwrites, and leaves the classes' scores in `y`. */
static void forward(const td_view *parameters, int rows, float *x, float *y) {
    for (int i = 0; i < PARAMETER_COUNT; i += 2) {
        if (i > 0) {
            elu(y, rows * parameters[i - 1].count, x);
        }
        dense(x, rows, &parameters[i], &parameters[i + 1], y);
    }
}

double percent_correct(const td_view parameters[PARAMETER_COUNT], const dataset *data) {
    size_t class_count = parameters[PARAMETER_COUNT - 1].count, correct = 0;
    size_t widest = data->pixel_count > HIDDEN_SIZE ? data->pixel_count : HIDDEN_SIZE;
    float *x = calloc(CHUNK * widest, sizeof *x), *y = calloc(CHUNK * widest, sizeof *y);
    if (!x || !y) {
        errx(EXIT_FAILURE, "out of memory");
    }
    openblas_set_num_threads(1); /* leave the other cores to the training */

    for (size_t first = 0; first < data->count; first += CHUNK) {
        int rows = data->count - first < CHUNK ? (int)(data->count - first) : CHUNK;
        for (int row = 0; row < rows; row++) {
            dataset_image(data, first + row, x + row * data->pixel_count);
        }
        forward(parameters, rows, x, y);
        for (int row = 0; row < rows; row++) {
            correct += best_class(y + row * class_count, class_count) == data->labels[first + row];
        }
    }
    free(x);
    free(y);
    return 100.0 * (double)correct / (double)data->count;
}
