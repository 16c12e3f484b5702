/* Mappings that a thread can write only while it holds a key, which takes no system call.
 *
 * Changing a megabyte's protection and changing it back costs as much as copying it. With the
 * processor's protection keys, the page tables stay as they are and access is a register of each
 * thread. A signal handler does not have its thread's key. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Makes the mapping readable and writable for the key's holders only. False, with no change, if the
 * processor has no keys or the program has taken them all. */
bool td_write_key_guard(void *mapping, size_t size);

/* For a thread that has a guarded mapping. The threads that it starts meanwhile hold the key for
 * their whole lives. */
void td_write_key_take(void);
void td_write_key_drop(void);
