/* JPEG, through libjpeg-turbo, which reports an error by a callback that must not return. */
#include "kernels/ops/image.h"

#include <setjmp.h>
#include <stdio.h>
#include <string.h>

/* It needs <stdio.h> first. */
#include <jpeglib.h>

typedef struct decoder {
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    td_kernel *kernel;
    td_jpeg_options options;
    jmp_buf escape;
    td_status status; /* of an escape */
} decoder;

static void fail(j_common_ptr jpeg) {
    decoder *state = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    jpeg->err->format_message(jpeg, message);
    state->status = td_invalid("cannot decode the JPEG: %s", message);
    longjmp(state->escape, 1);
}

static void ignore_warning(j_common_ptr jpeg) {
    (void)jpeg;
}

static void check_cancelled(j_common_ptr jpeg) {
    decoder *state = jpeg->client_data;
    state->status = td_cancel_check(state->kernel->cancel);
    if (state->status != TD_OK) {
        longjmp(state->escape, 1);
    }
}

static void leave_source(j_decompress_ptr jpeg) {
    (void)jpeg;
}

/* The file has run out. To supply nothing makes the library's current call return early. */
static boolean refill(j_decompress_ptr jpeg) {
    static const JOCTET end_marker[] = {0xff, JPEG_EOI};
    decoder *state = jpeg->client_data;
    if (state->options.recovers_truncated) {
        state->source.next_input_byte = end_marker;
        state->source.bytes_in_buffer = sizeof end_marker;
    }
    return state->options.recovers_truncated;
}

static void skip(j_decompress_ptr jpeg, long count) {
    size_t left = jpeg->src->bytes_in_buffer, wanted = count > 0 ? (size_t)count : 0;
    size_t size = wanted < left ? wanted : left;
    jpeg->src->next_input_byte += size;
    jpeg->src->bytes_in_buffer -= size;
}

static td_status truncated(void) {
    return td_invalid("the JPEG is cut short");
}

/* Adobe's programs store how much of each ink is absent. */
static void convert_inks(const struct jpeg_decompress_struct *jpeg, const uint8_t *inks,
                         uint8_t *out) {
    int flip = jpeg->saw_Adobe_marker ? 0 : 255;
    for (JDIMENSION x = 0; x < jpeg->output_width; x++, inks += 4) {
        for (int channel = 0; channel < 3; channel++) {
            *out++ = (uint8_t)((inks[channel] ^ flip) * (inks[3] ^ flip) / 255);
        }
    }
}

/* Rows that the file lacks are black, if few enough. */
static td_status read_rows(decoder *state, int channels) {
    struct jpeg_decompress_struct *jpeg = &state->jpeg;
    uint8_t *out = td_value_data(&state->kernel->outputs[0]), *inks = NULL;
    size_t stride = (size_t)jpeg->output_width * channels;
    if (jpeg->out_color_space == JCS_CMYK) {
        TD_TRY(td_kernel_temporary(state->kernel, jpeg->output_width, 4, &inks));
    }
    for (; jpeg->output_scanline < jpeg->output_height; out += stride) {
        if (jpeg_read_scanlines(jpeg, inks ? &inks : &out, 1) == 0) {
            memset(out, 0, (jpeg->output_height - jpeg->output_scanline) * stride);
            float fraction = (float)jpeg->output_scanline / (float)jpeg->output_height;
            return fraction < state->options.acceptable_fraction ? truncated() : TD_OK;
        }
        if (inks) {
            convert_inks(jpeg, inks, out);
        }
    }
    jpeg_finish_decompress(jpeg);
    return TD_OK;
}

static td_status read_image(decoder *state) {
    struct jpeg_decompress_struct *jpeg = &state->jpeg;
    if (jpeg_read_header(jpeg, TRUE) != JPEG_HEADER_OK) {
        return truncated();
    }
    int channels = state->options.channels     ? state->options.channels
                   : jpeg->num_components == 1 ? 1
                                               : 3;
    bool has_inks = jpeg->jpeg_color_space == JCS_CMYK || jpeg->jpeg_color_space == JCS_YCCK;
    jpeg->out_color_space = channels == 1 ? JCS_GRAYSCALE : has_inks ? JCS_CMYK : JCS_RGB;
    jpeg->do_fancy_upsampling = state->options.has_fancy_upscaling;
    jpeg->dct_method = state->options.is_accurate ? JDCT_ISLOW : JDCT_IFAST;
    jpeg->scale_num = 1;
    jpeg->scale_denom = (unsigned)state->options.ratio;
    jpeg_calc_output_dimensions(jpeg);
    TD_TRY(td_image_allocate(state->kernel, jpeg->output_height, jpeg->output_width, channels));
    if (jpeg_has_multiple_scans(jpeg)) {
        /* The library will keep every coefficient on the heap. This counts that against the limit.
         */
        void *unused;
        TD_TRY(td_kernel_temporary(state->kernel, (int64_t)jpeg->image_height * jpeg->image_width,
                                   jpeg->num_components * sizeof(JCOEF), &unused));
    }
    return jpeg_start_decompress(jpeg) ? read_rows(state, channels) : truncated();
}

static td_status read_guarded(decoder *state) {
    if (setjmp(state->escape)) {
        return state->status;
    }
    jpeg_create_decompress(&state->jpeg);
    state->jpeg.src = &state->source;
    state->jpeg.progress = &state->progress;
    return read_image(state);
}

td_status td_jpeg_decode(td_kernel *kernel, td_string file, td_jpeg_options options) {
    if (options.channels == 4) {
        return td_invalid("a JPEG cannot be decoded to 4 channels");
    }
    decoder state = {
        .source = {(const JOCTET *)file.data, file.size, leave_source, refill, skip,
                   jpeg_resync_to_restart, leave_source},
        .progress = {check_cancelled},
        .kernel = kernel,
        .options = options,
    };
    state.jpeg.err = jpeg_std_error(&state.errors);
    state.jpeg.client_data = &state;
    state.errors.error_exit = fail;
    state.errors.output_message = ignore_warning;
    td_status status = read_guarded(&state);
    jpeg_destroy_decompress(&state.jpeg);
    TD_TRY(status);
    td_image_widen(kernel, 256);
    return TD_OK;
}
