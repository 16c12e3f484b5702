/* Hash tables against a plain array, with plenty of memory and with too little. */
#include "handles/entries_probe.h"
#include "handles/host_memory.h"
#include "handles/table.h"
#include "proto/base/error.h"
#include "tests/support/suite.h"
#include "tests/unit/no_wakeup.h"

#include <stdio.h>
#include <stdlib.h>

enum { KEY_COUNT = 1500, WIDTH = 2, ABSENT = -1, TEXT_SIZE = 48, PLENTY = 1 << 30 };

static td_host host, tensor_host; /* the tables' own, so that its limit binds only them */
static td_memory memory, tensor_memory;
static unsigned seed;

static void setup(void) {
    assert_ok(td_host_init(&host, PLENTY, NO_WAKEUP));
    assert_ok(td_host_init(&tensor_host, PLENTY, NO_WAKEUP));
    td_host_memory_init(&memory, &host, "CPU");
    td_host_memory_init(&tensor_memory, &tensor_host, "CPU");
    seed = 1;
}

static void teardown(void) {
    ck_assert_uint_eq(host.quota.used + tensor_host.quota.used, 0);
    td_host_deinit(&host);
    td_host_deinit(&tensor_host);
}

static td_table *create(td_dtype key_dtype, td_dtype value_dtype) {
    td_resource *resource;
    assert_ok(td_table_create("table", &memory, key_dtype,
                              &(td_component){value_dtype, {1, {WIDTH}}}, false, &resource));
    return (td_table *)resource;
}

/* Each number becomes `width` elements. As strings they vary in length, and 0 is empty. */
static td_value encode(td_dtype dtype, const int *numbers, int count, int width) {
    static char texts[KEY_COUNT * WIDTH][TEXT_SIZE];
    td_value value;
    assert_ok(td_value_init(&value, &tensor_memory, dtype, &(td_shape){2, {count, width}}));
    for (int i = 0; i < count * width; i++) {
        int number = numbers[i / width] * (1 + i % width);
        if (dtype == TD_STRING) {
            int size = snprintf(texts[i], TEXT_SIZE, "%.*d", abs(number) % 32, number);
            ((td_string *)td_value_data(&value))[i] = (td_string){texts[i], (size_t)size};
        } else if (dtype == TD_INT32) {
            ((int32_t *)td_value_data(&value))[i] = -number;
        } else {
            ((int64_t *)td_value_data(&value))[i] = number * ((int64_t)1 << 33);
        }
    }
    assert_ok(dtype == TD_STRING ? td_value_gather_strings(&value) : TD_OK);
    return value;
}

static td_value keys_for(const td_table *table, const int *numbers, int count) {
    return encode(table->components[TD_TABLE_KEY].dtype, numbers, count, 1);
}

static td_value values_for(const td_table *table, const int *numbers, int count) {
    return encode(table->components[TD_TABLE_VALUE].dtype, numbers, count, WIDTH);
}

static bool is_equal(const td_value *a, const td_value *b) {
    if (a->dtype != TD_STRING) {
        return memcmp(td_value_data(a), td_value_data(b), td_value_size(a)) == 0;
    }
    const td_string *ours = td_value_data(a), *theirs = td_value_data(b);
    for (int64_t i = 0; i < td_value_count(a); i++) {
        if (ours[i].size != theirs[i].size ||
            memcmp(ours[i].data, theirs[i].data, ours[i].size) != 0) {
            return false;
        }
    }
    return true;
}

/* `model` has the value of each key, or ABSENT. */
static void assert_holds(const td_table *table, const int *model) {
    int all[KEY_COUNT], count = 0;
    for (int key = 0; key < KEY_COUNT; key++) {
        all[key] = key;
        count += model[key] != ABSENT;
    }
    ck_assert_uint_eq(table->count, count);
    ck_assert_uint_eq(table->bytes, host.quota.used);

    td_value keys = keys_for(table, all, KEY_COUNT),
             fallback = values_for(table, &(int){ABSENT}, 1);
    td_value found = values_for(table, all, KEY_COUNT),
             wanted = values_for(table, model, KEY_COUNT);
    td_entries_find(&(td_lookup){&table->entries, &keys, &fallback, &found}, 0, KEY_COUNT);
    ck_assert(is_equal(&found, &wanted));

    keys.shape.dims[0] = count;
    td_entries_export(&table->entries, 0, count, &keys, &found);
    ck_assert_int_eq(td_entries_find_mismatch(&table->entries, &keys, &found), -1);
    td_values_deinit((td_value[]){keys, fallback, found, wanted}, 4);
}

