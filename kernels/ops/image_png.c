/* PNG, through libpng, which reports an error by a callback that must not return. */
#include "kernels/ops/image.h"

#include <png.h>
#include <string.h>

static void fail(png_structp png, const char *message) {
    td_error_format("cannot decode the PNG: %s", message);
    png_longjmp(png, 1);
}

static void ignore_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

static void read_bytes(png_structp png, png_bytep out, size_t size) {
    td_string *rest = png_get_io_ptr(png);
    if (size > rest->size) {
        png_error(png, "it is cut short");
    }
    memcpy(out, rest->data, size);
    *rest = (td_string){rest->data + size, rest->size - size};
}

/* Asks the library for these channels, and returns how many there will be. */
static int choose_channels(png_structp png, png_infop info, int channels) {
    int kind = png_get_color_type(png, info), depth = png_get_bit_depth(png, info);
    bool has_transparency = png_get_valid(png, info, PNG_INFO_tRNS);
    if (channels == 0) {
        channels =
            kind == PNG_COLOR_TYPE_PALETTE ? 3 + has_transparency : png_get_channels(png, info);
    }
    if (channels % 2 == 1) {
        png_set_strip_alpha(png);
    } else if (has_transparency) {
        png_set_tRNS_to_alpha(png);
    } else if (!(kind & PNG_COLOR_MASK_ALPHA)) {
        png_set_add_alpha(png, (1U << depth) - 1, PNG_FILLER_AFTER);
    }
    if (kind == PNG_COLOR_TYPE_PALETTE) {
        png_set_palette_to_rgb(png);
    } else if (depth < 8) {
        png_set_expand_gray_1_2_4_to_8(png);
    }
    if (channels < 3 && (kind & PNG_COLOR_MASK_COLOR)) {
        png_set_rgb_to_gray(png, PNG_ERROR_ACTION_NONE, 0.299, 0.587);
    } else if (channels >= 3 && !(kind & PNG_COLOR_MASK_COLOR)) {
        png_set_gray_to_rgb(png);
    }
    return channels;
}

static td_status read_image(td_kernel *kernel, png_structp png, png_infop info, int channels) {
    png_read_info(png, info);
    channels = choose_channels(png, info, channels);
    bool is_wide = png_get_bit_depth(png, info) == 16 && kernel->outputs[0].dtype == TD_UINT16;
    if (is_wide) {
        png_set_swap(png);
    } else {
        png_set_strip_16(png);
    }
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    int64_t height = png_get_image_height(png, info), width = png_get_image_width(png, info);
    size_t stride = (size_t)width * channels * (1 + is_wide);
    if (png_get_rowbytes(png, info) != stride) {
        return td_invalid("the PNG cannot be decoded to %d channels", channels);
    }
    TD_TRY(td_image_allocate(kernel, height, width, channels));
    uint8_t *pixels = td_value_data(&kernel->outputs[0]);
    for (int64_t row = 0; row < passes * height; row++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        png_read_row(png, pixels + row % height * stride, NULL);
    }
    png_read_end(png, info);
    if (!is_wide) {
        td_image_widen(kernel, 257);
    }
    return TD_OK;
}

static td_status read_guarded(td_kernel *kernel, png_structp png, png_infop info, int channels) {
    if (setjmp(png_jmpbuf(png))) {
        return TD_INVALID_ARGUMENT;
    }
    /* Skips text and profiles, which change no pixel but can inflate to gigabytes. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER,
                                (png_const_bytep) "iCCP\0iTXt\0tEXt\0zTXt", 4);
    return read_image(kernel, png, info, channels);
}

td_status td_png_decode(td_kernel *kernel, td_string file, int channels) {
    png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, NULL, fail, ignore_warning);
    png_infop info = png_create_info_struct(png);
    png_set_read_fn(png, &file, read_bytes);
    td_status status = info ? read_guarded(kernel, png, info, channels) : td_out_of_memory();
    png_destroy_read_struct(&png, &info, NULL);
    return status;
}
