/* The JSON output. It is all ASCII, so it is as safe on a terminal as the tables are.
 * A function that is given a json_t takes the caller's reference. */
#pragma once

#include "client/cli/text.h"

#include <jansson.h>
#include <tensord/tensord.h>

/* A string, with each byte that is not UTF-8 replaced by U+FFFD. */
json_t *text_json(const char *text);
/* The same, but null for empty text. */
json_t *optional_text_json(const char *text);
/* An element of a string tensor: a string if it is UTF-8, and otherwise {"hex": "..."}. */
json_t *bytes_json(const char *bytes, size_t size);
json_t *count_json(uint64_t count);
json_t *shape_json(int rank, const int64_t *shape);
/* The status and message of the latest failure. */
json_t *error_json(td_status status);

/* `flags` are jansson's, beyond those that all output has. */
void write_json(FILE *file, json_t *value, size_t flags);
/* Prints a command's whole output. */
void print_json(json_t *document);

/* The document {"KEY": [...]}, kept as text, which takes a fraction of the memory of a tree.
 * Nothing is printed until it is whole, so a failure halfway leaves no broken JSON. */
typedef struct record_list {
    builder text;
    size_t count;
} record_list;

void record_list_init(record_list *list, const char *key);
void record_list_add(record_list *list, json_t *record);
void record_list_finish(record_list *list, bool print);
