/* Sees how much a parser asks of the heap at once. It takes a sanitizer to see anything. */
#pragma once

#include <stddef.h>

/* The largest single allocation, by any thread, since the last call. 0 with no sanitizer. */
size_t take_largest_allocation(void);
