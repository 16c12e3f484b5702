/* What the pulls under way share: one copy of each of a peer's tensors, and turns on the network.
 *
 * A peer's handle never stands for other bytes, so it identifies a copy. The pulls that want a copy
 * keep its bytes alive, and one of them at a time fetches those. After them the copy is only the
 * memory of a local handle, which lives by the usual rules. Any thread but the loop's. */
#pragma once

#include "daemon/service/bulk/peers.h"
#include "handles/store.h"
#include "proto/base/error.h"

/* Pulls that may be on the network at once, each on a worker. Silent peers cannot take them all. */
enum { TD_MAX_PULL_TURNS = 32, TD_MAX_PULL_TURNS_PER_PEER = 4 };

typedef struct td_pulls {
    td_peers peers;
    td_store *store;
    td_memory *host;
    td_wakeup wakeup;
    _Atomic uint64_t tensors_pulled, bytes_pulled;

    pthread_mutex_t mutex; /* taken before the store's */
    td_map copies;
    td_list on_network, waiting; /* of pullers */
    int64_t next_sweep;
} td_pulls;

typedef struct td_copy {
    /* Whoever has claimed it may use these with no lock. */
    td_value value; /* empty until it is whole */
    td_buffer *arriving;
    size_t bytes_arrived;

    /* Private. */
    bool is_claimed, is_whole;
    size_t user_count;
    uint64_t local_number;
    td_handle_string local;
    td_map_entry by_key;
    char key[]; /* the peer's address and handle; empty for a variable's value, which has none */
} td_copy;

/* One pull. It must not be moved. */
typedef struct td_puller {
    td_pulls *pulls;
    const char *peer;
    td_wakeup wakeup;
    atomic_bool is_waiting; /* the loop thread may read this */

    /* Private. */
    td_list link;
    bool has_turn;
    const td_copy *awaited; /* NULL while it waits for a turn */
    td_error bad_news;
} td_puller;

/* `wakeup` asks for a call to td_pulls_sweep. Deinitialise it after a failure too. */
TD_CHECKED td_status td_pulls_init(td_pulls *pulls, const char *peers_path, td_store *store,
                                   td_memory *host, td_wakeup wakeup);
void td_pulls_deinit(td_pulls *pulls);
/* Forgets the copies whose handles have ended. Returns when to call it next, or TD_NEVER. */
int64_t td_pulls_sweep(td_pulls *pulls, int64_t now);

void td_puller_init(td_puller *puller, td_pulls *pulls, const char *peer, td_wakeup wakeup);
/* Unavailable, with this thread's message, also ends the pulls that wait for the same peer. */
void td_puller_deinit(td_puller *puller, td_status outcome);

/* Points `*copy` at the copy of the peer's handle, in place of any that it had. If there is none,
 * that is a new one with `create`, and otherwise NULL. */
TD_CHECKED td_status td_puller_attach(td_puller *puller, const char *handle, bool create,
                                      td_copy **copy);
/* Accepts NULL. */
void td_puller_detach(td_puller *puller, td_copy *copy);

/* Says what to do about these copies, some of which may be NULL for ones not yet described. Either
 * all are whole, or the puller has a turn to fetch some, or it is TD_PARKED until it is woken. */
TD_CHECKED td_status td_puller_proceed(td_puller *puller, td_copy *const *copies, size_t count,
                                       bool *out_are_whole);

bool td_puller_has_whole(td_puller *puller, const td_copy *copy);
/* False if it is whole, or is being fetched. */
bool td_puller_claim(td_puller *puller, td_copy *copy);
/* It is whole if it has a value. If not, the next to claim it goes on from there. */
void td_puller_unclaim(td_puller *puller, td_copy *copy);

/* Holds the local handle of a whole copy, and makes one if none lives. */
TD_CHECKED td_status td_puller_hold(td_puller *puller, td_copy *copy, td_holder *holder,
                                    td_found *out_found);
