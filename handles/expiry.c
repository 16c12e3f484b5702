/* Names that end at a set time. */
#include "handles/store_internal.h"

#include "proto/base/clock.h"

static td_name *name_at(const td_segments *expiries, size_t index) {
    return *td_segments_at(expiries, index);
}

static int64_t expiry_at(const td_segments *expiries, size_t index) {
    return index < expiries->count ? name_at(expiries, index)->expiry : TD_NEVER;
}

static void place(td_segments *expiries, size_t index, td_name *name) {
    *td_segments_at(expiries, index) = name;
    name->expiry_index = index;
}

/* Puts `name` where it belongs, starting from the vacancy at `index`. */
static void settle(td_segments *expiries, size_t index, td_name *name) {
    while (index > 0 && expiry_at(expiries, (index - 1) / 2) > name->expiry) {
        place(expiries, index, name_at(expiries, (index - 1) / 2));
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < expiries->count; index = child) {
        child += expiry_at(expiries, child + 1) < expiry_at(expiries, child);
        if (expiry_at(expiries, child) >= name->expiry) {
            break;
        }
        place(expiries, index, name_at(expiries, child));
    }
    place(expiries, index, name);
}

void td_name_set_expiry(td_store *store, td_name *name, int64_t expiry) {
    td_segments *expiries = &store->expiries;
    if (name->expiry != TD_NEVER) {
        td_name *last = td_segments_pop(expiries);
        if (last != name) {
            settle(expiries, name->expiry_index, last);
        }
    }
    name->created = td_now();
    name->expiry = expiry;
    if (expiry != TD_NEVER) {
        td_segments_push(expiries, name);
        settle(expiries, expiries->count - 1, name);
        if (name->expiry_index == 0) {
            store->wakeup.call(store->wakeup.context);
        }
    }
}

int64_t td_store_expire(td_store *store, int64_t now) {
    const td_segments *expiries = &store->expiries;
    td_store_lock(store);
    for (size_t done = 1; expiries->count && expiry_at(expiries, 0) <= now; done++) {
        td_name_remove(store, name_at(expiries, 0), false);
        td_store_breathe(store, done);
    }
    int64_t next = expiry_at(expiries, 0);
    td_store_unlock(store);
    td_store_retire_resources(store);
    return next;
}
