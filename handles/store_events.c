/* What the store tells its journal. */
#include "handles/store_internal.h"

td_journal *td_store_journal(td_store *store) {
    return &store->journal;
}

static void describe_tensor(const td_handle *handle, td_event *event) {
    event->kind = "tensor";
    event->dtype = handle->dtype;
    event->shape = td_handle_peek(handle).value.shape;
    event->bytes = handle->buffer->size;
    event->device = handle->buffer->memory->device;
}

void td_name_report(td_store *store, const td_name *name, const char *action) {
    if (!td_journal_wants(&store->journal, false) || !name->handle) {
        return;
    }
    td_event event = {action, td_name_kind_text(name), .name = name->text,
                      .is_private = name->space != &store->shared,
                      .actor = td_account_current_actor()};
    if (name->kind == TD_NAMES_TENSOR) {
        describe_tensor(name->handle, &event);
    } else if (name->kind == TD_NAMES_BUNDLE) {
        event.bytes = name->bundle->bytes;
        event.version = name->bundle->number;
        event.member_count = name->bundle->count;
    } else {
        td_summary summary = {0};
        name->resource->type->summarise(name->resource, &summary);
        event.bytes = summary.bytes;
        event.device = summary.device;
    }
    td_journal_add(&store->journal, &event);
}

void td_handle_report(td_store *store, const td_handle *handle, const char *action) {
    if (td_journal_wants(&store->journal, true)) {
        td_found found = td_handle_peek(handle);
        td_handle_string string = td_store_handle_text(store, &found);
        td_event event = {action, .name = string.text, .is_unnamed = true,
                          .actor = td_account_current_actor()};
        describe_tensor(handle, &event);
        td_journal_add(&store->journal, &event);
    }
}
