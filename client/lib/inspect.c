/* The calls that look at a daemon. */
#include "client/lib/arguments.h"
#include "client/lib/exchange.h"
#include "proto/base/clock.h"

#include <string.h>
#include <tensord/inspect.h>

/* Unpins go first, so that the answer shows what this process has let go of. */
static td_status ask(td_exchange *exchange, td_session *session, const Td__Request *request,
                     Td__Reply__ResultCase expected) {
    td_exchange_init(exchange, session);
    TD_TRY(td_lease_flush(session->connection.lease));
    return td_exchange_call(exchange, request, expected);
}

static const td_process_info **describe_holders(const Td__Entry *entry, td_scratch *scratch) {
    const td_process_info **holders = td_scratch_array(scratch, entry->n_holders, sizeof *holders);
    td_process_info *processes = td_scratch_array(scratch, entry->n_holders, sizeof *processes);
    if (!holders || !processes) {
        return NULL;
    }
    for (size_t i = 0; i < entry->n_holders; i++) {
        processes[i] = (td_process_info){entry->holders[i]->pid, entry->holders[i]->command};
        holders[i] = &processes[i];
    }
    return holders;
}

static td_status visit_entry(const Td__Entry *entry, td_scratch *scratch, td_entry_visitor *visit,
                             void *context) {
    td_entry_info info = {
        .kind = entry->kind,
        .name = entry->name,
        .handle = entry->handle,
        .dtype = entry->dtype,
        .rank = entry->is_rank_unknown ? TD_UNKNOWN_SIZE : (int)entry->n_shape,
        .shape = entry->shape,
        .bytes = entry->bytes,
        .device = entry->device,
        .age = (double)entry->age / TD_SECOND,
        .ttl = (double)entry->ttl / TD_SECOND,
        .version = entry->version,
        .member_count = entry->member_count,
        .holder_count = entry->n_holders,
        .holders = describe_holders(entry, scratch),
        .is_member = entry->is_member,
        .is_private = entry->is_private,
        .is_deleted = entry->is_deleted,
        .item_count = entry->item_count,
        .waiter_count = entry->waiter_count,
    };
    return info.holders ? visit(context, &info) : td_out_of_memory();
}

td_status td_list_entries(td_session *session, td_entry_visitor *visit, void *context) {
    Td__List list = TD__LIST__INIT;
    td_status status;
    do {
        td_exchange exchange;
        status =
            ask(&exchange, session, TD_REQUEST(LIST, .list = &list), TD__REPLY__RESULT_LISTING);
        const Td__Listing *listing = status == TD_OK ? exchange.reply->listing : NULL;
        for (size_t i = 0; status == TD_OK && i < listing->n_entries; i++) {
            status = visit_entry(listing->entries[i], &exchange.scratch, visit, context);
        }
        list.cursor = status == TD_OK ? listing->next_cursor : 0;
        td_exchange_deinit(&exchange);
    } while (list.cursor);
    return status;
}

td_status td_list_devices(td_session *session, td_device_visitor *visit, void *context) {
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_status status =
        ask(&exchange, session, TD_REQUEST(DEVICES, .devices = &empty), TD__REPLY__RESULT_DEVICES);
    for (size_t i = 0; status == TD_OK && i < exchange.reply->devices->n_devices; i++) {
        const Td__Devices__Device *device = exchange.reply->devices->devices[i];
        status = visit(context, &(td_device_info){device->name, device->kind, device->description,
                                                  device->bytes_in_use, device->memory_limit,
                                                  device->fault});
    }
    td_exchange_deinit(&exchange);
    return status;
}

static td_status find_gpu(const Td__Devices *devices, int *out_index) {
    int index = 0;
    for (size_t i = 0; i < devices->n_devices; i++) {
        if (strcmp(devices->devices[i]->kind, "GPU") != 0) {
            continue;
        }
        if (!*devices->devices[i]->fault) {
            *out_index = index;
            return TD_OK;
        }
        index++;
    }
    return td_fail(TD_NOT_FOUND, "%s", index ? "every GPU has failed" : devices->gpu_absence);
}

td_status td_find_gpu(td_session *session, int *out_index) {
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_status status =
        ask(&exchange, session, TD_REQUEST(DEVICES, .devices = &empty), TD__REPLY__RESULT_DEVICES);
    if (status == TD_OK) {
        status = find_gpu(exchange.reply->devices, out_index);
    }
    td_exchange_deinit(&exchange);
    return status;
}

td_status td_list_ops(td_session *session, td_op_visitor *visit, void *context) {
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_status status =
        ask(&exchange, session, TD_REQUEST(OPS, .ops = &empty), TD__REPLY__RESULT_OPS);
    for (size_t i = 0; status == TD_OK && i < exchange.reply->ops->n_ops; i++) {
        const Td__Ops__Op *op = exchange.reply->ops->ops[i];
        status = visit(context, &(td_op_info){op->name, op->summary, op->inputs, op->outputs,
                                              op->attributes, op->has_gradient, op->is_cpu_only});
    }
    td_exchange_deinit(&exchange);
    return status;
}

td_status td_list_stats(td_session *session, td_stat_visitor *visit, void *context) {
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_status status =
        ask(&exchange, session, TD_REQUEST(STATS, .stats = &empty), TD__REPLY__RESULT_STATS);
    for (size_t i = 0; status == TD_OK && i < exchange.reply->stats->n_counters; i++) {
        const Td__Stats__Counter *counter = exchange.reply->stats->counters[i];
        status = visit(context, counter->name, counter->value);
    }
    td_exchange_deinit(&exchange);
    return status;
}

typedef struct stat_search {
    const char *name;
    bool is_found;
    uint64_t value;
} stat_search;

static td_status match_stat(void *context, const char *name, uint64_t value) {
    stat_search *search = context;
    if (strcmp(name, search->name) == 0) {
        search->is_found = true;
        search->value = value;
    }
    return TD_OK;
}

td_status td_get_stat(td_session *session, const char *name, uint64_t *out_value) {
    TD_TRY(td_text_require(name, "counter's name"));
    stat_search search = {name};
    TD_TRY(td_list_stats(session, match_stat, &search));
    if (!search.is_found) {
        return td_fail(TD_NOT_FOUND, "the daemon has no counter \"%s\"", name);
    }
    *out_value = search.value;
    return TD_OK;
}
