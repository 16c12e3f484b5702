#include "client/cli/files/reader.h"

#include <inttypes.h>
#include <string.h>

td_status layout_add_dimension(array_layout *layout, int64_t size) {
    if (layout->rank == TD_MAX_RANK) {
        return REFUSE("its rank is over the limit of %d", TD_MAX_RANK);
    }
    layout->shape[layout->rank++] = size;
    return TD_OK;
}

td_status layout_finish(array_layout *layout, size_t element_size) {
    /* Zeros are left out of the bound, since strides are products of the other sizes. */
    int64_t bound = element_size ? (int64_t)element_size : 1;
    layout->count = 1;
    for (int i = 0; i < layout->rank; i++) {
        if (layout->shape[i] && __builtin_mul_overflow(bound, layout->shape[i], &bound)) {
            return DAMAGED("its shape is too large: it comes to over 2^63 bytes");
        }
        layout->count *= (size_t)layout->shape[i];
    }
    return TD_OK;
}

td_status check_member_count(uint64_t count) {
    if (count > MOST_MEMBERS) {
        return REFUSE("it has %" PRIu64 " tensors, and a bundle's limit is %d", count,
                      MOST_MEMBERS);
    }
    return TD_OK;
}

td_status read_with_progress(source *from, void *buffer, size_t size, progress *bar) {
    for (size_t done = 0, step; done < size; done += step) {
        step = size - done < STEP_SIZE ? size - done : STEP_SIZE;
        TD_TRY(source_read(from, (char *)buffer + done, step));
        progress_advance(bar, step);
    }
    return TD_OK;
}

/* ---- Telling the format ---- */

static bool starts_with(const source *from, const char *magic) {
    return from->start_size >= strlen(magic) && memcmp(from->start, magic, strlen(magic)) == 0;
}

static bool is_text(const source *from) {
    return !memchr(from->start, 0, from->start_size);
}

static bool is_json_object(const source *from) {
    size_t at = starts_with(from, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    while (at < from->start_size && strchr(" \t\r\n", from->start[at])) {
        at++;
    }
    return at < from->start_size && from->start[at] == '{' && is_text(from);
}

static td_status refuse_other_format(const source *from) {
    static const struct {
        const char *magic, *what;
    } others[] = {
        {"\x80", "a Python pickle, which is never read since that can run any code"},
        {"version https://git-lfs", "a Git LFS pointer: fetch the file with 'git lfs pull'"},
        {"\x1f\x8b", "compressed with gzip: unpack it first"},
        {"\xff\xfe", "UTF-16 text: save an index as UTF-8"},
        {"\xfe\xff", "UTF-16 text: save an index as UTF-8"},
    };
    for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
        if (starts_with(from, others[i].magic)) {
            return REFUSE("it is %s", others[i].what);
        }
    }
    return from->start_size ? REFUSE("it is not a .npy, .npz or .safetensors file, nor an index in "
                                     "plain JSON")
                            : REFUSE("it is empty");
}

/* Safetensors has no magic, and its first four bytes, the low half of a length, may spell another
 * format's. The high half is zero unless the file is damaged. */
td_status tell_format(source *from, file_format *out_format) {
    TD_TRY(source_peek(from));
    const uint8_t *start = from->start;
    bool has_length = from->start_size > 8 && start[8] && strchr("{ \t\r\n", start[8]);
    if (has_length && !(start[4] | start[5] | start[6] | start[7])) {
        *out_format = FORMAT_SAFETENSORS;
    } else if (starts_with(from, NPY_MAGIC)) {
        *out_format = FORMAT_NPY;
    } else if (starts_with(from, "PK\3\4") || starts_with(from, EMPTY_ZIP_MAGIC)) {
        *out_format = FORMAT_NPZ;
    } else if (is_json_object(from)) {
        *out_format = FORMAT_INDEX;
    } else {
        *out_format = FORMAT_SAFETENSORS;
        return has_length && start[8] == '{' && !is_text(from) ? TD_OK : refuse_other_format(from);
    }
    return TD_OK;
}

td_status read_tensors(FILE *file, const char *path, tensor_sink *sink, file_format *out_format) {
    source from = source_of_file(file);
    TD_TRY(tell_format(&from, out_format));
    switch (*out_format) {
    case FORMAT_NPY:
        return read_npy(&from, NULL, sink);
    case FORMAT_NPZ:
        return from.size == UNKNOWN_SIZE
                   ? REFUSE("a .npz archive cannot come from a pipe, since its directory is last")
                   : read_npz(fileno(file), from.size, sink);
    case FORMAT_INDEX:
        return path ? read_index(&from, path, sink)
                    : REFUSE("give an index by its path, which leads to its shards");
    default:
        return read_safetensors(&from, sink);
    }
}
