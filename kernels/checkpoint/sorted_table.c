/* A table is blocks of rows, an empty block of metadata, a block that locates the blocks of rows,
 * and a footer that locates the last two. A row is three varints (the bytes that its key shares
 * with the one before, the key's other bytes, and the value's), then those bytes. A block ends with
 * the offsets of rows that share nothing and their count, then a compression type and a checksum.
 */
#include "kernels/checkpoint/sorted_table.h"

#include "kernels/files/crc32c.h"
#include "kernels/string_compare.h"
#include "proto/base/text.h"
#include "proto/varint.h"

#include <string.h>

enum {
    FOOTER_BYTES = 48,
    TRAILER_BYTES = 5,
    ROW_OVERHEAD = 16,    /* at most: three varints and an offset */
    TABLE_OVERHEAD = 256, /* at most, the last key aside */
};

static const uint64_t magic = 0xdb4775248b80fb57;

static td_status too_large(void) {
    return td_fail(TD_RESOURCE_EXHAUSTED, "an index can have at most %s and %d entries",
                   td_size_text(TD_MAX_TABLE_BYTES).text, TD_MAX_TABLE_ROWS);
}

/* ---- Writing ---- */

static uint8_t *put(uint8_t *at, const void *data, size_t size) {
    return size ? mempcpy(at, data, size) : at;
}

static uint8_t *put_word(uint8_t *at, size_t number) {
    return put(at, &(uint32_t){(uint32_t)number}, sizeof(uint32_t));
}

static uint8_t *put_block(uint8_t *start, const td_table_row *rows, size_t count) {
    uint8_t *at = start;
    for (const td_table_row *row = rows; row < rows + count; row++) {
        *at++ = 0;
        at = td_varint_write(row->value.size, td_varint_write(row->key.size, at));
        at = put(put(at, row->key.data, row->key.size), row->value.data, row->value.size);
    }
    size_t offset = 0;
    for (const td_table_row *row = rows; row < rows + count; row++) {
        at = put_word(at, offset);
        offset += 1 + td_varint_size(row->key.size) + td_varint_size(row->value.size) +
                  row->key.size + row->value.size;
    }
    at = count ? put_word(at, count) : put_word(put_word(at, 0), 1);
    *at++ = 0; /* not compressed */
    return put_word(at, td_crc32c_mask(td_crc32c(0, start, (size_t)(at - start))));
}

static uint8_t *put_location(uint8_t *at, const uint8_t *table, const uint8_t *block,
                             const uint8_t *end) {
    at = td_varint_write((uint64_t)(block - table), at);
    return td_varint_write((uint64_t)(end - block) - TRAILER_BYTES, at);
}

td_status td_sorted_table_encode(td_kernel *kernel, const td_table_row *rows, size_t count,
                                 td_string *out_bytes) {
    size_t bound = TABLE_OVERHEAD + rows[count - 1].key.size;
    for (size_t i = 0; i < count; i++) {
        bound += ROW_OVERHEAD + rows[i].key.size + rows[i].value.size;
    }
    if (bound > TD_MAX_TABLE_BYTES || count > TD_MAX_TABLE_ROWS) {
        return too_large();
    }
    uint8_t *table, location[FOOTER_BYTES];
    TD_TRY(td_kernel_temporary(kernel, (int64_t)bound, 1, &table));
    uint8_t *metadata = put_block(table, rows, count);
    uint8_t *directory = put_block(metadata, rows, 0);
    size_t location_size = (size_t)(put_location(location, table, table, metadata) - location);
    td_table_row only_block = {rows[count - 1].key, {(const char *)location, location_size}};
    uint8_t *footer = put_block(directory, &only_block, 1);
    memset(footer, 0, FOOTER_BYTES);
    put_location(put_location(footer, table, metadata, directory), table, directory, footer);
    put(footer + FOOTER_BYTES - sizeof magic, &magic, sizeof magic);
    *out_bytes = (td_string){(const char *)table, (size_t)(footer - table) + FOOTER_BYTES};
    return TD_OK;
}

/* ---- Reading ---- */

typedef struct span {
    const uint8_t *at, *end;
} span;

typedef struct stored_row {
    uint64_t shared;
    span rest_of_key, value;
} stored_row;

/* With no `rows`, it only measures. */
typedef struct collector {
    td_table_row *rows;
    char *keys;
    size_t count, key_bytes, last_key_size;
} collector;

static td_status damaged(const char *how) {
    return td_fail(TD_DATA_LOSS, "the index is damaged: %s", how);
}

static size_t size_of(span bytes) {
    return (size_t)(bytes.end - bytes.at);
}

