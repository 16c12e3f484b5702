#include "handles/snapshot/ledger.h"

#include <stdlib.h>
#include <string.h>

static td_ledger_entry *entry_of(td_map_entry *entry) {
    return entry ? TD_CONTAINER(entry, td_ledger_entry, by_name) : NULL;
}

static void forget(td_ledger *ledger, td_ledger_entry *entry) {
    td_map_remove(&ledger->entries, &entry->by_name);
    free(entry->files.items);
    free(entry);
}

void td_ledger_clear(td_ledger *ledger) {
    for (td_ledger_entry *entry; (entry = entry_of(td_map_first(&ledger->entries)));) {
        forget(ledger, entry);
    }
}

td_ledger_entry *td_ledger_find(const td_ledger *ledger, const char *name, const td_stamp *stamp) {
    td_ledger_entry *entry = entry_of(td_map_find(&ledger->entries, name, strlen(name)));
    return entry && memcmp(&entry->stamp, stamp, sizeof *stamp) == 0 ? entry : NULL;
}

td_status td_ledger_note(td_ledger *ledger, const char *name, const td_stamp *stamp, td_string body,
                         td_file_list *files) {
    if (files->count == 0) {
        return TD_OK;
    }
    size_t name_size = strlen(name);
    td_ledger_entry *entry = entry_of(td_map_find(&ledger->entries, name, name_size));
    if (entry) {
        forget(ledger, entry);
    }
    entry = malloc(sizeof *entry + name_size + 1 + body.size);
    if (!entry) {
        return td_out_of_memory();
    }
    *entry = (td_ledger_entry){.stamp = *stamp, .files = *files, .is_new = true, .is_used = true};
    char *after_name = mempcpy(entry->name, name, name_size + 1);
    entry->body = (td_string){memcpy(after_name, body.data, body.size), body.size};
    td_status status = td_map_insert(&ledger->entries, &entry->by_name, entry->name, name_size);
    if (status != TD_OK) {
        free(entry);
        return status;
    }
    *files = (td_file_list){0};
    return TD_OK;
}

void td_ledger_reuse(td_ledger_entry *entry) {
    entry->is_used = true;
    for (size_t i = 0; i < entry->files.count; i++) {
        entry->files.items[i]->is_used = true;
    }
}

void td_ledger_settle(td_ledger *ledger, bool is_current) {
    for (td_map_entry *at = td_map_first(&ledger->entries), *next; at; at = next) {
        next = td_map_next(at);
        td_ledger_entry *entry = entry_of(at);
        if (is_current ? !entry->is_used : entry->is_new) {
            forget(ledger, entry);
        } else {
            entry->is_new = entry->is_used = false;
        }
    }
}
