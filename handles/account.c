#include "handles/account.h"

#include "handles/memory_internal.h"
#include "handles/ranking.h"
#include "proto/base/error.h"
#include "proto/base/list.h"
#include "proto/base/text.h"

#include <pthread.h>
#include <stdlib.h>

enum { HOST, SESSIONS_SHOWN = 3 };

struct td_account {
    atomic_size_t references; /* the session's, and one for each count of `bytes` that is not 0 */
    td_session_limits limits;
    td_process process;
    uint64_t session;
    td_list link;
    atomic_size_t graph_bytes;
    atomic_size_t bytes[1 + TD_MAX_GPUS]; /* the host's first */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static td_list open_accounts = {&open_accounts, &open_accounts};

static _Thread_local td_account *current;
static _Thread_local td_shortage latest_shortage;

td_status td_account_open(const td_session_limits *limits, td_process process,
                          td_account **out_account) {
    td_account *account = malloc(sizeof *account);
    if (!account) {
        return td_out_of_memory();
    }
    *account = (td_account){1, *limits, process};
    pthread_mutex_lock(&mutex);
    td_list_append(&open_accounts, &account->link);
    pthread_mutex_unlock(&mutex);
    *out_account = account;
    return TD_OK;
}

void td_account_identify(td_account *account, uint64_t session) {
    account->session = session;
}

void td_account_close(td_account *account) {
    if (!account) {
        return;
    }
    pthread_mutex_lock(&mutex);
    td_list_remove(&account->link);
    pthread_mutex_unlock(&mutex);
    td_account_release(account);
}

td_account *td_account_retain(td_account *account) {
    if (account) {
        account->references++;
    }
    return account;
}

void td_account_release(td_account *account) {
    if (account && --account->references == 0) {
        free(account);
    }
}

td_account *td_account_enter(td_account *account) {
    td_account *previous = current;
    current = account;
    return previous;
}

td_account *td_account_current(void) {
    return current;
}

td_actor td_account_current_actor(void) {
    return current ? (td_actor){current->session, current->process} : (td_actor){0};
}

static bool fits(size_t size, size_t used, size_t limit) {
    return !limit || (used <= limit && size <= limit - used);
}

/* Gives the count from before, whether or not `size` fits. */
static bool add_within(atomic_size_t *count, size_t size, size_t limit, size_t *out_before) {
    *out_before = atomic_load_explicit(count, memory_order_relaxed);
    do {
        if (!fits(size, *out_before, limit)) {
            return false;
        }
    } while (!atomic_compare_exchange_weak(count, out_before, *out_before + size));
    return true;
}

/* ---- Buffers ---- */

static int place_of(const td_memory *memory) {
    return td_memory_is_host(memory) ? HOST : 1 + memory->index;
}

static td_status refuse(const td_account *account, const td_memory *memory, size_t size,
                        size_t used) {
    latest_shortage = (td_shortage){memory, account, account->process.pid};
    return td_fail(TD_RESOURCE_EXHAUSTED,
                   "cannot allocate %s: %s of this session's limit of %s is in use%s; delete "
                   "tensors or raise --session-memory-limit",
                   td_size_text(size).text, td_size_text(used).text,
                   td_size_text(account->limits.bytes).text,
                   td_memory_is_host(memory) ? "" : " on that GPU");
}

size_t td_account_bytes(const td_account *account, const td_memory *memory) {
    return account ? account->bytes[place_of(memory)] : 0;
}

static size_t left_of(size_t limit, size_t used) {
    return used < limit ? limit - used : 0;
}

size_t td_account_room(const td_account *account, const td_memory *memory) {
    const td_quota *quota = memory->quota;
    size_t room = left_of(quota->limit, td_quota_taken(quota));
    if (!account || !account->limits.bytes) {
        return room;
    }
    size_t own = left_of(account->limits.bytes, td_account_bytes(account, memory));
    return own < room ? own : room;
}

td_status td_account_charge(td_account *account, const td_memory *memory, size_t size) {
    size_t before;
    if (!account) {
        return TD_OK;
    }
    if (!add_within(&account->bytes[place_of(memory)], size, account->limits.bytes, &before)) {
        return refuse(account, memory, size, before);
    }
    if (before == 0) {
        account->references++;
    }
    return TD_OK;
}

void td_account_refund(td_account *account, const td_memory *memory, size_t size) {
    if (account && atomic_fetch_sub(&account->bytes[place_of(memory)], size) == size) {
        td_account_release(account);
    }
}

/* A session past its quota must not take from the others even for a moment. Nor may the account be
 * charged first, or the memory's refusal would report bytes that were never given. */
td_status td_account_charge_both(td_account *account, td_memory *memory, size_t size) {
    size_t used = account ? account->bytes[place_of(memory)] : 0;
    if (account && !fits(size, used, account->limits.bytes)) {
        return refuse(account, memory, size, used);
    }
    TD_TRY(td_memory_charge(memory, size));
    td_status status = td_account_charge(account, memory, size);
    if (status != TD_OK) {
        td_memory_refund(memory, size);
    }
    return status;
}

void td_account_refund_both(td_account *account, td_memory *memory, size_t size) {
    td_memory_refund(memory, size);
    td_account_refund(account, memory, size);
}

/* ---- Graphs ---- */

void td_graph_charge_init(td_graph_charge *charge, td_memory *host, td_account *account) {
    *charge = (td_graph_charge){host, td_account_retain(account)};
}

void td_graph_charge_deinit(td_graph_charge *charge) {
    td_graph_charge_set(charge, 0);
    td_account_release(charge->account);
    *charge = (td_graph_charge){0};
}

td_status td_graph_charge_raise(td_graph_charge *charge, size_t size) {
    if (size <= charge->size) {
        return TD_OK;
    }
    td_account *account = charge->account;
    size_t growth = size - charge->size, before;
    TD_TRY(td_memory_charge_graph(charge->host, growth));
    if (account &&
        !add_within(&account->graph_bytes, growth, account->limits.graph_bytes, &before)) {
        td_memory_refund_record(charge->host, growth);
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "cannot add %s to a graph: this session's graphs and plans take %s of its "
                       "limit of %s; close graphs or raise --session-graph-limit",
                       td_size_text(growth).text, td_size_text(before).text,
                       td_size_text(account->limits.graph_bytes).text);
    }
    charge->size = size;
    return TD_OK;
}

void td_graph_charge_set(td_graph_charge *charge, size_t size) {
    if (size > charge->size) {
        td_memory_impose_record(charge->host, size - charge->size);
    } else if (size < charge->size) {
        td_memory_refund_record(charge->host, charge->size - size);
    }
    if (charge->account) {
        charge->account->graph_bytes += size - charge->size; /* which wraps, to subtract */
    }
    charge->size = size;
}

/* ---- Shortages ---- */

void td_shortage_note(const td_memory *memory) {
    int place = place_of(memory);
    td_ranking ranking = {.capacity = SESSIONS_SHOWN};
    pthread_mutex_lock(&mutex);
    TD_LIST_EACH (link, &open_accounts) {
        const td_account *account = TD_CONTAINER(link, td_account, link);
        td_ranking_offer(&ranking,
                         account->bytes[place] + (place == HOST ? account->graph_bytes : 0), "%s",
                         td_process_text(&account->process).text);
    }
    pthread_mutex_unlock(&mutex);
    td_ranking_report(&ranking, "Sessions that allocated most");
    latest_shortage = (td_shortage){memory};
}

td_shortage td_shortage_take(void) {
    td_shortage shortage = latest_shortage;
    latest_shortage.memory = NULL;
    return shortage;
}
