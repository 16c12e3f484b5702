/* Tapes: what a loop or a branch records for its gradient. A tape is a stack that never changes:
 * each record refers to the one before, and the first holds nothing. */
#include "handles/account.h"
#include "handles/resource.h"
#include "kernels/data/background.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <stdlib.h>

/* Records and their values: about a tenth of a millisecond. */
enum { MOST_FREED_ON_LOOP = 2048 };

typedef struct record {
    td_resource resource;
    struct record *earlier;
    struct record *next_to_free;
    td_memory *memory; /* which is charged for it */
    td_account *account;
    size_t count;
    td_value values[];
} record;

static size_t charge_for(size_t count) {
    return sizeof(record) + count * (sizeof(td_value) + TD_BUFFER_OVERHEAD);
}

/* A record can free any number of others, so they wait in a list and not on the stack. */
static _Thread_local record *waiting;
static _Thread_local bool is_freeing;

/* The loop thread leaves the rest of a long tape to a worker. */
static void free_records(void *list) {
    size_t allowed = td_is_loop_thread() ? MOST_FREED_ON_LOOP : SIZE_MAX;
    is_freeing = true;
    waiting = list;
    for (size_t freed = 0; waiting;) {
        if (freed > allowed && td_background_destroy(free_records, waiting)) {
            waiting = NULL;
            break;
        }
        record *doomed = waiting;
        waiting = doomed->next_to_free;
        freed += 1 + doomed->count;
        td_values_deinit(doomed->values, doomed->count);
        td_resource_release((td_resource *)doomed->earlier);
        td_account_refund_both(doomed->account, doomed->memory, charge_for(doomed->count));
        free(doomed);
    }
    is_freeing = false;
}

static void destroy_record(td_resource *resource) {
    record *doomed = (record *)resource;
    doomed->next_to_free = waiting;
    waiting = doomed;
    if (!is_freeing) {
        free_records(doomed);
    }
}

static const td_resource_type tape_type = {"tape", .destroy = destroy_record};

static td_status tape_of(const td_kernel *kernel, record **out_record) {
    td_resource *resource = kernel->inputs[0].resource;
    *out_record = (record *)resource;
    return resource->type == &tape_type
               ? TD_OK
               : td_invalid("it needs a tape, but got a %s", resource->type->kind);
}

static td_status add_record(td_kernel *kernel, record *earlier, const td_value *values,
                            size_t count) {
    td_memory *memory = kernel->device->host_memory;
    td_account *account = td_account_current();
    TD_TRY(td_account_charge_both(account, memory, charge_for(count)));
    record *added = calloc(1, sizeof *added + count * sizeof *values);
    if (!added || td_resource_init(&added->resource, &tape_type, "") != TD_OK) {
        td_account_refund_both(account, memory, charge_for(count));
        free(added);
        return td_out_of_memory();
    }
    added->earlier = earlier ? (record *)td_resource_retain(&earlier->resource) : NULL;
    added->memory = memory;
    added->account = account;
    added->count = count;
    for (size_t i = 0; i < count; i++) {
        added->values[i] = td_value_share(&values[i]);
    }
    kernel->outputs[0] = (td_value){TD_RESOURCE, .resource = &added->resource};
    return TD_OK;
}

static td_status create_shape(td_kernel *kernel) {
    return add_record(kernel, NULL, NULL, 0);
}

static td_status push_shape(td_kernel *kernel) {
    record *earlier;
    TD_TRY(tape_of(kernel, &earlier));
    return add_record(kernel, earlier, kernel->inputs + 1, kernel->input_count - 1);
}

static td_status pop_shape(td_kernel *kernel) {
    record *last;
    TD_TRY(tape_of(kernel, &last));
    bool fits = last->earlier && last->count == (size_t)kernel->output_count - 1;
    for (size_t i = 0; fits && i < last->count; i++) {
        fits = last->values[i].dtype == kernel->outputs[i + 1].dtype;
    }
    if (!fits) {
        return td_invalid("the tape does not end with a record of those dtypes");
    }
    kernel->outputs[0] = td_resource_value(&last->earlier->resource, false);
    for (size_t i = 0; i < last->count; i++) {
        kernel->outputs[i + 1] = td_value_share(&last->values[i]);
    }
    return TD_OK;
}

static td_status has_records_run(td_kernel *kernel) {
    record *last;
    TD_TRY(tape_of(kernel, &last));
    *(uint8_t *)td_value_data(&kernel->outputs[0]) = last->earlier != NULL;
    return TD_OK;
}

static const td_op ops[] = {
    {"_TapeCreate", "A tape with no records, for the gradient of a loop or a branch.", NULL,
     "tape: resource", .flags = TD_OP_STATEFUL, create_shape},
    {"_TapePush", "A tape with one more record.", "tape: resource, values: T", "longer: resource",
     "T: list of type", TD_OP_KEEPS_INPUTS, push_shape},
    {"_TapePop", "A tape without its last record, and that record.", "tape: resource",
     "shorter: resource, values: T", "T: list of type", .shape = pop_shape},
    {"_TapeHasRecords", "Whether a tape has any record.", "tape: resource", "has_any: host bool",
     .run = {has_records_run}, .cost = td_cost_constant},
};

TD_OP_FAMILY(tape, "Tapes", ops);
