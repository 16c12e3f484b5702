#include "client/cli/entry.h"

#include "client/cli/text.h"

#include <string.h>

bool is_kind(const td_entry_info *entry, const char *kind) {
    return strcmp(entry->kind, kind) == 0;
}

bool is_mapping(const td_entry_info *entry) {
    return is_kind(entry, "pin") || is_kind(entry, "draft");
}

bool is_resource(const td_entry_info *entry) {
    return !is_kind(entry, "tensor") && !is_kind(entry, "bundle") && !is_kind(entry, "variable") &&
           !is_mapping(entry);
}

char *entry_shape_text(const td_entry_info *entry) {
    return entry->rank < 0 ? formatted("any") : shape_text(entry->rank, entry->shape);
}

json_t *entry_json(const td_entry_info *entry) {
    bool has_value = entry->dtype != TD_NO_DTYPE, is_bundle = is_kind(entry, "bundle");
    json_t *holders = json_array();
    for (size_t i = 0; i < entry->holder_count; i++) {
        json_array_append_new(holders, json_pack("{s:i, s:o}", "pid", entry->holders[i]->pid,
                                                 "command", text_json(entry->holders[i]->command)));
    }
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"kind", text_json(entry->kind)},
        {"name", optional_text_json(entry->name)},
        {"handle", optional_text_json(entry->handle)},
        {"dtype", has_value ? json_string(td_dtype_name(entry->dtype)) : json_null()},
        {"shape",
         has_value && entry->rank >= 0 ? shape_json(entry->rank, entry->shape) : json_null()},
        {"bytes", count_json(entry->bytes)},
        {"device", optional_text_json(entry->device)},
        {"age_seconds", json_real(entry->age)},
        {"ttl_seconds", entry->ttl > 0 ? json_real(entry->ttl) : json_null()},
        {"version", is_bundle ? count_json(entry->version) : json_null()},
        {"member_count", is_bundle ? count_json(entry->member_count) : json_null()},
        {"item_count", is_resource(entry) ? count_json(entry->item_count) : json_null()},
        {"waiter_count", is_resource(entry) ? count_json(entry->waiter_count) : json_null()},
        {"holders", holders},
        {"is_member", json_boolean(entry->is_member)},
        {"is_private", json_boolean(entry->is_private)},
        {"is_deleted", json_boolean(entry->is_deleted)},
    };
    json_t *record = json_object();
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++) {
        json_object_set_new(record, fields[i].key, fields[i].value);
    }
    return record;
}

json_t *with_metadata(json_t *record, const td_tensor *tensor) {
    json_object_set_new(record, "handle", optional_text_json(td_tensor_handle(tensor)));
    json_object_set_new(record, "dtype", json_string(td_dtype_name(td_tensor_dtype(tensor))));
    json_object_set_new(record, "shape",
                        shape_json(td_tensor_rank(tensor), td_tensor_shape(tensor)));
    json_object_set_new(record, "device", text_json(td_tensor_device(tensor)));
    return record;
}

char *tensor_size_text(const td_tensor *tensor) {
    td_dtype dtype = td_tensor_dtype(tensor);
    return dtype == TD_STRING ? allocated(strdup(""))
                              : size_text(td_tensor_count(tensor) * td_dtype_size(dtype));
}
