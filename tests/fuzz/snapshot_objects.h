/* Makes every kind of object that a snapshot holds, and uses them as clients would. */
#pragma once

#include "tests/fuzz/local_ops.h"

/* Makes the `number`th sample, or returns false if there are fewer. */
bool make_sample_object(td_store *store, int number);

/* Adds to each object, and takes from it. Returns a hash of all that this showed. */
uint64_t use_objects(td_store *store);