static uint32_t word_at(const uint8_t *at) {
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

/* Takes a location, and gives the rows of the block there. It adds the block to `read_size`. */
static td_status open_block(span table, span *location, size_t *read_size, span *out_rows) {
    uint64_t offset, size;
    if (!td_varint_read(&location->at, location->end, &offset) ||
        !td_varint_read(&location->at, location->end, &size) || offset > size_of(table) ||
        size > size_of(table) - offset || size_of(table) - offset - size < TRAILER_BYTES ||
        size < sizeof(uint32_t)) {
        return damaged("a block lies outside the file");
    }
    const uint8_t *start = table.at + offset, *end = start + size;
    if (td_crc32c_mask(td_crc32c(0, start, size + 1)) != word_at(end + 1)) {
        return damaged("a block's checksum is wrong");
    }
    if (*end != 0) {
        return td_fail(TD_UNIMPLEMENTED, "the index is compressed");
    }
    /* Without this bound, one large block could be summed for each row of the directory. */
    *read_size += size;
    if (*read_size > size_of(table)) {
        return damaged("its blocks overlap");
    }
    uint64_t tail = ((uint64_t)word_at(end - sizeof(uint32_t)) + 1) * sizeof(uint32_t);
    if (tail > size) {
        return damaged("a block is too short");
    }
    *out_rows = (span){start, end - tail};
    return TD_OK;
}

static td_status take_row(span *block, stored_row *out_row) {
    uint64_t key_size, value_size;
    if (!td_varint_read(&block->at, block->end, &out_row->shared) ||
        !td_varint_read(&block->at, block->end, &key_size) ||
        !td_varint_read(&block->at, block->end, &value_size) || key_size > size_of(*block) ||
        value_size > size_of(*block) - key_size) {
        return damaged("a row runs past its block");
    }
    out_row->rest_of_key = (span){block->at, block->at + key_size};
    out_row->value = (span){block->at + key_size, block->at + key_size + value_size};
    block->at = out_row->value.end;
    return TD_OK;
}

static td_status collect_row(collector *found, const stored_row *row) {
    if (row->shared > found->last_key_size) {
        return damaged("a key shares more than the one before has");
    }
    size_t key_size = row->shared + size_of(row->rest_of_key);
    if (found->rows) {
        char *key = found->keys + found->key_bytes;
        memcpy(key, key - found->last_key_size, row->shared);
        memcpy(key + row->shared, row->rest_of_key.at, size_of(row->rest_of_key));
        td_table_row *added = &found->rows[found->count];
        *added =
            (td_table_row){{key, key_size}, {(const char *)row->value.at, size_of(row->value)}};
        if (found->count > 0 && td_string_compare(added[-1].key, added->key) >= 0) {
            return damaged("its keys are out of order");
        }
    }
    found->count++;
    found->key_bytes += key_size;
    found->last_key_size = key_size;
    return found->count > TD_MAX_TABLE_ROWS || found->key_bytes > TD_MAX_TABLE_BYTES ? too_large()
                                                                                     : TD_OK;
}

static td_status collect(const td_kernel *kernel, span table, span directory, collector *found) {
    for (size_t read_size = 0; directory.at < directory.end;) {
        stored_row row;
        span block;
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(take_row(&directory, &row));
        TD_TRY(open_block(table, &row.value, &read_size, &block));
        while (block.at < block.end) {
            TD_TRY(take_row(&block, &row));
            TD_TRY(collect_row(found, &row));
        }
    }
    return TD_OK;
}

td_status td_sorted_table_decode(td_kernel *kernel, td_string bytes, td_table_row **out_rows,
                                 size_t *out_count) {
    span table = {(const uint8_t *)bytes.data, (const uint8_t *)bytes.data + bytes.size};
    if (bytes.size < FOOTER_BYTES || memcmp(table.end - sizeof magic, &magic, sizeof magic) != 0) {
        return damaged("it is cut short, or is no checkpoint's");
    }
    span footer = {table.end - FOOTER_BYTES, table.end - sizeof magic}, metadata, directory;
    TD_TRY(open_block(table, &footer, &(size_t){0}, &metadata));
    TD_TRY(open_block(table, &footer, &(size_t){0}, &directory));
    collector measured = {0}, found = {0};
    TD_TRY(collect(kernel, table, directory, &measured));
    TD_TRY(td_kernel_temporary(kernel, (int64_t)measured.count, sizeof *found.rows, &found.rows));
    TD_TRY(td_kernel_temporary(kernel, (int64_t)measured.key_bytes + 1, 1, &found.keys));
    TD_TRY(collect(kernel, table, directory, &found));
    *out_rows = found.rows;
    *out_count = found.count;
    return TD_OK;
}
