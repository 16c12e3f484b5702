#include "client/cli/files/safetensors_read.h"

#include "client/cli/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool is_size(const json_t *value) {
    return json_is_integer(value) && json_integer_value(value) >= 0;
}

static td_status parse_layout(const json_t *fields, array_layout *layout) {
    const json_t *dtype = json_object_get(fields, "dtype"),
                 *shape = json_object_get(fields, "shape");
    if (!json_is_string(dtype) || !json_is_array(shape)) {
        return DAMAGED("it lacks a dtype or a shape");
    }
    const char *code = json_string_value(dtype);
    layout->dtype = dtype_of_code(FORMAT_SAFETENSORS, code);
    if (!layout->dtype || strlen(code) != json_string_length(dtype)) {
        return REFUSE("its dtype \"%.40s\" is not one that tensord has", code);
    }
    for (size_t i = 0; i < json_array_size(shape); i++) {
        const json_t *size = json_array_get(shape, i);
        TD_TRY(is_size(size) ? layout_add_dimension(layout, json_integer_value(size))
                             : DAMAGED("its shape holds what is not a size"));
    }
    return layout_finish(layout, td_dtype_size(layout->dtype));
}

static td_status parse_entry(const json_t *fields, safetensors_entry *entry) {
    TD_TRY(parse_layout(fields, &entry->layout));
    const json_t *offsets = json_object_get(fields, "data_offsets");
    const json_t *begin = json_array_get(offsets, 0), *end = json_array_get(offsets, 1);
    if (json_array_size(offsets) != 2 || !is_size(begin) || !is_size(end)) {
        return DAMAGED("its data_offsets are not two offsets");
    }
    entry->begin = json_integer_value(begin);
    entry->end = json_integer_value(end);
    uint64_t size = entry->layout.count * td_dtype_size(entry->layout.dtype);
    if (entry->begin + size != entry->end) {
        return DAMAGED("its dtype and shape take %" PRIu64
                       " bytes, and its data_offsets are %" PRIu64 " to %" PRIu64,
                       size, entry->begin, entry->end);
    }
    return TD_OK;
}

static td_status parse_metadata(json_t *metadata, safetensors_header *header) {
    if (!metadata || json_is_null(metadata)) {
        return TD_OK;
    }
    bool is_text = json_is_object(metadata);
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        is_text &= json_is_string(value);
    }
    header->metadata = metadata;
    return is_text ? TD_OK : DAMAGED("its " METADATA_KEY " is not an object of strings");
}

static td_status parse_entries(safetensors_header *header) {
    json_t *metadata = json_object_get(header->document, METADATA_KEY), *fields;
    size_t count = json_object_size(header->document) - (metadata != NULL);
    TD_TRY(check_member_count(count));
    header->entries = allocate(count * sizeof *header->entries);
    const char *key;
    json_object_foreach (header->document, key, fields) {
        if (strcmp(key, METADATA_KEY) != 0) {
            safetensors_entry *entry = &header->entries[header->count];
            *entry = (safetensors_entry){.key = key, .place = header->count++};
            TD_TRY(within(parse_entry(fields, entry), "tensor", key));
        }
    }
    return parse_metadata(metadata, header);
}

static int by_offsets(const void *left, const void *right) {
    const safetensors_entry *a = left, *b = right;
    if (a->begin != b->begin) {
        return a->begin < b->begin ? -1 : 1;
    }
    if (a->end != b->end) {
        return a->end < b->end ? -1 : 1;
    }
    return a->place < b->place ? -1 : 1;
}

static td_status order_entries(safetensors_header *header) {
    qsort(header->entries, header->count, sizeof *header->entries, by_offsets);
    for (size_t i = 0; i < header->count; i++) {
        const safetensors_entry *entry = &header->entries[i];
        if (entry->begin < header->data_size) {
            return DAMAGED("the tensors \"%.200s\" and \"%.200s\" overlap", entry[-1].key,
                           entry->key);
        }
        if (entry->begin > header->data_size) {
            return DAMAGED("the %" PRIu64 " bytes before \"%.200s\" belong to no tensor",
                           entry->begin - header->data_size, entry->key);
        }
        header->data_size = entry->end;
    }
    return TD_OK;
}

static td_status read_document(source *from, json_t **out_document) {
    uint64_t length;
    TD_TRY(source_read(from, &length, sizeof length));
    if (length > LONGEST_JSON) {
        return REFUSE("its header claims %" PRIu64 " bytes, and the limit is %d", length,
                      LONGEST_JSON);
    }
    TD_TRY(source_require(from, length));
    char *text = allocate(length);
    td_status status = source_read(from, text, length);
    if (status == TD_OK) {
        json_error_t error;
        *out_document = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &error);
        if (!json_is_object(*out_document)) {
            status = DAMAGED("its header is damaged at byte %d: %s", error.position,
                             *out_document ? "it is not an object" : error.text);
        }
    }
    free(text);
    return status;
}

td_status safetensors_header_read(source *from, safetensors_header *out_header) {
    *out_header = (safetensors_header){0};
    TD_TRY(read_document(from, &out_header->document));
    TD_TRY(parse_entries(out_header));
    TD_TRY(order_entries(out_header));
    return source_require_exactly(from, out_header->data_size);
}

void safetensors_header_deinit(safetensors_header *header) {
    json_decref(header->document);
    free(header->entries);
}

static td_status read_entry(source *from, const safetensors_entry *entry, tensor_sink *sink) {
    void *elements;
    TD_TRY(sink->begin(sink, &entry->layout, &elements));
    TD_TRY(read_with_progress(from, elements, entry->end - entry->begin, &sink->bar));
    return sink->finish(sink, entry->key);
}

td_status safetensors_read_data(source *from, const safetensors_header *header, tensor_sink *sink) {
    progress_expect(&sink->bar, header->data_size);
    for (size_t i = 0; i < header->count; i++) {
        const safetensors_entry *entry = &header->entries[i];
        TD_TRY(within(read_entry(from, entry, sink), "tensor", entry->key));
    }
    return source_finish(from);
}

td_status safetensors_offer_metadata(json_t *metadata, tensor_sink *sink) {
    size_t count = json_object_size(metadata);
    if (count == 0 || !sink->keeps_metadata) {
        sink->skipped_metadata = count > 0;
        return TD_OK;
    }
    void *elements;
    TD_TRY(sink->begin(sink, &(array_layout){TD_STRING, 2, {(int64_t)count, 2}, 2 * count},
                       &elements));
    td_string *next = elements;
    const char *key;
    json_t *value;
    json_object_foreach (metadata, key, value) {
        *next++ = (td_string){key, strlen(key)};
        *next++ = (td_string){json_string_value(value), json_string_length(value)};
    }
    return sink->finish(sink, METADATA_KEY);
}

td_status read_safetensors(source *from, tensor_sink *sink) {
    safetensors_header header;
    td_status status = safetensors_header_read(from, &header);
    if (status == TD_OK) {
        status = safetensors_read_data(from, &header, sink);
    }
    if (status == TD_OK) {
        status = safetensors_offer_metadata(header.metadata, sink);
    }
    safetensors_header_deinit(&header);
    return status;
}
