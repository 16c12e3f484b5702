/* Writing JPEG and PNG. Both libraries report an error by a callback that must not return. */
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/ops/string_list.h"

#include <inttypes.h>
#include <png.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

/* It needs <stdio.h> first. */
#include <jpeglib.h>

/* The files that an op has written. The last may be unfinished. */
typedef struct encoding {
    td_kernel *kernel;
    td_string_list files;
    int64_t height, width, channels;
    jmp_buf escape;
    td_status status; /* of an escape */
} encoding;

static void escape_unless_ok(encoding *job, td_status status) {
    if (status != TD_OK) {
        job->status = status;
        longjmp(job->escape, 1);
    }
}

static void add_bytes(encoding *job, const void *data, size_t size) {
    escape_unless_ok(job, td_string_list_extend(&job->files, (td_string){data, size}));
}

static td_status encode_all(td_kernel *kernel, td_status (*encode)(encoding *, uint8_t *)) {
    const td_value *images = &kernel->inputs[0];
    const int64_t *dims = images->shape.dims + images->shape.rank - 3;
    encoding job = {kernel, {kernel->device->host_memory}, dims[0], dims[1], dims[2]};
    td_shape batch = images->shape;
    batch.rank -= 3;
    size_t size = job.height * job.width * job.channels * td_dtype_size(images->dtype);
    td_status status = TD_OK;
    for (int64_t i = 0; status == TD_OK && i < td_shape_count(&batch); i++) {
        status = td_string_list_add(&job.files, (td_string){0});
        if (status == TD_OK) {
            status = encode(&job, (uint8_t *)td_value_data(images) + i * size);
        }
    }
    if (status == TD_OK) {
        status = td_string_list_to_value(&job.files, &batch, &kernel->outputs[0]);
    }
    td_string_list_deinit(&job.files);
    return status;
}

