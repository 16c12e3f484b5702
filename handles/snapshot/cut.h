/* The cut: every shared object, captured as of one moment.
 *
 * Only runs change resources, so those are captured while the gate is sealed. Tensors and bundles
 * are captured afterwards, with the store in use: a name that is about to be replaced or removed,
 * and has not been captured yet, is captured first. */
#pragma once

#include "handles/snapshot/ledger.h"

/* Zeroed is empty. */
typedef struct td_cut {
    td_object *objects; /* resources first: until it is written, a change to one costs a copy */
    int64_t pause;

    /* Private. The store's lock guards these while names are captured. */
    td_object **end;
    const td_ledger *ledger;
    td_scratch scratch;
    td_map_entry *next_name;
    td_error failure;
} td_cut;

/* `gate` may be NULL. Deinitialise the cut after a failure too. */
TD_CHECKED td_status td_cut_take(td_cut *cut, const td_snapshot_site *site, td_gate *gate,
                                 const td_ledger *ledger);
void td_cut_deinit(td_cut *cut);
