/* Resizing batches of images, [batch, height, width, channels]. Positions are worked out in
 * float32, as TensorFlow does, since rounding decides which pixel is the nearest. */
#include "kernels/cpu/convert.h"
#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <math.h>
#include <string.h>

enum { ALIGN_CORNERS, HALF_PIXEL_CENTERS };
enum { BATCH, HEIGHT, WIDTH, CHANNELS, IMAGE_RANK };
enum { GRAIN_ELEMENTS = 1 << 15, ELEMENT_NANOSECONDS = 4 };

static const bool bilinear = true, nearest = false;

static bool is_bilinear(const td_op *op) {
    return *(const bool *)op->data;
}

/* Where one row or column of the resized image lies in the original. */
typedef struct tap {
    int64_t lower, upper;
    float weight; /* of the upper */
} tap;

typedef struct resizing {
    const td_shape *original, *resized;
    tap *rows, *columns;
    const void *from;
    void *to;
    size_t element_size;
} resizing;

static int64_t clamp(float position, int64_t size) {
    int64_t index = position < 0 ? 0 : (int64_t)position;
    return index < size ? index : size - 1;
}

static td_status place_taps(td_kernel *kernel, int64_t original, int64_t resized, tap **out_taps) {
    TD_TRY(td_kernel_temporary(kernel, resized, sizeof(tap), (void *)out_taps));
    bool aligns = kernel->attrs[ALIGN_CORNERS].flag;
    float shift = kernel->attrs[HALF_PIXEL_CENTERS].flag ? 0.5F : 0;
    int ends = aligns && resized > 1;
    float scale = (float)(original - ends) / (float)(resized - ends);
    for (int64_t i = 0; i < resized; i++) {
        float at = ((float)i + shift) * scale;
        if (is_bilinear(kernel->op)) {
            at -= shift;
            (*out_taps)[i] =
                (tap){clamp(floorf(at), original), clamp(ceilf(at), original), at - floorf(at)};
        } else {
            int64_t index = clamp(aligns ? roundf(at) : floorf(at), original);
            (*out_taps)[i] = (tap){index, index};
        }
    }
    return TD_OK;
}

static td_status place_all_taps(td_kernel *kernel, resizing *job) {
    const int64_t *original = job->original->dims, *resized = job->resized->dims;
    TD_TRY(place_taps(kernel, original[HEIGHT], resized[HEIGHT], &job->rows));
    return place_taps(kernel, original[WIDTH], resized[WIDTH], &job->columns);
}

/* `row` counts through all the resized images. Gives where its two rows start in the originals. */
static tap locate_row(const resizing *job, int64_t row) {
    int64_t height = job->resized->dims[HEIGHT], first = row / height * job->original->dims[HEIGHT];
    int64_t length = td_shape_span(job->original, WIDTH, IMAGE_RANK);
    tap y = job->rows[row % height];
    return (tap){(first + y.lower) * length, (first + y.upper) * length, y.weight};
}

static td_status check_images(const td_kernel *kernel, const td_shape *shape) {
    if (kernel->attrs[ALIGN_CORNERS].flag && kernel->attrs[HALF_PIXEL_CENTERS].flag) {
        return td_invalid("align_corners and half_pixel_centers cannot both be set");
    }
    if (shape->rank != IMAGE_RANK || shape->dims[HEIGHT] <= 0 || shape->dims[WIDTH] <= 0 ||
        shape->dims[CHANNELS] == 0) {
        return td_invalid("images must be [batch, height, width, channels], with only the batch "
                          "empty, not %s",
                          td_shape_text(shape).text);
    }
    return TD_OK;
}

static td_status resize_shape(td_kernel *kernel) {
    td_shape size, *shape = &kernel->outputs[0].shape;
    *shape = kernel->inputs[0].shape;
    TD_TRY(check_images(kernel, shape));
    TD_TRY(td_kernel_read_vector(kernel, 1, "size", &size));
    if (size.rank != 2 || size.dims[0] <= 0 || size.dims[1] <= 0) {
        return td_invalid("size must be a positive height and width");
    }
    shape->dims[HEIGHT] = size.dims[0];
    shape->dims[WIDTH] = size.dims[1];
    return TD_OK;
}

