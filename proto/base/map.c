/* Linear hashing. With n buckets, where 2^k <= n < 2^(k+1), the first n - 2^k have been split: they
 * and their upper halves go by k + 1 bits of the hash, and the rest by k. */
#include "proto/base/map.h"

#include "proto/base/entropy.h"
#include "proto/base/error.h"
#include "proto/base/segments.h"

#include <pthread.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Entries are far apart in memory, so each one passed in a chain costs a cache miss. */
enum { BUCKETS_PER_ENTRY = 2 };

/* Buckets are merged only past this many for an entry, so that a steady count moves nothing. */
enum { MOST_BUCKETS_PER_ENTRY = 4 };

struct td_map_table {
    size_t count;
    td_map_entry *tail;
    td_segments buckets; /* at least one */
};

typedef void *bucket; /* the first entry of a chain */

/* It is secret, so that no client can choose names that share a bucket. Set before any table is. */
static uint64_t seed;
static pthread_once_t seed_once = PTHREAD_ONCE_INIT;

static void make_seed(void) {
    seed = td_entropy_seed();
}

static uint32_t hash_of(const void *key, size_t size) {
    return (uint32_t)XXH3_64bits_withSeed(key, size, seed);
}

static size_t highest_bit(size_t number) {
    return (size_t)1 << (63 - __builtin_clzll(number));
}

static bucket *bucket_for(const td_segments *buckets, uint32_t hash) {
    size_t half = highest_bit(buckets->count), index = hash & (2 * half - 1);
    return td_segments_at(buckets, index < buckets->count ? index : index - half, sizeof(bucket));
}

/* Puts each entry of a chain in its bucket. */
static void distribute(td_segments *buckets, td_map_entry *chain) {
    for (td_map_entry *next; chain; chain = next) {
        bucket *home = bucket_for(buckets, chain->hash);
        next = chain->next_in_bucket;
        chain->next_in_bucket = *home;
        *home = chain;
    }
}

static td_status split(td_segments *buckets) {
    TD_TRY(td_segments_reserve(buckets, sizeof(bucket)));
    td_map_entry *chain = NULL;
    if (buckets->count > 0) {
        bucket *lower =
            td_segments_at(buckets, buckets->count - highest_bit(buckets->count), sizeof(bucket));
        chain = *lower;
        *lower = NULL;
    }
    *(bucket *)td_segments_push(buckets, sizeof(bucket)) = NULL;
    distribute(buckets, chain);
    return TD_OK;
}

static td_status make_room(td_map *map) {
    if (!map->table) {
        pthread_once(&seed_once, make_seed);
        if (!(map->table = calloc(1, sizeof *map->table))) {
            return td_out_of_memory();
        }
    }
    while (map->table->buckets.count < (map->table->count + 1) * BUCKETS_PER_ENTRY) {
        TD_TRY(split(&map->table->buckets));
    }
    return TD_OK;
}

td_status td_map_insert(td_map *map, td_map_entry *entry, const void *key, size_t size) {
    td_status status = make_room(map);
    if (status != TD_OK) {
        if (!map->head) {
            td_map_clear(map);
        }
        return status;
    }
    struct td_map_table *table = map->table;
    *entry = (td_map_entry){.key = key,
                            .key_size = (uint32_t)size,
                            .hash = hash_of(key, size),
                            .previous = table->tail};
    distribute(&table->buckets, entry);
    *(table->tail ? &table->tail->next : &map->head) = entry;
    table->tail = entry;
    table->count++;
    return TD_OK;
}

td_map_entry *td_map_find(const td_map *map, const void *key, size_t size) {
    if (!map->table) {
        return NULL;
    }
    uint32_t hash = hash_of(key, size);
    td_map_entry *entry = *bucket_for(&map->table->buckets, hash);
    while (entry && (entry->hash != hash || entry->key_size != size ||
                     (size && memcmp(entry->key, key, size) != 0))) {
        entry = entry->next_in_bucket;
    }
    return entry;
}

void td_map_remove(td_map *map, td_map_entry *entry) {
    struct td_map_table *table = map->table;
    if (--table->count == 0) {
        td_map_clear(map);
        return;
    }
    bucket *link = bucket_for(&table->buckets, entry->hash);
    while (*link != entry) {
        link = &((td_map_entry *)*link)->next_in_bucket;
    }
    *link = entry->next_in_bucket;
    *(entry->previous ? &entry->previous->next : &map->head) = entry->next;
    *(entry->next ? &entry->next->previous : &table->tail) = entry->previous;
    while (table->buckets.count > table->count * MOST_BUCKETS_PER_ENTRY) {
        distribute(&table->buckets, *(bucket *)td_segments_pop(&table->buckets, sizeof(bucket)));
    }
}

size_t td_map_count(const td_map *map) {
    return map->table ? map->table->count : 0;
}

void td_map_clear(td_map *map) {
    if (map->table) {
        td_segments_deinit(&map->table->buckets);
        free(map->table);
    }
    *map = (td_map){0};
}

td_map_entry *td_map_first(const td_map *map) {
    return map->head;
}
