/* Ops that cut a tensor's spatial axes into blocks, and move the positions within a block to the
 * batch or the depth. Each has an inverse, which is also its gradient. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>
#include <string.h>

typedef struct variant {
    bool is_to_space;
    const char *inverse;
} variant;

enum { BLOCK_SIZE, DATA_FORMAT };

static bool is_to_space(const td_kernel *kernel) {
    return ((const variant *)kernel->op->data)->is_to_space;
}

/* Of input 0 and output 0, the one whose spatial axes are whole. */
static const td_value *spatial_side(const td_kernel *kernel) {
    return is_to_space(kernel) ? &kernel->outputs[0] : &kernel->inputs[0];
}

static const td_value *folded_side(const td_kernel *kernel) {
    return is_to_space(kernel) ? &kernel->inputs[0] : &kernel->outputs[0];
}

/* Elements that are in both sides. Each spatial axis is two: which block, and where in it. */
typedef struct shared_box {
    int rank;
    int64_t dims[TD_STRIDED_MAX_RANK];
    td_layout spatial, folded;
} shared_box;

static void add_box_axis(shared_box *box, int64_t size, int64_t spatial, int64_t folded) {
    box->dims[box->rank] = size;
    box->spatial.strides[box->rank] = spatial;
    box->folded.strides[box->rank++] = folded;
}

static td_status copy_box(const td_kernel *kernel, const shared_box *box) {
    bool to_space = is_to_space(kernel);
    return td_strided_copy(kernel, td_dtype_size(kernel->inputs[0].dtype), box->rank, box->dims,
                           to_space ? &box->spatial : &box->folded,
                           to_space ? &box->folded : &box->spatial);
}

static td_status multiply_axis(td_shape *shape, int axis, int64_t factor) {
    if (__builtin_mul_overflow(shape->dims[axis], factor, &shape->dims[axis])) {
        return td_invalid("the blocks give axis %d too many elements", axis);
    }
    return TD_OK;
}

static td_status divide_axis(td_shape *shape, int axis, int64_t divisor) {
    if (shape->dims[axis] % divisor != 0) {
        return td_invalid("axis %d comes to %" PRId64 ", which blocks of %" PRId64 " do not divide",
                          axis, shape->dims[axis], divisor);
    }
    shape->dims[axis] /= divisor;
    return TD_OK;
}

/* For the ops on images, whose blocks are squares. */
static td_status read_block_size(const td_kernel *kernel, int64_t *out_size) {
    *out_size = kernel->attrs[BLOCK_SIZE].integer;
    if (*out_size < 2 || *out_size > INT32_MAX) {
        return td_invalid("block_size is %" PRId64 ", outside [2, %d]", *out_size, INT32_MAX);
    }
    return td_kernel_expect_rank(kernel, 0, "input", 4);
}

/* ---- To and from the batch ---- */

/* Each member is by axis of the input: the spatial ones are 1 to `last`. */
typedef struct blocking {
    int last;
    int64_t sizes[TD_MAX_RANK];
    int64_t before[TD_MAX_RANK], after[TD_MAX_RANK]; /* the margins that the spatial side lacks */
    int64_t area;
} blocking;

static td_status read_block_shape(const td_kernel *kernel, td_shape *out_sizes) {
    if (kernel->input_count == 2) {
        int64_t size;
        TD_TRY(read_block_size(kernel, &size));
        *out_sizes = (td_shape){2, {size, size}};
        return TD_OK;
    }
    TD_TRY(td_kernel_read_shape(kernel, 1, "block_shape", out_sizes));
    if (td_shape_count(out_sizes) == 0) {
        return td_invalid("block_shape is %s, but its sizes must be positive",
                          td_shape_text(out_sizes).text);
    }
    if (out_sizes->rank >= kernel->inputs[0].shape.rank) {
        return td_invalid("%s has too few axes for a batch and blocks of %s",
                          td_shape_text(&kernel->inputs[0].shape).text,
                          td_shape_text(out_sizes).text);
    }
    return TD_OK;
}

static td_status read_blocking(const td_kernel *kernel, blocking *out_blocks) {
    const td_value *margins = &kernel->inputs[kernel->input_count - 1];
    const char *what = is_to_space(kernel) ? "crops" : "paddings";
    td_shape sizes;
    TD_TRY(read_block_shape(kernel, &sizes));
    if (!td_shape_equal(&margins->shape, &(td_shape){2, {sizes.rank, 2}})) {
        return td_invalid("%s must have shape [%d,2], but has %s", what, sizes.rank,
                          td_shape_text(&margins->shape).text);
    }
    *out_blocks = (blocking){sizes.rank, .area = td_shape_count(&sizes)};
    for (int axis = 1; axis <= sizes.rank; axis++) {
        int64_t before = td_value_index(margins, 2 * axis - 2);
        int64_t after = td_value_index(margins, 2 * axis - 1);
        if (before < 0 || after < 0 || before > TD_MAX_COUNT || after > TD_MAX_COUNT) {
            return td_invalid("the %s of axis %d, %" PRId64 " and %" PRId64
                              ", are negative or too large",
                              what, axis, before, after);
        }
        out_blocks->sizes[axis] = sizes.dims[axis - 1];
        out_blocks->before[axis] = before;
        out_blocks->after[axis] = after;
    }
    return TD_OK;
}

