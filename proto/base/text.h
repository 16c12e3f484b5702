/* Text that is safe to show: in a terminal, a log line or JSON. Any thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Whether the bytes are UTF-8 with no control character. */
bool td_text_is_printable(const char *text, size_t size);

/* Copies text, writing each byte that is not printable as \xNN. Terminates `out`, and cuts it
 * between characters if it is too short. */
void td_text_escape(const char *text, size_t size, char *out, size_t out_size);

/* Returned by value, so that it can stand in an argument list: td_size_text(n).text. */
typedef struct td_short_text {
    char text[32];
} td_short_text;

/* "512 B", "1.5 MiB". */
td_short_text td_size_text(uint64_t bytes);
