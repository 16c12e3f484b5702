/* A tensor as the bytes of a .npy file, which a file or an archive draws piece by piece. */
#pragma once

#include "client/cli/files/writer.h"

typedef struct npy_encoder {
    td_tensor *tensor;
    char *header;
    size_t header_size, item_size;
    uint64_t size, position; /* in the file */
    td_view view;
} npy_encoder;

/* Fails if .npy cannot hold the tensor. End the encoder either way. */
td_status npy_encoder_init(npy_encoder *out_encoder, td_tensor *tensor);
void npy_encoder_deinit(npy_encoder *encoder);

/* Maps the tensor, and starts at the first byte. */
td_status npy_encoder_open(npy_encoder *encoder);
/* Up to `most` bytes, which last until it is closed; none at the end. */
td_string npy_encoder_next(npy_encoder *encoder, size_t most);
void npy_encoder_close(npy_encoder *encoder);
