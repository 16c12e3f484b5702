/* A GPU's allocator, copies and replays, with no daemon. */
#include "handles/allowance.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/stream.h"
#include "kernels/cuda/transfer.h"
#include "tests/cuda/guarded_gpu.h"
#include "tests/ops/numbers.h"

#include <stdlib.h>

enum { MIB = 1 << 20 };

static td_gpu *gpu;
static td_memory *memory;

static void setup(void) {
    gpus_setup();
    gpu = td_gpu_of(gpu_device(0));
    memory = &gpu_device(0)->memory;
}

static td_buffer *allocate(size_t size) {
    td_buffer *buffer;
    assert_ok(td_buffer_allocate(memory, size, &buffer));
    return buffer;
}

static td_value *bytes(int64_t size) {
    td_value *value = ops_values(1);
    assert_ok(td_value_init(value, &ops_device()->memory, TD_UINT8, &SHAPE(size)));
    static uint32_t state = 1;
    for (uint8_t *at = td_value_data(value), *end = at + size; at < end; at++) {
        state = state * 1664525 + 1013904223;
        *at = state >> 24;
    }
    return value;
}

static td_value *copy_on(td_memory *place, const td_value *value) {
    td_value *copy = ops_values(1);
    assert_ok(td_value_init_copy(copy, place, value));
    return copy;
}

static void assert_holds(const td_value *actual, const td_value *expected) {
    assert_same(copy_on(&ops_device()->memory, actual), expected);
}

START_TEST(copies_of_any_size_come_back_whole) {
    static const int64_t sizes[] = {0, 1, 257, 2 * MIB - 1, 2 * MIB, 2 * MIB + 1, 9 * MIB + 3};
    uint64_t total = 0;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        td_value *original = bytes(sizes[i]);
        assert_holds(copy_on(memory, copy_on(memory, original)), original);
        total += sizes[i];
    }
    ck_assert_uint_eq(gpu->device->counters.bytes_uploaded, total);
    ck_assert_uint_eq(gpu->device->counters.bytes_downloaded, total);
}

START_TEST(uploads_that_outrun_the_gpu_do_not_overwrite_each_other) {
    td_value *originals[700], *copies[COUNT_OF(originals)];
    for (size_t i = 0; i < COUNT_OF(originals); i++) {
        originals[i] = bytes(i % 50 ? 1000 : MIB);
        copies[i] = copy_on(memory, originals[i]);
    }
    for (size_t i = 0; i < COUNT_OF(originals); i++) {
        assert_holds(copies[i], originals[i]);
    }
}

START_TEST(memory_is_reused_behind_the_work_that_is_pending_on_it) {
    td_value *first = bytes(5000), *source = copy_on(memory, first);
    td_value *copy = copy_on(memory, source);
    const void *address = td_value_data(source);
    td_value_deinit(source);
    td_value *second = bytes(5000), *successor = copy_on(memory, second);
    ck_assert_ptr_eq(td_value_data(successor), address);
    ck_assert(!td_cuda_is_done(gpu, td_cuda_latest(gpu)));
    assert_holds(copy, first);
    assert_holds(successor, second);
}

START_TEST(new_memory_is_clear) {
    static const char zeros[4096];
    td_value *fresh = ops_values(1);
    assert_ok(td_value_init(fresh, memory, TD_UINT8, &SHAPE(sizeof zeros)));
    assert_holds(fresh, tensor_from(TD_UINT8, SHAPE(sizeof zeros), zeros));
}

START_TEST(blocks_never_overlap_and_all_go_back_to_the_driver) {
    td_buffer *live[200] = {0};
    unsigned seed = 1;
    for (int turn = 0; turn < 5000; turn++) {
        td_buffer **slot = &live[rand_r(&seed) % COUNT_OF(live)];
        td_buffer_release(*slot);
        *slot = NULL;
        td_buffer *added = allocate(rand_r(&seed) % (turn % 20 ? 20000 : 2 * MIB));
        uintptr_t start = (uintptr_t)added->data;
        bool is_sound = start % TD_CUDA_ALIGNMENT == 0;
        for (size_t i = 0; i < COUNT_OF(live); i++) {
            is_sound &= !live[i] || start >= (uintptr_t)live[i]->data + live[i]->size ||
                        start + added->size <= (uintptr_t)live[i]->data;
        }
        ck_assert(is_sound);
        *slot = added;
    }
    for (size_t i = 0; i < COUNT_OF(live); i++) {
        td_buffer_release(live[i]);
    }
    assert_ok(td_memory_finish(memory, NULL, true)); /* a trim does not wait for a busy GPU */
    ck_assert_int_ne(td_cuda_pool_trim(gpu->pool, td_now() - TD_SECOND), TD_NEVER);
    ck_assert_uint_gt(td_cuda_pool_cached_bytes(gpu->pool), 0);
    ck_assert_int_eq(td_cuda_pool_trim(gpu->pool, td_now() + 60 * TD_SECOND), TD_NEVER);
    ck_assert_uint_eq(td_cuda_pool_cached_bytes(gpu->pool), 0);
}

