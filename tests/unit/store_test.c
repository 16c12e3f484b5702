/* The parts of the store that need a made-up clock, or more cases than a daemon test can afford. */
#include "handles/host_memory.h"
#include "handles/queue.h"
#include "handles/store_internal.h"
#include "proto/base/clock.h"
#include "proto/base/pages.h"
#include "tests/support/suite.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define MIB ((size_t)1 << 20)

static td_host host;
static td_memory memory;
static int wakeups;

static void count_wakeup(void *context) {
    (void)context;
    wakeups++;
}

static void setup(void) {
    assert_ok(td_host_init(&host, 4096 * MIB, (td_wakeup){count_wakeup}));
    td_host_memory_init(&memory, &host, "CPU");
}

static void teardown(void) {
    ck_assert_uint_eq(host.quota.used, 0);
    ck_assert_uint_eq(host.quota.records, 0);
    td_host_deinit(&host);
}

static td_buffer *allocate(size_t size) {
    td_buffer *buffer;
    assert_ok(td_buffer_allocate(&memory, size, &buffer));
    return buffer;
}

static td_region region_of(const td_buffer *buffer) {
    td_region region;
    ck_assert(td_buffer_export(buffer, &region));
    return region;
}

static size_t resident_bytes(void) {
    struct stat facts;
    ck_assert_int_eq(fstat(td_host_pool_arena(host.pool, 0).descriptor, &facts), 0);
    return facts.st_blocks * 512;
}

START_TEST(buffers_never_overlap_and_free_space_joins_up_again) {
    enum { COUNT = 200 };
    td_buffer *buffers[COUNT] = {0};
    unsigned seed = 1;
    for (int round = 0; round < 20000; round++) {
        int index = rand_r(&seed) % COUNT;
        td_buffer_release(buffers[index]);
        buffers[index] = allocate(TD_SHARED_MINIMUM + rand_r(&seed) % MIB);
        const char *start = buffers[index]->data, *end = start + buffers[index]->size;
        for (int i = 0; i < COUNT; i++) {
            const char *other = buffers[i] && i != index ? buffers[i]->data : NULL;
            if (other && other < end && start < other + buffers[i]->size) {
                ck_abort_msg("two buffers overlap in round %d", round);
            }
        }
        if (round % 1000 == 0) {
            td_host_trim(&host, td_now() + 10 * TD_SECOND);
        }
    }
    for (int i = 0; i < COUNT; i++) {
        td_buffer_release(buffers[i]);
    }
    ck_assert_int_eq(td_host_trim(&host, td_now() + 10 * TD_SECOND), TD_NEVER);
    td_buffer *whole = allocate(1024 * MIB), *beyond = allocate(3000 * MIB);
    ck_assert_uint_eq(region_of(whole).arena, 0);
    ck_assert_uint_eq(region_of(beyond).arena, 1);
    td_buffer_release(whole);
    td_buffer_release(beyond);
}

START_TEST(freed_pages_stay_warm_until_they_are_idle) {
    td_buffer *buffer = allocate(8 * MIB);
    ck_assert(region_of(buffer).cold);
    memset(buffer->data, 1, buffer->size);
    int64_t before = td_now();
    td_buffer_release(buffer);
    ck_assert_int_eq(wakeups, 1);
    ck_assert_int_ne(td_host_trim(&host, before), TD_NEVER);
    ck_assert_uint_eq(resident_bytes(), 8 * MIB);

    buffer = allocate(2 * MIB);
    ck_assert(!region_of(buffer).cold);
    ck_assert_int_eq(td_host_trim(&host, td_now() + 10 * TD_SECOND), TD_NEVER);
    ck_assert_uint_eq(resident_bytes(), 2 * MIB);
    ck_assert_int_eq(((char *)buffer->data)[2 * MIB - 1], 1);
    td_buffer_release(buffer);
}

