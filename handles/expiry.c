/* Names that end at a set time. */
#include "handles/store_internal.h"

#include "proto/base/clock.h"
#include "proto/base/grow.h"

td_status td_expiries_reserve(td_expiries *expiries) {
    return td_grow(&expiries->names, &expiries->capacity, expiries->count + 1);
}

static void place(td_expiries *expiries, size_t index, td_name *name) {
    expiries->names[index] = name;
    name->expiry_index = index;
}

/* Puts `name` where it belongs, starting from the vacancy at `index`. */
static void settle(td_expiries *expiries, size_t index, td_name *name) {
    td_name **names = expiries->names;
    while (index > 0 && names[(index - 1) / 2]->expiry > name->expiry) {
        place(expiries, index, names[(index - 1) / 2]);
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < expiries->count; index = child) {
        child += child + 1 < expiries->count && names[child + 1]->expiry < names[child]->expiry;
        if (names[child]->expiry >= name->expiry) {
            break;
        }
        place(expiries, index, names[child]);
    }
    place(expiries, index, name);
}

void td_name_set_expiry(td_store *store, td_name *name, int64_t expiry) {
    td_expiries *expiries = &store->expiries;
    if (name->expiry != TD_NEVER) {
        td_name *last = expiries->names[--expiries->count];
        if (last != name) {
            settle(expiries, name->expiry_index, last);
        }
    }
    name->created = td_now();
    name->expiry = expiry;
    if (expiry != TD_NEVER) {
        settle(expiries, expiries->count++, name);
        if (name->expiry_index == 0) {
            store->wakeup.call(store->wakeup.context);
        }
    }
}

int64_t td_store_expire(td_store *store, int64_t now) {
    const td_expiries *expiries = &store->expiries;
    pthread_mutex_lock(&store->mutex);
    for (size_t done = 1; expiries->count && expiries->names[0]->expiry <= now; done++) {
        td_name_remove(store, expiries->names[0], false);
        td_store_breathe(store, done);
    }
    int64_t next = expiries->count ? expiries->names[0]->expiry : TD_NEVER;
    pthread_mutex_unlock(&store->mutex);
    td_store_retire_resources(store);
    return next;
}
