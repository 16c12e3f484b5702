#include "daemon/service/roster.h"

#include "daemon/service/job.h"

#include <inttypes.h>

void td_roster_init(td_roster *roster, td_journal *journal) {
    *roster = (td_roster){journal, PTHREAD_MUTEX_INITIALIZER};
}

static void report(td_roster *roster, const td_roster_entry *entry, const char *action) {
    if (td_journal_wants(roster->journal, false)) {
        td_journal_add(roster->journal,
                       &(td_event){action, "session", .name = "", .actor = entry->actor});
    }
}

td_status td_roster_join(td_roster *roster, td_roster_entry *entry, const td_session_kind *kind,
                         td_holder *holder, td_account *account, td_job_group *jobs) {
    pthread_mutex_lock(&roster->mutex);
    *entry = (td_roster_entry){
        {++roster->last_number, holder->process}, kind, holder, account, jobs, td_now()};
    td_list_init(&entry->killers);
    jobs->session = entry;
    td_account_identify(account, entry->actor.session);
    td_status status = td_map_insert(&roster->entries, &entry->by_number, &entry->actor.session,
                                     sizeof entry->actor.session);
    if (status == TD_OK) {
        report(roster, entry, "open");
    } else {
        entry->kind = NULL;
    }
    pthread_mutex_unlock(&roster->mutex);
    return status;
}

void td_roster_leave(td_roster *roster, td_roster_entry *entry) {
    if (entry->kind) {
        pthread_mutex_lock(&roster->mutex);
        td_map_remove(&roster->entries, &entry->by_number);
        report(roster, entry, "close");
        td_sleepers_wake(&entry->killers);
        pthread_mutex_unlock(&roster->mutex);
    }
}

td_status td_roster_blame_killer(const td_roster_entry *entry, td_status status) {
    return td_fail(status, "session %" PRIu64 " was killed by %s", entry->actor.session,
                   td_process_text(&entry->killer).text);
}

td_status td_roster_check(td_roster *roster, uint64_t number) {
    pthread_mutex_lock(&roster->mutex);
    bool is_there = td_map_find(&roster->entries, &number, sizeof number) != NULL;
    pthread_mutex_unlock(&roster->mutex);
    return is_there ? TD_OK : td_fail(TD_NOT_FOUND, "there is no session %" PRIu64, number);
}

static void kill_once(td_roster *roster, td_roster_entry *entry, td_process killer) {
    if (!entry->is_killed) {
        entry->killer = killer;
        entry->is_killed = true;
        report(roster, entry, "kill");
        entry->kind->kill(entry);
    }
}

td_status td_roster_kill(td_roster *roster, uint64_t number, td_process killer,
                         td_sleeper *sleeper) {
    pthread_mutex_lock(&roster->mutex);
    td_map_entry *found = td_map_find(&roster->entries, &number, sizeof number);
    if (found) {
        td_roster_entry *entry = TD_CONTAINER(found, td_roster_entry, by_number);
        kill_once(roster, entry, killer);
        td_list_append(&entry->killers, &sleeper->link);
    }
    pthread_mutex_unlock(&roster->mutex);
    return found ? TD_PARKED : TD_OK;
}

void td_roster_forget(td_roster *roster, td_sleeper *sleeper) {
    pthread_mutex_lock(&roster->mutex);
    td_list_remove(&sleeper->link);
    pthread_mutex_unlock(&roster->mutex);
}

td_status td_roster_walk(td_roster *roster, td_roster_visitor *visit, void *context) {
    td_status status = TD_OK;
    pthread_mutex_lock(&roster->mutex);
    for (td_map_entry *entry = td_map_first(&roster->entries); status == TD_OK && entry;
         entry = td_map_next(entry)) {
        status = visit(context, TD_CONTAINER(entry, td_roster_entry, by_number));
    }
    pthread_mutex_unlock(&roster->mutex);
    return status;
}