typedef enum change { INSERT, REMOVE, IMPORT } change;

static td_status apply(td_table *table, change kind, const int *keys, const int *values, int count,
                       bool may_block) {
    td_value pair[] = {keys_for(table, keys, count), values_for(table, values, count)};
    td_status status = kind == REMOVE   ? td_table_remove(table, pair, may_block)
                       : kind == INSERT ? td_table_insert(table, pair, pair + 1, NULL, may_block)
                                        : td_table_import(table, pair, pair + 1, NULL, may_block);
    td_values_deinit(pair, 2);
    return status;
}

/* The model follows only if it succeeds. */
static td_status change_at_random(td_table *table, int *model, change kind) {
    int keys[KEY_COUNT] = {0}, values[KEY_COUNT] = {0};
    int count = rand_r(&seed) % (KEY_COUNT >> rand_r(&seed) % 6);
    for (int i = 0; i < count; i++) {
        keys[i] = rand_r(&seed) % KEY_COUNT;
        values[i] = kind == REMOVE ? ABSENT : rand_r(&seed) % 100;
    }
    td_status status = apply(table, kind, keys, values, count, rand_r(&seed) % 3);
    if (status == TD_OK && kind == IMPORT) {
        memset(model, ABSENT, KEY_COUNT * sizeof *model);
    }
    for (int i = 0; status == TD_OK && i < count; i++) {
        model[keys[i]] = values[i];
    }
    return status;
}

/* Returns how many changes ran out of memory. */
static int follow_model(td_dtype key_dtype, td_dtype value_dtype, bool is_scarce) {
    enum { ROUNDS = 300, PHASE = 50 };
    td_table *table = create(key_dtype, value_dtype);
    int model[KEY_COUNT], failures = 0;
    memset(model, ABSENT, sizeof model);
    for (int round = 0; round < ROUNDS; round++) {
        bool is_growing = round / PHASE % 2 == 0, is_usual = rand_r(&seed) % 10;
        change kind = round % 71 == 0 ? IMPORT : is_growing == is_usual ? INSERT : REMOVE;
        host.quota.limit = is_scarce ? host.quota.used + rand_r(&seed) % 60000 : PLENTY;
        td_status status = change_at_random(table, model, kind);
        ck_assert(!td_is_failure(status) || (status == TD_RESOURCE_EXHAUSTED && kind != REMOVE));
        failures += td_is_failure(status);
        assert_holds(table, model);
    }
    td_resource_release(&table->resource);
    return failures;
}

static void follow_model_in_each_dtype(bool is_scarce) {
    const td_dtype dtypes[][2] = {
        {TD_INT32, TD_INT32}, {TD_INT64, TD_STRING}, {TD_STRING, TD_INT64}, {TD_STRING, TD_STRING}};
    for (size_t i = 0; i < sizeof dtypes / sizeof *dtypes; i++) {
        ck_assert_int_eq(follow_model(dtypes[i][0], dtypes[i][1], is_scarce) > 0, is_scarce);
    }
}

START_TEST(random_changes_match_a_model) {
    follow_model_in_each_dtype(false);
}

START_TEST(a_change_that_runs_out_of_memory_changes_nothing) {
    follow_model_in_each_dtype(true);
}

static td_status apply_to_range(td_table *table, change kind, int begin, int end) {
    int numbers[KEY_COUNT] = {0};
    for (int i = begin; i < end; i++) {
        numbers[i - begin] = i;
    }
    return apply(table, kind, numbers, numbers, end - begin, true);
}

