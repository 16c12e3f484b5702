#include "tests/fuzz/fuzzer.h"

#include "tests/support/folder.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

void fuzz_fail(const char *file, int line, const char *what) {
    fprintf(stderr, "%s:%d: failed: %s\nthe latest error: %s\n", file, line, what,
            td_error_message());
    abort();
}

static char folder[PATH_MAX];
static pid_t folder_owner;

static void remove_folder(void) {
    if (getpid() == folder_owner) {
        folder_remove(folder);
    }
}

const char *fuzz_folder(void) {
    if (!*folder) {
        snprintf(folder, sizeof folder, "%s/tensord-fuzz-XXXXXX",
                 access("/dev/shm", W_OK) == 0 ? "/dev/shm" : P_tmpdir);
        fuzz_require(mkdtemp(folder));
        folder_owner = getpid();
        atexit(remove_folder);
    }
    return folder;
}

static int open_or_fail(const char *path, int flags) {
    int file = open(path, flags | O_CLOEXEC, 0600);
    if (file < 0) {
        perror(path);
        abort();
    }
    return file;
}

uint8_t *fuzz_read_file(const char *path, size_t *out_size) {
    int file = open_or_fail(path, O_RDONLY);
    struct stat facts;
    fuzz_require(fstat(file, &facts) == 0);
    *out_size = facts.st_size;
    uint8_t *bytes = malloc(*out_size ? *out_size : 1);
    fuzz_require(bytes && read(file, bytes, *out_size) == facts.st_size);
    close(file);
    return bytes;
}

void fuzz_write_file(const char *path, const void *bytes, size_t size) {
    int file = open_or_fail(path, O_WRONLY | O_CREAT | O_TRUNC);
    fuzz_require(size == 0 || write(file, bytes, size) == (ssize_t)size);
    close(file);
}
