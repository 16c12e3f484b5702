/* Names that end at a set time. */
#include "handles/store_internal.h"

#include "proto/base/clock.h"

/* The heap has the times too, so that a pass through it need not fetch names from all over memory.
 */
typedef struct deadline {
    int64_t time;
    td_name *name;
} deadline;

td_status td_expiries_reserve(td_store *store) {
    return td_segments_reserve(&store->expiries, sizeof(deadline));
}

static deadline *deadline_at(const td_segments *expiries, size_t index) {
    return td_segments_at(expiries, index, sizeof(deadline));
}

void td_expiries_prefetch(const td_store *store, const td_name *name) {
    if (name->expiry != TD_NEVER) {
        __builtin_prefetch(deadline_at(&store->expiries, name->expiry_index));
        __builtin_prefetch(deadline_at(&store->expiries, name->expiry_index / 2));
    }
}

static int64_t expiry_at(const td_segments *expiries, size_t index) {
    return index < expiries->count ? deadline_at(expiries, index)->time : TD_NEVER;
}

static void place(td_segments *expiries, size_t index, deadline due) {
    *deadline_at(expiries, index) = due;
    due.name->expiry_index = index;
}

/* Puts `due` where it belongs, starting from the vacancy at `index`. */
static void settle(td_segments *expiries, size_t index, deadline due) {
    while (index > 0 && expiry_at(expiries, (index - 1) / 2) > due.time) {
        place(expiries, index, *deadline_at(expiries, (index - 1) / 2));
        index = (index - 1) / 2;
    }
    for (size_t child; (child = 2 * index + 1) < expiries->count; index = child) {
        child += expiry_at(expiries, child + 1) < expiry_at(expiries, child);
        if (expiry_at(expiries, child) >= due.time) {
            break;
        }
        place(expiries, index, *deadline_at(expiries, child));
    }
    place(expiries, index, due);
}

void td_name_set_expiry(td_store *store, td_name *name, int64_t expiry) {
    td_segments *expiries = &store->expiries;
    if (name->expiry != TD_NEVER) {
        const deadline *last = td_segments_pop(expiries, sizeof *last);
        if (last->name != name) {
            settle(expiries, name->expiry_index, *last);
        }
    }
    name->created = td_now();
    name->expiry = expiry;
    if (expiry != TD_NEVER) {
        td_segments_push(expiries, sizeof(deadline));
        settle(expiries, expiries->count - 1, (deadline){expiry, name});
        if (name->expiry_index == 0) {
            store->wakeup.call(store->wakeup.context);
        }
    }
}

int64_t td_store_expire(td_store *store, int64_t now) {
    const td_segments *expiries = &store->expiries;
    td_store_lock(store);
    for (size_t done = 1; expiries->count && expiry_at(expiries, 0) <= now; done++) {
        td_name_remove(store, deadline_at(expiries, 0)->name, false);
        td_store_breathe(store, done);
    }
    int64_t next = expiry_at(expiries, 0);
    td_store_unlock(store);
    td_store_retire_resources(store);
    return next;
}