START_TEST(large_fresh_buffers_start_at_a_huge_page_and_the_gaps_are_used) {
    td_buffer *small = allocate(TD_SHARED_MINIMUM), *large = allocate(2 * MIB + 1);
    td_buffer *between = allocate(MIB + MIB / 2), *rounded = allocate(16 * MIB - MIB / 2);
    ck_assert_uint_eq(region_of(large).offset, 2 * MIB);
    ck_assert_uint_lt(td_host_pool_size(large), 3 * MIB);
    ck_assert_uint_lt(region_of(between).offset, 2 * MIB);
    ck_assert_uint_eq(region_of(rounded).offset, 6 * MIB);
    if (td_pages_may_be_huge()) {
        ck_assert_uint_eq((uintptr_t)large->data % TD_HUGE_PAGE, 0);
        ck_assert_uint_eq(td_host_pool_size(rounded), 16 * MIB);
    }
    td_buffer_release(small);
    td_buffer_release(large);
    td_buffer_release(between);
    td_buffer_release(rounded);
    td_host_trim(&host, td_now() + 10 * TD_SECOND);
    td_buffer *whole = allocate(1024 * MIB);
    ck_assert_uint_eq(region_of(whole).arena, 0);
    td_buffer_release(whole);
}

static void make_pages(void *context, void *data, size_t size) {
    *(size_t *)context += size;
    td_pages_make(data, size, size);
}

START_TEST(only_the_daemons_own_large_fresh_buffers_have_their_pages_made) {
    size_t made = 0;
    host.page_maker = (td_page_maker){make_pages, &made};
    td_buffer *draft, *small = allocate(MIB);
    assert_ok(td_buffer_allocate_shareable(&memory, 4 * MIB, &draft));
    td_buffer_release(allocate(4 * MIB));
    td_buffer_release(allocate(4 * MIB));
    ck_assert_uint_eq(made, 4 * MIB);
    td_buffer_release(draft);
    td_buffer_release(small);
}

START_TEST(a_small_buffer_in_a_freed_huge_page_outlasts_the_rest_of_it) {
    td_buffer *large = allocate(4 * MIB);
    td_pages_make(large->data, large->size, large->size);
    td_buffer_release(large);
    td_buffer *small = allocate(MIB);
    memset(small->data, 7, MIB);
    memset((char *)small->data + MIB, 9, MIB);
    td_host_trim(&host, td_now() + 10 * TD_SECOND);
    ck_assert_uint_le(resident_bytes(), 2 * MIB); /* the kernel may decline to split it */
    const char *bytes = small->data;
    ck_assert(bytes[0] == 7 && bytes[MIB - 1] == 7 && bytes[MIB] == 0);
    td_buffer_release(small);
}

static td_status create_full_queue(const void *count, const char *name,
                                   td_resource **out_resource) {
    assert_ok(
        td_queue_create(name, &(td_queue_rules){0}, &(td_component){TD_INT8}, 1, out_resource));
    td_ring *ring = &((td_queue *)*out_resource)->contents.ring;
    assert_ok(td_ring_reserve(ring, &memory, *(const int *)count));
    while (ring->count < *(const int *)count) {
        td_buffer *element;
        assert_ok(td_element_create(&memory, 1, &element));
        assert_ok(td_value_init(td_element_values(element), &memory, TD_INT8, &(td_shape){0}));
        td_ring_push(ring, element);
    }
    return TD_OK;
}

START_TEST(a_deleted_queue_is_emptied_at_once_unless_that_would_be_slow) {
    td_store *store;
    assert_ok(td_store_create(&memory, (td_wakeup){count_wakeup}, &store));
    for (int count = TD_MOST_FREED_AT_ONCE; count <= TD_MOST_FREED_AT_ONCE + 1; count++) {
        td_resource *queue;
        td_resource_recipe recipe = {&td_queue_type, create_full_queue, &count};
        assert_ok(td_store_open_resource(store, NULL, "queue", &recipe, &queue));
        assert_ok(td_store_delete(store, "queue"));
        ck_assert_int_eq(host.quota.used > 0, count > TD_MOST_FREED_AT_ONCE);
        td_store_expire(store, td_now());
        ck_assert_uint_eq(host.quota.used, 0);
        td_resource_release(queue);
    }
    td_store_destroy(store);
}
END_TEST

