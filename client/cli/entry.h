/* What several commands say of an entry in the daemon's listing, or of a tensor. */
#pragma once

#include "client/cli/json.h"

#include <tensord/inspect.h>

bool is_kind(const td_entry_info *entry, const char *kind);
/* A pin or a draft. */
bool is_mapping(const td_entry_info *entry);
/* A table, accumulator, queue or barrier: it has items and waiters, but no one value. */
bool is_resource(const td_entry_info *entry);

/* The caller frees it. */
char *entry_shape_text(const td_entry_info *entry);
json_t *entry_json(const td_entry_info *entry);

/* Adds a tensor's handle, dtype, shape and device to a record, and returns that. */
json_t *with_metadata(json_t *record, const td_tensor *tensor);
/* Empty for strings, whose size their shape does not tell. The caller frees it. */
char *tensor_size_text(const td_tensor *tensor);
