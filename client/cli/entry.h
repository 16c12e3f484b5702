/* What ls and show both say of an entry in the daemon's listing. */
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