static td_status check_sides(td_kernel *kernel, int64_t longest) {
    const td_shape *shape = &kernel->inputs[0].shape;
    const int64_t *dims = shape->dims + (shape->rank < 3 ? 0 : shape->rank - 3);
    if (shape->rank < 3 || dims[0] < 1 || dims[0] > longest || dims[1] < 1 || dims[1] > longest) {
        return td_invalid("an image must be [height, width, channels] with sides of 1 to %" PRId64
                          ", not %s",
                          longest, td_shape_text(shape).text);
    }
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status check_range(const td_kernel *kernel, int attr, const char *name, int least,
                             int most) {
    int64_t value = kernel->attrs[attr].integer;
    return value >= least && value <= most
               ? TD_OK
               : td_invalid("%s must be %d to %d, not %" PRId64, name, least, most, value);
}

/* ---- JPEG ---- */

enum {
    FORMAT,
    QUALITY,
    PROGRESSIVE,
    OPTIMIZE_SIZE,
    CHROMA_DOWNSAMPLING,
    DENSITY_UNIT,
    X_DENSITY,
    Y_DENSITY,
    XMP_METADATA,
};
enum { PIECE_BYTES = 4096, MAX_MARKER_BYTES = 65533 };

static const char xmp_namespace[] = "http://ns.adobe.com/xap/1.0/";

typedef struct jpeg_encoder {
    struct jpeg_compress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_destination_mgr destination;
    struct jpeg_progress_mgr progress;
    JOCTET piece[PIECE_BYTES];
} jpeg_encoder;

static td_status jpeg_shape(td_kernel *kernel) {
    const td_attr *attrs = kernel->attrs;
    TD_TRY(td_kernel_expect_rank(kernel, 0, "image", 3));
    TD_TRY(check_sides(kernel, JPEG_MAX_DIMENSION));
    int64_t channels = kernel->inputs[0].shape.dims[2];
    td_string format = attrs[FORMAT].text, unit = attrs[DENSITY_UNIT].text;
    if (channels != 1 && channels != 3) {
        return td_invalid("a JPEG has 1 or 3 channels, not %" PRId64, channels);
    }
    if (format.size > 0 && strcmp(format.data, channels == 1 ? "grayscale" : "rgb") != 0) {
        return td_invalid("format \"%s\" is not for %" PRId64 " channels",
                          td_record_quote(format).text, channels);
    }
    if (strcmp(unit.data, "in") != 0 && strcmp(unit.data, "cm") != 0) {
        return td_invalid("density_unit must be in or cm, not \"%s\"", td_record_quote(unit).text);
    }
    if (attrs[XMP_METADATA].text.size > MAX_MARKER_BYTES - sizeof xmp_namespace) {
        return td_invalid("xmp_metadata must have at most %zu bytes",
                          MAX_MARKER_BYTES - sizeof xmp_namespace);
    }
    TD_TRY(check_range(kernel, X_DENSITY, "x_density", 0, UINT16_MAX));
    TD_TRY(check_range(kernel, Y_DENSITY, "y_density", 0, UINT16_MAX));
    return check_range(kernel, QUALITY, "quality", 0, 100);
}

static void jpeg_fail(j_common_ptr jpeg) {
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    escape_unless_ok(jpeg->client_data, td_invalid("cannot encode the JPEG: %s", message));
}

static void jpeg_check_cancelled(j_common_ptr jpeg) {
    encoding *job = jpeg->client_data;
    escape_unless_ok(job, td_cancel_check(job->kernel->cancel));
}

static void start_piece(j_compress_ptr jpeg) {
    jpeg->dest->next_output_byte = ((jpeg_encoder *)jpeg)->piece;
    jpeg->dest->free_in_buffer = PIECE_BYTES;
}

static boolean add_whole_piece(j_compress_ptr jpeg) {
    add_bytes(jpeg->client_data, ((jpeg_encoder *)jpeg)->piece, PIECE_BYTES);
    start_piece(jpeg);
    return TRUE;
}

static void add_last_piece(j_compress_ptr jpeg) {
    add_bytes(jpeg->client_data, ((jpeg_encoder *)jpeg)->piece,
              PIECE_BYTES - jpeg->dest->free_in_buffer);
}

static void set_options(j_compress_ptr jpeg, const encoding *job) {
    enum { PER_INCH = 1, PER_CENTIMETRE };
    const td_attr *attrs = job->kernel->attrs;
    jpeg->image_height = (JDIMENSION)job->height;
    jpeg->image_width = (JDIMENSION)job->width;
    jpeg->input_components = (int)job->channels;
    jpeg->in_color_space = job->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(jpeg);
    jpeg->optimize_coding = attrs[OPTIMIZE_SIZE].flag;
    jpeg->density_unit = attrs[DENSITY_UNIT].text.data[0] == 'i' ? PER_INCH : PER_CENTIMETRE;
    jpeg->X_density = (UINT16)attrs[X_DENSITY].integer;
    jpeg->Y_density = (UINT16)attrs[Y_DENSITY].integer;
    jpeg_set_quality(jpeg, (int)attrs[QUALITY].integer, TRUE);
    if (attrs[PROGRESSIVE].flag) {
        jpeg_simple_progression(jpeg);
    }
    if (!attrs[CHROMA_DOWNSAMPLING].flag) {
        jpeg->comp_info[0].h_samp_factor = jpeg->comp_info[0].v_samp_factor = 1;
    }
}

static void write_metadata(j_compress_ptr jpeg, td_string xmp) {
    size_t size = sizeof xmp_namespace + xmp.size;
    jpeg_write_m_header(jpeg, JPEG_APP0 + 1, (unsigned)size);
    for (size_t i = 0; i < size; i++) {
        jpeg_write_m_byte(jpeg,
                          (uint8_t)(i < sizeof xmp_namespace ? xmp_namespace[i]
                                                             : xmp.data[i - sizeof xmp_namespace]));
    }
}

static td_status write_jpeg(encoding *job, jpeg_encoder *state, uint8_t *pixels) {
    if (setjmp(job->escape)) {
        return job->status;
    }
    j_compress_ptr jpeg = &state->jpeg;
    jpeg_create_compress(jpeg);
    jpeg->dest = &state->destination;
    jpeg->progress = &state->progress;
    set_options(jpeg, job);
    jpeg_start_compress(jpeg, TRUE);
    if (job->kernel->attrs[XMP_METADATA].text.size > 0) {
        write_metadata(jpeg, job->kernel->attrs[XMP_METADATA].text);
    }
    while (jpeg->next_scanline < jpeg->image_height) {
        JSAMPROW row = pixels + jpeg->next_scanline * job->width * job->channels;
        jpeg_write_scanlines(jpeg, &row, 1);
    }
    jpeg_finish_compress(jpeg);
    return TD_OK;
}

static td_status encode_jpeg(encoding *job, uint8_t *pixels) {
    td_kernel *kernel = job->kernel;
    if (kernel->attrs[PROGRESSIVE].flag || kernel->attrs[OPTIMIZE_SIZE].flag) {
        void *unused; /* stands for the coefficients, which the library will keep on the heap */
        TD_TRY(td_kernel_temporary(kernel, td_value_count(&kernel->inputs[0]), sizeof(JCOEF),
                                   (void *)&unused));
    }
    jpeg_encoder state = {.destination = {NULL, 0, start_piece, add_whole_piece, add_last_piece},
                          .progress = {jpeg_check_cancelled}};
    state.jpeg.err = jpeg_std_error(&state.errors);
    state.jpeg.client_data = job;
    state.errors.error_exit = jpeg_fail;
    td_status status = write_jpeg(job, &state, pixels);
    jpeg_destroy_compress(&state.jpeg);
    return status;
}

static td_status jpeg_run(td_kernel *kernel) {
    return encode_all(kernel, encode_jpeg);
}

/* ---- PNG ---- */

enum { COMPRESSION };

static td_status png_shape(td_kernel *kernel) {
    TD_TRY(check_sides(kernel, PNG_USER_WIDTH_MAX));
    const td_shape *shape = &kernel->inputs[0].shape;
    int64_t channels = shape->dims[shape->rank - 1];
    if (channels < 1 || channels > 4) {
        return td_invalid("a PNG has 1 to 4 channels, not %" PRId64, channels);
    }
    return check_range(kernel, COMPRESSION, "compression", Z_DEFAULT_COMPRESSION,
                       Z_BEST_COMPRESSION);
}

static void fail_png(png_structp png, const char *message) {
    escape_unless_ok(png_get_error_ptr(png), td_invalid("cannot encode the PNG: %s", message));
}

static void add_png_bytes(png_structp png, png_bytep data, size_t size) {
    add_bytes(png_get_io_ptr(png), data, size);
}

static void flush_nothing(png_structp png) {
    (void)png;
}

static td_status write_png(encoding *job, png_structp png, png_infop info, const uint8_t *pixels) {
    static const int kinds[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
    if (setjmp(job->escape)) {
        return job->status;
    }
    size_t sample_size = td_dtype_size(job->kernel->inputs[0].dtype);
    png_set_error_fn(png, job, fail_png, NULL);
    png_set_write_fn(png, job, add_png_bytes, flush_nothing);
    png_set_compression_level(png, (int)job->kernel->attrs[COMPRESSION].integer);
    png_set_IHDR(png, info, (png_uint_32)job->width, (png_uint_32)job->height, 8 * (int)sample_size,
                 kinds[job->channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
                 PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    png_set_swap(png);
    for (int64_t row = 0; row < job->height; row++) {
        TD_TRY(td_cancel_check(job->kernel->cancel));
        png_write_row(png, pixels + row * job->width * job->channels * sample_size);
    }
    png_write_end(png, NULL);
    return TD_OK;
}

static td_status encode_png(encoding *job, uint8_t *pixels) {
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    td_status status = info ? write_png(job, png, info, pixels) : td_out_of_memory();
    png_destroy_write_struct(&png, &info);
    return status;
}

static td_status png_run(td_kernel *kernel) {
    return encode_all(kernel, encode_png);
}

static const td_op ops[] = {
    {
        .name = "EncodeJpeg",
        .summary = "A JPEG file of an image, [height, width, channels].",
        .inputs = "image: uint8",
        .outputs = "contents: string",
        .attrs = "format: string = \"\", quality: int = 95, progressive: bool = false, "
                 "optimize_size: bool = false, chroma_downsampling: bool = true, "
                 "density_unit: string = \"in\", x_density: int = 300, y_density: int = 300, "
                 "xmp_metadata: string = \"\"",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = jpeg_shape,
        .run = {jpeg_run},
        .cost = td_cost_blocking,
    },
    {
        .name = "EncodePng",
        .summary = "A PNG file of each image in [..., height, width, channels].",
        .inputs = "image: T",
        .outputs = "contents: string",
        .attrs = "compression: int = -1, T: uint8|uint16 = uint8",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = png_shape,
        .run = {png_run},
        .cost = td_cost_blocking,
    },
};

TD_OP_FAMILY(image_encode, "Encoding images", ops);
