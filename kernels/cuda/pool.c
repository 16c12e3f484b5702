#include "kernels/cuda/pool.h"

#include "kernels/cuda/chunk.h"
#include "kernels/cuda/stream.h"
#include "proto/base/list.h"
#include "proto/base/text.h"

#include <stdlib.h>

/* As for the host's pages: long enough to span the steps of a training loop. */
#define IDLE_TIME (3 * TD_SECOND)
/* How long a timed trim waits for the GPU. Its thread has other chores. */
#define TRIM_PATIENCE (100 * TD_MILLISECOND)

/* Small blocks have chunks of their own, so that one that lives long cannot hold on to a large
 * chunk. In either class a new chunk is half of what the class has, within its bounds: then a model
 * of any size lies in a few dozen, and another process has few to import. */
typedef enum size_class { SMALL, LARGE, CLASS_COUNT } size_class;
enum { LEAST_LARGE_BLOCK = 1 << 20 };
static const struct {
    size_t least, most;
} chunk_sizes[CLASS_COUNT] = {{2 << 20, 64 << 20}, {16 << 20, 1 << 30}};

enum {
    BIN_COUNT = 64,      /* of free blocks, one for each power of two */
    MAX_BIN_SEARCH = 64, /* past this, a larger bin is quicker than a better fit */
};

typedef struct chunk {
    td_cuda_chunk memory;
    td_list link;
    td_list blocks; /* which tile it, in order; no two neighbours are free */
    size_class class;
    size_t used;
    int64_t emptied;
    bool has_quarantine; /* so it is not worth keeping once it is empty */
} chunk;

typedef struct block {
    td_list by_address, in_bin;
    chunk *owner;
    CUdeviceptr address;
    size_t size;
    bool is_free;
    bool is_quarantined; /* it never becomes free, though it stops counting as used */
} block;

struct td_cuda_pool {
    td_gpu *gpu;
    td_wakeup wakeup;
    pthread_mutex_t resizing; /* held while the driver makes or frees chunks; taken first */

    pthread_mutex_t mutex; /* never held for long; guards the rest */
    td_list chunks;
    td_list bins[CLASS_COUNT][BIN_COUNT];
    size_t reserved[CLASS_COUNT], used;
    bool is_trim_due;
};

static size_t round_up(size_t size, size_t step) {
    return (size + step - 1) / step * step;
}

/* ---- Blocks: these need the lock ---- */

static int bin_of(size_t size) {
    return 63 - __builtin_clzll(size);
}

static void file(td_cuda_pool *pool, block *piece) {
    piece->is_free = true;
    td_list_append(&pool->bins[piece->owner->class][bin_of(piece->size)], &piece->in_bin);
}

/* The best fit, and of equals the lowest: so the choice does not depend on the order of frees. */
static block *find(td_cuda_pool *pool, size_class class, size_t size) {
    block *best = NULL;
    for (int bin = bin_of(size); !best && bin < BIN_COUNT; bin++) {
        td_list *head = &pool->bins[class][bin], *link = head->previous;
        for (int tried = 0; link != head && tried < MAX_BIN_SEARCH;
             tried++, link = link->previous) {
            block *piece = TD_CONTAINER(link, block, in_bin);
            if (piece->size >= size &&
                (!best || piece->size < best->size ||
                 (piece->size == best->size && piece->address < best->address))) {
                best = piece;
            }
        }
    }
    return best;
}

/* Takes a free block, less its end if that is not needed and memory allows it a record. */
static block *take(td_cuda_pool *pool, block *piece, size_t size) {
    td_list_remove(&piece->in_bin);
    piece->is_free = false;
    block *rest = piece->size > size ? malloc(sizeof *rest) : NULL;
    if (rest) {
        *rest = (block){.owner = piece->owner, piece->address + size, piece->size - size};
        td_list_append(piece->by_address.next, &rest->by_address); /* just before the next */
        file(pool, rest);
        piece->size = size;
    }
    piece->owner->used += piece->size;
    pool->used += piece->size;
    return piece;
}

static void absorb(block *piece, td_list *link) {
    block *neighbour = TD_CONTAINER(link, block, by_address);
    if (link != &piece->owner->blocks && neighbour->is_free) {
        piece->address = neighbour->address < piece->address ? neighbour->address : piece->address;
        piece->size += neighbour->size;
        td_list_remove(&neighbour->in_bin);
        td_list_remove(link);
        free(neighbour);
    }
}

static void withdraw_blocks(chunk *owner) {
    TD_LIST_EACH (link, &owner->blocks) {
        block *piece = TD_CONTAINER(link, block, by_address);
        if (piece->is_free) {
            td_list_remove(&piece->in_bin);
        }
    }
}

