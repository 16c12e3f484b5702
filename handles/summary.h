/* How things that are resident describe themselves to someone who lists them. */
#pragma once

#include "proto/base/scratch.h"
#include "proto/base/shape.h"

/* A remote client has no pid, and its HOST:PORT for a command. */
typedef struct td_process {
    int pid;
    char command[56];
} td_process;

typedef struct td_process_string {
    char text[80];
} td_process_string;

/* For messages: "process 12 (python)", or "client 10.0.0.2:40000". */
td_process_string td_process_text(const td_process *process);

/* Its pointers lead into a listing's scratch, or to what lasts as long as the daemon. The fields
 * are those of Entry in proto/tensord.proto. */
typedef struct td_summary {
    const char *kind, *name, *handle, *device; /* NULL for none */
    td_dtype dtype;
    td_shape shape;
    size_t bytes;
    int64_t created, expiry; /* 0 for no expiry */
    uint64_t version;
    size_t member_count;
    size_t item_count, waiter_count;
    td_process *holders;
    size_t holder_count;
    bool is_member, is_private, is_deleted;
} td_summary;

/* One page of a listing. */
typedef struct td_listing {
    td_summary *summaries;
    size_t count, capacity;
    td_scratch *scratch;
} td_listing;
