/* Reads labelled images in the IDX format of MNIST and its relatives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FASHION_MNIST "/usr/share/datasets/fashion-mnist"

typedef enum split { TRAINING_SPLIT, TEST_SPLIT } split;

typedef struct dataset {
    size_t count;    /* of images; at least 1 */
    int pixel_count; /* of each image */
    int class_count; /* one more than the highest label */
    uint8_t *pixels; /* [count, pixel_count] */
    uint8_t *labels; /* [count] */
} dataset;

/* Finds the split's two files in a folder, gzipped or not, under names such as
 * train-images-idx3-ubyte.gz and t10k-labels.idx1-ubyte. A failure is explained on stderr. */
bool dataset_load(const char *folder, split which, dataset *out_data);
void dataset_free(dataset *data);

/* Writes one image's pixels, scaled to [0, 1]. */
void dataset_image(const dataset *data, size_t index, float *out_pixels);
