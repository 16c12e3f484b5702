/* Every session, of either front door, under a number that people can type. Any thread. */
#pragma once

#include "handles/account.h"
#include "handles/journal.h"
#include "handles/store.h"

typedef struct td_roster_entry td_roster_entry;

typedef struct td_session_kind {
    const char *name;
    /* Begins to end the session, and tells its client why. At most once, with the roster locked. */
    void (*kill)(td_roster_entry *entry);
} td_session_kind;

/* Part of a session. Zeroed is one that has not joined. */
struct td_roster_entry {
    td_actor actor;
    const td_session_kind *kind;
    td_holder *holder;
    const td_account *account;
    struct td_job_group *jobs;
    int64_t joined;
    _Atomic uint64_t runs;

    td_process killer;
    atomic_bool is_killed; /* set after `killer` */

    /* These need the roster's lock. */
    td_map_entry by_number;
    td_list killers; /* sleepers, until it leaves */
};

typedef struct td_roster {
    td_journal *journal;
    pthread_mutex_t mutex;
    td_map entries; /* in the order of their numbers */
    uint64_t last_number;
} td_roster;

void td_roster_init(td_roster *roster, td_journal *journal);

/* The holder, the account and the jobs must last until the entry leaves. */
TD_CHECKED td_status td_roster_join(td_roster *roster, td_roster_entry *entry,
                                    const td_session_kind *kind, td_holder *holder,
                                    td_account *account, struct td_job_group *jobs);
/* Once the session has let go of everything. Also if it never joined. */
void td_roster_leave(td_roster *roster, td_roster_entry *entry);

/* Fails with NotFound unless the session is there. */
TD_CHECKED td_status td_roster_check(td_roster *roster, uint64_t number);

/* Kills a session, unless that has been done, and gives TD_PARKED: the sleeper is woken when it has
 * left. Succeeds if it is not there. */
TD_CHECKED td_status td_roster_kill(td_roster *roster, uint64_t number, td_process killer,
                                    td_sleeper *sleeper);
/* After this it is not woken. */
void td_roster_forget(td_roster *roster, td_sleeper *sleeper);

/* `status`, with a message that says who killed the session. */
TD_CHECKED td_status td_roster_blame_killer(const td_roster_entry *entry, td_status status);

/* Visits each entry with the roster locked. */
typedef td_status td_roster_visitor(void *context, td_roster_entry *entry);
TD_CHECKED td_status td_roster_walk(td_roster *roster, td_roster_visitor *visit, void *context);
