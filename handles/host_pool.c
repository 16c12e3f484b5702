#include "handles/host_pool.h"

#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "proto/base/list.h"
#include "proto/base/pages.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* Each arena is at least twice the last, so a few descriptors cover any machine. */
#define FIRST_ARENA_SIZE ((size_t)1 << 30)
/* Long enough to span the steps of a training loop, short enough for `free` to tell the truth. */
#define IDLE_TIME (3 * TD_SECOND)

enum {
    MAX_ARENAS = 17,     /* which fill a 47-bit address space */
    BINS_PER_OCTAVE = 4, /* sizes in a bin differ by at most a quarter */
    BIN_COUNT = 64 * BINS_PER_OCTAVE,
    MAX_BIN_SEARCH = 8, /* past this, a larger bin is quicker than a better fit */
    MAX_ROUNDING = 8,   /* a buffer grows by at most an eighth to end with a whole huge page */
};

typedef enum extent_state { WARM, COLD, FREE_STATES, TAKEN = FREE_STATES } extent_state;

/* A run of pages. An arena's extents tile it, and neighbours that are free differ in state. */
typedef struct extent {
    td_list by_address;
    td_list in_bin;
    extent_state state;
    bool was_cold;
    uint32_t arena;
    size_t offset, size;
    int64_t freed;
} extent;

typedef struct arena {
    td_arena shared;
    char *base;
    td_list extents;
} arena;

struct td_host_pool {
    size_t limit, page_size;
    td_wakeup wakeup;

    pthread_mutex_t mutex;
    arena arenas[MAX_ARENAS];
    uint32_t arena_count;
    td_list bins[FREE_STATES][BIN_COUNT]; /* each with its latest last */
    size_t used_bytes, warm_bytes;
    bool is_trim_due; /* the owner will call td_host_pool_trim without being woken */
};

static int bin_of(size_t size) {
    int octave = 63 - __builtin_clzll(size);
    return octave * BINS_PER_OCTAVE + (int)(size >> (octave - 2) & (BINS_PER_OCTAVE - 1));
}

static void file(td_host_pool *pool, extent *piece, extent_state state) {
    piece->state = state;
    td_list_append(&pool->bins[state][bin_of(piece->size)], &piece->in_bin);
    pool->warm_bytes += state == WARM ? piece->size : 0;
}

static void take(td_host_pool *pool, extent *piece) {
    td_list_remove(&piece->in_bin);
    pool->warm_bytes -= piece->state == WARM ? piece->size : 0;
    piece->state = TAKEN;
}

static void absorb(td_host_pool *pool, extent *piece, td_list *link, extent_state state) {
    extent *neighbour = TD_CONTAINER(link, extent, by_address);
    if (link == &pool->arenas[piece->arena].extents || neighbour->state != state) {
        return;
    }
    /* The larger part's age wins, or one busy little buffer would keep a huge neighbour warm. */
    if (neighbour->size > piece->size) {
        piece->freed = neighbour->freed;
    }
    piece->offset = neighbour->offset < piece->offset ? neighbour->offset : piece->offset;
    piece->size += neighbour->size;
    take(pool, neighbour);
    td_list_remove(link);
    free(neighbour);
}

static void give_back(td_host_pool *pool, extent *piece, extent_state state) {
    td_list *before = piece->by_address.previous, *after = piece->by_address.next;
    absorb(pool, piece, before, state);
    absorb(pool, piece, after, state);
    file(pool, piece, state);
}

/* The bytes that a buffer leaves free at the front of an extent, to start at a huge page. Warm
 * pages are whatever size they are. */
static size_t lead_of(const extent *piece, size_t size) {
    return piece->state == COLD && size >= TD_HUGE_PAGE ? -piece->offset % TD_HUGE_PAGE : 0;
}

/* Prefers what was freed last, which may still be in the processor's cache. */
static extent *find(td_host_pool *pool, extent_state state, size_t size) {
    for (int bin = bin_of(size); bin < BIN_COUNT; bin++) {
        td_list *head = &pool->bins[state][bin], *link = head->previous;
        for (int tried = 0; link != head && tried < MAX_BIN_SEARCH; tried++) {
            extent *piece = TD_CONTAINER(link, extent, in_bin);
            if (piece->size >= lead_of(piece, size) + size) {
                return piece;
            }
            link = link->previous;
        }
    }
    return NULL;
}

