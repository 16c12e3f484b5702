/* Every op, with any shapes, dtypes, elements and attributes. An input is a script: a graph as
 * text.
 *
 * The seeds are one script for each op, written from its declaration. All of them must run without
 * an error: those that do not are listed, and need a line in op_hints.c. */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/op_scripts.h"
#include "tests/fuzz/programs.h"
#include "tests/fuzz/script_mutator.h"
#include "tests/support/sandbox.h"

#include <stdio.h>
#include <string.h>

static const td_registry *registry;
static char **samples;

void fuzz_setup(void) {
    exercise_setup();
    registry = &sandbox_runtime()->registry;
    samples = calloc(registry->count, sizeof *samples);
    fuzz_require(samples);
}

static void add_seed(td_string text) {
    fuzz_add_seed(text.data, text.size);
}

void fuzz_seeds(void) {
    size_t failure_count = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const td_signature *signature = td_registry_at(registry, i);
        script sample = {0};
        op_script_write(&sample, signature);
        if (exercise_script(script_text(&sample), false) != TD_OK) {
            fprintf(stderr, "%s never succeeds: %s\n%s\n", signature->op->name, td_error_message(),
                    sample.text);
            failure_count++;
        }
        fuzz_require(samples[i] = strdup(sample.text));
        add_seed(script_text(&sample));
    }
    printf("%zu of %zu ops succeed\n", registry->count - failure_count, registry->count);
    fuzz_require(failure_count == 0);
    programs_each(add_seed);
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    exercise_script((td_string){(const char *)bytes, size}, true);
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    script target = {0};
    script_write(&target, "%.*s", (int)size, (const char *)bytes);
    script_mutate(&target, registry, samples, seed);
    if (target.size > capacity) {
        return size;
    }
    memcpy(bytes, target.text, target.size);
    return target.size;
}
