/* Bytes that no client can guess, from the system. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

/* At most 256 bytes. Just after a boot it may wait for the system to gather some. */
TD_CHECKED td_status td_entropy_fill(void *out_bytes, size_t size);

/* For a hash table, so that no fixed set of keys collides. It neither waits nor fails, but falls
 * back on the clock. */
uint64_t td_entropy_seed(void);
