/* The UUIDs by which the protocol names GPUs, whose ordinals differ between processes. */
#pragma once

#include <stdint.h>
#include <stdio.h>

enum { TD_UUID_SIZE = 16 };

typedef struct td_uuid_text {
    char text[48];
} td_uuid_text;

/* As nvidia-smi prints it, and CUDA_VISIBLE_DEVICES takes it. */
static inline td_uuid_text td_gpu_uuid_text(const uint8_t *uuid) {
    td_uuid_text result = {"GPU"};
    size_t length = 3;
    for (int i = 0; i < TD_UUID_SIZE; i++) {
        const char *dash = i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "";
        length +=
            snprintf(result.text + length, sizeof result.text - length, "%s%02x", dash, uuid[i]);
    }
    return result;
}
