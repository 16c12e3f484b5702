/* What each session has allocated, against its limits. docs/limits.md says what counts. Any thread.
 *
 * A thread that works for a session enters its account, and every buffer that it then allocates
 * counts there until it is freed. So no op can forget to charge, and a refusal comes before the
 * memory is taken. The thread's events are that session's too. Its one lock is a leaf: any other
 * may be held. */
#pragma once

#include "handles/memory.h"
#include "handles/summary.h"

/* 0 means none. */
typedef struct td_session_limits {
    size_t bytes; /* on the host, and again on each GPU */
    size_t handles;
    size_t graph_bytes;
} td_session_limits;

/* The session that did something. Zeroed is the daemon itself. */
typedef struct td_actor {
    uint64_t session;
    td_process process;
} td_actor;

TD_CHECKED td_status td_account_open(const td_session_limits *limits, td_process process,
                                     td_account **out_account);
/* Gives it its session's number, before another thread enters it. */
void td_account_identify(td_account *account, uint64_t session);

/* All that follow accept a NULL account, which has no limits. */

/* The session has ended. The account lasts while anything counts against it. */
void td_account_close(td_account *account);
td_account *td_account_retain(td_account *account);
void td_account_release(td_account *account);

/* Returns this thread's previous one, to enter again afterwards. Neither is retained. */
td_account *td_account_enter(td_account *account);
td_account *td_account_current(void);
/* Whom this thread works for. */
td_actor td_account_current_actor(void);

/* What counts against it there. Every host memory gives the same. */
size_t td_account_bytes(const td_account *account, const td_memory *memory);

/* What it could still allocate there, by its own limit and the memory's. */
size_t td_account_room(const td_account *account, const td_memory *memory);

/* `size` is above 0. The account lasts until that is refunded. */
TD_CHECKED td_status td_account_charge(td_account *account, const td_memory *memory, size_t size);
void td_account_refund(td_account *account, const td_memory *memory, size_t size);
/* The same together with td_memory_charge, for bytes that are in no buffer. */
TD_CHECKED td_status td_account_charge_both(td_account *account, td_memory *memory, size_t size);
void td_account_refund_both(td_account *account, td_memory *memory, size_t size);

/* The size of one part of a graph, which counts among the host's records and against its session's
 * limit on graphs. One thread at a time. Zeroed is empty. */
typedef struct td_graph_charge {
    td_memory *host;
    td_account *account;
    size_t size;
} td_graph_charge;

void td_graph_charge_init(td_graph_charge *charge, td_memory *host, td_account *account);
void td_graph_charge_deinit(td_graph_charge *charge);
/* Makes it at least `size`. On failure it is unchanged. */
TD_CHECKED td_status td_graph_charge_raise(td_graph_charge *charge, size_t size);
/* Makes it `size` whatever the limits, for memory that is already taken. */
void td_graph_charge_set(td_graph_charge *charge, size_t size);

/* A refusal for want of memory, about which td_census_explain can say more. */
typedef struct td_shortage {
    const td_memory *memory;   /* NULL for none */
    const td_account *account; /* whose limit it was, or NULL for the memory's. Only to compare. */
    int pid;                   /* of that account */
} td_shortage;

/* For a memory that has refused: adds the sessions that use most of it to this thread's message. */
void td_shortage_note(const td_memory *memory);
/* This thread's latest, which it then forgets. */
td_shortage td_shortage_take(void);
