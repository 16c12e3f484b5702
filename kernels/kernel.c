#include "kernels/kernel.h"

#include "handles/allowance.h"
#include "handles/scope.h"

#include <math.h>
#include <string.h>

struct td_temporary {
    struct td_temporary *next;
    td_buffer *buffer;
};

void td_kernel_forward(td_kernel *kernel, int output, const td_value *value,
                       const td_shape *shape) {
    td_value shared = td_value_share(value);
    if (shared.dtype != TD_RESOURCE) {
        shared.dtype = kernel->outputs[output].dtype;
    }
    if (shape) {
        shared.shape = *shape;
    }
    kernel->outputs[output] = shared;
}

td_status td_kernel_move(const td_kernel *kernel, td_value *value, td_memory *memory) {
    return kernel->scope ? td_copies_move(&kernel->scope->copies, value, memory, kernel->cancel)
                         : td_value_move(value, memory, kernel->cancel);
}

td_status td_kernel_charge(const td_kernel *kernel, td_buffer *buffer) {
    return kernel->scope ? td_allowance_charge(kernel->scope->rules.allowance, buffer) : TD_OK;
}

td_status td_kernel_allocate(td_kernel *kernel, int output, const td_shape *shape) {
    td_value *value = &kernel->outputs[output];
    TD_TRY(td_value_init(value, &kernel->device->memory, value->dtype, shape));
    return td_kernel_charge(kernel, value->buffer);
}

static td_status add_temporary(td_kernel *kernel, td_memory *memory, int64_t count, size_t size,
                               void *out_data) {
    size_t bytes;
    struct td_temporary *temporary = td_scratch_allocate(&kernel->scratch, sizeof *temporary);
    if (!temporary || __builtin_mul_overflow(count, size, &bytes)) {
        return td_out_of_memory();
    }
    TD_TRY(td_buffer_allocate(memory, bytes, &temporary->buffer));
    temporary->next = kernel->temporaries;
    kernel->temporaries = temporary;
    memcpy(out_data, &temporary->buffer->data, sizeof(void *));
    return td_kernel_charge(kernel, temporary->buffer);
}

td_status td_kernel_temporary(td_kernel *kernel, int64_t count, size_t size, void *out_data) {
    return add_temporary(kernel, &kernel->device->memory, count, size, out_data);
}

td_status td_kernel_host_temporary(td_kernel *kernel, int64_t count, size_t size, void *out_data) {
    return add_temporary(kernel, kernel->device->host_memory, count, size, out_data);
}

void td_kernel_free_temporaries(td_kernel *kernel) {
    for (; kernel->temporaries; kernel->temporaries = kernel->temporaries->next) {
        td_buffer_release(kernel->temporaries->buffer);
    }
    td_scratch_deinit(&kernel->scratch);
}

td_status td_kernel_expect_rank(const td_kernel *kernel, int input, const char *what, int rank) {
    const td_shape *shape = &kernel->inputs[input].shape;
    if (shape->rank == rank) {
        return TD_OK;
    }
    if (rank > 2) {
        return td_invalid("%s must have rank %d, not shape %s", what, rank,
                          td_shape_text(shape).text);
    }
    static const char *const words[] = {"scalar", "vector", "matrix"};
    return td_invalid("%s must be a %s, not of shape %s", what, words[rank],
                      td_shape_text(shape).text);
}

td_status td_kernel_read_scalar(const td_kernel *kernel, int input, const char *what,
                                int64_t *out_number) {
    TD_TRY(td_kernel_expect_rank(kernel, input, what, 0));
    *out_number = td_value_index(&kernel->inputs[input], 0);
    return TD_OK;
}

td_status td_kernel_read_vector(const td_kernel *kernel, int input, const char *what,
                                td_shape *out_numbers) {
    TD_TRY(td_kernel_expect_rank(kernel, input, what, 1));
    const td_value *vector = &kernel->inputs[input];
    if (vector->shape.dims[0] > TD_MAX_RANK) {
        return td_invalid("%s has shape %s, but the limit on rank is %d", what,
                          td_shape_text(&vector->shape).text, TD_MAX_RANK);
    }
    out_numbers->rank = (int)vector->shape.dims[0];
    for (int i = 0; i < out_numbers->rank; i++) {
        out_numbers->dims[i] = td_value_index(vector, i);
    }
    return TD_OK;
}

td_status td_kernel_read_shape(const td_kernel *kernel, int input, const char *what,
                               td_shape *out_shape) {
    TD_TRY(td_kernel_read_vector(kernel, input, what, out_shape));
    return td_annotate(td_shape_check(out_shape), "%s", what);
}

td_status td_shape_like_input(td_kernel *kernel) {
    for (int i = 0; i < kernel->output_count; i++) {
        kernel->outputs[i].shape = kernel->inputs[0].shape;
    }
    return TD_OK;
}

td_status td_shape_identity(td_kernel *kernel) {
    td_kernel_forward(kernel, 0, &kernel->inputs[0], NULL);
    return TD_OK;
}

double td_cost_constant(const td_kernel *kernel) {
    (void)kernel;
    return 0;
}

double td_cost_blocking(const td_kernel *kernel) {
    (void)kernel;
    return INFINITY;
}
