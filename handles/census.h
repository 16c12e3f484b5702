/* Finding what takes the memory, for a call that was refused some. */
#pragma once

#include "handles/account.h"
#include "handles/lease.h"

/* Adds the largest names, resources, holders and pinners to this thread's error message. It walks
 * the whole store, a batch at a time: not for the loop thread, nor with any lock. */
void td_census_explain(td_store *store, td_pins *pins, td_shortage shortage);
