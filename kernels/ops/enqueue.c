/* Putting elements in a queue. One alone keeps its buffers. The rows of a batch are copied, so that
 * the last of them does not keep all the others' memory. */
#include "kernels/ops/queue.h"
#include "kernels/ops/queue_order.h"

#include <inttypes.h>
#include <string.h>

static td_shape element_shape(const td_kernel *kernel, const td_value *input) {
    td_shape shape = input->shape;
    if (td_queue_amount_of(kernel) == TD_QUEUE_MANY) {
        memmove(shape.dims, shape.dims + 1, --shape.rank * sizeof *shape.dims);
    }
    return shape;
}

static td_status count_rows(const td_kernel *kernel, int64_t *out_count) {
    const td_value *inputs = kernel->inputs + 1;
    for (int i = 0; i < kernel->input_count - 1; i++) {
        if (inputs[i].shape.rank == 0) {
            return td_invalid("Shape mismatch in tuple component %d. Expected a batch, got []", i);
        }
        if (inputs[i].shape.dims[0] != inputs[0].shape.dims[0]) {
            return td_invalid("Shape mismatch in tuple component %d. All input tensors must have "
                              "the same size in the 0th dimension: it has %" PRId64
                              ", and component 0 has %" PRId64,
                              i, inputs[i].shape.dims[0], inputs[0].shape.dims[0]);
        }
    }
    *out_count = inputs[0].shape.dims[0];
    return TD_OK;
}

static td_status check_shapes(const td_kernel *kernel, const td_queue *queue) {
    for (int i = 0; i < queue->resource.component_count; i++) {
        const td_shape *pattern = &queue->components[i].shape;
        td_shape shape = element_shape(kernel, &kernel->inputs[1 + i]);
        if (!td_shape_matches(&shape, pattern)) {
            return td_invalid("Shape mismatch in tuple component %d. Expected %s, got %s%s", i,
                              td_shape_text(pattern).text, td_shape_text(&shape).text,
                              td_queue_amount_of(kernel) == TD_QUEUE_MANY ? " in each row" : "");
        }
    }
    return TD_OK;
}

/* Of cutting `count` of the inputs' `total` rows. */
static double cutting_cost(const td_kernel *kernel, int64_t count, int64_t total) {
    double cost = 0;
    for (const td_value *input = kernel->inputs + 1; input < kernel->inputs + kernel->input_count;
         input++) {
        /* Any one row may have all of a batch's text. */
        double share = input->dtype == TD_STRING ? 1 : (double)count / (double)total;
        cost += (double)count * TD_QUEUE_TENSOR_NANOSECONDS;
        cost += total > 1 ? share * (double)input->buffer->size : 0;
    }
    return cost;
}

static td_status fill_element(const td_kernel *kernel, int64_t row, int64_t total,
                              td_value *values) {
    for (int i = 0; i < kernel->input_count - 1; i++) {
        const td_value *input = &kernel->inputs[1 + i];
        td_shape shape = element_shape(kernel, input);
        if (total == 1) {
            values[i] = td_value_share(input);
            values[i].shape = shape;
        } else {
            size_t offset = row * td_shape_count(&shape) * td_dtype_size(input->dtype);
            TD_TRY(td_value_init_from(&values[i], kernel->device->host_memory, input->dtype, &shape,
                                      (const char *)td_value_data(input) + offset));
        }
    }
    return TD_OK;
}

/* Elements that are made, and not yet the queue's. */
typedef struct cutting {
    td_buffer **elements;
    int64_t count;
} cutting;

static td_status cut(td_kernel *kernel, int64_t count, int64_t total, cutting *rows) {
    TD_TRY(td_state_afford(kernel, cutting_cost(kernel, count, total)));
    TD_TRY(
        td_kernel_host_temporary(kernel, count, sizeof *rows->elements, (void *)&rows->elements));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_element_create(kernel->device->host_memory, kernel->input_count - 1,
                                 &rows->elements[i]));
        rows->count++;
        TD_TRY(fill_element(kernel, kernel->waiter->progress + i, total,
                            td_element_values(rows->elements[i])));
    }
    return TD_OK;
}

static td_status append(const td_kernel *kernel, const td_queue *queue, td_ring *ring,
                        cutting *rows) {
    if (rows->count > td_ring_room(ring)) {
        TD_TRY(td_state_afford(kernel, (double)ring->count * sizeof(td_buffer *)));
        TD_TRY(td_ring_reserve(ring, kernel->device->host_memory, rows->count));
    }
    for (int64_t i = 0; i < rows->count; i++) {
        td_queue_push(queue, ring, rows->elements[i]);
    }
    kernel->waiter->progress += rows->count;
    rows->count = 0;
    return TD_OK;
}

/* Enqueues the next `count` rows, or none. */
static td_status enqueue_rows(td_kernel *kernel, td_queue *queue, int64_t count, int64_t total) {
    cutting rows = {0};
    td_queue_contents contents;
    td_status status = cut(kernel, count, total, &rows);
    if (status == TD_OK) {
        status = td_queue_check_out(queue, kernel->waiter, kernel->scope->may_block, &contents);
    }
    if (status == TD_OK) {
        status = append(kernel, queue, &contents.ring, &rows);
        td_queue_check_in(queue, kernel->waiter, &contents);
    }
    for (int64_t i = 0; i < rows.count; i++) {
        td_element_destroy(rows.elements[i]);
    }
    td_kernel_free_temporaries(kernel);
    return status;
}

td_status td_enqueue_run(td_kernel *kernel) {
    td_queue *queue;
    int64_t total = 1;
    TD_TRY(td_queue_for(kernel, kernel->inputs + 1, kernel->input_count - 1, &queue));
    TD_TRY(td_queue_amount_of(kernel) == TD_QUEUE_MANY ? count_rows(kernel, &total) : TD_OK);
    TD_TRY(check_shapes(kernel, queue));
    /* A fast consumer could keep this going for long, so the loop thread takes only one turn. */
    for (bool is_first_turn = true; kernel->waiter->progress < total; is_first_turn = false) {
        int64_t room, left = total - kernel->waiter->progress;
        TD_TRY(td_queue_await_room(queue, kernel->waiter, &room));
        if (!is_first_turn && !kernel->scope->may_block) {
            return TD_DEFERRED;
        }
        TD_TRY(enqueue_rows(kernel, queue, left < room ? left : room, total));
    }
    return TD_OK;
}
