/* Mapping shared memory, and making its pages, so that they are huge where the system allows. A
 * huge page is several times quicker to make, map, protect and free than its 512 small ones, and
 * takes one entry of the TLB. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { TD_HUGE_PAGE = 2 << 20 };

/* Whether the system has such pages, and its settings let a process ask for them. */
bool td_pages_may_be_huge(void);

/* mmap, at an address that lets the file's huge pages be mapped whole. NULL, with errno, if it
 * fails. */
void *td_pages_map(int descriptor, size_t offset, size_t size, int protection, int flags);

/* For a writable mapping of fresh pages, `room` bytes of which are the caller's from `data` on.
 * Makes the huge pages that begin in the first `size` bytes and end in the room. Returns false if
 * the system gave none, or too few. Contents do not change. */
bool td_pages_make_huge(void *data, size_t size, size_t room);

/* The same, and small pages for the rest of `size`, which is quicker than their faults. */
void td_pages_make(void *data, size_t size, size_t room);

/* For a mapping whose writers call the above. It matters only before Linux 6.1. */
void td_pages_advise(void *data, size_t size);
