#include "daemon/service/rights.h"

#include "proto/base/error.h"

#include <stdbool.h>

/* A new call is refused until it is listed here. */
static bool changes_nothing_shared(Td__Request__CallCase call) {
    switch (call) {
    case TD__REQUEST__CALL_HELLO:
    case TD__REQUEST__CALL_PING:
    case TD__REQUEST__CALL_CANCEL:
    case TD__REQUEST__CALL_GET:
    case TD__REQUEST__CALL_MAP:
    case TD__REQUEST__CALL_WAIT:
    case TD__REQUEST__CALL_EXTEND:
    case TD__REQUEST__CALL_GRADIENTS:
    case TD__REQUEST__CALL_RUN:
    case TD__REQUEST__CALL_DROP_GRAPH:
    case TD__REQUEST__CALL_OPEN_PARTIAL:
    case TD__REQUEST__CALL_DROP_PARTIAL:
    case TD__REQUEST__CALL_LIST:
    case TD__REQUEST__CALL_STATS:
    case TD__REQUEST__CALL_DEVICES:
    case TD__REQUEST__CALL_OPS:
    case TD__REQUEST__CALL_SESSIONS:
    case TD__REQUEST__CALL_WATCH:
    case TD__REQUEST__CALL_NEXT_EVENTS:
    case TD__REQUEST__CALL_UNWATCH:
    case TD__REQUEST__CALL_RECORD:
        return true;
    default:
        return false;
    }
}

td_status td_rights_check_read_only(Td__Request__CallCase call) {
    return changes_nothing_shared(call)
               ? TD_OK
               : td_fail(
                     TD_PERMISSION_DENIED, "a read-only token does not allow \"%s\"",
                     protobuf_c_message_descriptor_get_field(&td__request__descriptor, call)->name);
}
