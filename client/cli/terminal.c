#include "client/cli/terminal.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <tensord/session.h>
#include <unistd.h>

static atomic_bool is_interrupted;

bool is_terminal(FILE *file) {
    const char *type = getenv("TERM");
    return isatty(fileno(file)) && !(type && strcmp(type, "dumb") == 0);
}

const char *colour(FILE *file, colour_name name) {
    static const char *const sequences[] = {
        [COLOUR_PLAIN] = "\x1b[0m", [COLOUR_BOLD] = "\x1b[1m",   [COLOUR_DIM] = "\x1b[2m",
        [COLOUR_RED] = "\x1b[31m",  [COLOUR_GREEN] = "\x1b[32m", [COLOUR_YELLOW] = "\x1b[33m",
        [COLOUR_BLUE] = "\x1b[34m", [COLOUR_CYAN] = "\x1b[36m"};
    const char *refusal = getenv("NO_COLOR");
    return (refusal && *refusal) || !is_terminal(file) ? "" : sequences[name];
}

static struct winsize window_of(FILE *file) {
    struct winsize size;
    if (ioctl(fileno(file), TIOCGWINSZ, &size) != 0) {
        return (struct winsize){0};
    }
    /* A serial line, or a container's new terminal, knows no size. */
    return size.ws_col && size.ws_row ? size : (struct winsize){.ws_row = 24, .ws_col = 80};
}

int terminal_width(FILE *file) {
    return window_of(file).ws_col;
}

int terminal_height(FILE *file) {
    return window_of(file).ws_row;
}

static void note_interrupt(int number) {
    (void)number;
    is_interrupted = true;
}

static bool check_interrupt(void *context) {
    (void)context;
    return is_interrupted;
}

void catch_interrupts(void) {
    struct sigaction action = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    td_set_interrupt((td_interrupt){check_interrupt});
}

bool was_interrupted(void) {
    return is_interrupted;
}
