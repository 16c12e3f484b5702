/* Taking elements from a queue. They leave it only once the outputs are whole. */
#include "kernels/cpu/corner.h"
#include "kernels/ops/queue.h"
#include "kernels/ops/queue_order.h"

#include <inttypes.h>
#include <string.h>

/* The elements that one op has chosen. */
typedef struct batch {
    td_queue *queue;
    td_queue_contents contents;
    int64_t count;
} batch;

static const td_value *row_of(const batch *rows, int64_t row, int component) {
    return &td_queue_chosen(rows->queue, &rows->contents, row)[component];
}

td_status td_dequeue_shape(td_kernel *kernel) {
    for (int i = 0; i < kernel->output_count; i++) {
        kernel->outputs[i].shape.rank = TD_UNKNOWN_SIZE;
    }
    return TD_OK;
}

/* The smallest that holds every row. Also says whether any row is smaller. */
static td_status batch_shape(const batch *rows, int component, td_shape *out_shape,
                             bool *out_is_padded) {
    const td_shape *pattern = &rows->queue->components[component].shape;
    *out_shape = (td_shape){1, {rows->count}};
    *out_is_padded = false;
    for (int axis = 0; axis < pattern->rank; axis++) {
        bool varies = pattern->dims[axis] == TD_UNKNOWN_SIZE;
        int64_t largest = varies ? 0 : pattern->dims[axis];
        for (int64_t row = 0; varies && row < rows->count; row++) {
            int64_t size = row_of(rows, row, component)->shape.dims[axis];
            *out_is_padded |= row > 0 && size != largest;
            largest = size > largest ? size : largest;
        }
        TD_TRY(td_shape_append(out_shape, largest));
    }
    return td_shape_check(out_shape);
}

static td_status copy_rows(td_kernel *kernel, const batch *rows, int component, bool is_padded) {
    td_value *output = &kernel->outputs[component];
    size_t row_size =
        td_shape_span(&output->shape, 1, output->shape.rank) * td_dtype_size(output->dtype);
    for (int64_t i = 0; row_size > 0 && i < rows->count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        const td_value *value = row_of(rows, i, component);
        char *row = (char *)td_value_data(output) + i * row_size;
        if (!is_padded || td_value_size(value) == row_size) {
            memcpy(row, td_value_data(value), row_size);
            continue;
        }
        memset(row, 0, row_size);
        td_copy_to_corner(row, &output->shape, value);
    }
    /* Now, while the elements that they point into are alive. */
    return output->dtype == TD_STRING ? td_value_gather_strings(output) : TD_OK;
}

/* Here and below, `cost` adds up over the components. */
static td_status forward(td_kernel *kernel, const batch *rows, int component, const td_shape *shape,
                         double *cost) {
    const td_value *value = row_of(rows, 0, component);
    /* The kernel's caller looks at each string that comes out. */
    *cost += value->dtype == TD_STRING ? (double)td_value_count(value) : 0;
    td_kernel_forward(kernel, component, value, shape);
    return td_state_afford(kernel, *cost);
}

static td_status stack(td_kernel *kernel, const batch *rows, int component, double *cost) {
    td_shape shape;
    bool is_padded;
    TD_TRY(batch_shape(rows, component, &shape, &is_padded));
    if (rows->count == 1) {
        return forward(kernel, rows, component, &shape, cost);
    }
    td_dtype dtype = kernel->outputs[component].dtype;
    *cost += (double)td_shape_count(&shape) * (double)td_dtype_size(dtype);
    for (int64_t i = 0; dtype == TD_STRING && i < rows->count; i++) {
        *cost += (double)row_of(rows, i, component)->buffer->size;
    }
    TD_TRY(td_state_afford(kernel, *cost));
    TD_TRY(td_kernel_allocate(kernel, component, &shape));
    return copy_rows(kernel, rows, component, is_padded);
}

static td_status fill_outputs(td_kernel *kernel, const batch *rows) {
    double cost = 0;
    for (int i = 0; i < kernel->output_count; i++) {
        if (td_queue_amount_of(kernel) == TD_QUEUE_ONE) {
            TD_TRY(forward(kernel, rows, i, NULL, &cost));
        } else {
            TD_TRY(stack(kernel, rows, i, &cost));
        }
    }
    return td_cancel_check(kernel->cancel);
}

static td_status take(td_kernel *kernel, batch *rows) {
    td_queue *queue = rows->queue;
    TD_TRY(td_state_afford(kernel, (double)rows->count * kernel->output_count *
                                       TD_QUEUE_TENSOR_NANOSECONDS));
    TD_TRY(td_queue_check_out(queue, kernel->waiter, kernel->scope->may_block, &rows->contents));
    td_queue_choose(queue, &rows->contents, rows->count);
    td_status status = fill_outputs(kernel, rows);
    (status == TD_OK ? td_queue_drop_chosen : td_queue_put_back)(queue, &rows->contents,
                                                                 rows->count);
    td_queue_check_in(queue, kernel->waiter, &rows->contents);
    return status;
}

static td_status read_batch_size(const td_kernel *kernel, const td_queue *queue,
                                 int64_t *out_size) {
    TD_TRY(td_kernel_read_scalar(kernel, 1, "n", out_size));
    if (*out_size < 0) {
        return td_invalid("%s requested %" PRId64 " < 0 elements",
                          td_queue_amount_of(kernel) == TD_QUEUE_MANY ? "DequeueManyOp"
                                                                      : "DequeueUpToOp",
                          *out_size);
    }
    if (!queue->rules.has_shapes) {
        return td_invalid("%s's DequeueMany and DequeueUpTo require the components to have "
                          "specified shapes.",
                          queue->rules.title);
    }
    return TD_OK;
}

td_status td_dequeue_run(td_kernel *kernel) {
    td_queue_amount amount = td_queue_amount_of(kernel);
    batch rows = {0};
    int64_t wanted = 1;
    TD_TRY(td_queue_for(kernel, kernel->outputs, kernel->output_count, &rows.queue));
    TD_TRY(amount == TD_QUEUE_ONE ? TD_OK : read_batch_size(kernel, rows.queue, &wanted));
    if (wanted == 0) {
        return fill_outputs(kernel, &rows);
    }
    TD_TRY(td_queue_await_elements(rows.queue, kernel->waiter, wanted, amount == TD_QUEUE_UP_TO,
                                   &rows.count));
    return take(kernel, &rows);
}
