#include "kernels/checkpoint/index.h"

#include "kernels/checkpoint/sorted_table.h"
#include "kernels/string_compare.h"
#include "kernels/tensor_proto.h"
#include "proto/base/text.h"
#include "proto/message.h"

#include <stdio.h>
#include <stdlib.h>

enum { FORMAT_VERSION = 1 };

td_status td_index_path(td_string prefix, td_path *out_path) {
    return td_path_init(out_path, prefix, ".index");
}

td_status td_shard_path(td_string prefix, int shard, int count, td_path *out_path) {
    char suffix[48];
    snprintf(suffix, sizeof suffix, ".data-%05d-of-%05d", shard, count);
    return td_path_init(out_path, prefix, suffix);
}

td_status td_record_shape(const Td__BundleEntryProto *record, td_shape *out_shape) {
    *out_shape = (td_shape){0};
    if (record->shape && (td_pattern_import(record->shape, out_shape) != TD_OK ||
                          out_shape->rank < 0 || td_shape_check(out_shape) != TD_OK)) {
        return td_fail(TD_DATA_LOSS, "its stored shape is not valid, or has over %d axes",
                       TD_MAX_RANK);
    }
    return TD_OK;
}

static int compare_entries(const void *a, const void *b) {
    return td_string_compare(((const td_index_entry *)a)->key, ((const td_index_entry *)b)->key);
}

const Td__BundleEntryProto *td_index_find(const td_index *index, td_string key) {
    const td_index_entry *found = bsearch(&(td_index_entry){.key = key}, index->entries,
                                          index->count, sizeof *found, compare_entries);
    return found ? found->record : NULL;
}

/* ---- Reading ---- */

static td_status unpack(td_kernel *kernel, const ProtobufCMessageDescriptor *descriptor,
                        td_string bytes, void *out_message) {
    td_status status = td_message_unpack(descriptor, (const uint8_t *)bytes.data, bytes.size,
                                         &kernel->scratch, out_message);
    return status == TD_INVALID_ARGUMENT ? td_annotate(TD_DATA_LOSS, "the index is damaged")
                                         : status;
}

static td_status read_header(td_kernel *kernel, td_string bytes, int *out_shard_count) {
    Td__BundleHeaderProto *header;
    TD_TRY(unpack(kernel, &td__bundle_header_proto__descriptor, bytes, &header));
    if (header->endianness != 0 ||
        (header->version && header->version->min_consumer > FORMAT_VERSION)) {
        return td_fail(TD_UNIMPLEMENTED, "it is big-endian, or of a later version of the format");
    }
    /* It claims one more for a moment, while it replaces another: see publish.c. */
    if (header->num_shards < 0 || header->num_shards > TD_MAX_SHARDS + 1) {
        return td_fail(TD_DATA_LOSS, "it claims %d shards, and the limit is %d", header->num_shards,
                       TD_MAX_SHARDS);
    }
    *out_shard_count = header->num_shards;
    return TD_OK;
}

static td_status parse(td_kernel *kernel, const td_file *file, td_index *index) {
    if (file->size > TD_MAX_TABLE_BYTES) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "an index can have at most %s",
                       td_size_text(TD_MAX_TABLE_BYTES).text);
    }
    char *bytes;
    td_table_row *rows;
    size_t count;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)file->size + 1, 1, &bytes));
    TD_TRY(td_file_read(file, 0, bytes, file->size, kernel->cancel));
    TD_TRY(td_sorted_table_decode(kernel, (td_string){bytes, file->size}, &rows, &count));
    if (count == 0 || rows[0].key.size > 0) {
        return td_fail(TD_DATA_LOSS, "the index has no header");
    }
    TD_TRY(read_header(kernel, rows[0].value, &index->shard_count));
    TD_TRY(td_kernel_temporary(kernel, (int64_t)count, sizeof *index->entries, &index->entries));
    for (index->count = 0; index->count < count - 1; index->count++) {
        const td_table_row *row = &rows[index->count + 1];
        Td__BundleEntryProto *record;
        TD_TRY(unpack(kernel, &td__bundle_entry_proto__descriptor, row->value, &record));
        if (record->shard_id < 0 || record->shard_id >= index->shard_count) {
            return td_fail(TD_DATA_LOSS, "the index names a shard that it does not have");
        }
        index->entries[index->count] = (td_index_entry){row->key, record};
    }
    return TD_OK;
}

