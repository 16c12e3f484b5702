/* Runs a target under libFuzzer. The seeds go to the corpus, which is the first folder given. */
#include "tests/fuzz/fuzzer.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

static const char *corpus;

void fuzz_add_seed(const void *bytes, size_t size) {
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
    fuzz_write_file(path, bytes, size);
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    for (int i = 1; !corpus && i < *count; i++) {
        struct stat facts;
        if (stat((*arguments)[i], &facts) == 0 && S_ISDIR(facts.st_mode)) {
            corpus = (*arguments)[i];
        }
    }
    fuzz_setup();
    if (corpus) {
        fuzz_seeds();
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    fuzz_one(bytes, size);
    return 0;
}
