#include "handles/snapshot/gate.h"

#include "proto/base/clock.h"

/* How long the gate is watched, and how long a run may stay inside and still be waited for. It is
 * far more than a training step's updates take, and bounds the wait of those turned away. */
#define PATIENCE TD_SECOND
/* Runs that wake each other could go in and out of a draining gate for ever. */
#define LONGEST_WAIT (3 * PATIENCE)
#define POLL_INTERVAL (200 * TD_MICROSECOND)

void td_gate_init(td_gate *gate) {
    *gate = (td_gate){PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&gate->inside);
    td_list_init(&gate->turned_away);
}

/* ---- Runs ---- */

/* A run that has been in may be first in a resource's line, ahead of one that is inside now. */
static bool admits(const td_gate *gate, const td_pass *pass) {
    return gate->state != TD_GATE_SEALED &&
           (gate->state != TD_GATE_DRAINING || pass->has_been_inside);
}

bool td_gate_begin_change(td_gate *gate, td_pass *pass, td_wakeup wakeup) {
    /* The sealer sets the state and then reads this flag, so one of the two sees the other. */
    pass->is_changing = true;
    if (pass->is_inside && gate->state != TD_GATE_SEALED) {
        return true;
    }
    pthread_mutex_lock(&gate->mutex);
    bool is_admitted = admits(gate, pass);
    if (!is_admitted) {
        pass->is_changing = false;
        pass->is_turned_away = true;
        pass->wakeup = wakeup;
        td_list_append(&gate->turned_away, &pass->in_turned_away);
    } else if (!pass->is_inside) {
        pass->is_inside = pass->has_been_inside = true;
        pass->entered = td_now();
        td_list_append(&gate->inside, &pass->in_inside);
    }
    pthread_mutex_unlock(&gate->mutex);
    return is_admitted;
}

void td_gate_end_change(td_pass *pass, bool has_changed) {
    pass->has_changed |= has_changed;
    atomic_store_explicit(&pass->is_changing, false, memory_order_release);
}

void td_gate_stop_waiting(td_gate *gate, td_pass *pass) {
    if (pass->is_turned_away) {
        pthread_mutex_lock(&gate->mutex);
        td_list_remove(&pass->in_turned_away);
        pthread_mutex_unlock(&gate->mutex);
        pass->is_turned_away = false;
    }
}

void td_gate_leave(td_gate *gate, td_pass *pass) {
    td_gate_stop_waiting(gate, pass);
    if (!pass->is_inside) {
        return;
    }
    pthread_mutex_lock(&gate->mutex);
    td_list_remove(&pass->in_inside);
    if (gate->state != TD_GATE_OPEN && td_list_is_empty(&gate->inside)) {
        gate->state = TD_GATE_SEALED;
    }
    pthread_mutex_unlock(&gate->mutex);
    pass->is_inside = pass->has_changed = false;
}

/* ---- Sealing ---- */

static td_gate_state next_state(const td_gate *gate, int64_t now) {
    if (gate->state == TD_GATE_SEALED || td_list_is_empty(&gate->inside) ||
        now - gate->wanted_since > LONGEST_WAIT) {
        return TD_GATE_SEALED;
    }
    if (now - gate->wanted_since < PATIENCE) {
        return TD_GATE_WATCHED;
    }
    TD_LIST_EACH (link, &gate->inside) {
        if (now - TD_CONTAINER(link, td_pass, in_inside)->entered < PATIENCE) {
            return TD_GATE_DRAINING;
        }
    }
    return TD_GATE_SEALED;
}

static bool try_to_seal(td_gate *gate) {
    pthread_mutex_lock(&gate->mutex);
    int64_t now = td_now();
    if (gate->state == TD_GATE_OPEN) {
        gate->wanted_since = now;
    }
    gate->state = next_state(gate, now);
    bool is_still = gate->state == TD_GATE_SEALED;
    TD_LIST_EACH (link, &gate->inside) {
        is_still = is_still && !TD_CONTAINER(link, td_pass, in_inside)->is_changing;
    }
    pthread_mutex_unlock(&gate->mutex);
    return is_still;
}

void td_gate_seal(td_gate *gate, td_wakeup meanwhile) {
    while (!try_to_seal(gate)) {
        if (meanwhile.call) {
            meanwhile.call(meanwhile.context);
        }
        struct timespec interval = td_timespec(POLL_INTERVAL);
        nanosleep(&interval, NULL);
    }
}

void td_gate_open(td_gate *gate) {
    pthread_mutex_lock(&gate->mutex);
    gate->state = TD_GATE_OPEN;
    for (td_list *link; (link = td_list_pop(&gate->turned_away));) {
        td_wakeup wakeup = TD_CONTAINER(link, td_pass, in_turned_away)->wakeup;
        wakeup.call(wakeup.context);
    }
    pthread_mutex_unlock(&gate->mutex);
}
