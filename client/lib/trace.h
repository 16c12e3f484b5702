/* What a trace holds, and making one from a reply. Any thread. */
#pragma once

#include "proto/base/scratch.h"
#include "proto/tensord.pb-c.h"

#include <tensord/trace.h>

typedef struct td_trace_session {
    uint64_t id;
    int pid;
    const char *command;
} td_trace_session;

struct td_trace {
    td_scratch scratch;
    td_trace_event *events;
    size_t event_count;
    const char **devices; /* in the order of their first events */
    size_t device_count;
    td_trace_session *sessions; /* of a recording */
    size_t session_count;
    bool is_full;
};

/* `device_count` if it is not among them. */
size_t td_trace_device_index(const td_trace *trace, const char *device);

/* Copies the message, which is NULL if the daemon sent none. */
TD_CHECKED td_status td_trace_from_reply(const Td__Trace *message, td_trace **out_trace);
