/* Gets a daemon to listen at the private socket, for one thread that has failed to connect to it.
 *
 * The thread alternates between trying to connect and td_starter_advance. Starters take turns
 * through a lock on the daemon's log, so of many at once only the first runs the program. */
#pragma once

#include "proto/address.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct td_starter {
    const td_address *address;
    int64_t patience, began;
    td_sibling_path log_path;
    int log; /* -1 until the first step */
    bool has_turn;
    int starts;
    pid_t daemon;    /* the latest that it started */
    off_t log_start; /* of that daemon's lines */
} td_starter;

/* Does nothing to the system, and borrows `address`. */
void td_starter_init(td_starter *starter, const td_address *address, int64_t patience);
void td_starter_deinit(td_starter *starter);

/* Takes the next step, or waits a moment. Fails when connecting again would be of no use. */
TD_CHECKED td_status td_starter_advance(td_starter *starter);