START_TEST(memory_follows_the_keys_that_are_left) {
    td_table *table = create(TD_STRING, TD_STRING);
    assert_ok(apply_to_range(table, INSERT, 0, KEY_COUNT));
    size_t full = table->bytes;
    int end = KEY_COUNT;
    for (; end < 100 * KEY_COUNT; end += 100) {
        assert_ok(apply_to_range(table, REMOVE, end - KEY_COUNT, end - KEY_COUNT + 100));
        assert_ok(apply_to_range(table, INSERT, end, end + 100));
        ck_assert_uint_lt(table->bytes, 2 * full);
    }
    assert_ok(apply_to_range(table, REMOVE, end - KEY_COUNT, end - 10));
    ck_assert_uint_lt(table->bytes, full / 20);
    assert_ok(apply_to_range(table, REMOVE, end - 10, end));
    ck_assert_uint_eq(host.quota.used, 0);
    td_resource_release(&table->resource);
}

START_TEST(overwriting_numbers_needs_no_memory) {
    td_table *table = create(TD_STRING, TD_INT64);
    assert_ok(apply_to_range(table, INSERT, 0, KEY_COUNT));
    host.quota.limit = host.quota.used;
    assert_ok(apply_to_range(table, INSERT, 0, KEY_COUNT));
    assert_fails(apply_to_range(table, INSERT, 1, KEY_COUNT + 1), TD_RESOURCE_EXHAUSTED, "limit");
    td_resource_release(&table->resource);
}

START_TEST(a_reader_admits_readers_and_outlasts_a_deletion) {
    td_table *table = create(TD_INT64, TD_INT64);
    assert_ok(apply_to_range(table, INSERT, 0, 10));
    assert_ok(td_table_lock_shared(table, false));
    assert_ok(td_table_lock_shared(table, false));
    ck_assert_int_eq(apply(table, REMOVE, &(int){1}, &(int){1}, 1, false), TD_DEFERRED);

    table->resource.is_deleted = true;
    td_table_type.retire(&table->resource);
    td_table_unlock(table);
    ck_assert_int_eq(table->entries.count, 10);
    td_table_unlock(table);
    ck_assert_uint_eq(host.quota.used, 0);
    assert_fails(apply_to_range(table, INSERT, 0, 10), TD_NOT_FOUND, "was deleted");
    td_resource_release(&table->resource);
}

/* ---- Tables of int64 keys and scalars ---- */

static td_value numbers_of(td_dtype dtype, const int64_t *numbers, int64_t count) {
    td_value value;
    assert_ok(td_value_init(&value, &tensor_memory, dtype, &(td_shape){1, {count}}));
    for (int64_t i = 0; i < count; i++) {
        if (dtype == TD_INT32) {
            ((int32_t *)td_value_data(&value))[i] = (int32_t)numbers[i];
        } else {
            ((int64_t *)td_value_data(&value))[i] = numbers[i];
        }
    }
    return value;
}

static td_entries entries_of(td_dtype value_dtype) {
    return (td_entries){td_entry_layout_of(&memory, TD_INT64, value_dtype, 1, 12345)};
}

/* Each key is its own value. */
static td_status insert_numbers(td_entries *entries, const int64_t *numbers, int64_t count) {
    td_dtype dtype = entries->layout.value_size == sizeof(int32_t) ? TD_INT32 : TD_INT64;
    td_value pair[] = {numbers_of(TD_INT64, numbers, count), numbers_of(dtype, numbers, count)};
    td_status status = td_entries_insert(entries, pair, pair + 1, NULL, true);
    td_values_deinit(pair, 2);
    return status;
}

static int64_t look_up(const td_entries *entries, int64_t key) {
    td_value keys = numbers_of(TD_INT64, &key, 1), found = numbers_of(TD_INT64, &key, 1);
    td_value fallback = numbers_of(TD_INT64, &(int64_t){ABSENT}, 1);
    td_entries_find(&(td_lookup){entries, &keys, &fallback, &found}, 0, 1);
    int64_t value = td_value_index(&found, 0);
    td_values_deinit((td_value[]){keys, found, fallback}, 3);
    return value;
}

