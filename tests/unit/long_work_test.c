/* Long work that hides in allocating and freeing: it can be cancelled, and spares the loop thread.
 */
#include "daemon/service/fresh_pages.h"
#include "kernels/containers/variant.h"
#include "kernels/data/background.h"
#include "kernels/ops/families.h"
#include "tests/support/suite.h"
#include "tests/unit/no_wakeup.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

static td_pool *pool;
static td_host host;
static td_memory memory;

static void setup(void) {
    assert_ok(td_pool_create(2, &pool));
    assert_ok(td_host_init(&host, 64 << 20, NO_WAKEUP));
    td_host_memory_init(&memory, &host, "CPU:0");
    td_fresh_pages_install(&host, pool);
    td_background_open(pool);
}

static void teardown(void) {
    td_background_close();
    td_pool_destroy(pool);
    ck_assert_uint_eq(host.quota.used, 0);
    td_host_deinit(&host);
}

static bool has_last_page(const td_buffer *buffer) {
    unsigned char state;
    ck_assert_int_eq(mincore((char *)buffer->data + buffer->size - getpagesize(), 1, &state), 0);
    return state & 1;
}

START_TEST(a_cancelled_call_makes_no_more_pages) {
    td_cancel cancel = {false, TD_NEVER};
    td_buffer *made, *spared;
    td_fresh_pages_heed(&cancel);
    assert_ok(td_buffer_allocate(&memory, 10 << 20, &made));
    cancel.requested = true;
    assert_ok(td_buffer_allocate(&memory, 10 << 20, &spared));
    ck_assert(has_last_page(made) && !has_last_page(spared));
    td_buffer_release(made);
    td_buffer_release(spared);
}

static pthread_t freeing_thread;

static void note_thread(td_resource *resource) {
    (void)resource;
    freeing_thread = pthread_self();
}

typedef void holder_maker(td_kernel *kernel, td_value *item, int64_t length);

static void make_list(td_kernel *kernel, td_value *item, int64_t length) {
    assert_ok(td_container_create(kernel, &td_list_type, sizeof(td_container), kernel->outputs));
    assert_ok(td_container_widen(td_container_of(kernel->outputs), 0, length));
    td_container_put(td_container_of(kernel->outputs), 0, item);
}

/* The item is in the oldest record, which is freed last. */
static void make_tape(td_kernel *kernel, td_value *item, int64_t length) {
    const td_op *create = &td_tape_ops.ops[0], *push = &td_tape_ops.ops[1];
    assert_ok(create->shape(kernel));
    for (int64_t i = 0; i < length; i++) {
        td_value inputs[] = {td_value_take(kernel->outputs), td_value_take(item)};
        kernel->inputs = inputs;
        kernel->input_count = i == 0 ? 2 : 1;
        assert_ok(push->shape(kernel));
        td_values_deinit(inputs, 2);
    }
    kernel->inputs = NULL;
}

static bool is_freed_by_its_owner(holder_maker *make, int64_t length) {
    static const td_resource_type type = {"witness", .destroy = note_thread};
    static td_resource witness;
    td_value holder;
    td_kernel kernel = {
        .node = "holder", .device = &(td_device){.host_memory = &memory}, .outputs = &holder};
    assert_ok(td_resource_init(&witness, &type, "witness"));
    make(&kernel, &(td_value){TD_RESOURCE, .resource = &witness}, length);
    td_value_deinit(&holder);
    while (host.quota.used > 0) {
        usleep(100);
    }
    return pthread_equal(freeing_thread, pthread_self());
}

static void check_left_to_a_worker(holder_maker *make) {
    ck_assert(is_freed_by_its_owner(make, 10000));
    td_mark_loop_thread();
    ck_assert(is_freed_by_its_owner(make, 100));
    ck_assert(!is_freed_by_its_owner(make, 10000));
}

START_TEST(the_loop_thread_leaves_a_long_list_to_a_worker) {
    check_left_to_a_worker(make_list);
}

START_TEST(the_loop_thread_leaves_a_long_tape_to_a_worker) {
    check_left_to_a_worker(make_tape);
}

Suite *test_suite(void) {
    return SUITE_OF("long work", setup, teardown, a_cancelled_call_makes_no_more_pages,
                    the_loop_thread_leaves_a_long_list_to_a_worker,
                    the_loop_thread_leaves_a_long_tape_to_a_worker);
}
