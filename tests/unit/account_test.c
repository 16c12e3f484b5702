/* Accounts and the census on two devices. A second host stands in for a GPU. */
#include "handles/census.h"
#include "handles/host_memory.h"
#include "proto/base/clock.h"
#include "proto/base/error.h"
#include "tests/support/suite.h"
#include "tests/unit/no_wakeup.h"

#include <stdlib.h>
#include <unistd.h>

enum { KIB = 1024 };

static td_host host, card;
static td_memory cpu, gpu;
static td_store *store;
static td_pins pins;
static td_holder holder;
static td_account *account;

static void setup(void) {
    const td_process process = {7, "trainer"};
    assert_ok(td_host_init(&host, 1 << 20, NO_WAKEUP));
    assert_ok(td_host_init(&card, 6 << 10, NO_WAKEUP));
    td_host_memory_init(&cpu, &host, "CPU:0");
    td_host_memory_init(&gpu, &card, "GPU:0");
    gpu.host = &cpu;
    assert_ok(td_store_create(&cpu, NO_WAKEUP, &store));
    td_pins_init(&pins, &cpu);
    td_holder_init(&holder, process);
    assert_ok(td_account_open(&(td_session_limits){8 << 10}, process, &account));
    td_account_enter(account);
}

/* The named tensors outlive the account's session. */
static void teardown(void) {
    td_account_enter(NULL);
    td_account_close(account);
    td_holder_deinit(&holder, store);
    ck_assert(holder.handle_count == 0 && holder.held_bytes == 0);
    td_pins_deinit(&pins);
    td_store_destroy(store);
    ck_assert_uint_eq(host.quota.used + host.quota.records + card.quota.used, 0);
    td_host_deinit(&host);
    td_host_deinit(&card);
}

static td_status put(td_memory *memory, const char *name, int64_t kibibytes) {
    td_value value;
    td_found found;
    td_status status = td_value_init(&value, memory, TD_UINT8, &(td_shape){1, {kibibytes * KIB}});
    if (status != TD_OK) {
        td_census_explain(store, &pins, td_shortage_take());
        return status;
    }
    assert_ok(td_store_put(store, &holder, &value, name, TD_NEVER, &found));
    td_value_deinit(&found.value);
    td_value_deinit(&value);
    return TD_OK;
}

START_TEST(each_device_has_its_own_quota_and_its_own_holders) {
    assert_ok(put(&cpu, "near", 8));
    assert_ok(put(&gpu, "far", 3));
    assert_ok(put(&gpu, NULL, 2));
    ck_assert(holder.handle_count == 3 && holder.held_bytes == (size_t)13 * KIB);
    assert_fails(put(&gpu, NULL, 2), TD_RESOURCE_EXHAUSTED,
                 "most: process 7 (trainer) 5.0 KiB. Largest holders: tensor \"far\" 3.0 KiB, "
                 "handles held by process 7 (trainer) 2.0 KiB");
    assert_fails(put(&gpu, NULL, 4), TD_RESOURCE_EXHAUSTED,
                 "5.0 KiB of this session's limit of 8.0 KiB is in use on that GPU");
    assert_fails(put(&cpu, NULL, 1), TD_RESOURCE_EXHAUSTED, "holders: tensor \"near\" 8.0 KiB");
    ck_assert_ptr_null(strstr(td_error_message(), "far"));
}
END_TEST

START_TEST(a_draft_is_counted_for_its_lease_and_a_child_inherits_pins_past_the_limit) {
    td_lease lease, child;
    td_lease_init(&lease, &pins, holder.process);
    td_lease_init(&child, &pins, holder.process);
    td_buffer *buffer;
    uint64_t pin;
    assert_ok(td_buffer_allocate(&cpu, 8 << 10, &buffer));
    assert_ok(td_lease_pin_draft(&lease, buffer, &pin));
    td_buffer_release(buffer);
    assert_fails(put(&cpu, NULL, 1), TD_RESOURCE_EXHAUSTED,
                 "drafts and results pinned by process 7 (trainer) 8.0 KiB");
    td_found found = {0};
    assert_ok(td_lease_commit(&lease, pin, TD_UINT8, &(td_shape){1, {8 << 10}}, &found.value));

    td_memory_impose_record(&cpu, 64 << 20);
    assert_fails(td_lease_pin(&lease, &found, &pin), TD_RESOURCE_EXHAUSTED, "--memory-limit");
    assert_ok(td_lease_inherit(&child, &lease, UINT64_MAX));
    td_memory_refund_record(&cpu, 64 << 20);
    td_value_deinit(&found.value);
    td_lease_end(&lease);
    ck_assert(td_lease_count(&lease) == 0 && td_lease_count(&child) == 1);
    td_lease_end(&child);
}
END_TEST

/* A resource that lets a test act in the middle of a census. */
static void (*when_counted)(void);

static void summarise_decoy(td_resource *resource, td_summary *summary) {
    (void)resource;
    summary->bytes = 1;
    if (when_counted) {
        when_counted();
    }
}

