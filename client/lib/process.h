/* What the library keeps for the whole process: the objects that must hear of a fork, and the one
 * thread that sends what they have put off. Any thread. */
#pragma once

#include "proto/base/list.h"

#include <pthread.h>
#include <tensord/status.h>

typedef struct td_resident td_resident;

/* None of these may add or remove a resident. */
typedef struct td_resident_hooks {
    /* Sends what is batched, without blocking, and reschedules if some is left. May be NULL. */
    void (*collect)(td_resident *resident);
    /* Takes the resident's lock, which each of the other two gives back. No thread may wait for
     * anything of the library's while it holds such a lock. */
    void (*before_fork)(td_resident *resident);
    void (*in_parent)(td_resident *resident);
    void (*in_child)(td_resident *resident);
    /* At exit, again and again for up to a second until it returns true. May be NULL. */
    bool (*leave)(td_resident *resident);
} td_resident_hooks;

struct td_resident {
    td_list link;
    const td_resident_hooks *hooks;
};

TD_CHECKED td_status td_process_add(td_resident *resident, const td_resident_hooks *hooks);
/* No hook of the resident's runs after this returns. */
void td_process_remove(td_resident *resident);

/* Starts a detached thread. The program's signals are for its own, so this one blocks them all. */
bool td_process_start_thread(void *(*run)(void *), void *argument);
/* The same, for the caller to join. */
bool td_process_start_helper(void *(*run)(void *), void *argument, pthread_t *out_thread);

/* Whether the time to `leave` is over, so that other libraries may be cleaning up. */
bool td_process_is_past_exit(void);

/* Has every resident's `collect` called soon. False if there is no thread to do it. */
bool td_process_schedule_collection(void);