START_TEST(a_look_up_of_any_length_fills_just_its_range) {
    enum { COUNT = 300, BEGIN = 3, UNTOUCHED = -7777 };
    int64_t keys[COUNT], evens[COUNT], defaults[COUNT], blanks[COUNT];
    for (int64_t i = 0; i < COUNT; i++) {
        keys[i] = i;
        evens[i] = 2 * i;
        defaults[i] = -i;
        blanks[i] = UNTOUCHED;
    }
    for (int is_wide = 0; is_wide < 2; is_wide++) {
        td_dtype dtype = is_wide ? TD_INT64 : TD_INT32;
        td_entries entries = entries_of(dtype);
        assert_ok(insert_numbers(&entries, evens, COUNT));
        td_value given[] = {numbers_of(TD_INT64, keys, COUNT), numbers_of(dtype, defaults, COUNT)};
        for (int end = BEGIN; end <= COUNT; end++) {
            td_value found = numbers_of(dtype, blanks, COUNT);
            td_entries_find(&(td_lookup){&entries, given, given + 1, &found}, BEGIN, end);
            int wrong = 0;
            for (int i = 0; i < COUNT; i++) {
                int wanted = i < BEGIN || i >= end ? UNTOUCHED : i % 2 ? -i : i;
                wrong += td_value_index(&found, i) != wanted;
            }
            ck_assert_int_eq(wrong, 0);
            td_value_deinit(&found);
        }
        td_values_deinit(given, 2);
        td_entries_clear(&entries);
    }
}

enum { MANY = 300 * 1000 }; /* enough for two hashes to be equal */
static int64_t many[MANY];

static int by_number(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

START_TEST(keys_of_one_hash_are_told_apart) {
    td_entries entries = entries_of(TD_INT64);
    for (int64_t key = 0; key < MANY; key++) {
        many[key] = hash_number(entries.layout.seed, key) * (int64_t)MANY + key;
    }
    qsort(many, MANY, sizeof *many, by_number);
    int at = 1;
    while (at < MANY && many[at - 1] / MANY != many[at] / MANY) {
        at++;
    }
    ck_assert_int_lt(at, MANY);
    int64_t first = many[at - 1] % MANY, second = many[at] % MANY;
    assert_ok(insert_numbers(&entries, &first, 1));
    ck_assert_int_eq(look_up(&entries, second), ABSENT);
    assert_ok(insert_numbers(&entries, &second, 1));
    ck_assert_int_eq(look_up(&entries, first), first);
    ck_assert_int_eq(look_up(&entries, second), second);
    td_entries_clear(&entries);
}

static int longest_cluster(const td_entries *entries) {
    int longest = 0, length = 0;
    for (uint32_t at = 0; at <= td_entries_mask(entries); at++) {
        length = td_entries_slots(entries)[at].number ? length + 1 : 0;
        longest = length > longest ? length : longest;
    }
    return longest;
}

START_TEST(keys_that_collide_in_one_table_do_not_in_the_next) {
    enum { COUNT = 500, SLOTS = 1024 };
    td_table *tables[] = {create(TD_INT64, TD_INT64), create(TD_INT64, TD_INT64)};
    for (int64_t key = 0, count = 0; count < COUNT; key++) {
        many[count] = key;
        count += hash_number(tables[0]->layout.seed, key) % SLOTS == 0;
    }
    for (int i = 0; i < 2; i++) {
        td_entries entries = entries_of(TD_INT64);
        entries.layout.seed = tables[i]->layout.seed;
        assert_ok(insert_numbers(&entries, many, COUNT));
        /* By chance, a cluster of half of them is less likely than one in 10^20. */
        ck_assert_int_eq(longest_cluster(&entries) > COUNT / 2, i == 0);
        ck_assert_int_eq(look_up(&entries, many[COUNT - 1]), many[COUNT - 1]);
        td_entries_clear(&entries);
        td_resource_release(&tables[i]->resource);
    }
}

Suite *test_suite(void) {
    return SUITE_OF("table", setup, teardown, random_changes_match_a_model,
                    a_change_that_runs_out_of_memory_changes_nothing,
                    memory_follows_the_keys_that_are_left, overwriting_numbers_needs_no_memory,
                    a_reader_admits_readers_and_outlasts_a_deletion,
                    a_look_up_of_any_length_fills_just_its_range, keys_of_one_hash_are_told_apart,
                    keys_that_collide_in_one_table_do_not_in_the_next);
}