static bool is_idle(const chunk *each, int64_t time) {
    return each->used == 0 && (each->emptied <= time || each->has_quarantine);
}

/* ---- Chunks: these need `resizing` ---- */

static void destroy_chunks(td_list *chunks) {
    for (td_list *link; (link = td_list_pop(chunks));) {
        chunk *old = TD_CONTAINER(link, chunk, link);
        for (td_list *piece; (piece = td_list_pop(&old->blocks));) {
            free(TD_CONTAINER(piece, block, by_address));
        }
        td_cuda_chunk_deinit(&old->memory);
        free(old);
    }
}

/* Frees the chunks that have been empty since before `time`, and says if other empty ones remain.
 */
static bool shrink(td_cuda_pool *pool, int64_t time) {
    td_list idle;
    td_list_init(&idle);
    pthread_mutex_lock(&pool->mutex);
    bool is_due = false;
    TD_LIST_EACH (link, &pool->chunks) {
        chunk *each = TD_CONTAINER(link, chunk, link);
        if (is_idle(each, time)) {
            withdraw_blocks(each);
            td_list_remove(link);
            td_list_append(&idle, link);
            pool->reserved[each->class] -= each->memory.size;
        } else {
            is_due |= each->used == 0;
        }
    }
    pool->is_trim_due = is_due;
    pthread_mutex_unlock(&pool->mutex);
    if (!td_list_is_empty(&idle)) {
        (void)!td_cuda_drain(pool->gpu); /* if it fails, the GPU will never touch them again */
        destroy_chunks(&idle);
    }
    return is_due;
}

static size_t room_left(const td_cuda_pool *pool) {
    return pool->gpu->quota.limit - pool->reserved[SMALL] - pool->reserved[LARGE];
}

/* Makes a chunk, and takes a block of `size` from it. */
static td_status add_chunk(td_cuda_pool *pool, size_class class, size_t chunk_size, size_t size,
                           block **out_piece) {
    if (chunk_size > room_left(pool)) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "what is left of its limit of %s lies in smaller gaps between tensors",
                       td_size_text(pool->gpu->quota.limit).text);
    }
    chunk *added = malloc(sizeof *added);
    block *whole = malloc(sizeof *whole);
    td_status status = added && whole ? td_cuda_chunk_init(&added->memory, pool->gpu, chunk_size)
                                      : td_out_of_memory();
    if (status != TD_OK) {
        free(added);
        free(whole);
        return status;
    }
    added->class = class;
    added->used = 0;
    added->has_quarantine = false;
    *whole = (block){.owner = added, added->memory.base, chunk_size};
    td_list_init(&added->blocks);
    td_list_append(&added->blocks, &whole->by_address);

    pthread_mutex_lock(&pool->mutex);
    td_list_append(&pool->chunks, &added->link);
    pool->reserved[class] += chunk_size;
    file(pool, whole);
    *out_piece = take(pool, whole, size);
    pthread_mutex_unlock(&pool->mutex);
    return TD_OK;
}

static td_status grow(td_cuda_pool *pool, size_class class, size_t size, block **out_piece) {
    size_t page;
    TD_TRY(td_cuda_chunk_granularity(pool->gpu, &page));
    size_t ample = pool->reserved[class] / 2;
    ample = ample < chunk_sizes[class].least ? chunk_sizes[class].least : ample;
    ample = ample > chunk_sizes[class].most ? chunk_sizes[class].most : ample;
    td_status status =
        add_chunk(pool, class, round_up(size > ample ? size : ample, page), size, out_piece);
    if (status == TD_RESOURCE_EXHAUSTED) {
        shrink(pool, TD_NEVER);
        status = add_chunk(pool, class, round_up(size, page), size, out_piece);
    }
    return status;
}

/* ---- The pool ---- */

static block *reuse(td_cuda_pool *pool, size_class class, size_t size) {
    pthread_mutex_lock(&pool->mutex);
    block *piece = find(pool, class, size);
    piece = piece ? take(pool, piece, size) : NULL;
    pthread_mutex_unlock(&pool->mutex);
    return piece;
}

td_status td_cuda_pool_allocate(td_cuda_pool *pool, size_t size, td_buffer *buffer) {
    size = round_up(size ? size : 1, TD_CUDA_ALIGNMENT);
    size_class class = size < LEAST_LARGE_BLOCK ? SMALL : LARGE;
    block *piece = reuse(pool, class, size);
    td_status status = TD_OK;
    if (!piece) {
        pthread_mutex_lock(&pool->resizing);
        piece = reuse(pool, class, size); /* another thread may have grown it meanwhile */
        status = piece ? TD_OK : grow(pool, class, size, &piece);
        pthread_mutex_unlock(&pool->resizing);
    }
    if (status == TD_RESOURCE_EXHAUSTED) {
        piece = reuse(pool, class == SMALL ? LARGE : SMALL, size);
    }
    if (!piece) {
        return td_annotate(status, "%s on GPU:%d", td_size_text(size).text,
                           pool->gpu->device->index);
    }
    buffer->data = (void *)piece->address;
    buffer->block = piece;
    return TD_OK;
}

