/* Makes a process's allocations or writes fail. injector.c stands in for the C library's functions:
 * preloaded into the real daemon, or linked into a test, where it also reaches libtensord. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

typedef enum fault_kind {
    NO_FAULT,
    ALLOCATIONS,  /* the heap, mappings, memfds, their pages, and threads */
    WRITES,       /* to files and sockets, with making, syncing, linking and renaming files */
    SHORT_WRITES, /* only half of the bytes go, which is no failure */
} fault_kind;

/* A test steers by this. It sets `kind` last, and may turn it off and on again. */
typedef struct fault_panel {
    _Atomic fault_kind kind;
    atomic_long calls;       /* of that kind, so far */
    atomic_long first, last; /* the calls that fail, counted from 1 */
    char site[160];          /* of the first: a function, and its caller for addr2line */
} fault_panel;

/* This process's, or NULL. */
extern fault_panel *injector_panel;

/* Names the inherited descriptor of a file that holds the panel. */
#define PANEL_VARIABLE "TENSORD_TEST_PANEL"
