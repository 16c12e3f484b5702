/* Finds a moment at which no run is between two of its changes to what a snapshot holds.
 *
 * A run goes in before its first change, and comes out when it ends or has to wait. To seal the
 * gate, a snapshot first watches for it to be empty, which holds no one up. If runs keep
 * overlapping, it turns new ones away while those inside finish. A run that stays inside for too
 * long is stopped between two ops. One that is turned away parks, and takes no thread. */
#pragma once

#include "handles/host_pool.h"
#include "proto/base/list.h"

#include <pthread.h>

typedef enum td_gate_state {
    TD_GATE_OPEN,
    TD_GATE_WATCHED,  /* the last run to come out seals it */
    TD_GATE_DRAINING, /* likewise, and only runs that have been in before may go in */
    TD_GATE_SEALED,
} td_gate_state;

typedef struct td_gate {
    pthread_mutex_t mutex;
    _Atomic td_gate_state state;
    int64_t wanted_since;
    td_list inside, turned_away;
} td_gate;

/* One run's dealings with the gate. Zeroed is a new one. It belongs to the run's thread. */
typedef struct td_pass {
    bool is_inside, is_turned_away;
    bool has_changed; /* anything, since it went in */

    /* Private. */
    bool has_been_inside;
    atomic_bool is_changing;
    int64_t entered;
    td_wakeup wakeup;
    td_list in_inside, in_turned_away;
} td_pass;

void td_gate_init(td_gate *gate);

/* Before an op that changes something. If it returns false, `wakeup` says when to try again. */
bool td_gate_begin_change(td_gate *gate, td_pass *pass, td_wakeup wakeup);
void td_gate_end_change(td_pass *pass, bool has_changed);
/* Forgets the wakeup of a run that was turned away. */
void td_gate_stop_waiting(td_gate *gate, td_pass *pass);
/* Also if it is not inside. */
void td_gate_leave(td_gate *gate, td_pass *pass);

/* Returns once no run can change anything. It calls `meanwhile`, if that is not NULL, as it waits.
 * Only one thread may seal and open a gate. */
void td_gate_seal(td_gate *gate, td_wakeup meanwhile);
void td_gate_open(td_gate *gate);
