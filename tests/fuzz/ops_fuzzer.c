/* Every op, with any shapes, dtypes, elements and attributes. An input is a script: a graph as
 * text.
 *
 * The seeds are one script for each op, written from its declaration. All of them must run without
 * an error: those that do not are listed, and need a line in op_hints.c. */
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/op_scripts.h"
#include "tests/fuzz/script_mutator.h"
#include "tests/support/sandbox.h"

#include <stdio.h>
#include <string.h>

static const td_registry *registry;
static char **samples;

static td_status run_script(td_string text, bool has_deadline) {
    td_scratch scratch = {0};
    const Td__GraphDef *graph = script_parse(text, &scratch);
    td_status status = graph ? exercise(graph, has_deadline) : td_invalid("it does not parse");
    td_scratch_deinit(&scratch);
    return status;
}

void fuzz_setup(void) {
    exercise_setup();
    registry = &sandbox_runtime()->registry;
    samples = calloc(registry->count, sizeof *samples);
    fuzz_require(samples);
}

void fuzz_seeds(void) {
    size_t failure_count = 0;
    for (size_t i = 0; i < registry->count; i++) {
        const td_signature *signature = td_registry_at(registry, i);
        script sample = {0};
        op_script_write(&sample, signature);
        if (run_script(script_text(&sample), false) != TD_OK) {
            fprintf(stderr, "%s never succeeds: %s\n%s\n", signature->op->name, td_error_message(),
                    sample.text);
            failure_count++;
        }
        fuzz_require(samples[i] = strdup(sample.text));
        fuzz_add_seed(sample.text, sample.size);
    }
    printf("%zu of %zu ops succeed\n", registry->count - failure_count, registry->count);
    fuzz_require(failure_count == 0);
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    run_script((td_string){(const char *)bytes, size}, true);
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