static td_status map_arena(arena *new_arena, size_t size) {
    int descriptor = memfd_create("tensord", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *base = NULL;
    if (descriptor >= 0 && ftruncate(descriptor, (off_t)size) == 0 &&
        fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) {
        base = td_pages_map(descriptor, 0, size, PROT_READ | PROT_WRITE, MAP_SHARED);
    }
    if (!base) {
        td_status status = td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot make a shared arena of %s",
                                         td_size_text(size).text);
        if (descriptor >= 0) {
            close(descriptor);
        }
        return status;
    }
    td_pages_advise(base, size);
    madvise(base, size, MADV_DONTDUMP);
    *new_arena = (arena){{descriptor, size}, base};
    td_list_init(&new_arena->extents);
    return TD_OK;
}

static td_status add_arena(td_host_pool *pool, size_t least, extent **out_piece) {
    uint32_t id = pool->arena_count;
    size_t size = id ? 2 * pool->arenas[id - 1].shared.size : FIRST_ARENA_SIZE;
    while (size < least) {
        size *= 2;
    }
    extent *piece = id < MAX_ARENAS ? malloc(sizeof *piece) : NULL;
    if (!piece) {
        return td_out_of_memory();
    }
    td_status status = map_arena(&pool->arenas[id], size);
    if (status != TD_OK) {
        free(piece);
        return status;
    }
    *piece = (extent){.arena = id, .size = size};
    td_list_append(&pool->arenas[id].extents, &piece->by_address);
    file(pool, piece, COLD);
    pool->arena_count++;
    *out_piece = piece;
    return TD_OK;
}

/* Moves the first `size` bytes of a free extent to one that is taken: itself, if that is all. */
static td_status cut(td_host_pool *pool, extent *source, size_t size, extent **out_piece) {
    extent *piece = source->size == size ? source : malloc(sizeof *piece);
    if (!piece) {
        return td_out_of_memory();
    }
    extent_state state = source->state;
    take(pool, source);
    if (piece != source) {
        *piece = (extent){
            .state = TAKEN, .arena = source->arena, .offset = source->offset, .size = size};
        td_list_append(&source->by_address, &piece->by_address); /* just before it */
        source->offset += size;
        source->size -= size;
        file(pool, source, state);
    }
    piece->was_cold = state == COLD;
    *out_piece = piece;
    return TD_OK;
}

static td_status carve(td_host_pool *pool, extent *source, size_t size, extent **out_piece) {
    extent *lead = NULL;
    size_t lead_size = lead_of(source, size);
    TD_TRY(lead_size ? cut(pool, source, lead_size, &lead) : TD_OK);
    td_status status = cut(pool, source, size, out_piece);
    if (lead) {
        give_back(pool, lead, COLD);
    }
    pool->used_bytes += status == TD_OK ? size : 0;
    return status;
}

static bool is_over_limit(const td_host_pool *pool) {
    return pool->warm_bytes && pool->used_bytes + pool->warm_bytes > pool->limit;
}

static size_t round_to_pages(const td_host_pool *pool, size_t size) {
    size_t spare = -size % TD_HUGE_PAGE;
    if (size >= TD_HUGE_PAGE && spare <= size / MAX_ROUNDING && td_pages_may_be_huge()) {
        return size + spare;
    }
    return size ? size + -size % pool->page_size : pool->page_size;
}

td_status td_host_pool_allocate(td_host_pool *pool, size_t size, td_buffer *buffer) {
    size = round_to_pages(pool, size);
    pthread_mutex_lock(&pool->mutex);
    extent *piece = find(pool, WARM, size);
    piece = piece ? piece : find(pool, COLD, size);
    td_status status = piece ? TD_OK : add_arena(pool, size, &piece);
    if (status == TD_OK) {
        status = carve(pool, piece, size, &piece);
    }
    if (status == TD_OK) {
        buffer->data = pool->arenas[piece->arena].base + piece->offset;
        buffer->block = piece;
    }
    bool must_trim = is_over_limit(pool);
    pthread_mutex_unlock(&pool->mutex);
    if (must_trim) {
        pool->wakeup.call(pool->wakeup.context);
    }
    return status;
}

