/* Turns to compute on the pool, shared out so that runs never take all its threads, and no
 * session's runs wait for the end of another's. Any thread.
 *
 * Beyond one turn for each core there are a few for each session, and a few more for all together.
 * The last of those are kept for needy sessions: those with hardly any. When even they are gone,
 * runs take it in turns, a slice at a time. */
#pragma once

#include "daemon/graph/execution.h"

typedef struct td_turns {
    pthread_mutex_t mutex; /* guards every line and turn too */
    int cores, taken;
    td_list needy, wanting; /* of the lines that wait for other sessions' turns */
    atomic_bool has_needy;
} td_turns;

/* One session's. */
typedef struct td_turn_line {
    td_list waiting;
    int taken;
    td_list link, *list; /* `needy`, `wanting` or NULL */
} td_turn_line;

/* One run's. Zeroed is one that has not been asked for. */
typedef struct td_turn {
    td_turn_line *line; /* from asking until giving up; only the run's thread writes it */
    td_wakeup wakeup;
    td_list link;
    bool is_granted;
} td_turn;

void td_turns_init(td_turns *turns, int cores);
void td_turn_line_init(td_turn_line *line);

/* If it returns false, `wakeup` says when to ask again. */
bool td_turn_ask(td_turns *turns, td_turn_line *line, td_turn *turn, td_wakeup wakeup);
/* Also if it is still waiting, or never asked. */
void td_turn_give_up(td_turns *turns, td_turn *turn);

/* For a run that has its turn, and is about to compute. */
td_slice td_turns_slice(const td_turns *turns);
/* At the end of that. The run is then the first of its session's to wait. */
void td_turn_give_way(td_turns *turns, td_turn *turn);