static void retire_decoy(td_resource *resource) {
    (void)resource;
}

static void destroy_decoy(td_resource *resource) {
    free(resource);
}

static const td_resource_type decoy_type = {"decoy", retire_decoy, destroy_decoy, summarise_decoy};

static td_status create_decoy(const void *context, const char *name, td_resource **out_resource) {
    (void)context;
    *out_resource = calloc(1, sizeof **out_resource);
    return td_resource_init(*out_resource, &decoy_type, name);
}

static void add_decoy(td_store *place) {
    td_resource *decoy;
    assert_ok(td_store_open_resource(place, NULL, "decoy",
                                     &(td_resource_recipe){&decoy_type, create_decoy}, &decoy));
    td_resource_release(decoy);
}

static void dawdle(void) {
    usleep(2000);
}

static bool was_cut_short;

static void take_slow_census(void) {
    when_counted = dawdle;
    td_error_format("refused");
    td_census_explain(store, &pins, (td_shortage){&cpu});
    was_cut_short = strstr(td_error_message(), "of those counted") != NULL;
    when_counted = NULL;
}

START_TEST(a_census_is_brief_while_another_is_under_way) {
    td_account_enter(NULL);
    for (int i = 0; i < 300; i++) {
        assert_ok(put(&cpu, NULL, 1));
    }
    td_store *other;
    assert_ok(td_store_create(&cpu, NO_WAKEUP, &other));
    add_decoy(store);
    add_decoy(other);
    when_counted = take_slow_census;
    td_census_explain(other, &pins, (td_shortage){&cpu});
    ck_assert(was_cut_short);
    take_slow_census();
    ck_assert(!was_cut_short);
    td_store_destroy(other);
}
END_TEST

START_TEST(a_remote_draft_has_one_writer_and_is_committed_only_when_full) {
    td_lease lease;
    td_lease_init(&lease, &pins, holder.process);
    lease.is_remote = true;
    td_buffer *buffer;
    uint64_t pin;
    assert_ok(td_buffer_allocate(&cpu, 8, &buffer));
    assert_ok(td_lease_pin_draft(&lease, buffer, &pin));
    td_value value;
    for (size_t filled = 0; filled < 8; filled += 4) {
        assert_fails(td_lease_commit(&lease, pin, TD_INT64, &(td_shape){0}, &value),
                     TD_FAILED_PRECONDITION, "of the draft's 8 bytes have arrived");
        assert_fails(td_lease_read(&lease, pin, &value), TD_FAILED_PRECONDITION, "is a draft");
        td_fill fill;
        assert_ok(td_lease_begin_fill(&lease, pin, &fill));
        ck_assert_uint_eq(fill.filled, filled);
        ck_assert_int_eq(td_lease_begin_fill(&lease, pin, &(td_fill){0}), TD_DEFERRED);
        td_buffer_release(fill.buffer);
        td_lease_end_fill(&lease, pin, filled + 4);
    }
    assert_ok(td_lease_commit(&lease, pin, TD_INT64, &(td_shape){0}, &value));
    td_value_deinit(&value);
    td_buffer_release(buffer);
    td_lease_end(&lease);
}

START_TEST(graphs_leave_a_full_daemon_the_records_that_reading_needs) {
    assert_ok(put(&cpu, "weights", 1));
    td_graph_charge graphs;
    td_graph_charge_init(&graphs, &cpu, NULL);
    for (size_t step = 1 << 20; step > 0;) {
        step /= td_graph_charge_raise(&graphs, graphs.size + step) == TD_OK ? 1 : 2;
    }
    td_holder reader;
    td_found found;
    td_holder_init(&reader, (td_process){8, "reader"});
    assert_ok(td_store_get(store, &reader, "weights", true, &found));
    td_value_deinit(&found.value);
    td_holder_deinit(&reader, store);
    td_graph_charge_deinit(&graphs);
}

START_TEST(the_room_that_is_left_can_be_allocated_however_many_records_there_are) {
    td_account_enter(NULL);
    td_memory_impose_record(&cpu, (4 << 20) + (512 << 10));
    size_t room = td_account_room(NULL, &cpu);
    td_buffer *buffer;
    assert_fails(td_buffer_allocate(&cpu, room + 1, &buffer), TD_RESOURCE_EXHAUSTED, "limit");
    assert_ok(td_buffer_allocate(&cpu, room, &buffer));
    td_buffer_release(buffer);
    td_memory_refund_record(&cpu, (4 << 20) + (512 << 10));
}

Suite *test_suite(void) {
    return SUITE_OF("account", setup, teardown,
                    a_remote_draft_has_one_writer_and_is_committed_only_when_full,
                    graphs_leave_a_full_daemon_the_records_that_reading_needs,
                    the_room_that_is_left_can_be_allocated_however_many_records_there_are,
                    each_device_has_its_own_quota_and_its_own_holders,
                    a_draft_is_counted_for_its_lease_and_a_child_inherits_pins_past_the_limit,
                    a_census_is_brief_while_another_is_under_way);
}