void td_cuda_pool_free(td_cuda_pool *pool, const td_buffer *buffer) {
    block *piece = buffer->block;
    chunk *owner = piece->owner;
    pthread_mutex_lock(&pool->mutex);
    owner->used -= piece->size;
    pool->used -= piece->size;
    if (!piece->is_quarantined) {
        td_list *before = piece->by_address.previous, *after = piece->by_address.next;
        absorb(piece, before);
        absorb(piece, after);
        file(pool, piece);
    }
    bool must_wake = owner->used == 0 && !pool->is_trim_due;
    if (owner->used == 0) {
        owner->emptied = td_now();
        pool->is_trim_due = true;
    }
    pthread_mutex_unlock(&pool->mutex);
    if (must_wake) {
        pool->wakeup.call(pool->wakeup.context);
    }
}

td_status td_cuda_pool_share(td_cuda_pool *pool, const td_buffer *buffer, bool may_block,
                             td_gpu_region *out_region) {
    const block *piece = buffer->block;
    td_cuda_chunk *memory = &piece->owner->memory;
    *out_region = (td_gpu_region){memory->id, memory->size, piece->address - memory->base};
    return td_cuda_chunk_share(memory, pool->gpu, may_block, &out_region->descriptor);
}

void td_cuda_pool_quarantine(td_cuda_pool *pool, const td_buffer *buffer) {
    block *piece = buffer->block;
    pthread_mutex_lock(&pool->mutex);
    piece->is_quarantined = piece->owner->has_quarantine = true;
    pthread_mutex_unlock(&pool->mutex);
}

bool td_cuda_pool_admit(td_cuda_pool *pool, const td_buffer *buffer, const td_gpu *reader) {
    const block *piece = buffer->block;
    return td_cuda_chunk_admit(&piece->owner->memory, pool->gpu, reader);
}

/* Freeing a chunk waits for all work so far. This says whether that would take long. */
static bool would_stall(td_cuda_pool *pool, int64_t time) {
    bool has_idle = false;
    pthread_mutex_lock(&pool->mutex);
    TD_LIST_EACH (link, &pool->chunks) {
        has_idle |= is_idle(TD_CONTAINER(link, chunk, link), time);
    }
    pthread_mutex_unlock(&pool->mutex);
    td_cancel patience = {.deadline = td_now() + TRIM_PATIENCE};
    return has_idle &&
           td_cuda_wait(pool->gpu, td_cuda_latest(pool->gpu), &patience) == TD_DEADLINE_EXCEEDED;
}

int64_t td_cuda_pool_trim(td_cuda_pool *pool, int64_t now) {
    int64_t time = now == TD_NEVER ? TD_NEVER : now - IDLE_TIME;
    if (now == TD_NEVER) {
        pthread_mutex_lock(&pool->resizing);
    } else if (would_stall(pool, time) || pthread_mutex_trylock(&pool->resizing) != 0) {
        return td_now() + TD_SECOND;
    }
    bool is_due = shrink(pool, time);
    pthread_mutex_unlock(&pool->resizing);
    return is_due ? td_now() + TD_SECOND : TD_NEVER;
}

size_t td_cuda_pool_cached_bytes(td_cuda_pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    size_t bytes = pool->reserved[SMALL] + pool->reserved[LARGE] - pool->used;
    pthread_mutex_unlock(&pool->mutex);
    return bytes;
}

td_status td_cuda_pool_create(td_gpu *gpu, td_wakeup wakeup, td_cuda_pool **out_pool) {
    td_cuda_pool *pool = malloc(sizeof *pool);
    if (!pool) {
        return td_out_of_memory();
    }
    *pool = (td_cuda_pool){gpu, wakeup, PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&pool->chunks);
    for (int bin = 0; bin < BIN_COUNT; bin++) {
        td_list_init(&pool->bins[SMALL][bin]);
        td_list_init(&pool->bins[LARGE][bin]);
    }
    *out_pool = pool;
    return TD_OK;
}

void td_cuda_pool_destroy(td_cuda_pool *pool) {
    if (!td_list_is_empty(&pool->chunks)) {
        (void)!td_cuda_drain(pool->gpu);
        destroy_chunks(&pool->chunks);
    }
    pthread_mutex_destroy(&pool->resizing);
    pthread_mutex_destroy(&pool->mutex);
    free(pool);
}
