/* Decides how long a thread watches a ring before it sleeps, from how its recent waits ended.
 *
 * Waking a thread on another core costs twenty times what a small call does, so a short spin pays.
 * It does not if the answer comes late, or if the core has better things to do: so a spinner keeps
 * offering its core to others, and gives up spinning for a time if one of them keeps it.
 * One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed is ready. */
typedef struct td_spinner {
    /* The wait in progress. */
    int64_t now;        /* when it last read the clock, which others may use to spare a reading */
    int64_t left;       /* of its budget */
    int64_t last_offer; /* of the core, or else when it began */
    unsigned polls;

    int64_t notice; /* what td_spinner_expect has added to the next wait */

    unsigned misses;   /* recent spins that ended in sleep, less those that did not */
    unsigned skips;    /* waits still to go straight to sleep */
    unsigned crowding; /* above 0 if others have lately taken the core when offered it */
    int64_t debt;      /* the time lost to those that kept it, less what spinning has saved */
    int64_t shy_until;
} td_spinner;

/* Says that the other side needs about this much longer than usual, and will then surely answer.
 * The next wait spins that much longer, unless the sum is so long that waking is cheap beside it.
 */
void td_spinner_expect(td_spinner *spinner, int64_t delay);
/* Begins a wait. False if it should go straight to sleep. */
bool td_spinner_begin(td_spinner *spinner);
/* Lets a moment pass. False once it is time to sleep. */
bool td_spinner_pause(td_spinner *spinner);
/* Offers the core between waits, for a thread so busy that other spinners would never get it. */
void td_spinner_give_way(td_spinner *spinner, int64_t now);
/* Ends a wait that spun. */
void td_spinner_end(td_spinner *spinner, bool was_answered);
