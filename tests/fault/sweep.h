/* Repeats a piece of work while its first allocation or write fails, then its second, and so on:
 * in the daemon and in libtensord, once and from then on. The quick form takes a seeded sample.
 *
 * It prints a line for each attempt, so the last line names the fault behind a failure. */
#pragma once

#include "tests/fault/injector.h"
#include "tests/integration/daemon.h"

typedef struct fault {
    bool is_in_library;
    fault_kind kind;
    bool lasts;
    long call; /* the first to fail */
} fault;

/* Calls `try_with` for each fault of the daemon's, and perhaps the library's. That arms the fault,
 * and disarms it after the work. The quick form makes `sample_size` tries of each sort. */
void for_each_fault(void (*try_with)(const fault *now), bool includes_library, long sample_size);
void fault_arm(const fault *now);
void fault_disarm(void);
bool fault_has_struck(void);
/* Prints the attempt's line. A failure must be one that the fault explains. */
void fault_judge(const fault *now, td_status status, const char *message);

/* The programs that are started between these two have the injector. */
void injection_begin(void);
void injection_end(void);

typedef struct outcome {
    const fault *fault;
    td_status status;
    /* NULL if the fault has ended it, which leaves open whether its last call took effect. */
    td_session *victim;
} outcome;

/* Work for a session of its own, the victim. The fixture's `session` looks on. `prepare`, `begin`
 * and `end` may be NULL. */
typedef struct scenario {
    void (*prepare)(void);
    /* Under the fault. It must not assert, since that allocates. */
    td_status (*attempt)(td_session *victim);
    /* With the fault lifted. */
    void (*check)(const outcome *result);
    /* Under the fault again: ends the victim's objects. */
    void (*end)(void);
    /* Deletes what is named. The daemon must then have just what it had at first. */
    void (*erase)(void);
    /* Before the fault. Without this, the victim connects under the fault too. */
    void (*begin)(td_session *victim);
    bool is_only_for_daemon;
    bool
        restarts; /* the daemon each time, to reach what it allocates only once, such as an arena */
} scenario;

void sweep(const scenario *scenario_to_try, long sample_size);

/* For `erase`: deletes it, if it exists. */
void erase_name(const char *name);

/* For SUITE_OF: a daemon with the injector and a state folder, and `session`. */
void sweep_setup(void);
void sweep_teardown(void);
/* Where that daemon serves gRPC, on loopback. */
extern uint16_t sweep_grpc_port;
