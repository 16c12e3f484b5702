#include "client/lib/process.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

/* Half of the 100 ms that the API promises, which leaves the rest to the scheduler. */
#define COLLECTION_DELAY (50 * TD_MILLISECOND)
#define EXIT_PATIENCE TD_SECOND

static pthread_mutex_t residents_lock = PTHREAD_MUTEX_INITIALIZER;
static td_list residents = {&residents, &residents};

static pthread_once_t setup_once = PTHREAD_ONCE_INIT, exit_once = PTHREAD_ONCE_INIT;
static bool is_set_up;

static atomic_bool collector_exists, collection_is_due, is_past_exit;
static sem_t collector_bell;

static td_resident *resident_of(td_list *link) {
    return TD_CONTAINER(link, td_resident, link);
}

static void before_fork(void) {
    pthread_mutex_lock(&residents_lock);
    TD_LIST_EACH (link, &residents) {
        resident_of(link)->hooks->before_fork(resident_of(link));
    }
}

static void in_parent(void) {
    TD_LIST_EACH (link, &residents) {
        resident_of(link)->hooks->in_parent(resident_of(link));
    }
    pthread_mutex_unlock(&residents_lock);
}

static void in_child(void) {
    TD_LIST_EACH (link, &residents) {
        resident_of(link)->hooks->in_child(resident_of(link));
    }
    collector_exists = false;
    collection_is_due = false;
    sem_init(&collector_bell, 0, 0);
    pthread_mutex_unlock(&residents_lock);
}

static void set_up(void) {
    is_set_up = sem_init(&collector_bell, 0, 0) == 0 &&
                pthread_atfork(before_fork, in_parent, in_child) == 0;
}

/* It takes no lock for granted, since a signal's handler may call exit. */
static bool have_all_left(void) {
    if (pthread_mutex_trylock(&residents_lock) != 0) {
        return false;
    }
    bool all = true;
    TD_LIST_EACH (link, &residents) {
        td_resident *resident = resident_of(link);
        all &= !resident->hooks->leave || resident->hooks->leave(resident);
    }
    pthread_mutex_unlock(&residents_lock);
    return all;
}

static void at_exit(void) {
    const struct timespec pause = td_timespec(TD_MILLISECOND);
    for (int64_t end = td_now() + EXIT_PATIENCE; !have_all_left() && td_now() < end;) {
        nanosleep(&pause, NULL);
    }
    is_past_exit = true;
}

/* Only now, so that it runs before the handlers of the libraries that the resident uses. */
static void watch_exit(void) {
    atexit(at_exit);
}

bool td_process_is_past_exit(void) {
    return is_past_exit;
}

td_status td_process_add(td_resident *resident, const td_resident_hooks *hooks) {
    pthread_once(&setup_once, set_up);
    if (!is_set_up) {
        return td_out_of_memory();
    }
    if (hooks->leave) {
        pthread_once(&exit_once, watch_exit);
    }
    resident->hooks = hooks;
    pthread_mutex_lock(&residents_lock);
    td_list_append(&residents, &resident->link);
    pthread_mutex_unlock(&residents_lock);
    return TD_OK;
}

void td_process_remove(td_resident *resident) {
    pthread_mutex_lock(&residents_lock);
    td_list_remove(&resident->link);
    pthread_mutex_unlock(&residents_lock);
}

static void *collect_for_ever(void *unused) {
    (void)unused;
    pthread_setname_np(pthread_self(), "tensord-collect");
    const struct timespec delay = td_timespec(COLLECTION_DELAY);
    for (;;) {
        sem_wait(&collector_bell);
        nanosleep(&delay, NULL);
        collection_is_due = false;
        pthread_mutex_lock(&residents_lock);
        TD_LIST_EACH (link, &residents) {
            if (resident_of(link)->hooks->collect) {
                resident_of(link)->hooks->collect(resident_of(link));
            }
        }
        pthread_mutex_unlock(&residents_lock);
    }
    return NULL;
}

bool td_process_start_helper(void *(*run)(void *), void *argument, pthread_t *out_thread) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(out_thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return started;
}

bool td_process_start_thread(void *(*run)(void *), void *argument) {
    pthread_t thread;
    bool started = td_process_start_helper(run, argument, &thread);
    if (started) {
        pthread_detach(thread);
    }
    return started;
}

bool td_process_schedule_collection(void) {
    if (!collector_exists && !atomic_exchange(&collector_exists, true) &&
        !td_process_start_thread(collect_for_ever, NULL)) {
        collector_exists = false;
        return false;
    }
    if (!collection_is_due && !atomic_exchange(&collection_is_due, true)) {
        sem_post(&collector_bell);
    }
    return true;
}
