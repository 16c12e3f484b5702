#include "proto/base/map.h"
#include "proto/base/segments.h"
#include "proto/base/slots.h"
#include "tests/support/suite.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Enough for several segments and pages. The stride is coprime to it, so it visits every index. */
enum { COUNT = 5000, STRIDE = 1237 };

typedef struct item {
    td_map_entry entry;
    int key;
    bool is_present;
    uint64_t number;
} item;

static item items[COUNT];

static item *scattered(int turn) {
    return &items[turn * STRIDE % COUNT];
}

static size_t allocated_segments(const td_segments *array) {
    size_t count = 0;
    for (int i = 0; i < TD_MAX_SEGMENTS; i++) {
        count += array->parts[i] != NULL;
    }
    return count;
}

START_TEST(segments_never_move_and_are_freed_as_they_empty) {
    static int *places[COUNT];
    td_segments array = {0};
    for (int i = 0; i < COUNT; i++) {
        assert_ok(td_segments_reserve(&array, sizeof i));
        places[i] = td_segments_push(&array, sizeof i);
        *places[i] = i;
    }
    ck_assert_uint_eq(allocated_segments(&array), 10);
    for (int i = COUNT; i-- > 0;) {
        ck_assert(td_segments_at(&array, i, sizeof i) == places[i] &&
                  td_segments_pop(&array, sizeof i) == places[i] && *places[i] == i);
    }
    ck_assert_uint_eq(allocated_segments(&array), 1);
    td_segments_deinit(&array);
}

/* It has just the items that are present, in the order of their indices. */
static bool map_is_right(const td_map *map) {
    const td_map_entry *next = td_map_first(map);
    size_t count = 0;
    for (int i = 0; i < COUNT; i++) {
        const td_map_entry *expected = items[i].is_present ? &items[i].entry : NULL;
        if (td_map_find(map, &i, sizeof i) != expected || (expected && next != expected)) {
            return false;
        }
        next = expected ? td_map_next(expected) : next;
        count += items[i].is_present;
    }
    return !next && count == td_map_count(map);
}

START_TEST(a_map_keeps_its_entries_and_their_order_as_it_grows_and_shrinks) {
    td_map map = {0};
    for (int i = 0; i < COUNT; i++) {
        items[i] = (item){.key = i, .is_present = true};
        assert_ok(td_map_insert(&map, &items[i].entry, &items[i].key, sizeof i));
        ck_assert((i > 40 && i % 97) || map_is_right(&map));
    }
    for (int turn = 0; turn < COUNT; turn++) {
        scattered(turn)->is_present = false;
        td_map_remove(&map, &scattered(turn)->entry);
        ck_assert((turn < COUNT - 40 && turn % 97) || map_is_right(&map));
    }
    ck_assert_ptr_null(map.table);
}

START_TEST(keys_that_an_unseeded_hash_puts_in_one_bucket_are_spread) {
    enum { KEYS = 256, BUCKETS = 2 * KEYS };
    td_map map = {0};
    for (int i = 0, key = 0; i < KEYS; key++) {
        if (XXH3_64bits(&key, sizeof key) % BUCKETS == 0) {
            items[i].key = key;
            assert_ok(td_map_insert(&map, &items[i].entry, &items[i].key, sizeof key));
            i++;
        }
    }
    int chained = 0; /* a fifth on average, and half is twelve deviations away */
    for (int i = 0; i < KEYS; i++) {
        chained += items[i].entry.next_in_bucket != NULL;
    }
    ck_assert_int_lt(chained, KEYS / 2);
    td_map_clear(&map);
}

START_TEST(a_map_tells_a_key_from_its_prefixes) {
    td_map map = {0};
    for (size_t size = 0; size < 3; size++) {
        ck_assert_ptr_null(td_map_find(&map, "\0\0", size));
        assert_ok(td_map_insert(&map, &items[size].entry, "\0\0", size));
    }
    td_map_remove(&map, &items[2].entry);
    assert_ok(td_map_insert(&map, &items[3].entry, "b", 1));
    ck_assert_ptr_eq(td_map_find(&map, "", 0), &items[0].entry);
    ck_assert_ptr_eq(td_map_next(&items[1].entry), &items[3].entry);
    td_map_clear(&map);
    ck_assert_ptr_null(td_map_find(&map, "b", 1));
}

static void add_all(td_slots *table) {
    for (int i = 0; i < COUNT; i++) {
        assert_ok(td_slots_add(table, &items[i], &items[i].number));
    }
}

START_TEST(a_table_that_was_emptied_reuses_its_slots_and_none_of_their_numbers) {
    static uint64_t old[COUNT];
    td_slots table = {0};
    add_all(&table);
    size_t page_count = table.page_count;
    for (int turn = 0; turn < COUNT; turn++) {
        td_slots_remove(&table, old[turn] = scattered(turn)->number);
        ck_assert_ptr_null(td_slots_find(&table, old[turn]));
    }
    add_all(&table);
    ck_assert_uint_eq(table.page_count, page_count);
    for (int i = 0; i < COUNT; i++) {
        ck_assert(!td_slots_find(&table, old[i]) &&
                  td_slots_find(&table, items[i].number) == &items[i]);
    }
    td_slots_deinit(&table);
}

START_TEST(a_walk_goes_on_past_slots_that_were_freed_under_it) {
    enum { GAP_START = 100, GAP_END = 3000 };
    td_slots table = {0};
    uint32_t cursor = 0;
    add_all(&table);
    for (int i = 0; i < 1000; i++) {
        ck_assert_ptr_eq(td_slots_next(&table, &cursor), &items[i]);
    }
    for (int i = GAP_START; i < GAP_END; i++) {
        td_slots_remove(&table, items[i].number);
    }
    for (int i = GAP_END; i < COUNT; i++) {
        ck_assert_ptr_eq(td_slots_next(&table, &cursor), &items[i]);
    }
    ck_assert_ptr_null(td_slots_next(&table, &cursor));
    td_slots_deinit(&table);
}

Suite *test_suite(void) {
    return SUITE_OF("containers", NULL, NULL, segments_never_move_and_are_freed_as_they_empty,
                    a_map_keeps_its_entries_and_their_order_as_it_grows_and_shrinks,
                    keys_that_an_unseeded_hash_puts_in_one_bucket_are_spread,
                    a_map_tells_a_key_from_its_prefixes,
                    a_table_that_was_emptied_reuses_its_slots_and_none_of_their_numbers,
                    a_walk_goes_on_past_slots_that_were_freed_under_it);
}
