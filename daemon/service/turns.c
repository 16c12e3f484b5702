#include "daemon/service/turns.h"

#include "kernels/cpu/pool.h"

/* Turns beyond one for each core. The pool's other threads are for planning, copying, pulls and
 * input pipelines. */
enum {
    SESSION_SPARES = TD_POOL_MAX_EXTRA_THREADS / 8, /* room for short runs beside long ones */
    COMMON_SPARES = TD_POOL_MAX_EXTRA_THREADS / 4,
    ALL_SPARES = TD_POOL_MAX_EXTRA_THREADS / 2,
};

/* A session is needy below this: one of its runs may be waiting for what another will do. */
enum { FAIR_TURNS = 2 };

/* Long beside the two changes of thread that giving way takes. */
#define SLICE (20 * TD_MILLISECOND)

void td_turns_init(td_turns *turns, int cores) {
    *turns = (td_turns){PTHREAD_MUTEX_INITIALIZER, cores};
    td_list_init(&turns->needy);
    td_list_init(&turns->wanting);
}

void td_turn_line_init(td_turn_line *line) {
    *line = (td_turn_line){0};
    td_list_init(&line->waiting);
    td_list_init(&line->link);
}

/* ---- With the lock ---- */

static void move_line(td_turn_line *line, td_list *list) {
    if (line->list != list) {
        td_list_remove(&line->link);
        line->list = list;
        if (list) {
            td_list_append(list, &line->link);
        }
    }
}

static td_list *list_for(td_turns *turns, const td_turn_line *line) {
    if (td_list_is_empty(&line->waiting) || line->taken >= turns->cores + SESSION_SPARES) {
        return NULL;
    }
    return line->taken < FAIR_TURNS ? &turns->needy : &turns->wanting;
}

/* NULL if no turn can be given. */
static td_turn_line *next_line(td_turns *turns) {
    bool is_for_needy = !td_list_is_empty(&turns->needy);
    td_list *list = is_for_needy ? &turns->needy : &turns->wanting;
    int most = turns->cores + (is_for_needy ? ALL_SPARES : COMMON_SPARES);
    return turns->taken < most && !td_list_is_empty(list)
               ? TD_CONTAINER(list->next, td_turn_line, link)
               : NULL;
}

/* After a change to a line. `awake` needs no waking. */
static void hand_out(td_turns *turns, td_turn_line *changed, const td_turn *awake) {
    move_line(changed, list_for(turns, changed));
    for (td_turn_line *line; (line = next_line(turns));) {
        td_turn *turn = TD_CONTAINER(td_list_pop(&line->waiting), td_turn, link);
        turn->is_granted = true;
        line->taken++;
        turns->taken++;
        move_line(line, NULL); /* so that it goes to the back */
        move_line(line, list_for(turns, line));
        if (turn != awake) {
            turn->wakeup.call(turn->wakeup.context);
        }
    }
    turns->has_needy = !td_list_is_empty(&turns->needy);
}

static void withdraw(td_turns *turns, td_turn *turn) {
    td_list_remove(&turn->link);
    turn->line->taken -= turn->is_granted;
    turns->taken -= turn->is_granted;
    turn->is_granted = false;
}

/* ---- For runs ---- */

bool td_turn_ask(td_turns *turns, td_turn_line *line, td_turn *turn, td_wakeup wakeup) {
    pthread_mutex_lock(&turns->mutex);
    if (!turn->line) {
        *turn = (td_turn){line, wakeup};
        td_list_append(&line->waiting, &turn->link);
        hand_out(turns, line, turn);
    }
    bool is_granted = turn->is_granted;
    pthread_mutex_unlock(&turns->mutex);
    return is_granted;
}

void td_turn_give_up(td_turns *turns, td_turn *turn) {
    if (turn->line) {
        pthread_mutex_lock(&turns->mutex);
        withdraw(turns, turn);
        hand_out(turns, turn->line, turn);
        turn->line = NULL;
        pthread_mutex_unlock(&turns->mutex);
    }
}

td_slice td_turns_slice(const td_turns *turns) {
    return (td_slice){&turns->has_needy, td_now() + SLICE};
}

/* Ahead of runs that have not begun, so that no more of those hold temporaries at once. */
void td_turn_give_way(td_turns *turns, td_turn *turn) {
    pthread_mutex_lock(&turns->mutex);
    withdraw(turns, turn);
    td_list_append(turn->line->waiting.next, &turn->link);
    hand_out(turns, turn->line, NULL);
    pthread_mutex_unlock(&turns->mutex);
}
