#include "handles/journal.h"

#include "proto/base/error.h"
#include "proto/base/wall_clock.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* Those who add events wait while a page is copied, which takes some tens of microseconds. */
enum { PAGE_SIZE = 512 };

void td_sleepers_wake(td_list *sleepers) {
    for (td_list *link; (link = td_list_pop(sleepers));) {
        td_wakeup wakeup = TD_CONTAINER(link, td_sleeper, link)->wakeup;
        wakeup.call(wakeup.context);
    }
}

void td_journal_init(td_journal *journal) {
    *journal = (td_journal){.mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&journal->sleepers);
}

void td_journal_deinit(td_journal *journal) {
    assert(!journal->ring);
    pthread_mutex_destroy(&journal->mutex);
}

/* NULL if memory runs out. */
static td_event *complete(const td_event *event) {
    size_t name_size = strlen(event->name) + 1;
    td_event *copy = malloc(sizeof *copy + name_size);
    if (copy) {
        *copy = *event;
        copy->name = memcpy(copy + 1, event->name, name_size);
        copy->time = td_wall_clock();
    }
    return copy;
}

void td_journal_add(td_journal *journal, const td_event *event) {
    td_event *spare = complete(event);
    pthread_mutex_lock(&journal->mutex);
    if (journal->ring) {
        td_event **place = &journal->ring[journal->count++ % TD_JOURNAL_SIZE], *oldest = *place;
        *place = spare;
        spare = oldest;
        td_sleepers_wake(&journal->sleepers);
    }
    pthread_mutex_unlock(&journal->mutex);
    free(spare);
}

static td_status start(td_journal *journal, td_journal_reader *reader, bool wants_unnamed) {
    if (reader->has_started) {
        return td_fail(TD_FAILED_PRECONDITION, "the session is watching already");
    }
    if (!journal->ring && !(journal->ring = calloc(TD_JOURNAL_SIZE, sizeof *journal->ring))) {
        return td_out_of_memory();
    }
    *reader = (td_journal_reader){true, wants_unnamed, journal->count};
    journal->readers++;
    journal->readers_of_unnamed += wants_unnamed;
    return TD_OK;
}

td_status td_journal_start(td_journal *journal, td_journal_reader *reader, bool wants_unnamed) {
    pthread_mutex_lock(&journal->mutex);
    td_status status = start(journal, reader, wants_unnamed);
    pthread_mutex_unlock(&journal->mutex);
    return status;
}

void td_journal_stop(td_journal *journal, td_journal_reader *reader) {
    td_event **ring = NULL;
    pthread_mutex_lock(&journal->mutex);
    if (reader->has_started) {
        reader->has_started = false;
        journal->readers_of_unnamed -= reader->wants_unnamed;
        if (--journal->readers == 0) {
            ring = journal->ring;
            journal->ring = NULL;
        }
        td_sleepers_wake(&journal->sleepers);
    }
    pthread_mutex_unlock(&journal->mutex);
    for (size_t i = 0; ring && i < TD_JOURNAL_SIZE; i++) {
        free(ring[i]);
    }
    free(ring);
}

static td_status check_started(const td_journal_reader *reader) {
    return reader->has_started ? TD_OK
                               : td_fail(TD_FAILED_PRECONDITION, "the session is not watching");
}

td_status td_journal_await(td_journal *journal, const td_journal_reader *reader,
                           td_sleeper *sleeper) {
    pthread_mutex_lock(&journal->mutex);
    td_status status = check_started(reader);
    if (status == TD_OK && reader->next == journal->count) {
        td_list_append(&journal->sleepers, &sleeper->link);
        status = TD_PARKED;
    }
    pthread_mutex_unlock(&journal->mutex);
    return status;
}

void td_journal_forget(td_journal *journal, td_sleeper *sleeper) {
    pthread_mutex_lock(&journal->mutex);
    td_list_remove(&sleeper->link);
    pthread_mutex_unlock(&journal->mutex);
}

static td_status fill(td_journal *journal, td_journal_reader *reader, td_scratch *scratch,
                      td_journal_page *page) {
    TD_TRY(check_started(reader));
    uint64_t oldest = journal->count > TD_JOURNAL_SIZE ? journal->count - TD_JOURNAL_SIZE : 0;
    uint64_t next = reader->next > oldest ? reader->next : oldest;
    uint64_t end = journal->count - next > PAGE_SIZE ? next + PAGE_SIZE : journal->count;
    page->missed = next - reader->next;
    for (; next < end; next++) {
        const td_event *event = journal->ring[next % TD_JOURNAL_SIZE];
        if (!event) {
            page->missed++;
        } else if (!event->is_unnamed || reader->wants_unnamed) {
            td_event *copy = &page->events[page->count++];
            *copy = *event;
            if (!(copy->name = td_scratch_string(scratch, event->name))) {
                return td_out_of_memory();
            }
        }
    }
    reader->next = end;
    return TD_OK;
}

td_status td_journal_read(td_journal *journal, td_journal_reader *reader, td_scratch *scratch,
                          td_journal_page *page) {
    if (!page->events) {
        page->events = td_scratch_allocate(scratch, PAGE_SIZE * sizeof *page->events);
    }
    if (!page->events) {
        return td_out_of_memory();
    }
    pthread_mutex_lock(&journal->mutex);
    td_status status = fill(journal, reader, scratch, page);
    pthread_mutex_unlock(&journal->mutex);
    return status;
}
