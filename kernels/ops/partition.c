/* Ops that deal the rows of a tensor out to several, or interleave several into one. */
#include "kernels/ops/families.h"
#include "kernels/ops/indexing.h"
#include "kernels/primitives/strided.h"

#include <math.h>
#include <stdlib.h>

/* ---- DynamicPartition ---- */

enum { DATA, PARTITIONS };

static td_status partition_shape(td_kernel *kernel) {
    if (kernel->output_count == 0) {
        return td_invalid("num_partitions must be at least 1");
    }
    for (int part = 0; part < kernel->output_count; part++) {
        kernel->outputs[part].shape.rank = TD_UNKNOWN_SIZE;
    }
    return td_expect_row_per_index(&kernel->inputs[DATA], &kernel->inputs[PARTITIONS],
                                   "partitions");
}

/* A counting sort: gives each of `lists`, which start zeroed, the positions that name it. */
static td_status deal(td_kernel *kernel, const td_row_list *partitions, td_row_list *lists) {
    int64_t *positions;
    TD_TRY(td_kernel_host_temporary(kernel, partitions->count, sizeof *positions, &positions));
    for (int64_t i = 0; i < partitions->count; i++) {
        lists[partitions->rows[i]].count++;
    }
    for (td_row_list *list = lists; list < lists + kernel->output_count; list++) {
        list->rows = positions;
        positions += list->count;
        list->count = 0;
    }
    for (int64_t i = 0; i < partitions->count; i++) {
        td_row_list *list = &lists[partitions->rows[i]];
        list->rows[list->count++] = i;
    }
    return TD_OK;
}

static td_status partition_run(td_kernel *kernel) {
    const td_value *data = &kernel->inputs[DATA];
    int axes = kernel->inputs[PARTITIONS].shape.rank;
    td_row_list partitions;
    TD_TRY(td_row_list_read(kernel, &kernel->inputs[PARTITIONS], "partitions", kernel->output_count,
                            TD_DROP_NONE, &partitions));
    td_row_list *lists = td_scratch_array(&kernel->scratch, kernel->output_count, sizeof *lists);
    if (!lists) {
        return td_out_of_memory();
    }
    TD_TRY(deal(kernel, &partitions, lists));
    for (int part = 0; part < kernel->output_count; part++) {
        td_shape shape;
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_shape_splice(&(td_shape){1, {lists[part].count}}, 1, &data->shape, axes, &shape));
        TD_TRY(td_kernel_allocate(kernel, part, &shape));
        td_gather gather = {
            &kernel->outputs[part], data,         lists[part],
            .batches = 1,           .repeats = 1, .width = td_row_width(data, axes)};
        TD_TRY(td_gather_run(&gather, kernel));
    }
    return TD_OK;
}

static double partition_cost(const td_kernel *kernel) {
    enum { NANOSECONDS_PER_OUTPUT = 100 };
    const td_value *partitions = &kernel->inputs[PARTITIONS];
    return td_rows_cost(td_value_count(partitions),
                        td_row_width(&kernel->inputs[DATA], partitions->shape.rank)) +
           (double)kernel->output_count * NANOSECONDS_PER_OUTPUT;
}

static td_edge emit_stitch(td_gradient *gradient, const td_edge *inputs, int parts) {
    return td_emit_with(gradient, "DynamicStitch", (td_edges){inputs, 2 * (size_t)parts},
                        TD_NO_ATTRS);
}

static void partition_gradient(td_gradient *gradient) {
    int parts = gradient->output_count;
    td_edge *inputs = td_gradient_allocate_edges(gradient, 2 * parts);
    if (!inputs) {
        return;
    }
    td_edge partitions = gradient->inputs[PARTITIONS];
    td_edge positions = td_emit_positions(gradient, td_emit(gradient, "Shape", partitions));
    td_edge origins = td_emit_with(gradient, "DynamicPartition", TD_EDGES(positions, partitions),
                                   TD_ATTRS({"num_partitions", TD_INT_ATTR(parts)}));
    for (int part = 0; part < parts; part++) {
        inputs[part] = td_edge_sibling(origins, part);
        inputs[parts + part] = td_emit_upstream(gradient, part);
    }
    gradient->results[DATA] = td_emit_reshape_like(gradient, emit_stitch(gradient, inputs, parts),
                                                   gradient->inputs[DATA]);
    free(inputs);
}

/* ---- DynamicStitch. Its inputs are all the indices, and then all the data. ---- */

/* The shape that the output would have, going by one part, if it had `count` rows. */
static td_status stitched_shape(const td_kernel *kernel, int part, int64_t count,
                                td_shape *out_shape) {
    const td_value *indices = &kernel->inputs[part], *data = indices + kernel->input_count / 2;
    TD_TRY(td_annotate(td_expect_row_per_index(data, indices, "indices"), "part %d", part));
    return td_shape_splice(&(td_shape){1, {count}}, 1, &data->shape, indices->shape.rank,
                           out_shape);
}

