/* Copying an array into the daemon's pages, as fast as they can take it. Any thread. */
#pragma once

#include "client/lib/arena.h"

/* The range is writable in this process only until this returns. */
TD_CHECKED td_status td_range_fill(const td_range *range, const void *data);
