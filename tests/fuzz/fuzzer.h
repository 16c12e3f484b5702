/* What a fuzz target defines, and what it may use.
 *
 * `./dev fuzz` links a target with libfuzzer.c. Any other build links it with replay.c, which is
 * its quick form in `./dev test`. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

/* ---- Defined by each target ---- */

/* Called once, before the others. */
void fuzz_setup(void);
/* Makes valid inputs with the product's own writers, and gives each to fuzz_add_seed. */
void fuzz_seeds(void);
/* Aborts if the input breaks an invariant. */
void fuzz_one(const uint8_t *bytes, size_t size);
/* Optional. It changes the input in place, and returns its new size. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

/* ---- Defined by the drivers ---- */

/* Copies the bytes. */
void fuzz_add_seed(const void *bytes, size_t size);
/* The driver's own mutation, for a custom mutator to build on. */
size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t capacity);

/* ---- For both ---- */

#define fuzz_require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
#define fuzz_require_ok(call) ((call) == TD_OK ? (void)0 : fuzz_fail(__FILE__, __LINE__, #call))
/* Prints what did not hold and this thread's latest error, and aborts. */
_Noreturn void fuzz_fail(const char *file, int line, const char *what);

/* A private folder, in memory where the machine allows, which is removed at exit. */
const char *fuzz_folder(void);
/* The caller frees the bytes. */
uint8_t *fuzz_read_file(const char *path, size_t *out_size);
void fuzz_write_file(const char *path, const void *bytes, size_t size);