static td_status stitch_shape(td_kernel *kernel) {
    td_shape first, other;
    TD_TRY(stitched_shape(kernel, 0, 1, &first));
    for (int part = 1; part < kernel->input_count / 2; part++) {
        TD_TRY(stitched_shape(kernel, part, 1, &other));
        if (!td_shape_equal(&first, &other)) {
            first.dims[0] = other.dims[0] = TD_UNKNOWN_SIZE;
            return td_invalid("part %d calls for a result of shape %s, but part 0 for %s", part,
                              td_shape_text(&other).text, td_shape_text(&first).text);
        }
    }
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static int64_t stitched_rows(const td_kernel *kernel) {
    int32_t greatest = -1;
    for (int part = 0; part < kernel->input_count / 2; part++) {
        const int32_t *indices = td_value_data(&kernel->inputs[part]);
        for (int64_t i = 0, count = td_value_count(&kernel->inputs[part]); i < count; i++) {
            greatest = indices[i] > greatest ? indices[i] : greatest;
        }
    }
    return (int64_t)greatest + 1;
}

static td_status stitch_run(td_kernel *kernel) {
    int parts = kernel->input_count / 2;
    td_value *output = &kernel->outputs[0];
    td_shape shape;
    TD_TRY(stitched_shape(kernel, 0, stitched_rows(kernel), &shape));
    TD_TRY(td_kernel_allocate(kernel, 0, &shape));
    TD_TRY(td_fill_value(kernel, output, td_zero_element));
    for (int part = 0; part < parts; part++) {
        td_scatter scatter = {TD_FORMULA_replace, td_array_stored(output),
                              td_array_stored(&kernel->inputs[parts + part]),
                              td_row_width(output, 1)};
        TD_TRY(td_annotate(td_row_list_read(kernel, &kernel->inputs[part], "indices", shape.dims[0],
                                            TD_DROP_NONE, &scatter.targets),
                           "part %d", part));
        TD_TRY(td_scatter_run(&scatter, kernel));
    }
    return TD_OK;
}

/* One index can ask for a huge output, so this looks at them, unless that alone would be slow. */
static double stitch_cost(const td_kernel *kernel) {
    enum { FEW_INDICES = 4096 };
    int parts = kernel->input_count / 2;
    int64_t count = 0, width = td_row_width(&kernel->inputs[parts], kernel->inputs[0].shape.rank);
    for (int part = 0; part < parts; part++) {
        count += td_value_count(&kernel->inputs[part]);
    }
    return count > FEW_INDICES ? INFINITY : td_rows_cost(count + stitched_rows(kernel), width);
}

/* Of the rows that go to one place, only the last counts. Stitching a tag for each finds it. */
static void stitch_gradient(td_gradient *gradient) {
    int parts = gradient->input_count / 2;
    td_edge *inputs = td_gradient_allocate_edges(gradient, 2 * parts);
    if (!inputs) {
        return;
    }
    td_edge *tags = inputs + parts,
            used = td_emit_cast(gradient, td_emit_int(gradient, 0), TD_INT64);
    for (int part = 0; part < parts; part++) {
        inputs[part] = gradient->inputs[part];
        td_edge dims = td_emit_dims(gradient, inputs[part]);
        tags[part] = td_emit(gradient, "AddV2", td_emit_positions(gradient, dims), used);
        used = td_emit(gradient, "AddV2", used, td_emit_count(gradient, dims));
    }
    td_edge last_tags = emit_stitch(gradient, inputs, parts), dropped = td_emit_int(gradient, -1);
    for (int part = 0; part < parts; part++) {
        td_edge counts = td_emit(gradient, "Equal", tags[part],
                                 td_emit(gradient, "Gather", last_tags, inputs[part]));
        gradient->results[parts + part] =
            td_emit_rows(gradient, gradient->upstream[0],
                         td_emit(gradient, "SelectV2", counts, inputs[part], dropped));
    }
    free(inputs);
}

#define STITCH                                                                                     \
    "indices: host N * int32, data: N * T", "merged: T", "N: int, T: any",                         \
        .shape = stitch_shape, .run = TD_ANY_DEVICE(stitch_run), .cost = stitch_cost,              \
        .gradient = stitch_gradient

static const td_op ops[] = {
    {"DynamicPartition", "Output i has, in order, the rows whose partition is i.",
     "data: T, partitions: host int32", "outputs: num_partitions * T",
     "num_partitions: int, T: any", .shape = partition_shape, .run = TD_ANY_DEVICE(partition_run),
     .cost = partition_cost, .gradient = partition_gradient},
    {"DynamicStitch",
     "merged[indices[m][i]] = data[m][i]; the last write counts, and other rows are zero.", STITCH},
    {"ParallelDynamicStitch", "The same as DynamicStitch.", STITCH},
};

TD_OP_FAMILY(partition, "Partitioning and stitching", ops);
