#include "kernels/primitives/sequences.h"

#include "kernels/primitives/strided.h"

enum { GRAIN_NANOSECONDS = 50000 }; /* an element counts for one */

typedef struct sequence_job {
    const td_kernel *kernel;
    const td_sequences *sequences;
} sequence_job;

static td_status reverse_one(const td_kernel *kernel, const td_sequences *sequences,
                             int64_t index) {
    const td_value *input = sequences->input;
    int along = sequences->along, batch = sequences->batch;
    int64_t length = td_value_index(sequences->lengths, index);
    size_t element_size = td_dtype_size(input->dtype);
    td_layout to, from;
    td_layout_init(&to, sequences->output);
    td_layout_init(&from, input);
    td_shape box = input->shape;
    box.dims[batch] = 1;

    box.dims[along] -= length;
    to.offset = from.offset = index * to.strides[batch] + length * to.strides[along];
    TD_TRY(td_cpu_strided_copy(kernel, element_size, box.rank, box.dims, &to, &from));

    box.dims[along] = length;
    to.offset = from.offset = index * to.strides[batch];
    td_layout_flip(&from, along, length);
    return td_cpu_strided_copy(kernel, element_size, box.rank, box.dims, &to, &from);
}

static void reverse_range(void *context, int64_t begin, int64_t end) {
    const sequence_job *job = context;
    for (int64_t index = begin; index < end; index++) {
        if (reverse_one(job->kernel, job->sequences, index) != TD_OK) {
            return;
        }
    }
}

td_status td_cpu_reverse_sequences(td_kernel *kernel, const td_sequences *sequences) {
    int64_t count = td_value_count(sequences->lengths);
    int64_t each = TD_SEQUENCE_NANOSECONDS + td_value_count(sequences->input) / count;
    TD_TRY(td_kernel_for(kernel, count, 1 + GRAIN_NANOSECONDS / each, reverse_range,
                         &(sequence_job){kernel, sequences}));
    /* A copy fails only by being cancelled, and that lasts. */
    return td_cancel_check(kernel->cancel);
}