START_TEST(at_the_limit_the_cache_gives_way_and_then_one_allocation_fails) {
    gpu->quota.limit = 64 * MIB;
    td_buffer *first = allocate(20 * MIB), *second = allocate(20 * MIB);
    td_buffer_release(first);
    td_buffer_release(second);
    td_buffer *large = allocate(60 * MIB), *refused;
    assert_fails(td_buffer_allocate(memory, 5 * MIB, &refused), TD_RESOURCE_EXHAUSTED,
                 "--gpu-memory-fraction");
    td_value *original = bytes(100);
    assert_holds(copy_on(memory, original), original);
    td_buffer_release(large);
}

START_TEST(a_batch_is_replayed_only_while_it_is_the_same) {
    td_value *target = copy_on(memory, bytes(1000)), *middle = copy_on(memory, target);
    assert_ok(td_memory_finish(memory, NULL, true));
    for (int turn = 0; turn < 6; turn++) {
        td_value *fed = bytes(1000);
        uint8_t mark = turn < 4 ? 1 : turn;
        assert_ok(td_cuda_upload(gpu, td_value_data(middle), td_value_data(fed), 1000, NULL));
        assert_ok(td_cuda_copy(gpu, td_value_data(target), td_value_data(middle), 1000));
        assert_ok(td_cuda_set(gpu, td_value_data(target), mark, 10));
        assert_ok(td_memory_finish(memory, NULL, true));
        memset(td_value_data(fed), mark, 10);
        assert_holds(target, fed);
        ck_assert_uint_eq(gpu->device->counters.replays, turn < 4 ? turn : 3);
    }
}

START_TEST(a_frozen_buffer_is_uploaded_once) {
    td_value *constant = bytes(1000), *uses = ops_values(2);
    td_buffer_freeze(constant->buffer);
    for (int i = 0; i < 2; i++) {
        uses[i] = td_value_share(constant);
        assert_ok(td_value_move(&uses[i], memory, NULL));
        assert_holds(&uses[i], constant);
    }
    ck_assert_uint_eq(gpu->device->counters.bytes_uploaded, 1000);
    td_value_deinit(constant);
    td_value_deinit(&uses[0]);
    ck_assert(!td_buffer_is_exclusive(uses[1].buffer));
}

START_TEST(an_allowance_is_charged_once_and_outlives_its_session) {
    td_allowance *allowance;
    assert_ok(td_allowance_create(2.5 * MIB / (double)memory->capacity, &allowance));
    td_buffer *first = allocate(2 * MIB), *second = allocate(MIB);
    assert_ok(td_allowance_charge(allowance, first));
    assert_ok(td_allowance_charge(allowance, first));
    assert_fails(td_allowance_charge(allowance, second), TD_RESOURCE_EXHAUSTED, "this session's");
    td_buffer_release(first);
    assert_ok(td_allowance_charge(allowance, second));
    td_allowance_release(allowance);
    td_buffer_release(second);
}

Suite *test_suite(void) {
    return SUITE_OF("GPU memory", setup, gpus_teardown, copies_of_any_size_come_back_whole,
                    uploads_that_outrun_the_gpu_do_not_overwrite_each_other,
                    memory_is_reused_behind_the_work_that_is_pending_on_it, new_memory_is_clear,
                    blocks_never_overlap_and_all_go_back_to_the_driver,
                    at_the_limit_the_cache_gives_way_and_then_one_allocation_fails,
                    a_batch_is_replayed_only_while_it_is_the_same, a_frozen_buffer_is_uploaded_once,
                    an_allowance_is_charged_once_and_outlives_its_session);
}
