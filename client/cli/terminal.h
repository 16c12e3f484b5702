/* What the terminal can do, if there is one: colour, its size, and Ctrl-C. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

typedef enum colour_name {
    COLOUR_PLAIN, /* ends any other */
    COLOUR_BOLD,
    COLOUR_DIM,
    COLOUR_RED,
    COLOUR_GREEN,
    COLOUR_YELLOW,
    COLOUR_BLUE,
    COLOUR_CYAN,
} colour_name;

/* Whether it is a terminal that obeys escape sequences. */
bool is_terminal(FILE *file);

/* The escape sequence, or "" unless the file is a terminal and $NO_COLOR is unset or empty. */
const char *colour(FILE *file, colour_name name);

/* In characters, at this moment; 0 if the file is no terminal. */
int terminal_width(FILE *file);
int terminal_height(FILE *file);

/* From now on Ctrl-C and SIGTERM do not end the process: they make this thread's waits in the
 * library fail with Cancelled, and its blocked system calls with EINTR. A second one does end it.
 */
void catch_interrupts(void);
bool was_interrupted(void);
