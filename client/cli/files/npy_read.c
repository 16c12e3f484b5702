/* The elements of a .npy file, which become little-endian, row-major and, if text, UTF-8. */
#include "client/cli/files/npy_header.h"
#include "client/cli/text.h"

#include <byteswap.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    /* Columns that are transposed together, so that each cache line is written whole. */
    TILE_COLUMNS = 64,
    /* Strings travel in a message, and are held here until then. This is a payload's limit. */
    MOST_STRING_BYTES = 1 << 30,
    /* Strings of no width take none of the file, so its size does not bound them. */
    MOST_EMPTY_STRINGS = 4096,
};

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

/* ---- Byte order ---- */

static inline void reverse_each(char *bytes, size_t size, size_t width) {
    for (size_t at = 0; at < size; at += width) {
        uint64_t word = 0;
        memcpy(&word, bytes + at, width);
        word = bswap_64(word) >> (64 - 8 * width);
        memcpy(bytes + at, &word, width);
    }
}

/* Each call has a constant width, for which the compiler makes a loop of its own. */
static void to_little_endian(const npy_header *header, char *bytes, size_t size) {
    td_dtype dtype = header->layout.dtype;
    size_t parts = dtype == TD_COMPLEX64 || dtype == TD_COMPLEX128 ? 2 : 1;
    size_t width = dtype == TD_STRING ? (header->is_unicode ? 4 : 1) : header->item_size / parts;
    if (!header->is_big_endian) {
        return;
    }
    if (width == 2) {
        reverse_each(bytes, size, 2);
    } else if (width == 4) {
        reverse_each(bytes, size, 4);
    } else if (width == 8) {
        reverse_each(bytes, size, 8);
    }
}

static td_status read_items(source *from, const npy_header *header, char *items, size_t count,
                            progress *bar) {
    size_t size = count * header->item_size;
    for (size_t done = 0, step; done < size; done += step) {
        step = smaller(size - done, STEP_SIZE);
        TD_TRY(read_with_progress(from, items + done, step, bar));
        to_little_endian(header, items + done, step);
    }
    return TD_OK;
}

/* ---- Fortran order ---- */

/* Where the element that a Fortran-order file has at `index` belongs. */
static size_t row_major_index(const array_layout *layout, size_t index) {
    size_t place = 0;
    for (int i = 0; i < layout->rank; i++) {
        place = place * layout->shape[i] + index % layout->shape[i];
        index /= layout->shape[i];
    }
    return place;
}

/* Part of a Fortran-order file: whole columns, which run along the first dimension, or some of one.
 */
typedef struct block {
    const char *items;
    size_t first; /* the index in the file of its first element */
    size_t rows, columns;
} block;

static inline void scatter_sized(const array_layout *layout, const block *part, char *elements,
                                 size_t size) {
    size_t row_stride = layout->count / layout->shape[0];
    for (size_t column = 0; column < part->columns; column += TILE_COLUMNS) {
        size_t places[TILE_COLUMNS], width = smaller(TILE_COLUMNS, part->columns - column);
        for (size_t i = 0; i < width; i++) {
            places[i] = row_major_index(layout, part->first + (column + i) * part->rows);
        }
        for (size_t row = 0; row < part->rows; row++) {
            for (size_t i = 0; i < width; i++) {
                memcpy(elements + (places[i] + row * row_stride) * size,
                       part->items + ((column + i) * part->rows + row) * size, size);
            }
        }
    }
}

static void scatter(const npy_header *header, const block *part, char *elements) {
    if (header->item_size == 4) { /* the usual sizes get loops of their own */
        scatter_sized(&header->layout, part, elements, 4);
    } else if (header->item_size == 8) {
        scatter_sized(&header->layout, part, elements, 8);
    } else {
        scatter_sized(&header->layout, part, elements, header->item_size);
    }
}

static td_status read_transposing(source *from, const npy_header *header, char *elements,
                                  progress *bar) {
    size_t count = header->layout.count, height = header->layout.shape[0];
    size_t room = smaller(STEP_SIZE / header->item_size, count);
    char *buffer = allocate(room * header->item_size);
    td_status status = TD_OK;
    for (block part = {buffer}; status == TD_OK && part.first < count;
         part.first += part.rows * part.columns) {
        part.rows = smaller(room, height - part.first % height);
        part.columns = height <= room ? smaller(room, count - part.first) / height : 1;
        status = read_items(from, header, buffer, part.rows * part.columns, bar);
        if (status == TD_OK) {
            scatter(header, &part, elements);
        }
    }
    free(buffer);
    return status;
}

