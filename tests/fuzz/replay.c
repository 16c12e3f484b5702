/* Runs a target without libFuzzer: NAME_fuzzer [-runs=N] [FILE | FOLDER]...
 *
 * It runs the seeds and the files, and then N mutations of them, the same ones for one seed. */
#include "tests/fuzz/fuzzer.h"
#include "tests/support/effort.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#pragma weak LLVMFuzzerCustomMutator

enum { MOST_GROWTH = 1024, LONGEST_PIECE = 32, MOST_STEPS = 4 };

typedef struct sample {
    uint8_t *bytes;
    size_t size;
} sample;

static sample *samples;
static size_t sample_count;
static unsigned state;

static size_t below(size_t bound) {
    return bound ? (size_t)rand_r(&state) % bound : 0;
}

static size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

static uint8_t *copy_of(const void *bytes, size_t size, size_t capacity) {
    uint8_t *copy = malloc(capacity ? capacity : 1);
    fuzz_require(copy);
    return size ? memcpy(copy, bytes, size) : copy;
}

void fuzz_add_seed(const void *bytes, size_t size) {
    samples = reallocarray(samples, sample_count + 1, sizeof *samples);
    fuzz_require(samples);
    samples[sample_count++] = (sample){copy_of(bytes, size, size), size};
}

static void add_file(const char *path) {
    size_t size;
    uint8_t *bytes = fuzz_read_file(path, &size);
    fuzz_add_seed(bytes, size);
    free(bytes);
}

static int is_visible(const struct dirent *entry) {
    return entry->d_name[0] != '.';
}

static void add_path(const char *path) {
    struct dirent **entries;
    int count = scandir(path, &entries, is_visible, alphasort);
    if (count < 0) {
        add_file(path);
        return;
    }
    for (int i = 0; i < count; i++) {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s/%s", path, entries[i]->d_name);
        add_file(file);
        free(entries[i]);
    }
    free(entries);
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity) {
    static const uint64_t edges[] = {0,         1,          0x7f,      0x80,
                                     INT32_MAX, 1ULL << 32, INT64_MAX, UINT64_MAX};
    size_t at = below(size), left = size - at, piece = smaller(1 + below(LONGEST_PIECE), left);
    switch (below(8)) {
    case 0: /* cut short */
        return at;
    case 1: /* drop a piece */
        memmove(bytes + at, bytes + at + piece, left - piece);
        return size - piece;
    case 2: /* repeat a piece */
        piece = smaller(piece, capacity - size);
        memmove(bytes + at + piece, bytes + at, left);
        return size + piece;
    case 3: /* overwrite a piece with another */
        memmove(bytes + at, bytes + below(size - piece + 1), piece);
        return size;
    case 4:
    case 5: {
        const uint64_t *edge = &edges[below(sizeof edges / sizeof *edges)];
        memcpy(bytes + at, edge, smaller((size_t)1 << below(4), left));
        return size;
    }
    default:
        if (size) {
            bytes[at] ^= 1 << below(CHAR_BIT);
        }
        return size;
    }
}

static void run_mutation(sample original) {
    size_t size = original.size, capacity = size + MOST_GROWTH;
    uint8_t *bytes = copy_of(original.bytes, size, capacity);
    for (size_t steps = 1 + below(MOST_STEPS); steps > 0; steps--) {
        size = LLVMFuzzerCustomMutator
                   ? LLVMFuzzerCustomMutator(bytes, size, capacity, rand_r(&state))
                   : LLVMFuzzerMutate(bytes, size, capacity);
    }
    uint8_t *exact = copy_of(bytes, size, size); /* so that a sanitizer sees a read past its end */
    free(bytes);
    fuzz_one(exact, size);
    free(exact);
}

int main(int count, char **arguments) {
    static const char runs_flag[] = "-runs=";
    long runs = 0;
    state = effort_seed();
    fuzz_setup();
    fuzz_seeds();
    fuzz_require(sample_count > 0);
    for (int i = 1; i < count; i++) {
        if (strncmp(arguments[i], runs_flag, strlen(runs_flag)) == 0) {
            runs = strtol(arguments[i] + strlen(runs_flag), NULL, 10);
        } else {
            add_path(arguments[i]);
        }
    }
    for (size_t i = 0; i < sample_count; i++) {
        fuzz_one(samples[i].bytes, samples[i].size);
    }
    for (long i = 0; i < runs; i++) {
        run_mutation(samples[below(sample_count)]);
    }
    printf("ran %zu inputs and %ld mutations of them\n", sample_count, runs);
    return EXIT_SUCCESS;
}