/* The elements of a tensor in another dtype, copied only if need be. */
static td_status read_as(td_kernel *kernel, const td_value *value, td_dtype dtype,
                         const void **out_elements) {
    void *elements = td_value_data(value);
    if (value->dtype != dtype) {
        TD_TRY(td_kernel_temporary(kernel, td_value_count(value), td_dtype_size(dtype),
                                   (void *)&elements));
        td_convert(elements, dtype, td_value_data(value), value->dtype, td_value_count(value));
    }
    *out_elements = elements;
    return TD_OK;
}

/* ---- Forward ---- */

static float mix(float lower, float upper, float weight) {
    return lower + (upper - lower) * weight;
}

static void interpolate_rows(void *context, int64_t begin, int64_t end) {
    const resizing *job = context;
    int64_t width = job->resized->dims[WIDTH], channels = job->resized->dims[CHANNELS];
    float *out = (float *)job->to + begin * width * channels;
    for (int64_t row = begin; row < end; row++) {
        tap y = locate_row(job, row);
        const float *top = (const float *)job->from + y.lower;
        const float *bottom = (const float *)job->from + y.upper;
        for (const tap *x = job->columns; x < job->columns + width; x++) {
            for (int64_t channel = 0; channel < channels; channel++) {
                int64_t left = x->lower * channels + channel, right = x->upper * channels + channel;
                *out++ = mix(mix(top[left], top[right], x->weight),
                             mix(bottom[left], bottom[right], x->weight), y.weight);
            }
        }
    }
}

static void pick_rows(void *context, int64_t begin, int64_t end) {
    const resizing *job = context;
    int64_t width = job->resized->dims[WIDTH];
    size_t pixel_size = job->resized->dims[CHANNELS] * job->element_size;
    char *out = (char *)job->to + begin * width * pixel_size;
    for (int64_t row = begin; row < end; row++) {
        const char *line = (const char *)job->from + locate_row(job, row).lower * job->element_size;
        for (int64_t x = 0; x < width; x++) {
            out = mempcpy(out, line + job->columns[x].lower * pixel_size, pixel_size);
        }
    }
}

static td_status resize_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0], *output = &kernel->outputs[0];
    if (td_value_count(output) == 0) {
        return TD_OK;
    }
    resizing job = {&input->shape, &output->shape, .to = td_value_data(output),
                    .element_size = td_dtype_size(output->dtype)};
    TD_TRY(place_all_taps(kernel, &job));
    TD_TRY(read_as(kernel, input, output->dtype, &job.from));
    return td_kernel_for(kernel, td_shape_span(job.resized, BATCH, WIDTH),
                         GRAIN_ELEMENTS / td_shape_span(job.resized, WIDTH, IMAGE_RANK) + 1,
                         is_bilinear(kernel->op) ? interpolate_rows : pick_rows, &job);
}

static double resize_cost(const td_kernel *kernel) {
    return (double)(td_value_count(&kernel->inputs[0]) + td_value_count(&kernel->outputs[0])) *
           ELEMENT_NANOSECONDS;
}

/* ---- Backward ---- */

static td_status bilinear_gradient_shape(td_kernel *kernel) {
    const td_shape *resized = &kernel->inputs[0].shape, *original = &kernel->inputs[1].shape;
    TD_TRY(check_images(kernel, resized));
    TD_TRY(check_images(kernel, original));
    kernel->outputs[0].shape = *resized;
    kernel->outputs[0].shape.dims[HEIGHT] = original->dims[HEIGHT];
    kernel->outputs[0].shape.dims[WIDTH] = original->dims[WIDTH];
    return TD_OK;
}

static void spread(double *line, const tap *x, int64_t channels, double amount) {
    line[x->lower * channels] += amount * (1 - x->weight);
    if (x->weight != 0) {
        line[x->upper * channels] += amount * x->weight;
    }
}

