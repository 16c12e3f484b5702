/* Text for people. A function that returns `char *` allocates it, and the caller frees it.
 * tensorctl has nothing to save, so it ends with a message when memory runs out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Returns its argument, the result of an allocation, unless that is NULL. */
void *allocated(void *memory) __attribute__((returns_nonnull));
void *allocate(size_t size) __attribute__((returns_nonnull));

/* A string that is written as a file. It stays at one address until it is finished. */
typedef struct builder {
    FILE *file;
    char *text;
    size_t size;
} builder;

void builder_start(builder *out_builder);
char *builder_finish(builder *built);

char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Safe for a terminal: each byte of what is not printable UTF-8 becomes \xNN. With `quoted`, it is
 * a string literal, so its own quotes and backslashes are escaped too. */
char *escaped(const char *text, size_t size, bool quoted);

/* The columns that escaped text takes on a terminal. */
size_t display_width(const char *text);

/* "512 B", "1.5 MiB". */
char *size_text(uint64_t bytes);
/* "45s", "12m", "3h", "9d". */
char *duration_text(double seconds);
/* "[784,10]", or "[?,10]" with a size of -1. */
char *shape_text(int rank, const int64_t *shape);
/* The "CPU:0" at the end of a device's full name. It points into `name`. */
const char *short_device(const char *name);
