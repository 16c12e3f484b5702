/* The steps of reading a safetensors file, which an index takes for each of its shards. The file is
 * a 64-bit length, that much JSON, and then the tensors' bytes with no gaps. */
#pragma once

#include "client/cli/files/reader.h"

#include <jansson.h>

typedef struct safetensors_entry {
    const char *key;
    array_layout layout;
    uint64_t begin, end; /* within the data */
    size_t place;        /* in the header */
} safetensors_entry;

typedef struct safetensors_header {
    json_t *document; /* which owns the keys and the metadata */
    json_t *metadata; /* an object of strings, or NULL */
    size_t count;
    safetensors_entry *entries; /* in the order of their bytes */
    uint64_t data_size;
} safetensors_header;

/* End the header whether or not this succeeds. */
td_status safetensors_header_read(source *from, safetensors_header *out_header);
void safetensors_header_deinit(safetensors_header *header);

td_status safetensors_read_data(source *from, const safetensors_header *header, tensor_sink *sink);
/* Gives the sink the metadata, if there is any and the sink keeps it. */
td_status safetensors_offer_metadata(json_t *metadata, tensor_sink *sink);