static td_status fold_into_batch(const blocking *blocks, td_shape *shape) {
    for (int axis = 1; axis <= blocks->last; axis++) {
        shape->dims[axis] += blocks->before[axis] + blocks->after[axis];
        TD_TRY(divide_axis(shape, axis, blocks->sizes[axis]));
    }
    return multiply_axis(shape, 0, blocks->area);
}

static td_status unfold_from_batch(const blocking *blocks, td_shape *shape) {
    for (int axis = 1; axis <= blocks->last; axis++) {
        TD_TRY(multiply_axis(shape, axis, blocks->sizes[axis]));
        int64_t cropped = blocks->before[axis] + blocks->after[axis];
        if (cropped > shape->dims[axis]) {
            return td_invalid("cannot crop %" PRId64 " from axis %d, which comes to %" PRId64,
                              cropped, axis, shape->dims[axis]);
        }
        shape->dims[axis] -= cropped;
    }
    return divide_axis(shape, 0, blocks->area);
}

static td_status batch_shape(td_kernel *kernel) {
    blocking blocks;
    TD_TRY(read_blocking(kernel, &blocks));
    td_shape shape = kernel->inputs[0].shape;
    TD_TRY(is_to_space(kernel) ? unfold_from_batch(&blocks, &shape)
                               : fold_into_batch(&blocks, &shape));
    if (blocks.area == 1) {
        return td_array_resize(kernel, &kernel->inputs[0], &shape);
    }
    kernel->outputs[0].shape = shape;
    return TD_OK;
}

/* Margins cut an axis into as many as three stretches: the end of a block, whole blocks, and the
 * start of one. This extends `outer` with each in turn. `span` is the stride, in the folded side,
 * that the positions within a block along this axis and the later ones share out. */
static td_status copy_stretches(const td_kernel *kernel, const blocking *blocks,
                                const shared_box *outer, int axis, int64_t span) {
    const td_shape *spatial = &spatial_side(kernel)->shape, *folded = &folded_side(kernel)->shape;
    if (axis > blocks->last) {
        shared_box box = *outer;
        add_box_axis(&box, td_shape_span(spatial, axis, spatial->rank), 1, 1);
        TD_TRY(copy_box(kernel, &box));
        return td_cancel_check(kernel->cancel);
    }
    int64_t size = blocks->sizes[axis], within_stride = span / size;
    int64_t spatial_stride = td_shape_span(spatial, axis + 1, spatial->rank);
    int64_t block_stride = td_shape_span(folded, axis + 1, folded->rank);
    for (int64_t done = 0; done < spatial->dims[axis];) {
        int64_t left = spatial->dims[axis] - done, position = blocks->before[axis] + done;
        int64_t within = position % size, width = left < size - within ? left : size - within;
        int64_t count = width == size ? left / size : 1;
        shared_box box = *outer;
        box.spatial.offset += done * spatial_stride;
        box.folded.offset += position / size * block_stride + within * within_stride;
        add_box_axis(&box, count, width * spatial_stride, block_stride);
        add_box_axis(&box, width, spatial_stride, within_stride);
        TD_TRY(copy_stretches(kernel, blocks, &box, axis + 1, within_stride));
        done += count * width;
    }
    return TD_OK;
}

static td_status batch_run(td_kernel *kernel) {
    const td_value *spatial = spatial_side(kernel), *folded = folded_side(kernel);
    if (td_value_count(&kernel->outputs[0]) > td_value_count(&kernel->inputs[0])) {
        TD_TRY(td_fill_value(kernel, &kernel->outputs[0], td_zero_element));
    }
    if (td_value_count(spatial) == 0) {
        return TD_OK;
    }
    blocking blocks;
    TD_TRY(read_blocking(kernel, &blocks));
    int rank = spatial->shape.rank;
    shared_box box = {.spatial = {td_value_data(spatial)}, .folded = {td_value_data(folded)}};
    add_box_axis(&box, spatial->shape.dims[0], td_shape_span(&spatial->shape, 1, rank),
                 td_shape_span(&folded->shape, 1, rank));
    return copy_stretches(kernel, &blocks, &box, 1, td_value_count(folded));
}

static void batch_gradient(td_gradient *gradient) {
    const char *inverse = ((const variant *)gradient->op->data)->inverse;
    td_edge upstream = gradient->upstream[0];
    gradient->results[0] =
        gradient->input_count == 2
            ? td_emit_with(gradient, inverse, TD_EDGES(upstream, gradient->inputs[1]),
                           TD_ATTRS({"block_size", gradient->attrs[BLOCK_SIZE]}))
            : td_emit(gradient, inverse, upstream, gradient->inputs[1], gradient->inputs[2]);
}

/* ---- To and from the depth ---- */

typedef struct image_format {
    int64_t block_size;
    int height, depth; /* axes; the width follows the height */
} image_format;

