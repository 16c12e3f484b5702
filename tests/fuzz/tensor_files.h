/* What the targets for tensorctl's files share. They run its readers and writers with no daemon:
 * the few calls that a writer makes on a td_tensor are defined here. */
#pragma once

#include "client/cli/files/reader.h"
#include "client/cli/files/writer.h"
#include "tests/fuzz/fuzzer.h"

/* A member for a seed, with elements that count up. `shape` ends with -1. It is never freed. */
keyed_tensor sample_member(const char *key, td_dtype dtype, const int64_t *shape);

#define SAMPLE(key, dtype, ...) sample_member(key, dtype, (const int64_t[]){__VA_ARGS__})

/* Writes the job as the file `name`, beside the inputs that are read. The caller frees the path. */
char *write_tensor_file(file_format format, const char *name, write_job job);
void add_written_seed(file_format format, const char *name, write_job job);

/* Reads the bytes as a file and as a pipe, and writes back what they held. */
void check_tensor_file(const uint8_t *bytes, size_t size);
