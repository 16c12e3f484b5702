/* The store's lock, which a long job hands to those who wait. */
#include "handles/store_internal.h"

#include <sched.h>

void td_store_lock(td_store *store) {
    if (pthread_mutex_trylock(&store->mutex) != 0) {
        store->waiting++;
        pthread_mutex_lock(&store->mutex);
        store->waiting--;
        store->admitted++;
    }
}

void td_store_unlock(td_store *store) {
    pthread_mutex_unlock(&store->mutex);
}

/* A waiter takes far longer to wake than this thread does to lock again, so it must be waited for.
 * The first yield is for a thread that needs this core, and has yet to ask for the lock. */
void td_store_breathe(td_store *store, size_t done) {
    if (done % TD_STORE_BATCH != 0) {
        return;
    }
    unsigned admitted = store->admitted;
    td_store_unlock(store);
    do {
        sched_yield();
    } while (store->waiting > 0 && store->admitted == admitted);
    td_store_lock(store);
}
