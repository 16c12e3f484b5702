#include "client/cli/screen.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

/* The alternate screen, with no cursor and no wrapping. */
#define ENTER "\x1b[?1049h\x1b[?25l\x1b[?7l"
#define LEAVE "\x1b[0m\x1b[?7h\x1b[?25h\x1b[?1049l"

static const int leaving_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

static struct termios original;
static bool has_keyboard;

/* These three are safe in a signal handler. */

static void send_sequence(const char *sequence) {
    ssize_t written = write(STDOUT_FILENO, sequence, strlen(sequence));
    (void)written; /* a terminal that has gone needs no restoring */
}

static void enter(void) {
    if (has_keyboard) {
        struct termios keys = original;
        keys.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        keys.c_cc[VMIN] = 1;
        tcsetattr(STDIN_FILENO, TCSANOW, &keys);
    }
    send_sequence(ENTER);
}

static void leave(void) {
    send_sequence(LEAVE);
    if (has_keyboard) {
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &original);
    }
}

/* Lets the signal do what it would have. Only a suspended process comes back from that. */
static void leave_for_signal(int number) {
    int error = errno;
    leave();
    struct sigaction ours;
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, &ours);
    raise(number);
    sigaction(number, &ours, NULL);
    enter();
    errno = error;
}

static void end_sleep(int number) {
    (void)number;
}

static void handle_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER | SA_RESTART};
    for (size_t i = 0; i < sizeof leaving_signals / sizeof *leaving_signals; i++) {
        struct sigaction before;
        sigaction(leaving_signals[i], NULL, &before);
        if (before.sa_handler != SIG_IGN) {
            sigaction(leaving_signals[i], &action, NULL);
        }
    }
}

void screen_open(void) {
    static char frame[1 << 16]; /* so that a frame is one write, and does not flicker */
    setvbuf(stdout, frame, _IOFBF, sizeof frame);
    has_keyboard = tcgetattr(STDIN_FILENO, &original) == 0;
    handle_signals(leave_for_signal);
    sigaction(SIGWINCH, &(struct sigaction){.sa_handler = end_sleep, .sa_flags = SA_RESTART}, NULL);
    enter();
}

void screen_close(void) {
    fflush(stdout);
    leave();
    handle_signals(SIG_DFL);
}

void screen_begin_frame(void) {
    /* Erasing from the second cell: from the first, some terminals would add it to their history.
     */
    fputs("\x1b[1;2H\x1b[J\x1b[H\x1b[K", stdout);
}

bool screen_wait(double seconds) {
    struct pollfd keyboard = {has_keyboard ? STDIN_FILENO : -1, POLLIN};
    time_t whole = (time_t)seconds;
    struct timespec span = {whole, (long)((seconds - (double)whole) * 1e9)};
    if (ppoll(&keyboard, 1, &span, NULL) <= 0) {
        return true;
    }
    char keys[64];
    ssize_t count = read(STDIN_FILENO, keys, sizeof keys);
    return count > 0 && !memchr(keys, 'q', count);
}
