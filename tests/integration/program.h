/* Runs a program against the fixture's daemon, and keeps what it prints. */
#pragma once

#include "tests/integration/daemon.h"

enum { PROGRAM_OUTPUT_SIZE = 1 << 17 };

typedef struct program {
    pid_t pid;
    int out_file, err_file;
    int code; /* its exit code, once it has finished */
    char out[PROGRAM_OUTPUT_SIZE], err[PROGRAM_OUTPUT_SIZE];
} program;

/* A path and arguments, for the functions below. A relative path is within the build. */
#define COMMAND(...) ((const char *const[]){__VA_ARGS__, NULL})

void program_start(program *child, const char *const *command);
/* It still has to be finished. */
bool program_has_exited(const program *child);
/* Waits until the program has printed the phrase, and fails the test if it exits first. */
void program_await_output(program *child, const char *phrase);
/* Waits for its exit. A death by a signal or a sanitizer's report fails the test. */
void program_finish(program *child);

/* Starts and finishes a program, and asserts its exit code. The result lasts until the next call.
 */
const program *program_run(int expected_code, const char *const *command);

#define assert_contains(text, phrase)                                                              \
    ck_assert_msg(strstr(text, phrase), "no \"%s\" in:\n%.2000s", phrase, text)
#define assert_lacks(text, phrase)                                                                 \
    ck_assert_msg(!strstr(text, phrase), "\"%s\" is in:\n%.2000s", phrase, text)
