/* What has just happened to names and sessions, for those who watch. Any thread.
 *
 * All readers share one ring, in which a new event takes the place of the oldest. So an event costs
 * its maker the same however many read, and however slowly. With no reader there is no ring. */
#pragma once

#include "handles/account.h"
#include "handles/host_pool.h"
#include "handles/summary.h"
#include "proto/base/list.h"

#include <pthread.h>
#include <stdatomic.h>

enum { TD_JOURNAL_SIZE = 1 << 14 };

/* The fields are those of Event in proto/tensord.proto. */
typedef struct td_event {
    const char *action, *kind, *device; /* last as long as the daemon; the device may be NULL */
    const char *name;
    td_dtype dtype;
    td_shape shape;
    size_t bytes, member_count;
    uint64_t version;
    bool is_private, is_unnamed;
    td_actor actor;
    int64_t time; /* the journal fills this in */
} td_event;

typedef struct td_journal {
    atomic_int readers, readers_of_unnamed;

    pthread_mutex_t mutex;
    td_event **ring; /* event N is at N % TD_JOURNAL_SIZE; NULL if memory ran out */
    uint64_t count;
    td_list sleepers;
} td_journal;

void td_journal_init(td_journal *journal);
/* Every reader must have stopped. */
void td_journal_deinit(td_journal *journal);

struct td_store;
td_journal *td_store_journal(struct td_store *store);

/* Whether an event is worth describing. */
static inline bool td_journal_wants(const td_journal *journal, bool is_unnamed) {
    return (is_unnamed ? journal->readers_of_unnamed : journal->readers) > 0;
}

/* Copies the event, with its name. */
void td_journal_add(td_journal *journal, const td_event *event);

/* Zeroed is one that has not started. The journal's lock guards it. */
typedef struct td_journal_reader {
    bool has_started, wants_unnamed;
    uint64_t next;
} td_journal_reader;

TD_CHECKED td_status td_journal_start(td_journal *journal, td_journal_reader *reader,
                                      bool wants_unnamed);
/* Also if it has not started. The last reader frees the ring: not for the loop thread. */
void td_journal_stop(td_journal *journal, td_journal_reader *reader);

/* One who waits in a list, and is taken out of it by being woken. In the caller's storage. */
typedef struct td_sleeper {
    td_list link;
    td_wakeup wakeup;
} td_sleeper;

/* Needs whichever lock guards the list. */
void td_sleepers_wake(td_list *sleepers);

/* TD_OK if the reader has something to read. Otherwise TD_PARKED, and the sleeper is woken when it
 * may have. Fails if the reader has not started. */
TD_CHECKED td_status td_journal_await(td_journal *journal, const td_journal_reader *reader,
                                      td_sleeper *sleeper);
/* After this it is not woken. */
void td_journal_forget(td_journal *journal, td_sleeper *sleeper);

typedef struct td_journal_page {
    uint64_t missed; /* before the first of these */
    td_event *events;
    size_t count;
} td_journal_page;

/* Copies some of the reader's next events, which may be none, into `scratch`. The page is zeroed,
 * or was left empty by an earlier call. */
TD_CHECKED td_status td_journal_read(td_journal *journal, td_journal_reader *reader,
                                     td_scratch *scratch, td_journal_page *page);