static td_status read_image_format(const td_kernel *kernel, image_format *out_format) {
    const char *name = kernel->attrs[DATA_FORMAT].text.data;
    if (strcmp(name, "NHWC") == 0) {
        *out_format = (image_format){.height = 1, .depth = 3};
    } else if (strcmp(name, "NCHW") == 0) {
        *out_format = (image_format){.height = 2, .depth = 1};
    } else {
        return td_invalid("data_format must be \"NHWC\" or \"NCHW\", not \"%s\"", name);
    }
    return read_block_size(kernel, &out_format->block_size);
}

static td_status depth_shape(td_kernel *kernel) {
    image_format format;
    TD_TRY(read_image_format(kernel, &format));
    int64_t size = format.block_size;
    td_shape *shape = &kernel->outputs[0].shape;
    *shape = kernel->inputs[0].shape;
    for (int axis = format.height; axis < format.height + 2; axis++) {
        TD_TRY(is_to_space(kernel) ? multiply_axis(shape, axis, size)
                                   : divide_axis(shape, axis, size));
    }
    return is_to_space(kernel) ? divide_axis(shape, format.depth, size * size)
                               : multiply_axis(shape, format.depth, size * size);
}

static td_status depth_run(td_kernel *kernel) {
    const td_value *spatial = spatial_side(kernel);
    if (td_value_count(spatial) == 0) {
        return TD_OK;
    }
    image_format format;
    TD_TRY(read_image_format(kernel, &format));
    td_layout whole, cut;
    td_layout_init(&whole, spatial);
    td_layout_init(&cut, folded_side(kernel));
    int64_t size = format.block_size;
    int64_t column_stride = spatial->shape.dims[format.depth] * cut.strides[format.depth];
    shared_box box = {.spatial = {whole.data}, .folded = {cut.data}};
    for (int axis = 0; axis < spatial->shape.rank; axis++) {
        int64_t length = spatial->shape.dims[axis], stride = whole.strides[axis];
        if (axis == 0 || axis == format.depth) {
            add_box_axis(&box, length, stride, cut.strides[axis]);
        } else {
            add_box_axis(&box, length / size, size * stride, cut.strides[axis]);
            add_box_axis(&box, size, stride, column_stride * (axis == format.height ? size : 1));
        }
    }
    return copy_box(kernel, &box);
}

static void depth_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit_with(gradient, ((const variant *)gradient->op->data)->inverse,
                                        TD_EDGES(gradient->upstream[0]),
                                        TD_ATTRS({"block_size", gradient->attrs[BLOCK_SIZE]},
                                                 {"data_format", gradient->attrs[DATA_FORMAT]}));
}

#define FUNCTIONS(kind, to_space, inverse)                                                         \
    .outputs = "output: T", .shape = kind##_shape, .run = TD_ANY_DEVICE(kind##_run),               \
    .gradient = kind##_gradient, .data = &(const variant) {                                        \
        to_space, inverse                                                                          \
    }
#define DEPTH_ATTRS "block_size: int, data_format: string = \"NHWC\", T: any"

static const td_op ops[] = {
    {
        .name = "SpaceToBatchND",
        .summary = "Pads the axes after the first, and moves each block's positions to the batch.",
        .inputs = "input: T, block_shape: host Tblock_shape, paddings: host Tpaddings",
        .attrs = "T: any, Tblock_shape: index = int32, Tpaddings: index = int32",
        FUNCTIONS(batch, false, "BatchToSpaceND"),
    },
    {
        .name = "BatchToSpaceND",
        .summary = "Undoes SpaceToBatchND: makes blocks from the batch, and crops.",
        .inputs = "input: T, block_shape: host Tblock_shape, crops: host Tcrops",
        .attrs = "T: any, Tblock_shape: index = int32, Tcrops: index = int32",
        FUNCTIONS(batch, true, "SpaceToBatchND"),
    },
    {
        .name = "SpaceToBatch",
        .summary = "SpaceToBatchND for images and square blocks.",
        .inputs = "input: T, paddings: host Tpaddings",
        .attrs = "block_size: int, T: any, Tpaddings: index = int32",
        FUNCTIONS(batch, false, "BatchToSpace"),
    },
    {
        .name = "BatchToSpace",
        .summary = "BatchToSpaceND for images and square blocks.",
        .inputs = "input: T, crops: host Tidx",
        .attrs = "block_size: int, T: any, Tidx: index = int32",
        FUNCTIONS(batch, true, "SpaceToBatch"),
    },
    {
        .name = "SpaceToDepth",
        .summary = "Makes each square block of an NHWC or NCHW image one deeper pixel.",
        .inputs = "input: T",
        .attrs = DEPTH_ATTRS,
        FUNCTIONS(depth, false, "DepthToSpace"),
    },
    {
        .name = "DepthToSpace",
        .summary = "Undoes SpaceToDepth: makes each pixel a square block.",
        .inputs = "input: T",
        .attrs = DEPTH_ATTRS,
        FUNCTIONS(depth, true, "SpaceToDepth"),
    },
};

TD_OP_FAMILY(blocks, "Blocks", ops);
