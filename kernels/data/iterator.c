#include "kernels/data/iterator.h"

#include <stdlib.h>

struct td_iterator {
    td_resource resource;
    pthread_mutex_t mutex; /* never held while a cursor is used, since cursors call `poke` */
    td_line line;          /* its first waiter is the one that pulls */
    td_cursor *root;
    td_cursor *in_use; /* by a pull, which closes it if it is no longer the root */
    bool is_poked;     /* the root has called since that pull began */
};

static void poke(void *context) {
    td_iterator *iterator = context;
    pthread_mutex_lock(&iterator->mutex);
    iterator->is_poked = true;
    td_line_wake(&iterator->line);
    pthread_mutex_unlock(&iterator->mutex);
}

/* Takes the cursor, which may be NULL. */
static void set_root(td_iterator *iterator, td_cursor *cursor, bool replaces) {
    td_cursor *unwanted = cursor;
    pthread_mutex_lock(&iterator->mutex);
    /* A deleted iterator takes no dataset: if that captured it, nothing would free the two. */
    if (!cursor || (!iterator->resource.is_deleted && (replaces || !iterator->root))) {
        unwanted = iterator->root;
        iterator->root = cursor;
        td_line_wake(&iterator->line);
    }
    if (unwanted) {
        unwanted->site.pipeline->is_abandoned = true;
    }
    if (unwanted == iterator->in_use) {
        unwanted = NULL;
    }
    pthread_mutex_unlock(&iterator->mutex);
    td_cursor_close(&unwanted);
}

static void retire(td_resource *resource) {
    set_root((td_iterator *)resource, NULL, true);
}

static void destroy(td_resource *resource) {
    retire(resource);
    pthread_mutex_destroy(&((td_iterator *)resource)->mutex);
    free(resource);
}

static void summarise(td_resource *resource, td_summary *summary) {
    summary->dtype = TD_RESOURCE;
    summary->waiter_count = ((td_iterator *)resource)->line.count;
}

/* Ending its pipeline may delete other resources, and so use the store. */
static bool is_slow_to_empty(td_resource *resource) {
    (void)resource;
    return true;
}

const td_resource_type td_iterator_type = {"iterator", retire, destroy, summarise,
                                           .is_slow_to_empty = is_slow_to_empty};

td_status td_iterator_create(const void *context, const char *name, td_resource **out_resource) {
    (void)context;
    td_iterator *iterator = malloc(sizeof *iterator);
    if (!iterator) {
        return td_out_of_memory();
    }
    *iterator = (td_iterator){.mutex = PTHREAD_MUTEX_INITIALIZER};
    td_line_init(&iterator->line, &iterator->mutex);
    td_status status = td_resource_init(&iterator->resource, &td_iterator_type, name);
    if (status != TD_OK) {
        free(iterator);
        return status;
    }
    *out_resource = &iterator->resource;
    return TD_OK;
}

bool td_iterator_has_dataset(td_iterator *iterator) {
    pthread_mutex_lock(&iterator->mutex);
    bool has_dataset = iterator->root != NULL;
    pthread_mutex_unlock(&iterator->mutex);
    return has_dataset;
}

td_status td_iterator_start(td_iterator *iterator, td_dataset *dataset, const td_scope *scope,
                            bool replaces) {
    if (td_is_anonymous_iterator(&iterator->resource) && (dataset->keepers & TD_KEEPER_ITERATOR)) {
        return td_invalid("the dataset of an anonymous iterator cannot capture another");
    }
    td_cursor *cursor;
    TD_TRY(td_cursor_open_root(dataset, scope, (td_wakeup){poke, iterator}, &cursor));
    set_root(iterator, cursor, replaces);
    return TD_OK;
}

/* An element that is no longer wanted by the time that it is whole is left for the next pull. */
static td_status pull_whole(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    TD_TRY(td_cursor_next(cursor, effort, out_element));
    if (!*out_element) {
        return TD_OK;
    }
    double strings = 0; /* the kernel's caller looks at each that comes out */
    td_values values = td_element_view(*out_element);
    for (int i = 0; i < values.count; i++) {
        strings +=
            values.items[i].dtype == TD_STRING ? (double)td_value_count(&values.items[i]) : 0;
    }
    td_status status = td_effort_spend(effort, strings);
    if (status != TD_OK) {
        td_cursor_put_back(cursor, *out_element);
        *out_element = NULL;
    }
    return status;
}

/* Needs the lock, and lets go of it meanwhile. */
static td_status pull(td_iterator *iterator, td_effort *effort, td_buffer **out_element) {
    if (iterator->resource.is_deleted) {
        return td_fail(TD_CANCELLED, "iterator \"%s\" was deleted", iterator->resource.name);
    }
    if (!iterator->root) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "iterator \"%s\" has not been initialized: run its initializer first",
                       iterator->resource.name);
    }
    td_cursor *cursor = iterator->in_use = iterator->root;
    iterator->is_poked = false;
    pthread_mutex_unlock(&iterator->mutex);
    td_status status = pull_whole(cursor, effort, out_element);
    pthread_mutex_lock(&iterator->mutex);
    iterator->in_use = NULL;
    if (cursor != iterator->root) {
        pthread_mutex_unlock(&iterator->mutex);
        td_cursor_close(&cursor);
        pthread_mutex_lock(&iterator->mutex);
        iterator->is_poked = true;
        return td_is_pause(status) ? TD_PARKED : status;
    }
    return status;
}

td_status td_iterator_next(td_iterator *iterator, td_waiter *waiter, td_effort *effort,
                           td_buffer **out_element) {
    td_status status = TD_PARKED;
    pthread_mutex_lock(&iterator->mutex);
    td_line_join(&iterator->line, waiter);
    if (td_line_is_first(&iterator->line, waiter)) {
        do {
            status = pull(iterator, effort, out_element);
        } while (status == TD_PARKED && iterator->is_poked);
    }
    if (status == TD_PARKED) {
        status = td_line_wait(&iterator->line, waiter);
    }
    pthread_mutex_unlock(&iterator->mutex);
    TD_TRY(status == TD_DEFERRED ? td_cancel_check(effort->cancel) : TD_OK);
    return status;
}