static void spread_row(const resizing *job, int64_t row) {
    int64_t width = job->resized->dims[WIDTH], channels = job->resized->dims[CHANNELS];
    const double *in = (const double *)job->from + row * width * channels;
    double *sums = job->to;
    tap y = locate_row(job, row);
    for (const tap *x = job->columns; x < job->columns + width; x++) {
        for (int64_t channel = 0; channel < channels; channel++, in++) {
            spread(sums + y.lower + channel, x, channels, *in * (1 - y.weight));
            if (y.weight != 0) {
                spread(sums + y.upper + channel, x, channels, *in * y.weight);
            }
        }
    }
}

static td_status gradient_run(td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0], *output = &kernel->outputs[0];
    int64_t count = td_value_count(output);
    if (count == 0) {
        return TD_OK;
    }
    resizing job = {&output->shape, &input->shape};
    TD_TRY(place_all_taps(kernel, &job));
    TD_TRY(read_as(kernel, input, TD_FLOAT64, &job.from));
    TD_TRY(td_kernel_temporary(kernel, count, sizeof(double), (void *)&job.to));
    memset(job.to, 0, count * sizeof(double));
    for (int64_t row = 0, rows = td_shape_span(job.resized, BATCH, WIDTH); row < rows; row++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        spread_row(&job, row);
    }
    td_convert(td_value_data(output), output->dtype, job.to, TD_FLOAT64, count);
    return TD_OK;
}

static void resize_gradient(td_gradient *gradient) {
    td_edge images = gradient->inputs[0], original = images;
    if (!td_dtype_in(td_gradient_dtype(gradient, images), TD_FLOATS)) {
        return;
    }
    if (!is_bilinear(gradient->op)) {
        original = td_emit(gradient, "Slice", td_emit(gradient, "Shape", images),
                           td_emit_ints(gradient, (int32_t[]){HEIGHT}, 1),
                           td_emit_ints(gradient, (int32_t[]){2}, 1));
    }
    gradient->results[0] = td_emit_with(
        gradient, is_bilinear(gradient->op) ? "ResizeBilinearGrad" : "ResizeNearestNeighborGrad",
        TD_EDGES(gradient->upstream[0], original),
        TD_ATTRS({"align_corners", gradient->attrs[ALIGN_CORNERS]},
                 {"half_pixel_centers", gradient->attrs[HALF_PIXEL_CENTERS]}));
}

#define ATTRS "align_corners: bool = false, half_pixel_centers: bool = false, T: floating"
#define PIXELS ATTRS "|signed|uint8|uint16"

static const td_op ops[] = {
    {
        .name = "ResizeBilinear",
        .summary = "Resizes images, [batch, height, width, channels], by linear interpolation.",
        .inputs = "images: T, size: host int32",
        .outputs = "resized_images: float32",
        .attrs = PIXELS,
        .shape = resize_shape,
        .run = {resize_run},
        .cost = resize_cost,
        .gradient = resize_gradient,
        .data = &bilinear,
    },
    {
        .name = "ResizeNearestNeighbor",
        .summary = "Resizes images, [batch, height, width, channels], by copying pixels.",
        .inputs = "images: T, size: host int32",
        .outputs = "resized_images: T",
        .attrs = PIXELS,
        .shape = resize_shape,
        .run = {resize_run},
        .cost = resize_cost,
        .gradient = resize_gradient,
        .data = &nearest,
    },
    {
        .name = "ResizeBilinearGrad",
        .summary = "The gradient of ResizeBilinear.",
        .inputs = "grads: float32, original_image: shape T",
        .outputs = "output: T",
        .attrs = ATTRS,
        .shape = bilinear_gradient_shape,
        .run = {gradient_run},
        .cost = resize_cost,
        .data = &bilinear,
    },
    {
        .name = "ResizeNearestNeighborGrad",
        .summary = "The gradient of ResizeNearestNeighbor, for images that had this size.",
        .inputs = "grads: T, size: host int32",
        .outputs = "output: T",
        .attrs = ATTRS,
        .shape = resize_shape,
        .run = {gradient_run},
        .cost = resize_cost,
        .data = &nearest,
    },
};

TD_OP_FAMILY(resize, "Resizing images", ops);
