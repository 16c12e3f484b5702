/* Reads the manifest or one blob, and trusts none of it: what breaks the format is DataLoss.
 * One thread at a time. */
#pragma once

#include "handles/snapshot/folder.h"
#include "handles/snapshot/originals.h"
#include "handles/snapshot/snapshot.h"
#include "proto/base/error.h"

#define td_damaged(...) td_fail(TD_DATA_LOSS, __VA_ARGS__)

/* What the decoders of one snapshot share. */
typedef struct td_reading {
    td_folder *folder;
    const td_snapshot_site *site;
    size_t memory_limit;    /* of the host. It may be lifted, until a GPU's tensor has to move. */
    td_file_list files;     /* that the object in hand refers to */
    uint64_t moved_tensors; /* that could not go back to their devices */
    td_originals originals;
} td_reading;

typedef struct td_decoder {
    td_reading *reading;
    const uint8_t *next, *end;
    void *owned; /* the bytes, if they are a file's */
} td_decoder;

void td_decoder_deinit(td_decoder *decoder);
/* Fails if any bytes are left. */
TD_CHECKED td_status td_decoder_check_end(const td_decoder *decoder);

TD_CHECKED td_status td_decode_byte(td_decoder *decoder, uint8_t most, uint8_t *out_byte);
TD_CHECKED td_status td_decode_flag(td_decoder *decoder, bool *out_flag);
TD_CHECKED td_status td_decode_number(td_decoder *decoder, int64_t least, int64_t most,
                                      int64_t *out_number);
/* Of items that each take at least a byte of what is left. */
TD_CHECKED td_status td_decode_count(td_decoder *decoder, int64_t *out_count);
/* Refuses a text that holds a null, or does not fit in `size` bytes with its terminator. */
TD_CHECKED td_status td_decode_text(td_decoder *decoder, char *out_text, size_t size);
TD_CHECKED td_status td_decode_component(td_decoder *decoder, td_component *out_component);
/* At least one. The caller frees the array, after a failure too. */
TD_CHECKED td_status td_decode_components(td_decoder *decoder, td_component **out_components,
                                          int *out_count);

/* The caller deinitialises `out_inner`, after a failure too. */
TD_CHECKED td_status td_decode_blob(td_decoder *decoder, td_decoder *out_inner);

typedef enum td_tensor_needs {
    TD_NEEDS_HOST = 1 << 0,
    TD_NEEDS_OWN_BUFFER = 1 << 1, /* otherwise tensors with equal bytes share one */
    TD_NEEDS_STAGING = 1 << 2,    /* it is about to be copied from and dropped */
} td_tensor_needs;

/* It must match `pattern`, unless that is NULL. A failure leaves the value empty. */
TD_CHECKED td_status td_decode_tensor(td_decoder *decoder, const td_component *pattern,
                                      unsigned needs, td_value *out_value);

/* The stored size of the elements of all the tensors that fill the rest of `decoder`. */
TD_CHECKED td_status td_measure_tensors(td_decoder decoder, uint64_t *out_size);

/* Whether a shape has a known rank and sizes, and room for one more axis. */
bool td_shape_is_a_row(const td_shape *shape);
