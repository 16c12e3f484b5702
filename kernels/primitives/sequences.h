/* Reversing the start of each sequence in a batch. */
#pragma once

#include "kernels/primitives/dispatch.h"

typedef struct td_sequences {
    const td_value *input; /* not empty */
    td_value *output;
    int along, batch; /* different axes */
    /* On the host: for each position of `batch`, how many along `along` are reversed. Checked. */
    const td_value *lengths;
} td_sequences;

typedef td_status td_sequence_reverser(td_kernel *kernel, const td_sequences *sequences);
TD_CHECKED td_sequence_reverser td_cpu_reverse_sequences, td_cuda_reverse_sequences;

TD_CHECKED static inline td_status td_reverse_sequences(td_kernel *kernel,
                                                        const td_sequences *sequences) {
    return TD_DISPATCH(kernel, reverse_sequences, kernel, sequences);
}

/* Roughly the nanoseconds that the CPU takes to plan the two copies of one sequence. */
enum { TD_SEQUENCE_NANOSECONDS = 100 };
