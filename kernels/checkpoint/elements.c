/* Numbers are stored as they are in memory. Strings are stored as their lengths in varints, a
 * checksum of the lengths, and their bytes; both checksums see a length as a fixed-size integer. */
#include "kernels/checkpoint/elements.h"

#include "kernels/files/crc32c.h"
#include "proto/varint.h"

#include <string.h>

/* Small enough to be still in the cache for the second of the checksum and the system call. */
enum { PIECE_BYTES = 256 << 10 };

static size_t piece_of(size_t size) {
    return size < PIECE_BYTES ? size : PIECE_BYTES;
}

static uint32_t sum_length(uint32_t crc, uint64_t length) {
    return td_crc32c(crc, &length, length > UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t));
}

/* ---- Writing ---- */

static td_status write_summed(const td_kernel *kernel, td_file *shard, const uint8_t *bytes,
                              size_t size, uint32_t *crc) {
    for (size_t done = 0; done < size; done += PIECE_BYTES) {
        *crc = td_crc32c(*crc, bytes + done, piece_of(size - done));
        TD_TRY(td_file_append(shard, bytes + done, piece_of(size - done), kernel->cancel));
    }
    return TD_OK;
}

static td_status write_strings(td_kernel *kernel, td_file *shard, const td_value *value,
                               uint32_t *crc) {
    const td_string *strings = td_value_data(value), *end = strings + td_value_count(value);
    size_t size = sizeof(uint32_t);
    for (const td_string *string = strings; string < end; string++) {
        size += td_varint_size(string->size) + string->size;
    }
    uint8_t *bytes;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)size, 1, &bytes));
    uint8_t *at = bytes;
    for (const td_string *string = strings; string < end; string++) {
        at = td_varint_write(string->size, at);
        *crc = sum_length(*crc, string->size);
    }
    size_t lengths_size = (size_t)(at - bytes);
    at = mempcpy(at, &(uint32_t){td_crc32c_mask(*crc)}, sizeof(uint32_t));
    for (const td_string *string = strings; string < end; string++) {
        at = string->size ? mempcpy(at, string->data, string->size) : at;
    }
    TD_TRY(td_file_append(shard, bytes, lengths_size, kernel->cancel));
    return write_summed(kernel, shard, bytes + lengths_size, size - lengths_size, crc);
}

td_status td_elements_write(td_kernel *kernel, td_file *shard, const td_value *value,
                            Td__BundleEntryProto *record) {
    uint32_t crc = 0;
    record->offset = (int64_t)shard->size;
    TD_TRY(value->dtype == TD_STRING
               ? write_strings(kernel, shard, value, &crc)
               : write_summed(kernel, shard, td_value_data(value), td_value_size(value), &crc));
    record->size = (int64_t)shard->size - record->offset;
    record->crc32c = td_crc32c_mask(crc);
    return TD_OK;
}

/* ---- Reading ---- */

static td_status damaged(const td_file *shard, const char *how) {
    return td_fail(TD_DATA_LOSS, "\"%s\" is damaged: %s", shard->path.text, how);
}

static td_status read_numbers(const td_kernel *kernel, const td_file *shard, uint64_t offset,
                              const td_value *value, uint32_t *crc) {
    uint8_t *bytes = td_value_data(value);
    for (size_t done = 0, size = td_value_size(value); done < size; done += PIECE_BYTES) {
        size_t piece = piece_of(size - done);
        TD_TRY(td_file_read(shard, offset + done, bytes + done, piece, kernel->cancel));
        *crc = td_crc32c(*crc, bytes + done, piece);
    }
    return TD_OK;
}

static td_status read_strings(td_kernel *kernel, const td_file *shard,
                              const Td__BundleEntryProto *record, const td_value *value,
                              uint32_t *crc) {
    uint8_t *bytes;
    TD_TRY(td_kernel_temporary(kernel, record->size, 1, &bytes));
    TD_TRY(td_file_read(shard, record->offset, bytes, record->size, kernel->cancel));
    td_string *strings = td_value_data(value), *last = strings + td_value_count(value);
    const uint8_t *at = bytes, *end = bytes + record->size;
    size_t total = sizeof(uint32_t);
    for (td_string *string = strings; string < last; string++) {
        uint64_t length;
        if (!td_varint_read(&at, end, &length) || __builtin_add_overflow(total, length, &total)) {
            return damaged(shard, "the lengths of the strings are wrong");
        }
        string->size = length;
        *crc = sum_length(*crc, length);
    }
    if (total != (size_t)(end - at)) {
        return damaged(shard, "the lengths of the strings are wrong");
    }
    *crc = td_crc32c(*crc, at, total);
    at += sizeof(uint32_t);
    for (td_string *string = strings; string < last; at += string++->size) {
        string->data = (const char *)at;
    }
    return TD_OK;
}

td_status td_elements_check(const td_file *shard, const Td__BundleEntryProto *record,
                            td_shape *out_shape) {
    td_dtype dtype = (td_dtype)record->dtype;
    TD_TRY(td_record_shape(record, out_shape));
    uint64_t offset = record->offset, size = record->size, count = td_shape_count(out_shape);
    if (offset > shard->size || size > shard->size - offset) {
        return damaged(shard, "it is cut short");
    }
    if (dtype == TD_STRING ? size < count + sizeof(uint32_t)
                           : size != count * td_dtype_size(dtype)) {
        return td_fail(TD_DATA_LOSS, "its stored size does not fit its shape");
    }
    return TD_OK;
}

td_status td_elements_read(td_kernel *kernel, const td_file *shard,
                           const Td__BundleEntryProto *record, td_value *out_value) {
    td_dtype dtype = (td_dtype)record->dtype;
    td_shape shape;
    TD_TRY(td_elements_check(shard, record, &shape));
    uint32_t crc = 0;
    TD_TRY(td_value_init(out_value, kernel->device->host_memory, dtype, &shape));
    TD_TRY(dtype == TD_STRING ? read_strings(kernel, shard, record, out_value, &crc)
                              : read_numbers(kernel, shard, record->offset, out_value, &crc));
    return td_crc32c_mask(crc) == record->crc32c ? TD_OK : damaged(shard, "a checksum is wrong");
}