void td_host_pool_free(td_host_pool *pool, const td_buffer *buffer) {
    extent *piece = buffer->block;
    piece->freed = td_now();
    pthread_mutex_lock(&pool->mutex);
    pool->used_bytes -= piece->size;
    give_back(pool, piece, WARM);
    bool was_due = pool->is_trim_due;
    pool->is_trim_due = true;
    pthread_mutex_unlock(&pool->mutex);
    if (!was_due) {
        pool->wakeup.call(pool->wakeup.context);
    }
}

td_region td_host_pool_region(const td_buffer *buffer) {
    const extent *piece = buffer->block;
    return (td_region){piece->arena, piece->offset, piece->was_cold};
}

size_t td_host_pool_size(const td_buffer *buffer) {
    return ((const extent *)buffer->block)->size;
}

int64_t td_host_pool_trim(td_host_pool *pool, int64_t now) {
    td_list idle;
    td_list_init(&idle);
    pthread_mutex_lock(&pool->mutex);
    for (int bin = BIN_COUNT - 1; bin >= 0; bin--) {
        TD_LIST_EACH (link, &pool->bins[WARM][bin]) {
            extent *piece = TD_CONTAINER(link, extent, in_bin);
            if (piece->freed <= now - IDLE_TIME || is_over_limit(pool)) {
                take(pool, piece);
                td_list_append(&idle, link);
            }
        }
    }
    for (td_list *link; (link = td_list_pop(&idle));) {
        extent *piece = TD_CONTAINER(link, extent, in_bin);
        pool->warm_bytes += piece->size; /* it is in memory until the hole is punched */
        pthread_mutex_unlock(&pool->mutex);
        fallocate(pool->arenas[piece->arena].shared.descriptor,
                  FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)piece->offset,
                  (off_t)piece->size);
        pthread_mutex_lock(&pool->mutex);
        pool->warm_bytes -= piece->size;
        give_back(pool, piece, COLD);
    }
    bool is_due = pool->is_trim_due = pool->warm_bytes > 0;
    pthread_mutex_unlock(&pool->mutex);
    return is_due ? now + TD_SECOND : TD_NEVER;
}

size_t td_host_pool_warm_bytes(td_host_pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    size_t bytes = pool->warm_bytes;
    pthread_mutex_unlock(&pool->mutex);
    return bytes;
}

td_arena td_host_pool_arena(td_host_pool *pool, uint32_t id) {
    return pool->arenas[id].shared; /* written once, before any buffer in it existed */
}

td_status td_host_pool_create(size_t limit, td_wakeup wakeup, td_host_pool **out_pool) {
    td_host_pool *pool = malloc(sizeof *pool);
    if (!pool) {
        return td_out_of_memory();
    }
    *pool = (td_host_pool){.limit = limit,
                           .page_size = (size_t)sysconf(_SC_PAGESIZE),
                           .wakeup = wakeup,
                           .mutex = PTHREAD_MUTEX_INITIALIZER};
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        td_list_init(&pool->bins[WARM][bin]);
        td_list_init(&pool->bins[COLD][bin]);
    }
    *out_pool = pool;
    return TD_OK;
}

void td_host_pool_destroy(td_host_pool *pool) {
    if (!pool) {
        return;
    }
    /* A client's mapping keeps a whole arena alive, so leave it only what is still allocated. */
    td_host_pool_trim(pool, td_now() + IDLE_TIME);
    for (uint32_t id = 0; id < pool->arena_count; id++) {
        arena *old = &pool->arenas[id];
        TD_LIST_EACH (link, &old->extents) {
            free(TD_CONTAINER(link, extent, by_address));
        }
        munmap(old->base, old->shared.size);
        close(old->shared.descriptor);
    }
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}
