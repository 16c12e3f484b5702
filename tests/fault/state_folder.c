#include "tests/fault/state_folder.h"

#include "tests/support/folder.h"
#include "tests/support/suite.h"

#include <stdlib.h>
#include <sys/stat.h>

state_paths state_folder;

void state_create(void) {
    state_paths *paths = &state_folder;
    *paths = (state_paths){"/tmp/tensord-state-XXXXXX"};
    ck_assert(mkdtemp(paths->top));
    snprintf(paths->snapshots, sizeof paths->snapshots, "%.31s/snapshots", paths->top);
    snprintf(paths->files, sizeof paths->files, "%.31s/files", paths->top);
    ck_assert_int_eq(mkdir(paths->files, S_IRWXU), 0);
}

void state_remove(void) {
    ck_assert(folder_remove(state_folder.top));
}

static uint64_t bytes_found;

static int add_size(const char *path, const struct stat *facts, int kind) {
    (void)path;
    bytes_found += kind == FTW_F ? (uint64_t)facts->st_size : 0;
    return 0;
}

uint64_t folder_bytes(const char *path) {
    bytes_found = 0;
    ck_assert_int_eq(ftw(path, add_size, 4), 0);
    return bytes_found;
}
