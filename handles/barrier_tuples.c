#include "handles/barrier_tuples.h"

#include "proto/base/error.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { MIN_BUCKETS = 16 };

static uint64_t hash_key(const td_tuples *tuples, td_string key) {
    return XXH3_64bits_withSeed(key.data, key.size, tuples->seed);
}

/* At worst, its key and each part came alone, and keep a buffer each. */
static size_t overhead(int part_count) {
    return (2 + (size_t)part_count) * TD_BUFFER_OVERHEAD;
}

td_status td_tuple_create(td_memory *memory, int part_count, td_buffer *key_buffer, td_string key,
                          td_tuple **out_tuple) {
    td_buffer *storage;
    size_t size = sizeof(td_tuple) + (size_t)part_count * sizeof(td_tuple_part);
    TD_TRY(td_buffer_allocate(memory, size, &storage));
    td_status status = td_memory_charge(memory, overhead(part_count));
    if (status != TD_OK) {
        td_buffer_release(storage);
        return status;
    }
    td_tuple *tuple = memset(storage->data, 0, size);
    tuple->storage = storage;
    tuple->key_buffer = td_buffer_retain(key_buffer);
    tuple->key = key;
    tuple->bytes = size + overhead(part_count) + sizeof key + key.size;
    tuple->part_count = tuple->missing_count = part_count;
    *out_tuple = tuple;
    return TD_OK;
}

void td_tuple_destroy(td_tuple *tuple) {
    for (int i = 0; i < tuple->part_count; i++) {
        td_buffer_release(tuple->parts[i].buffer);
    }
    td_buffer_release(tuple->key_buffer);
    td_memory_refund(tuple->storage->memory, overhead(tuple->part_count));
    td_buffer_release(tuple->storage);
}

/* ---- The incomplete ones ---- */

/* A power of two, or 0. */
static size_t bucket_count(const td_tuples *tuples) {
    return tuples->buckets ? tuples->buckets->size / sizeof(td_tuple *) : 0;
}

static td_tuple **bucket(const td_tuples *tuples, uint64_t hash) {
    return (td_tuple **)tuples->buckets->data + (hash & (bucket_count(tuples) - 1));
}

static void link_tuple(td_tuples *tuples, td_tuple *tuple) {
    td_tuple **first = bucket(tuples, tuple->hash);
    tuple->next = *first;
    *first = tuple;
    tuples->incomplete_count++;
}

/* Frees the table, and returns what it held as one chain. */
static td_tuple *unlink_all(td_tuples *tuples) {
    td_tuple *chain = NULL;
    for (size_t i = 0; tuples->incomplete_count > 0 && i < bucket_count(tuples); i++) {
        for (td_tuple *tuple = *bucket(tuples, i), *next; tuple; tuple = next) {
            next = tuple->next;
            tuple->next = chain;
            chain = tuple;
        }
    }
    td_buffer_release(tuples->buckets);
    tuples->buckets = NULL;
    tuples->incomplete_count = 0;
    return chain;
}

bool td_tuples_have_room(const td_tuples *tuples, int64_t count) {
    return (size_t)(tuples->incomplete_count + count) <= bucket_count(tuples);
}

td_status td_tuples_reserve(td_tuples *tuples, td_memory *memory, int64_t count) {
    if (td_tuples_have_room(tuples, count)) {
        return TD_OK;
    }
    size_t wanted = MIN_BUCKETS;
    while (wanted < (size_t)(tuples->incomplete_count + count)) {
        wanted *= 2;
    }
    td_buffer *buckets;
    TD_TRY(td_buffer_allocate(memory, wanted * sizeof(td_tuple *), &buckets));
    memset(buckets->data, 0, buckets->size);
    td_tuple *tuple = unlink_all(tuples);
    tuples->buckets = buckets;
    for (td_tuple *next; tuple; tuple = next) {
        next = tuple->next;
        link_tuple(tuples, tuple);
    }
    return TD_OK;
}

static bool has_key(const td_tuple *tuple, uint64_t hash, td_string key) {
    return tuple->hash == hash && tuple->key.size == key.size &&
           (key.size == 0 || memcmp(tuple->key.data, key.data, key.size) == 0);
}

td_tuple *td_tuples_find(const td_tuples *tuples, td_string key) {
    uint64_t hash = hash_key(tuples, key);
    td_tuple *tuple = *bucket(tuples, hash);
    while (tuple && !has_key(tuple, hash, key)) {
        tuple = tuple->next;
    }
    return tuple;
}

void td_tuples_add(td_tuples *tuples, td_tuple *tuple) {
    tuple->hash = hash_key(tuples, tuple->key);
    link_tuple(tuples, tuple);
}

void td_tuples_remove(td_tuples *tuples, const td_tuple *tuple) {
    td_tuple **link = bucket(tuples, tuple->hash);
    while (*link != tuple) {
        link = &(*link)->next;
    }
    *link = tuple->next;
    tuples->incomplete_count--;
}

size_t td_tuples_drop_incomplete(td_tuples *tuples) {
    size_t bytes = 0;
    for (td_tuple *tuple = unlink_all(tuples), *next; tuple; tuple = next) {
        next = tuple->next;
        bytes += tuple->bytes;
        td_tuple_destroy(tuple);
    }
    return bytes;
}

/* ---- The ready ones ---- */

static bool precedes(const td_tuple *a, const td_tuple *b) {
    return a->index != b->index ? a->index < b->index : a->serial < b->serial;
}

static int depth(const td_tuple *heap) {
    return heap ? heap->depth : 0;
}

/* It recurs down the rightmost paths, which are the shortest. */
static td_tuple *merge(td_tuple *a, td_tuple *b) {
    if (!a || !b) {
        return a ? a : b;
    }
    td_tuple *root = precedes(a, b) ? a : b;
    td_tuple *kept = root->left, *merged = merge(root->right, root == a ? b : a);
    bool is_deeper = depth(merged) > depth(kept);
    root->left = is_deeper ? merged : kept;
    root->right = is_deeper ? kept : merged;
    root->depth = depth(root->right) + 1;
    return root;
}

void td_tuples_push_ready(td_tuples *tuples, td_tuple *tuple) {
    tuple->left = tuple->right = NULL;
    tuple->depth = 1;
    tuples->heap = merge(tuples->heap, tuple);
    tuples->ready_count++;
}

td_tuple *td_tuples_pop_ready(td_tuples *tuples) {
    td_tuple *first = tuples->heap;
    tuples->heap = merge(first->left, first->right);
    tuples->ready_count--;
    return first;
}

static td_tuple *stack_on(td_tuple *stack, td_tuple *tuple) {
    if (!tuple) {
        return stack;
    }
    tuple->next = stack;
    return tuple;
}

void td_tuples_visit(const td_tuples *tuples, void visit(void *context, const td_tuple *tuple),
                     void *context) {
    for (size_t i = 0; i < bucket_count(tuples); i++) {
        for (const td_tuple *tuple = *bucket(tuples, i); tuple; tuple = tuple->next) {
            visit(context, tuple);
        }
    }
    for (td_tuple *top = stack_on(NULL, tuples->heap); top;) {
        visit(context, top);
        top = stack_on(stack_on(top->next, top->left), top->right);
    }
}

void td_tuples_deinit(td_tuples *tuples) {
    td_tuples_drop_incomplete(tuples);
    /* Rotations flatten the heap in linear time, and with no stack. */
    for (td_tuple *root = tuples->heap, *next; root; root = next) {
        if (root->left) {
            next = root->left;
            root->left = next->right;
            next->right = root;
        } else {
            next = root->right;
            td_tuple_destroy(root);
        }
    }
}
