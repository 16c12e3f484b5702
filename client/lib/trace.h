/* Making a trace from a reply. Any thread. */
#pragma once

#include "proto/tensord.pb-c.h"

#include <tensord/trace.h>

/* Copies the message, which is NULL if the daemon sent none. */
TD_CHECKED td_status td_trace_from_reply(const Td__Trace *message, td_trace **out_trace);
