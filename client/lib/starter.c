#include "client/lib/starter.h"

#include "client/lib/spawn.h"
#include "proto/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Long enough that a script which is run again and again finds the daemon warm. */
#define IDLE_SECONDS "60"

enum {
    PAUSE_MICROSECONDS = 2000,
    MOST_STARTS = 2,         /* another client may stop the first before this one has connected */
    MOST_LOG_SIZE = 1 << 20, /* past which a start empties the log */
    LOG_TAIL_SIZE = 512,
};

/* ---- Finding the program ---- */

static bool is_program(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 && S_ISREG(facts.st_mode) && access(path, X_OK) == 0;
}

/* Skips relative entries: connecting must not run whatever lies in the current directory. */
static bool search_path(const char *name, char out_path[PATH_MAX]) {
    for (const char *entry = secure_getenv("PATH"); entry && *entry;) {
        int size = (int)strcspn(entry, ":");
        if (entry[0] == '/' &&
            snprintf(out_path, PATH_MAX, "%.*s/%s", size, entry, name) < PATH_MAX &&
            is_program(out_path)) {
            return true;
        }
        entry += size + (entry[size] == ':');
    }
    return false;
}

static td_status find_chosen_program(const char *chosen, char out_path[PATH_MAX]) {
    if (!strchr(chosen, '/')) {
        return search_path(chosen, out_path)
                   ? TD_OK
                   : td_fail(TD_UNAVAILABLE, "TENSORD_DAEMON is \"%s\", which is not on the PATH",
                             chosen);
    }
    return realpath(chosen, out_path)
               ? TD_OK
               : td_fail_errno(TD_UNAVAILABLE, "TENSORD_DAEMON is \"%s\"", chosen);
}

static td_status find_program(char out_path[PATH_MAX]) {
    const char *chosen = secure_getenv("TENSORD_DAEMON");
    if (chosen && *chosen) {
        return find_chosen_program(chosen, out_path);
    }
    if (search_path("tensord", out_path)) {
        return TD_OK;
    }
    snprintf(out_path, PATH_MAX, "%s", TD_INSTALLED_DAEMON);
    return is_program(out_path) ? TD_OK
                                : td_fail(TD_UNAVAILABLE,
                                          "tensord is neither on the PATH nor at %s: install it, "
                                          "or set TENSORD_DAEMON to its path",
                                          out_path);
}

/* ---- The log ---- */

static td_status open_log(td_starter *starter) {
    TD_TRY(td_address_make_private_directory(starter->address));
    starter->log_path = td_address_sibling(starter->address, ".log");
    starter->log =
        open(starter->log_path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
    return starter->log < 0
               ? td_fail_errno(TD_FAILED_PRECONDITION, "cannot open %s", starter->log_path.text)
               : TD_OK;
}

static td_status explain_exit(const td_starter *starter) {
    char tail[LOG_TAIL_SIZE + 1];
    off_t start = lseek(starter->log, 0, SEEK_END) - LOG_TAIL_SIZE;
    ssize_t size = pread(starter->log, tail, LOG_TAIL_SIZE,
                         start > starter->log_start ? start : starter->log_start);
    while (size > 0 && tail[size - 1] == '\n') {
        size--;
    }
    if (size <= 0) {
        return td_fail(TD_UNAVAILABLE, "it exited, and wrote nothing to %s",
                       starter->log_path.text);
    }
    tail[size] = '\0';
    const char *newline = strrchr(tail, '\n');
    return td_fail(TD_UNAVAILABLE, "it exited, and %s ends with: %s", starter->log_path.text,
                   newline ? newline + 1 : tail);
}

/* ---- The steps ---- */

static td_status take_turn(td_starter *starter) {
    if (starter->log < 0) {
        TD_TRY(open_log(starter));
    }
    starter->has_turn = flock(starter->log, LOCK_EX | LOCK_NB) == 0;
    if (!starter->has_turn && errno != EWOULDBLOCK) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "cannot lock %s", starter->log_path.text);
    }
    if (!starter->has_turn) {
        usleep(PAUSE_MICROSECONDS);
    }
    return TD_OK;
}

/* A child that another thread has forked meanwhile would keep the lock past a plain close. */
static void unlock_and_close(int file) {
    flock(file, LOCK_UN);
    close(file);
}

/* A daemon holds its lock from before it listens until after it has stopped. */
static bool is_claimed(const td_address *address) {
    int lock = open(td_address_sibling(address, TD_LOCK_SUFFIX).text, O_RDONLY | O_CLOEXEC);
    if (lock < 0) {
        return false;
    }
    bool is_held = flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    unlock_and_close(lock);
    return is_held;
}

static td_status start(td_starter *starter) {
    char program[PATH_MAX];
    TD_TRY(find_program(program));
    starter->log_start = lseek(starter->log, 0, SEEK_END);
    if (starter->log_start > MOST_LOG_SIZE && ftruncate(starter->log, 0) == 0) {
        starter->log_start = 0;
    }
    const char *socket = starter->address->local.sun_path;
    const char *const command[] = {program,      "--socket", socket, "--exit-when-idle",
                                   IDLE_SECONDS, NULL};
    starter->starts++;
    return td_spawn_detached(command, starter->log_path.text, &starter->daemon);
}

static td_status step(td_starter *starter) {
    if (!starter->has_turn) {
        return take_turn(starter);
    }
    if ((starter->daemon && !td_spawn_has_exited(starter->daemon)) ||
        is_claimed(starter->address)) {
        usleep(PAUSE_MICROSECONDS);
        return TD_OK;
    }
    return starter->starts < MOST_STARTS ? start(starter) : explain_exit(starter);
}

td_status td_starter_advance(td_starter *starter) {
    if (td_now() - starter->began < starter->patience) {
        return td_annotate(step(starter), "cannot start a daemon at %s",
                           starter->address->local.sun_path);
    }
    if (starter->log >= 0) {
        td_error_prefix("waited %d seconds for a daemon to start (see %s)",
                        (int)(starter->patience / TD_SECOND), starter->log_path.text);
    }
    return TD_UNAVAILABLE; /* with the message of the last attempt to connect */
}

void td_starter_init(td_starter *starter, const td_address *address, int64_t patience) {
    *starter = (td_starter){.address = address, .patience = patience, .began = td_now(), .log = -1};
}

void td_starter_deinit(td_starter *starter) {
    if (starter->log >= 0) {
        unlock_and_close(starter->log);
    }
}
