/* A private daemon for one test, on a socket in a fresh temporary directory. */
#pragma once

#include "tests/support/suite.h"

#include <sys/types.h>
#include <tensord/tensord.h>

enum { PATIENCE_SECONDS = 60 }; /* only there to end a wait for what will never come */

typedef struct test_daemon {
    pid_t pid; /* 0 once it has exited */
    char directory[64];
    char socket[96];
    char url[32]; /* tcp://127.0.0.1:PORT, after daemon_setup_listening */
} test_daemon;

/* The fixture's daemon, which has two CPU devices, and a session with it. */
extern test_daemon the_daemon;
extern td_session *session;

/* For SUITE_OF. Teardown disconnects `session` unless it is NULL, then stops the daemon. */
void daemon_setup(void);
void daemon_teardown(void);

#define FULL_TOKEN "0123456789abcdef"
#define READ_TOKEN "fedcba9876543210"

/* In place of daemon_setup: the daemon also listens at its `url`, for those tokens. `flags` is as
 * for daemon_start. */
void daemon_setup_listening(const char *const *flags);

/* `flags` ends with NULL, or is NULL. Reuses the directory if the daemon has one. Returns once the
 * daemon accepts connections. */
void daemon_start(test_daemon *daemon, const char *const *flags);
/* Sends SIGTERM unless it has exited, asserts a clean exit, and removes the directory. */
void daemon_stop(test_daemon *daemon);
/* Sends SIGKILL and waits. */
void daemon_kill(test_daemon *daemon);
/* Replaces the fixture's daemon and session. */
#define daemon_restart_with(...) daemon_restart((const char *const[]){__VA_ARGS__, NULL})
void daemon_restart(const char *const *flags);

/* A further session with the fixture's daemon. */
td_session *connect_again(void);

uint64_t stat_now(const char *name);
/* Waits until a counter has the value, and fails the test if it never does. */
void await_stat(const char *name, uint64_t expected);
/* The same for every counter of what clients store, map or wait for, with 0. */
void await_nothing_resident(void);

/* The path of a built program, from $TENSORD_BUILD: program_path("daemon/tensord"). The result
 * lasts until the next call. */
const char *program_path(const char *relative);
