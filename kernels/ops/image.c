/* Decoding images. As in TensorFlow, each op reads either format: the file's first bytes decide.
 */
#include "kernels/ops/image.h"

#include "kernels/cpu/convert.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"

#include <inttypes.h>
#include <string.h>

enum { CHANNELS, RATIO, FANCY_UPSCALING, TRY_RECOVER_TRUNCATED, ACCEPTABLE_FRACTION, DCT_METHOD };
enum { ELEMENT_LIMIT = 1 << 29 }; /* TensorFlow's */

static const char jpeg_magic[] = "\xff\xd8\xff";

td_status td_image_allocate(td_kernel *kernel, int64_t height, int64_t width, int channels) {
    if ((double)height * (double)width * channels >= ELEMENT_LIMIT) {
        return td_invalid("an image must have under %d elements, but this one is %" PRId64
                          " x %" PRId64 " x %d",
                          ELEMENT_LIMIT, height, width, channels);
    }
    return td_kernel_allocate(kernel, 0, &(td_shape){3, {height, width, channels}});
}

void td_image_widen(const td_kernel *kernel, unsigned scale) {
    const td_value *image = &kernel->outputs[0];
    const uint8_t *narrow = td_value_data(image);
    uint16_t *wide = td_value_data(image);
    for (int64_t i = image->dtype == TD_UINT16 ? td_value_count(image) : 0; i-- > 0;) {
        wide[i] = (uint16_t)(narrow[i] * scale);
    }
}

static bool starts_with(td_string file, const char *magic) {
    return file.size >= strlen(magic) && memcmp(file.data, magic, strlen(magic)) == 0;
}

static td_status decode(td_kernel *kernel, td_jpeg_options options) {
    td_string file = *(const td_string *)td_value_data(&kernel->inputs[0]);
    options.channels = (int)kernel->attrs[CHANNELS].integer;
    if (starts_with(file, jpeg_magic)) {
        return td_jpeg_decode(kernel, file, options);
    }
    if (starts_with(file, "\x89PNG\r\n\x1a\n")) {
        return td_png_decode(kernel, file, options.channels);
    }
    if (starts_with(file, "GIF8") || starts_with(file, "BM")) {
        return td_fail(TD_UNIMPLEMENTED, "GIF and BMP are unsupported: use JPEG or PNG");
    }
    return td_invalid("the contents, of %zu bytes, are neither JPEG nor PNG", file.size);
}

static td_status image_shape(td_kernel *kernel) {
    int64_t channels = kernel->attrs[CHANNELS].integer;
    if (channels < 0 || channels == 2 || channels > 4) {
        return td_invalid("channels must be 0, 1, 3 or 4, not %" PRId64, channels);
    }
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return td_kernel_expect_rank(kernel, 0, "contents", 0);
}

static td_status plain_run(td_kernel *kernel) {
    return decode(kernel, (td_jpeg_options){
                              .ratio = 1, .has_fancy_upscaling = true, .acceptable_fraction = 1});
}

/* Floats lie in [0, 1], and keep all 16 bits of a PNG that has them. */
static td_status any_dtype_run(td_kernel *kernel) {
    td_value *output = &kernel->outputs[0];
    if (output->dtype != TD_FLOAT32) {
        return plain_run(kernel);
    }
    bool is_jpeg = starts_with(*(const td_string *)td_value_data(&kernel->inputs[0]), jpeg_magic);
    output->dtype = is_jpeg ? TD_UINT8 : TD_UINT16;
    TD_TRY(plain_run(kernel));
    td_value samples = td_value_take(output);
    td_status status = td_value_init(output, &kernel->device->memory, TD_FLOAT32, &samples.shape);
    if (status == TD_OK) {
        float *pixels = td_value_data(output), scale = 1.0F / (is_jpeg ? UINT8_MAX : UINT16_MAX);
        int64_t count = td_value_count(output);
        td_convert(pixels, TD_FLOAT32, td_value_data(&samples), samples.dtype, count);
        for (int64_t i = 0; i < count; i++) {
            pixels[i] *= scale;
        }
    }
    td_value_deinit(&samples);
    return status;
}

static td_status jpeg_run(td_kernel *kernel) {
    const td_attr *attrs = kernel->attrs;
    int64_t ratio = attrs[RATIO].integer;
    if (ratio != 1 && ratio != 2 && ratio != 4 && ratio != 8) {
        return td_invalid("ratio must be 1, 2, 4 or 8, not %" PRId64, ratio);
    }
    td_string method = attrs[DCT_METHOD].text;
    bool is_accurate = strcmp(method.data, "INTEGER_ACCURATE") == 0;
    if (method.size > 0 && !is_accurate && strcmp(method.data, "INTEGER_FAST") != 0) {
        return td_invalid("dct_method must be empty, INTEGER_FAST or INTEGER_ACCURATE, not \"%s\"",
                          td_record_quote(method).text);
    }
    td_jpeg_options options = {
        .ratio = (int)ratio,
        .has_fancy_upscaling = attrs[FANCY_UPSCALING].flag,
        .recovers_truncated = attrs[TRY_RECOVER_TRUNCATED].flag,
        .is_accurate = is_accurate,
        .acceptable_fraction = attrs[ACCEPTABLE_FRACTION].real,
    };
    return decode(kernel, options);
}

static const td_op ops[] = {
    {
        .name = "DecodeJpeg",
        .summary = "The pixels of a JPEG or PNG file, as [height, width, channels].",
        .inputs = "contents: string",
        .outputs = "image: uint8",
        .attrs = "channels: int = 0, ratio: int = 1, fancy_upscaling: bool = true, "
                 "try_recover_truncated: bool = false, acceptable_fraction: float = 1, "
                 "dct_method: string = \"\"",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = image_shape,
        .run = {jpeg_run},
        .cost = td_cost_blocking,
    },
    {
        .name = "DecodePng",
        .summary = "The pixels of a PNG or JPEG file, as [height, width, channels].",
        .inputs = "contents: string",
        .outputs = "image: dtype",
        .attrs = "channels: int = 0, dtype: uint8|uint16 = uint8",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = image_shape,
        .run = {plain_run},
        .cost = td_cost_blocking,
    },
    {
        .name = "DecodeImage",
        .summary = "The pixels of a JPEG or PNG file; as floats, they lie in [0, 1].",
        .inputs = "contents: string",
        .outputs = "image: dtype",
        .attrs = "channels: int = 0, dtype: uint8|uint16|float32 = uint8, "
                 "expand_animations: bool = true",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = image_shape,
        .run = {any_dtype_run},
        .cost = td_cost_blocking,
    },
};

TD_OP_FAMILY(image, "Decoding images", ops);
