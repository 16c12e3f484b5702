/* Clearing up a test's temporary folder. */
#pragma once

#include <ftw.h>
#include <stdbool.h>
#include <stdio.h>

static inline int folder_remove_entry(const char *path, const struct stat *facts, int kind,
                                      struct FTW *walk) {
    (void)facts, (void)kind, (void)walk;
    return remove(path);
}

/* With all that it holds. It follows no link. */
static inline bool folder_remove(const char *path) {
    return nftw(path, folder_remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0;
}
