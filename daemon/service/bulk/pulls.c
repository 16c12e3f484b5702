#include "daemon/service/bulk/pulls.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SWEEP_INTERVAL TD_SECOND

enum { MAX_KEY_SIZE = sizeof(td_idle_stream) + sizeof(td_handle_string) };

static void lock(td_pulls *pulls) {
    pthread_mutex_lock(&pulls->mutex);
}

static void unlock(td_pulls *pulls) {
    pthread_mutex_unlock(&pulls->mutex);
}

/* ---- Copies, with the lock held ---- */

static size_t record_size(const char *key) {
    return sizeof(td_copy) + strlen(key) + TD_RECORD_OVERHEAD;
}

static td_status create_copy(td_pulls *pulls, const char *key, td_copy **out_copy) {
    TD_TRY(td_memory_charge_record(pulls->host, record_size(key)));
    size_t length = strlen(key);
    td_copy *copy = calloc(1, sizeof *copy + length + 1);
    td_status status = copy ? TD_OK : td_out_of_memory();
    if (copy && length) {
        memcpy(copy->key, key, length + 1);
        status = td_map_insert(&pulls->copies, &copy->by_key, copy->key, length);
    }
    if (status != TD_OK) {
        td_memory_refund_record(pulls->host, record_size(key));
        free(copy);
        return status;
    }
    if (length && td_map_count(&pulls->copies) == 1) {
        pulls->wakeup.call(pulls->wakeup.context);
    }
    *out_copy = copy;
    return TD_OK;
}

static void destroy_copy(td_pulls *pulls, td_copy *copy) {
    if (*copy->key) {
        td_map_remove(&pulls->copies, &copy->by_key);
    }
    td_memory_refund_record(pulls->host, record_size(copy->key));
    free(copy);
}

/* One that no pull uses has its bytes only through its local handle. */
static td_copy *find_copy(td_pulls *pulls, const char *key) {
    td_map_entry *entry = td_map_find(&pulls->copies, key, strlen(key));
    td_copy *copy = entry ? TD_CONTAINER(entry, td_copy, by_key) : NULL;
    if (!copy || copy->user_count) {
        return copy;
    }
    td_found found;
    if (td_store_get(pulls->store, NULL, copy->local.text, true, &found) != TD_OK) {
        destroy_copy(pulls, copy);
        return NULL;
    }
    copy->value = found.value;
    return copy;
}

static void leave_copy(td_pulls *pulls, td_copy *copy) {
    if (!copy || --copy->user_count) {
        return;
    }
    td_value_deinit(&copy->value);
    td_buffer_release(copy->arriving);
    copy->arriving = NULL;
    if (!copy->local_number || !*copy->key) {
        destroy_copy(pulls, copy);
    }
}

/* ---- Waiting, with the lock held ---- */

static td_puller *puller_of(td_list *link) {
    return TD_CONTAINER(link, td_puller, link);
}

static bool take_turn(td_puller *puller) {
    td_pulls *pulls = puller->pulls;
    int all = 0, same = 0;
    TD_LIST_EACH (link, &pulls->on_network) {
        all++;
        same += strcmp(puller_of(link)->peer, puller->peer) == 0;
    }
    puller->has_turn = all < TD_MAX_PULL_TURNS && same < TD_MAX_PULL_TURNS_PER_PEER;
    if (puller->has_turn) {
        td_list_remove(&puller->link);
        td_list_append(&pulls->on_network, &puller->link);
    }
    return puller->has_turn;
}

static void wake(td_puller *puller) {
    if (!puller->has_turn) {
        td_list_remove(&puller->link);
    }
    puller->is_waiting = false;
    puller->wakeup.call(puller->wakeup.context);
}

/* Takes the puller out of either list, and hands its turn to the first who can use it. */
static void stand_aside(td_puller *puller) {
    td_list_remove(&puller->link);
    if (!puller->has_turn) {
        return;
    }
    puller->has_turn = false;
    TD_LIST_EACH (link, &puller->pulls->waiting) {
        if (!puller_of(link)->awaited && take_turn(puller_of(link))) {
            wake(puller_of(link));
            break;
        }
    }
}

static td_status join_line(td_puller *puller, const td_copy *awaited) {
    stand_aside(puller);
    puller->awaited = awaited;
    puller->is_waiting = true;
    td_list_append(&puller->pulls->waiting, &puller->link);
    return TD_PARKED;
}

static td_status proceed(td_puller *puller, td_copy *const *copies, size_t count,
                         bool *out_are_whole) {
    if (puller->bad_news.status != TD_OK) {
        return td_error_raise(&puller->bad_news);
    }
    *out_are_whole = false;
    const td_copy *awaited = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!copies[i] || (!copies[i]->is_whole && !copies[i]->is_claimed)) {
            return puller->has_turn || take_turn(puller) ? TD_OK : join_line(puller, NULL);
        }
        awaited = copies[i]->is_claimed ? copies[i] : awaited;
    }
    *out_are_whole = !awaited;
    return awaited ? join_line(puller, awaited) : TD_OK;
}

/* ---- Pullers ---- */