static bool is_transposed(const npy_header *header) {
    return header->is_fortran_order && header->layout.rank > 1 && header->layout.count > 0;
}

static td_status read_numbers(source *from, const npy_header *header, const char *key,
                              tensor_sink *sink) {
    void *elements;
    TD_TRY(sink->begin(sink, &header->layout, &elements));
    TD_TRY(is_transposed(header)
               ? read_transposing(from, header, elements, &sink->bar)
               : read_items(from, header, elements, header->layout.count, &sink->bar));
    TD_TRY(source_finish(from));
    return sink->finish(sink, key);
}

/* ---- Strings ---- */

/* In place, since no character grows. */
static td_status to_utf8(char *item, size_t *size) {
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    char *out = item;
    for (size_t at = 0; at < *size; at += sizeof(uint32_t)) {
        uint32_t code;
        memcpy(&code, item + at, sizeof code);
        if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) {
            return REFUSE("it holds U+%04" PRIX32 ", which UTF-8 cannot encode", code);
        }
        int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
        *out++ = (char)(leads[following] | code >> 6 * following);
        while (following-- > 0) {
            *out++ = (char)(0x80 | (code >> 6 * following & 0x3f));
        }
    }
    *size = out - item;
    return TD_OK;
}

static td_status refuse_strings(void) {
    return REFUSE("its strings, at their bytes and %zu more each, are over the limit of 1 GiB",
                  sizeof(td_string));
}

/* Joins the strings in `text`, without their padding. `item` has room for one. */
static td_status join_strings(source *from, const npy_header *header, char *item, FILE *text,
                              uint32_t *sizes, progress *bar) {
    size_t total = header->layout.count * sizeof(td_string);
    for (size_t i = 0; i < header->layout.count; i++) {
        size_t size = header->item_size;
        TD_TRY(read_items(from, header, item, 1, bar));
        TD_TRY(header->is_unicode ? to_utf8(item, &size) : TD_OK);
        while (size > 0 && item[size - 1] == '\0') {
            size--;
        }
        total += size;
        if (total > MOST_STRING_BYTES) {
            return refuse_strings();
        }
        fwrite(item, 1, size, text);
        sizes[i] = (uint32_t)size;
    }
    return source_finish(from);
}

static td_status deliver_strings(const npy_header *header, const char *text, const uint32_t *sizes,
                                 const char *key, tensor_sink *sink) {
    void *elements;
    TD_TRY(sink->begin(sink, &header->layout, &elements));
    td_string *strings = elements;
    for (size_t i = 0; i < header->layout.count; text += sizes[i++]) {
        size_t place = is_transposed(header) ? row_major_index(&header->layout, i) : i;
        strings[place] = (td_string){text, sizes[i]};
    }
    return sink->finish(sink, key);
}

static td_status read_strings(source *from, const npy_header *header, const char *key,
                              tensor_sink *sink) {
    if (header->layout.count > MOST_STRING_BYTES / sizeof(td_string) ||
        header->item_size > MOST_STRING_BYTES) {
        return refuse_strings();
    }
    if (header->item_size == 0 && header->layout.count > MOST_EMPTY_STRINGS) {
        return REFUSE("it has %zu strings of width 0, and the limit is %d: save it with width 1",
                      header->layout.count, MOST_EMPTY_STRINGS);
    }
    char *item = allocate(header->layout.count ? header->item_size : 0);
    uint32_t *sizes = allocate(header->layout.count * sizeof *sizes);
    builder joined;
    builder_start(&joined);
    td_status status = join_strings(from, header, item, joined.file, sizes, &sink->bar);
    char *text = builder_finish(&joined);
    if (status == TD_OK) {
        status = deliver_strings(header, text, sizes, key, sink);
    }
    free(text);
    free(sizes);
    free(item);
    return status;
}

td_status read_npy(source *from, const char *key, tensor_sink *sink) {
    npy_header header;
    TD_TRY(npy_header_read(from, &header));
    uint64_t size = header.layout.count * header.item_size;
    TD_TRY(source_require_exactly(from, size));
    progress_expect(&sink->bar, from->position + size);
    progress_advance(&sink->bar, from->position);
    return (header.layout.dtype == TD_STRING ? read_strings : read_numbers)(from, &header, key,
                                                                            sink);
}
