#include "client/cli/files/npy_write.h"

#include "client/cli/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_OFFSET = 8, TEXT_OFFSET = 10, DATA_ALIGNMENT = 64 };

/* Version 1.0, which has room for any shape. */
static void make_header(npy_encoder *encoder, const char *code) {
    int rank = td_tensor_rank(encoder->tensor);
    bool has_order = encoder->item_size > 1 && *code != 'S';
    builder text;
    builder_start(&text);
    fwrite(NPY_MAGIC "\1\0\0\0", 1, TEXT_OFFSET, text.file);
    fprintf(text.file, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
            has_order ? '<' : '|', code);
    for (int i = 0; i < rank; i++) {
        fprintf(text.file, "%s%" PRId64, i ? ", " : "", td_tensor_shape(encoder->tensor)[i]);
    }
    fputs(rank == 1 ? ",), }" : "), }", text.file);
    fprintf(text.file, "%*s", (int)(DATA_ALIGNMENT - ftell(text.file) % DATA_ALIGNMENT), "\n");
    encoder->header = builder_finish(&text);
    encoder->header_size = text.size;
    uint16_t length = text.size - TEXT_OFFSET;
    memcpy(encoder->header + LENGTH_OFFSET, &length, sizeof length);
    encoder->size = text.size + td_tensor_count(encoder->tensor) * encoder->item_size;
}

static td_status find_longest(const td_view *view, size_t *out_size) {
    const td_string *strings = view->data;
    *out_size = 1;
    for (size_t i = 0; i < view->count; i++) {
        if (strings[i].size && strings[i].data[strings[i].size - 1] == '\0') {
            return REFUSE("string %zu ends in a zero byte, which NumPy would drop", i);
        }
        *out_size = strings[i].size > *out_size ? strings[i].size : *out_size;
    }
    return TD_OK;
}

static td_status describe_strings(npy_encoder *encoder) {
    TD_TRY(npy_encoder_open(encoder));
    td_status status = find_longest(&encoder->view, &encoder->item_size);
    npy_encoder_close(encoder);
    TD_TRY(status);
    char *code = formatted("S%zu", encoder->item_size);
    make_header(encoder, code);
    free(code);
    return TD_OK;
}

td_status npy_encoder_init(npy_encoder *out_encoder, td_tensor *tensor) {
    td_dtype dtype = td_tensor_dtype(tensor);
    *out_encoder = (npy_encoder){.tensor = tensor, .item_size = td_dtype_size(dtype)};
    if (dtype == TD_STRING) {
        return describe_strings(out_encoder);
    }
    const char *code = dtype_code(FORMAT_NPY, dtype);
    if (!code) {
        return REFUSE("NumPy's files cannot hold %s: write .safetensors", td_dtype_name(dtype));
    }
    make_header(out_encoder, code);
    return TD_OK;
}

void npy_encoder_deinit(npy_encoder *encoder) {
    npy_encoder_close(encoder);
    free(encoder->header);
}

td_status npy_encoder_open(npy_encoder *encoder) {
    encoder->position = 0;
    return td_tensor_map(encoder->tensor, &encoder->view);
}

void npy_encoder_close(npy_encoder *encoder) {
    td_view_unmap(&encoder->view);
}

/* The bytes that lie together from the position on. */
static td_string stretch_at_position(const npy_encoder *encoder) {
    static const char zeros[4096];
    if (encoder->position < encoder->header_size) {
        return (td_string){encoder->header + encoder->position,
                           encoder->header_size - encoder->position};
    }
    uint64_t offset = encoder->position - encoder->header_size;
    if (encoder->view.dtype != TD_STRING) {
        return (td_string){(const char *)encoder->view.data + offset,
                           encoder->size - encoder->position};
    }
    td_string item = ((const td_string *)encoder->view.data)[offset / encoder->item_size];
    size_t at = offset % encoder->item_size, padding = encoder->item_size - at;
    return at < item.size ? (td_string){item.data + at, item.size - at}
                          : (td_string){zeros, padding < sizeof zeros ? padding : sizeof zeros};
}

td_string npy_encoder_next(npy_encoder *encoder, size_t most) {
    if (encoder->position == encoder->size) {
        return (td_string){"", 0};
    }
    td_string piece = stretch_at_position(encoder);
    piece.size = piece.size < most ? piece.size : most;
    encoder->position += piece.size;
    return piece;
}

static td_status copy_out(npy_encoder *encoder, FILE *file, progress *bar) {
    TD_TRY(npy_encoder_open(encoder));
    progress_expect(bar, encoder->size);
    for (td_string piece; (piece = npy_encoder_next(encoder, STEP_SIZE)).size;) {
        TD_TRY(output_write(file, piece.data, piece.size));
        progress_advance(bar, piece.size);
    }
    return TD_OK;
}

td_status write_npy(write_job *job) {
    npy_encoder encoder;
    FILE *file = NULL;
    td_status status = npy_encoder_init(&encoder, job->members[0].tensor);
    if (status == TD_OK) {
        status = output_open(job->path, &file);
    }
    if (status == TD_OK) {
        status = output_close(file, copy_out(&encoder, file, &job->bar));
    }
    npy_encoder_deinit(&encoder);
    return status;
}
