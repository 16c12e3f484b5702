#include "client/lib/exchange.h"

#include <tensord/snapshot.h>

td_status td_save_snapshot(td_session *session, td_snapshot_visitor *visit, void *context) {
    Td__Empty empty = TD__EMPTY__INIT;
    td_exchange exchange;
    td_exchange_init(&exchange, session);
    td_status status = td_exchange_call(&exchange, TD_REQUEST(SNAPSHOT, .snapshot = &empty),
                                        TD__REPLY__RESULT_SNAPSHOT);
    if (status == TD_OK && visit) {
        const Td__Snapshot *saved = exchange.reply->snapshot;
        status = visit(context, &(td_snapshot_info){saved->number, saved->object_count,
                                                    saved->bytes, saved->bytes_written});
    }
    td_exchange_deinit(&exchange);
    return status;
}
