/* How the objects that have data files were last written, so that one that has not changed is not
 * captured, read or hashed again. The others are small, and are simply written anew. One thread at
 * a time. */
#pragma once

#include "handles/snapshot/object.h"

typedef struct td_ledger_entry {
    td_map_entry by_name;
    td_stamp stamp;
    td_string body;     /* its blob, as the manifest has it */
    td_file_list files; /* all that it refers to, at any depth */
    bool is_new, is_used;
    char name[];
} td_ledger_entry;

/* Zeroed is empty. */
typedef struct td_ledger {
    td_map entries;
} td_ledger;

void td_ledger_clear(td_ledger *ledger);

/* NULL unless the object was written with that stamp. */
td_ledger_entry *td_ledger_find(const td_ledger *ledger, const char *name, const td_stamp *stamp);

/* Takes the files, and leaves their list empty. With none, it does nothing. */
TD_CHECKED td_status td_ledger_note(td_ledger *ledger, const char *name, const td_stamp *stamp,
                                    td_string body, td_file_list *files);
/* Makes the object, and its files, part of the snapshot in hand. */
void td_ledger_reuse(td_ledger_entry *entry);

/* Goes with td_folder_settle, and forgets the objects whose files that may delete. */
void td_ledger_settle(td_ledger *ledger, bool is_current);