td_status td_index_read(td_kernel *kernel, td_string prefix, td_index *out_index) {
    td_path path;
    td_file file;
    TD_TRY(td_index_path(prefix, &path));
    TD_TRY(td_file_open(&file, &path));
    td_status status = td_annotate(parse(kernel, &file, out_index), "\"%s\"", path.text);
    td_file_close(&file);
    return status;
}

/* ---- Writing ---- */

static td_status check_joinable(const td_index_entry *first, const Td__BundleEntryProto *other) {
    if (first->record->n_slices == 0 || other->n_slices == 0) {
        return td_invalid("\"%.*s\" is saved twice", TD_KEY_TEXT(first->key));
    }
    td_shape shape, other_shape;
    TD_TRY(td_record_shape(first->record, &shape));
    TD_TRY(td_record_shape(other, &other_shape));
    if (first->record->dtype != other->dtype || !td_shape_equal(&shape, &other_shape)) {
        return td_invalid("the slices of \"%.*s\" disagree on its dtype or shape",
                          TD_KEY_TEXT(first->key));
    }
    return TD_OK;
}

/* Gives the first of several entries with one key the slices of them all. */
static td_status join(td_kernel *kernel, const td_index_entry *entries, size_t count) {
    size_t total = entries[0].record->n_slices;
    for (size_t i = 1; i < count; i++) {
        TD_TRY(check_joinable(&entries[0], entries[i].record));
        total += entries[i].record->n_slices;
    }
    Td__TensorSliceProto **slices;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)total, sizeof(void *), &slices));
    for (size_t i = 0, at = 0; i < count; i++) {
        for (size_t j = 0; j < entries[i].record->n_slices; j++) {
            slices[at++] = entries[i].record->slices[j];
        }
    }
    entries[0].record->slices = slices;
    entries[0].record->n_slices = total;
    return TD_OK;
}

td_status td_index_settle(td_kernel *kernel, td_index *index) {
    td_index_entry *entries = index->entries;
    qsort(entries, index->count, sizeof *entries, compare_entries);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < index->count; first = end) {
        while (end < index->count && compare_entries(&entries[first], &entries[end]) == 0) {
            end++;
        }
        if (end - first > 1) {
            TD_TRY(join(kernel, &entries[first], end - first));
        }
        entries[kept++] = entries[first];
    }
    index->count = kept;
    return TD_OK;
}

static td_status pack(td_kernel *kernel, const ProtobufCMessage *message, td_string *out_bytes) {
    uint8_t *bytes =
        td_scratch_allocate(&kernel->scratch, protobuf_c_message_get_packed_size(message) + 1);
    if (!bytes) {
        return td_out_of_memory();
    }
    *out_bytes = (td_string){(const char *)bytes, protobuf_c_message_pack(message, bytes)};
    return TD_OK;
}

static td_status encode(td_kernel *kernel, const td_index *index, td_string *out_bytes) {
    Td__BundleHeaderProto__Version version = TD__BUNDLE_HEADER_PROTO__VERSION__INIT;
    Td__BundleHeaderProto header = TD__BUNDLE_HEADER_PROTO__INIT;
    version.producer = FORMAT_VERSION;
    header.version = &version;
    header.num_shards = index->shard_count;
    td_table_row *rows;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)index->count + 1, sizeof *rows, &rows));
    rows[0].key = (td_string){"", 0};
    TD_TRY(pack(kernel, &header.base, &rows[0].value));
    for (size_t i = 0; i < index->count; i++) {
        rows[i + 1].key = index->entries[i].key;
        TD_TRY(pack(kernel, &index->entries[i].record->base, &rows[i + 1].value));
    }
    return td_sorted_table_encode(kernel, rows, index->count + 1, out_bytes);
}

td_status td_index_write(td_kernel *kernel, td_string prefix, const td_index *index) {
    td_string bytes;
    td_path path;
    TD_TRY(encode(kernel, index, &bytes));
    TD_TRY(td_index_path(prefix, &path));
    return td_file_replace(&path, bytes, NULL);
}
