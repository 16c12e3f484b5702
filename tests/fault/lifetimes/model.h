/* docs/lifetimes.md as a program. It counts no references: a thing lives if it can be reached.
 * Buffers, handles, sessions, holds and pins are numbered from 1, and 0 is none. */
#pragma once

#include "tests/fault/lifetimes/order.h"

enum { MOST_STEPS = 256, MOST_THINGS = 1 + MOST_STEPS * (MEMBERS + 1) };

typedef struct model_hold {
    int number, count;
} model_hold;

typedef struct model_handle {
    int buffer; /* 0 once it is gone */
    model_hold holds[PROCESSES];
    int creators_hold;
    char text[REFERENCE_SIZE]; /* empty until the daemon has said */
} model_handle;

typedef enum name_kind { UNUSED, TENSOR, BUNDLE, VARIABLE } name_kind;

typedef struct model_name {
    name_kind kind;
    int handles[MEMBERS]; /* a tensor's is the first */
    uint64_t version;
    int buffer; /* of a variable that has a value */
} model_name;

typedef enum slot_kind { EMPTY, HAS_TENSOR, HAS_VIEW, HAS_PRIVATE_VIEW, HAS_DRAFT } slot_kind;

typedef struct model_slot {
    slot_kind kind;
    int session, handle, hold;
    bool is_readable; /* without the daemon, as `value` */
    pattern value;
    int pin, pinned_buffer;
    bool is_spent;     /* a draft that cannot be sent */
    bool is_unclaimed; /* a draft whose pin the daemon has not made a tensor of */
} model_slot;

typedef struct model_process {
    bool is_alive, is_waiting;
    int session;
    model_name variable; /* the private one */
    model_slot slots[SLOTS];
    puppet_order wait;
} model_process;

/* Zeroed is a daemon with nothing in it. It has room for MOST_STEPS steps that make something. */
typedef struct model {
    model_process processes[PROCESSES];
    model_name names[NAMES];
    model_handle handles[MOST_THINGS];
    pattern buffers[MOST_THINGS];
    int last_handle, last_buffer, last_number;
} model;

typedef struct prediction {
    td_status status;
    uint64_t version;
    int handle; /* of the first result */
} prediction;

/* The daemon's counters of these names, but for the observer's own session. */
typedef struct model_counters {
    uint64_t handles, names, bundles, variables, sessions, pins, bytes_in_use, calls_under_way;
} model_counters;

/* Whether the order is a fair use of the library. It may still fail. */
bool model_allows(const model *world, const puppet_order *order);
/* A wait that must block only sets `is_waiting`. Apply it again once model_wakes says so. */
prediction model_apply(model *world, const puppet_order *order);
bool model_wakes(const model *world, int process);

model_counters model_count(const model *world);
/* The handle with that text, whether it lives or not, or 0. */
int model_find_handle(const model *world, const char *text);
