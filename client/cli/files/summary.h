/* What put and get print once they are done. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/files/format.h"

typedef struct summary {
    const char *name, *path;
    file_format format;
    uint64_t version; /* of a bundle; 0 for a tensor */
    size_t tensor_count;
    uint64_t bytes;
} summary;

/* `verb` and `preposition` are those of "put model v1 from model.npz". */
void print_summary(const invocation *call, const summary *done, const char *verb,
                   const char *preposition);

/* `within`, for the file that the command was given, which for "-" is called `stream`. */
td_status within_file(td_status status, const char *path, const char *stream);
