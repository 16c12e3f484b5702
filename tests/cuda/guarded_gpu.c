#include "tests/cuda/guarded_gpu.h"

#include "kernels/cuda/device.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/transfer.h"
#include "tests/ops/harness.h"

#include <stdio.h>
#include <stdlib.h>

enum { GUARD_SIZE = TD_CUDA_ALIGNMENT, GUARD = 0x5a, POISON = 0xfe };

static td_devices devices;
static td_buffer *released; /* linked through `replica` */

static void ignore(void *context) {
    (void)context;
}

char gpu_warning[2 * TD_ERROR_SIZE];

static void keep_warning(const td_device *device, const char *trouble) {
    snprintf(gpu_warning, sizeof gpu_warning, "GPU:%d %s: %s", device->index, trouble,
             td_error_message());
}

void gpus_setup(void) {
    ops_setup();
    devices.all[0] = *ops_device();
    devices.count = 1;
    assert_ok(td_devices_add_gpus(&devices, (td_gpu_options){0.5, {ignore}, keep_warning}));
    ck_assert_msg(gpu_device(0), "there is no GPU: %s", devices.gpu_absence);
}

void gpus_teardown(void) {
    ops_forget_values();
    check_guards();
    for (int i = 0; gpu_device(i); i++) {
        ck_assert_uint_eq(gpu_device(i)->memory.used, 0);
    }
    td_devices_remove_gpus(&devices);
    ops_teardown();
}

td_device *gpu_device(int index) {
    return 1 + index < devices.count ? &devices.all[1 + index] : NULL;
}

static td_status guarded_allocate(td_memory *memory, size_t size, bool shareable,
                                  td_buffer **out_buffer) {
    td_gpu *gpu = td_gpu_of_memory(memory);
    TD_TRY(td_cuda_memory_interface.allocate(memory, size + 2 * GUARD_SIZE, shareable, out_buffer));
    char *block = (*out_buffer)->data;
    assert_ok(td_cuda_set(gpu, block, GUARD, size + 2 * GUARD_SIZE));
    assert_ok(td_cuda_set(gpu, block + GUARD_SIZE, POISON, size));
    (*out_buffer)->data = block + GUARD_SIZE;
    return TD_OK;
}

/* To check it now would wait for the GPU, and so hide an op that should have waited itself. */
static void guarded_free(td_buffer *buffer) {
    buffer->replica = released;
    released = buffer;
}

void guard_gpu(void) {
    static td_memory_interface interface;
    interface = td_cuda_memory_interface;
    interface.allocate = guarded_allocate;
    interface.free = guarded_free;
    gpu_device(0)->memory.interface = &interface;
}

void check_guards(void) {
    while (released) {
        td_buffer *buffer = released;
        released = buffer->replica;
        td_gpu *gpu = td_gpu_of_memory(buffer->memory);
        char found[2 * GUARD_SIZE], *data = buffer->data;
        assert_ok(td_cuda_download(gpu, found, data - GUARD_SIZE, GUARD_SIZE, NULL));
        assert_ok(td_cuda_download(gpu, found + GUARD_SIZE, data + buffer->size, GUARD_SIZE, NULL));
        for (size_t i = 0; i < sizeof found; i++) {
            if (found[i] != GUARD) {
                ck_abort_msg("a kernel wrote outside a buffer of %zu bytes", buffer->size);
            }
        }
        td_cuda_memory_interface.free(buffer);
    }
}