START_TEST(names_expire_in_order_however_they_were_replaced_or_deleted) {
    enum { COUNT = 500 };
    td_store *store;
    td_holder holder;
    td_value value;
    assert_ok(td_store_create(&memory, (td_wakeup){count_wakeup}, &store));
    td_holder_init(&holder, (td_process){0});
    assert_ok(td_value_init(&value, &memory, TD_INT8, &(td_shape){0}));
    int64_t expiries[COUNT] = {0};
    unsigned seed = 1;
    for (int round = 0; round < 5 * COUNT; round++) {
        int index = rand_r(&seed) % COUNT;
        char name[16];
        snprintf(name, sizeof name, "%d", index);
        if (expiries[index] && round % 4 == 0) {
            assert_ok(td_store_delete(store, name));
            expiries[index] = 0;
            continue;
        }
        td_found found;
        expiries[index] = round % 7 ? 1 + rand_r(&seed) % 100 : TD_NEVER;
        assert_ok(td_store_put(store, &holder, &value, name, expiries[index], &found));
        td_store_close(store, &holder, &found);
    }
    for (int64_t now = 0; now <= 100; now++) {
        size_t alive = 0;
        int64_t next = TD_NEVER;
        for (int i = 0; i < COUNT; i++) {
            alive += expiries[i] > now;
            next = expiries[i] > now && expiries[i] < next ? expiries[i] : next;
        }
        ck_assert_int_eq(td_store_expire(store, now), next);
        ck_assert_uint_eq(td_store_count(store).handles, alive);
    }
    td_value_deinit(&value);
    td_holder_deinit(&holder, store);
    td_store_destroy(store);
}

static void *put_a_name(void *store) {
    td_holder holder;
    td_value value;
    td_found found;
    td_holder_init(&holder, (td_process){0});
    assert_ok(td_value_init(&value, &memory, TD_FLOAT32, &(td_shape){0}));
    assert_ok(td_store_put(store, &holder, &value, "waited", TD_NEVER, &found));
    td_store_close(store, &holder, &found);
    td_value_deinit(&value);
    return NULL;
}

START_TEST(a_long_job_hands_the_lock_to_a_waiter_after_one_batch) {
    td_store *store;
    pthread_t thread;
    assert_ok(td_store_create(&memory, (td_wakeup){count_wakeup}, &store));
    td_store_lock(store);
    ck_assert_int_eq(pthread_create(&thread, NULL, put_a_name, store), 0);
    while (store->waiting == 0) {
        sched_yield();
    }
    td_store_breathe(store, TD_STORE_BATCH - 1);
    ck_assert_uint_eq(store->handles.count, 0);
    td_store_breathe(store, TD_STORE_BATCH);
    ck_assert_uint_eq(store->handles.count, 1);
    td_store_unlock(store);
    pthread_join(thread, NULL);
    td_store_destroy(store);
}

Suite *test_suite(void) {
    return SUITE_OF("store", setup, teardown, buffers_never_overlap_and_free_space_joins_up_again,
                    freed_pages_stay_warm_until_they_are_idle,
                    large_fresh_buffers_start_at_a_huge_page_and_the_gaps_are_used,
                    only_the_daemons_own_large_fresh_buffers_have_their_pages_made,
                    a_small_buffer_in_a_freed_huge_page_outlasts_the_rest_of_it,
                    a_deleted_queue_is_emptied_at_once_unless_that_would_be_slow,
                    names_expire_in_order_however_they_were_replaced_or_deleted,
                    a_long_job_hands_the_lock_to_a_waiter_after_one_batch);
}
