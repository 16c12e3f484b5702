/* The calls that only look. */
#include "daemon/graph/gradients.h"
#include "daemon/service/commands.h"
#include "daemon/service/counters.h"
#include "proto/message.h"

enum { PAGE_SIZE = 1024 };

/* A cursor is a section in its high half, and that section's own cursor in its low half. */
enum { NAMES, HANDLES, PINS, SECTION_COUNT };

static td_status fill_page(td_service *service, uint64_t *cursor, td_listing *listing) {
    td_store *store = service->runtime.store;
    uint32_t section = (uint32_t)(*cursor >> 32), position = (uint32_t)*cursor;
    for (; section < SECTION_COUNT; section++, position = 0) {
        TD_TRY(section == NAMES     ? td_store_list_names(store, &position, listing)
               : section == HANDLES ? td_store_list_handles(store, &position, listing)
                                    : td_pins_list(&service->pins, store, &position, listing));
        if (listing->count == listing->capacity) {
            break;
        }
    }
    *cursor = section < SECTION_COUNT ? (uint64_t)section << 32 | position : 0;
    return TD_OK;
}

static char *text_or_empty(const char *text) {
    return (char *)(text ? text : "");
}

static td_status describe_entry(td_summary *summary, int64_t now, td_scratch *scratch,
                                Td__Entry *entry) {
    entry->kind = text_or_empty(summary->kind);
    entry->name = text_or_empty(summary->name);
    entry->handle = text_or_empty(summary->handle);
    entry->device = text_or_empty(summary->device);
    entry->dtype = summary->dtype;
    entry->shape = summary->shape.dims;
    entry->is_rank_unknown = summary->shape.rank == TD_UNKNOWN_SIZE;
    entry->n_shape = entry->is_rank_unknown ? 0 : summary->shape.rank;
    entry->bytes = summary->bytes;
    entry->age = now - summary->created;
    entry->ttl = !summary->expiry ? 0 : summary->expiry > now ? summary->expiry - now : 1;
    entry->version = summary->version;
    entry->member_count = summary->member_count;
    entry->item_count = summary->item_count;
    entry->waiter_count = summary->waiter_count;
    entry->is_member = summary->is_member;
    entry->is_private = summary->is_private;
    entry->is_deleted = summary->is_deleted;
    entry->holders =
        td_message_create_array(&td__process__descriptor, summary->holder_count, scratch);
    if (!entry->holders) {
        return td_out_of_memory();
    }
    for (; entry->n_holders < summary->holder_count; entry->n_holders++) {
        entry->holders[entry->n_holders]->pid = summary->holders[entry->n_holders].pid;
        entry->holders[entry->n_holders]->command = summary->holders[entry->n_holders].command;
    }
    return TD_OK;
}

td_status td_command_list(td_request *request) {
    TD_TRY(td_job_leave_loop(&request->job));
    TD_TRY(td_command_ping(request));
    td_scratch *scratch = &request->scratch;
    Td__Listing *result = td_request_result(request, TD__REPLY__RESULT_LISTING);
    td_listing listing = {td_scratch_allocate(scratch, PAGE_SIZE * sizeof *listing.summaries), 0,
                          PAGE_SIZE, scratch};
    if (!result || !listing.summaries) {
        return td_out_of_memory();
    }
    result->next_cursor = request->message->list->cursor;
    TD_TRY(fill_page(request->job.service, &result->next_cursor, &listing));
    result->entries = td_message_create_array(&td__entry__descriptor, listing.count, scratch);
    if (!result->entries) {
        return td_out_of_memory();
    }
    int64_t now = td_now();
    for (; result->n_entries < listing.count; result->n_entries++) {
        TD_TRY(describe_entry(&listing.summaries[result->n_entries], now, scratch,
                              result->entries[result->n_entries]));
    }
    return TD_OK;
}

td_status td_command_stats(td_request *request) {
    TD_TRY(td_command_ping(request));
    td_counter counters[TD_MAX_COUNTERS];
    size_t count = td_counters_read(request->job.service, counters);
    Td__Stats *result = td_request_result(request, TD__REPLY__RESULT_STATS);
    Td__Stats__Counter **items =
        td_message_create_array(&td__stats__counter__descriptor, count, &request->scratch);
    if (!result || !items) {
        return td_out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        items[i]->name = (char *)counters[i].name;
        items[i]->value = counters[i].value;
    }
    result->counters = items;
    result->n_counters = count;
    return TD_OK;
}

td_status td_command_devices(td_request *request) {
    td_devices *devices = &request->job.service->runtime.devices;
    int count = devices->count;
    Td__Devices *result = td_request_result(request, TD__REPLY__RESULT_DEVICES);
    Td__Devices__Device **items =
        td_message_create_array(&td__devices__device__descriptor, count, &request->scratch);
    if (!result || !items) {
        return td_out_of_memory();
    }
    for (int i = 0; i < count; i++) {
        td_device *device = &devices->all[i];
        items[i]->name = device->name;
        items[i]->kind = text_or_empty(device->kind);
        items[i]->description = device->description;
        items[i]->bytes_in_use = device->memory.used;
        items[i]->memory_limit = device->memory.quota->limit;
        items[i]->fault = text_or_empty(device->fault);
    }
    result->gpu_absence = devices->gpu_absence;
    result->devices = items;
    result->n_devices = count;
    return TD_OK;
}

td_status td_command_ops(td_request *request) {
    const td_registry *registry = &request->job.service->runtime.registry;
    Td__Ops *result = td_request_result(request, TD__REPLY__RESULT_OPS);
    Td__Ops__Op **items =
        td_message_create_array(&td__ops__op__descriptor, registry->count, &request->scratch);
    if (!result || !items) {
        return td_out_of_memory();
    }
    result->ops = items;
    for (size_t i = 0; i < registry->count; i++) {
        const td_op *op = td_registry_at(registry, i)->op;
        if (op->name[0] == '_') {
            continue; /* the daemon's own, which may change */
        }
        Td__Ops__Op *item = items[result->n_ops++];
        item->name = text_or_empty(op->name);
        item->summary = text_or_empty(op->summary);
        item->inputs = text_or_empty(op->inputs);
        item->outputs = text_or_empty(op->outputs);
        item->attributes = text_or_empty(op->attrs);
        item->has_gradient = td_op_has_gradient(op);
        item->is_cpu_only = op->run[TD_BACKEND_CPU] && !op->run[TD_BACKEND_CUDA];
    }
    return TD_OK;
}
