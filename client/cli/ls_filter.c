#include "client/cli/ls_filter.h"

#include "client/cli/entry.h"

#include <math.h>
#include <string.h>
#include <strings.h>

static bool has_kind(const td_entry_info *entry, const char *kind) {
    if (strcmp(kind, "member") == 0) {
        return entry->is_member && !is_mapping(entry);
    }
    if (strcmp(kind, "deleted") == 0) {
        return entry->is_deleted;
    }
    return is_kind(entry, kind) ||
           (strcmp(kind, "accumulator") == 0 && is_kind(entry, "sparse accumulator"));
}

static bool has_dtype(const td_entry_info *entry, const char *dtype) {
    return entry->dtype == td_dtype_from_name(dtype);
}

/* "GPU" stands for all of them. */
static bool has_device(const td_entry_info *entry, const char *device) {
    const char *own = short_device(entry->device), *sought = short_device(device);
    size_t length = strlen(sought);
    return *own && strncasecmp(own, sought, length) == 0 && (!own[length] || own[length] == ':');
}

static bool has_holder(const td_entry_info *entry, const char *holder) {
    for (size_t i = 0; i < entry->holder_count; i++) {
        char pid[16];
        snprintf(pid, sizeof pid, "%d", entry->holders[i]->pid);
        if (strcmp(pid, holder) == 0 || fits_pattern(holder, entry->holders[i]->command)) {
            return true;
        }
    }
    return false;
}

/* An option that is given several times passes what any of its values would. */
static bool passes(const invocation *call, const char *name, const td_entry_info *entry,
                   bool (*test)(const td_entry_info *, const char *)) {
    int index = 0;
    for (const char *text; (text = option_text_at(call, name, index)); index++) {
        if (test(entry, text)) {
            return true;
        }
    }
    return index == 0;
}

static bool asks_for_members(const invocation *call) {
    const char *kind;
    for (int i = 0; (kind = option_text_at(call, "kind", i)); i++) {
        if (strcmp(kind, "member") == 0) {
            return true;
        }
    }
    for (int i = 0; i < call->operand_count; i++) {
        if (strchr(call->operands[i], '/')) {
            return true;
        }
    }
    return option_given(call, "all");
}

bool is_selected(const invocation *call, const td_entry_info *entry) {
    if (has_kind(entry, "member") && !asks_for_members(call)) {
        return false;
    }
    return ((*entry->name && matches_pattern(call, entry->name)) ||
            matches_pattern(call, entry->handle)) &&
           passes(call, "kind", entry, has_kind) && passes(call, "dtype", entry, has_dtype) &&
           passes(call, "device", entry, has_device) && passes(call, "holder", entry, has_holder) &&
           (double)entry->bytes >= option_number(call, "min-size", 0) &&
           (double)entry->bytes <= option_number(call, "max-size", INFINITY);
}