void td_puller_init(td_puller *puller, td_pulls *pulls, const char *peer, td_wakeup wakeup) {
    *puller = (td_puller){pulls, peer, wakeup};
    td_list_init(&puller->link);
}

void td_puller_deinit(td_puller *puller, td_status outcome) {
    td_pulls *pulls = puller->pulls;
    lock(pulls);
    if (outcome == TD_UNAVAILABLE && puller->has_turn) {
        TD_LIST_EACH (link, &pulls->waiting) {
            if (strcmp(puller_of(link)->peer, puller->peer) == 0) {
                td_error_keep(&puller_of(link)->bad_news, outcome);
                wake(puller_of(link));
            }
        }
    }
    stand_aside(puller);
    unlock(pulls);
    td_error_deinit(&puller->bad_news);
}

td_status td_puller_attach(td_puller *puller, const char *handle, bool create, td_copy **copy) {
    td_pulls *pulls = puller->pulls;
    char key[MAX_KEY_SIZE] = "";
    if (*handle && strlen(handle) < sizeof(td_handle_string)) {
        snprintf(key, sizeof key, "%s %s", puller->peer, handle);
    }
    lock(pulls);
    td_copy *found = *key ? find_copy(pulls, key) : NULL;
    td_status status = !found && create ? create_copy(pulls, key, &found) : TD_OK;
    if (found) {
        found->user_count++;
    }
    leave_copy(pulls, *copy);
    *copy = found;
    unlock(pulls);
    return status;
}

void td_puller_detach(td_puller *puller, td_copy *copy) {
    lock(puller->pulls);
    leave_copy(puller->pulls, copy);
    unlock(puller->pulls);
}

td_status td_puller_proceed(td_puller *puller, td_copy *const *copies, size_t count,
                            bool *out_are_whole) {
    lock(puller->pulls);
    td_status status = proceed(puller, copies, count, out_are_whole);
    unlock(puller->pulls);
    return status;
}

bool td_puller_has_whole(td_puller *puller, const td_copy *copy) {
    lock(puller->pulls);
    bool is_whole = copy && copy->is_whole;
    unlock(puller->pulls);
    return is_whole;
}

bool td_puller_claim(td_puller *puller, td_copy *copy) {
    lock(puller->pulls);
    bool is_free = !copy->is_whole && !copy->is_claimed;
    copy->is_claimed |= is_free;
    unlock(puller->pulls);
    return is_free;
}

void td_puller_unclaim(td_puller *puller, td_copy *copy) {
    lock(puller->pulls);
    copy->is_claimed = false;
    copy->is_whole = !td_value_is_empty(&copy->value);
    TD_LIST_EACH (link, &puller->pulls->waiting) {
        if (puller_of(link)->awaited == copy) {
            wake(puller_of(link));
        }
    }
    unlock(puller->pulls);
}

td_status td_puller_hold(td_puller *puller, td_copy *copy, td_holder *holder, td_found *out_found) {
    td_pulls *pulls = puller->pulls;
    lock(pulls);
    td_status status = copy->local_number
                           ? td_store_get(pulls->store, holder, copy->local.text, true, out_found)
                           : TD_NOT_FOUND;
    if (status == TD_NOT_FOUND) {
        status = td_store_put(pulls->store, holder, &copy->value, NULL, TD_NEVER, out_found);
    }
    if (status == TD_OK) {
        copy->local_number = out_found->number;
        copy->local = td_store_handle_text(pulls->store, out_found);
    }
    unlock(pulls);
    return status;
}

/* ---- All of them ---- */

td_status td_pulls_init(td_pulls *pulls, const char *peers_path, td_store *store, td_memory *host,
                        td_wakeup wakeup) {
    *pulls = (td_pulls){
        .store = store, .host = host, .wakeup = wakeup, .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&pulls->on_network);
    td_list_init(&pulls->waiting);
    return td_peers_init(&pulls->peers, peers_path);
}

void td_pulls_deinit(td_pulls *pulls) {
    for (td_map_entry *entry = td_map_first(&pulls->copies), *next; entry; entry = next) {
        next = td_map_next(entry);
        destroy_copy(pulls, TD_CONTAINER(entry, td_copy, by_key));
    }
    td_peers_deinit(&pulls->peers);
    pthread_mutex_destroy(&pulls->mutex);
}

static void sweep(td_pulls *pulls) {
    for (td_map_entry *entry = td_map_first(&pulls->copies), *next; entry; entry = next) {
        next = td_map_next(entry);
        td_copy *copy = TD_CONTAINER(entry, td_copy, by_key);
        if (!copy->user_count && !td_store_has_handle(pulls->store, copy->local_number)) {
            destroy_copy(pulls, copy);
        }
    }
}

int64_t td_pulls_sweep(td_pulls *pulls, int64_t now) {
    lock(pulls);
    if (now >= pulls->next_sweep) {
        sweep(pulls);
        pulls->next_sweep = now + SWEEP_INTERVAL;
    }
    int64_t next = pulls->copies.head ? pulls->next_sweep : TD_NEVER;
    unlock(pulls);
    return next;
}
