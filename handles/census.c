#include "handles/census.h"

#include "handles/ranking.h"
#include "handles/store_internal.h"
#include "proto/base/clock.h"

#include <string.h>

/* A refusal should come soon, so past this the census reports what it has found. */
#define PATIENCE TD_SECOND
/* The same while another is under way. A full daemon refuses many calls at once, and their walks
 * must not take every worker, and the store's lock, from the calls that would make room. */
#define PATIENCE_IN_A_CROWD TD_MILLISECOND

static atomic_int under_way;

enum { NAME_SHOWN = 48 };

/* The ways in which a process keeps bytes that have no name. */
typedef enum grip { HANDLES, PRIVATE_RESOURCES, DELETED_PINS, OTHER_PINS } grip;

static const char *const grip_texts[] = {
    [HANDLES] = "handles held",
    [PRIVATE_RESOURCES] = "private variables and resources held",
    [DELETED_PINS] = "deleted tensors pinned",
    [OTHER_PINS] = "drafts and results pinned",
};

typedef struct tally {
    td_map_entry by_key;
    struct tally_key {
        td_process process;
        grip how;
    } key;
    size_t bytes;
} tally;

typedef struct census {
    td_store *store;
    td_shortage shortage;
    int64_t deadline;
    bool is_cut_short;
    td_ranking ranking;
    td_map tallies;
    td_scratch scratch;
} census;

static bool has_time(census *self) {
    self->is_cut_short |= td_now() > self->deadline;
    return !self->is_cut_short;
}

/* 0 unless it counts against the limit that was met. */
static size_t weigh(const census *self, const td_buffer *buffer) {
    bool counts = buffer->memory->quota == self->shortage.memory->quota &&
                  (!self->shortage.account || buffer->account == self->shortage.account);
    return counts ? buffer->size : 0;
}

/* With no memory for a tally, the process is left out. */
static void count(census *self, const td_process *process, grip how, size_t bytes) {
    struct tally_key key = {{process->pid}, how};
    memcpy(key.process.command, process->command, strlen(process->command));
    td_map_entry *entry = td_map_find(&self->tallies, &key, sizeof key);
    if (entry) {
        TD_CONTAINER(entry, tally, by_key)->bytes += bytes;
        return;
    }
    tally *added = td_scratch_allocate(&self->scratch, sizeof *added);
    if (added) {
        *added = (tally){.key = key, .bytes = bytes};
        self->is_cut_short |=
            td_map_insert(&self->tallies, &added->by_key, &added->key, sizeof key) != TD_OK;
    }
}

static void rank_name(census *self, const td_name *name, size_t bytes) {
    int size = (int)strnlen(name->text, NAME_SHOWN);
    while ((name->text[size] & 0xc0) == 0x80) { /* cut between characters */
        size--;
    }
    td_ranking_offer(&self->ranking, bytes, "%s \"%.*s%s\"", td_name_kind_text(name), size,
                     name->text, name->text[size] ? "..." : "");
}

/* A bundle's members are weighed with their bundle. */
static void visit_handle(census *self, const void *item) {
    const td_handle *handle = item;
    size_t bytes = weigh(self, handle->buffer);
    if (!handle->name) {
        TD_LIST_EACH (link, &handle->holds) {
            count(self, &TD_CONTAINER(link, td_hold, in_handle)->holder->process, HANDLES, bytes);
        }
    } else if (!handle->key) {
        rank_name(self, handle->name, bytes);
    }
}

/* A resource does not tell who filled it, so a shared one is shown to any session. */
static void visit_resource(census *self, const td_name *name) {
    td_summary summary = {0};
    name->resource->type->summarise(name->resource, &summary);
    const td_memory *memory = self->shortage.memory;
    bool is_on_gpu = summary.device && strstr(summary.device, "GPU:");
    if (is_on_gpu ? strcmp(summary.device, memory->device) != 0 : !td_memory_is_host(memory)) {
        return;
    }
    if (name->space == &self->store->shared) {
        rank_name(self, name, summary.bytes);
    } else if (!self->shortage.account || name->space->owner.pid == self->shortage.pid) {
        count(self, &name->space->owner, PRIVATE_RESOURCES, summary.bytes);
    }
}

static void visit_name(census *self, const void *item) {
    const td_name *name = item;
    if (name->kind == TD_NAMES_RESOURCE) {
        visit_resource(self, name);
        return;
    }
    size_t bytes = 0;
    for (size_t i = 0; i < name->bundle->count; i++) {
        bytes += weigh(self, name->bundle->members[i].handle->buffer);
    }
    rank_name(self, name, bytes);
}

static void walk(census *self, const td_slots *table, void (*visit)(census *, const void *)) {
    uint32_t cursor = 0;
    size_t done = 0;
    td_store_lock(self->store);
    for (const void *item; (item = td_slots_next(table, &cursor));) {
        visit(self, item);
        if (++done % TD_STORE_BATCH == 0 && !has_time(self)) {
            break;
        }
        td_store_breathe(self->store, done);
    }
    td_store_unlock(self->store);
}

/* Bytes that a handle or a variable also keeps are counted there. */
static void visit_pin(void *context, const td_lease *lease, const td_found *found) {
    census *self = context;
    const td_buffer *buffer = found->value.buffer;
    if (found->number) {
        bool is_deleted = !td_store_has_handle(self->store, found->number);
        count(self, &lease->process, DELETED_PINS, is_deleted ? weigh(self, buffer) : 0);
    } else if (buffer->references == 1) {
        count(self, &lease->process, OTHER_PINS, weigh(self, buffer));
    }
}

void td_census_explain(td_store *store, td_pins *pins, td_shortage shortage) {
    int64_t patience = under_way++ == 0 ? PATIENCE : PATIENCE_IN_A_CROWD;
    census self = {store, shortage, td_now() + patience, .ranking.capacity = TD_MOST_RANKED};
    walk(&self, &store->listed_names, visit_name);
    uint32_t cursor = 0;
    while (td_pins_visit(pins, &cursor, TD_STORE_BATCH, visit_pin, &self) && has_time(&self)) {
    }
    walk(&self, &store->handles, visit_handle);
    under_way--;
    for (td_map_entry *entry = td_map_first(&self.tallies); entry; entry = td_map_next(entry)) {
        const tally *each = TD_CONTAINER(entry, tally, by_key);
        td_ranking_offer(&self.ranking, each->bytes, "%s by %s", grip_texts[each->key.how],
                         td_process_text(&each->key.process).text);
    }
    td_ranking_report(&self.ranking,
                      self.is_cut_short ? "Largest holders of those counted" : "Largest holders");
    td_map_clear(&self.tallies);
    td_scratch_deinit(&self.scratch);
}
