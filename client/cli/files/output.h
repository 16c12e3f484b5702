/* Files that appear whole or not at all. Each is written under a hidden name beside its own, and
 * all are renamed at the end. A signal that ends the process first removes them. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <tensord/status.h>

/* Whether the path is "-", or another name for standard output. */
bool is_standard_output(const char *path);
/* Whether it is that, a pipe or a device, which are written in place. */
bool is_stream(const char *path);

td_status output_open(const char *path, FILE **out_file);
td_status output_write(FILE *file, const void *bytes, size_t size);
/* Closes the file, whose writing ended with `status`, and has it reach the disk. */
td_status output_close(FILE *file, td_status status);

/* Gives the files their names, in the order of opening; or after a failure, removes them. */
td_status outputs_finish(td_status status);
