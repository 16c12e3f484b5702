#include "handles/allowance.h"

#include "proto/base/error.h"
#include "proto/base/text.h"

#include <stdlib.h>

struct td_allowance {
    atomic_size_t references;
    double fraction;
    atomic_size_t used[TD_MAX_GPUS];
};

td_status td_allowance_create(double fraction, td_allowance **out_allowance) {
    td_allowance *allowance = malloc(sizeof *allowance);
    if (!allowance) {
        return td_out_of_memory();
    }
    *allowance = (td_allowance){1, fraction};
    *out_allowance = allowance;
    return TD_OK;
}

void td_allowance_retain(td_allowance *allowance) {
    if (allowance) {
        allowance->references++;
    }
}

void td_allowance_release(td_allowance *allowance) {
    if (allowance && --allowance->references == 0) {
        free(allowance);
    }
}

td_status td_allowance_charge(td_allowance *allowance, td_buffer *buffer) {
    const td_memory *memory = buffer->memory;
    if (!allowance || td_memory_is_host(memory) || buffer->allowance) {
        return TD_OK;
    }
    atomic_size_t *used = &allowance->used[memory->index];
    size_t limit = (size_t)((double)memory->capacity * allowance->fraction);
    size_t before = atomic_fetch_add(used, buffer->size);
    if (before + buffer->size > limit) {
        *used -= buffer->size;
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "cannot allocate %s: %s of this session's %s on GPU:%d is in use; raise its "
                       "per_process_gpu_memory_fraction",
                       td_size_text(buffer->size).text, td_size_text(before).text,
                       td_size_text(limit).text, memory->index);
    }
    if (atomic_compare_exchange_strong(&buffer->allowance, &(td_allowance *){NULL}, allowance)) {
        allowance->references++;
    } else {
        *used -= buffer->size;
    }
    return TD_OK;
}

void td_allowance_refund(const td_buffer *buffer) {
    td_allowance *allowance = buffer->allowance;
    allowance->used[buffer->memory->index] -= buffer->size;
    td_allowance_release(allowance);
}
