/* TensorFlow's MasterService: its sessions, which belong to no connection. Any thread.
 *
 * A gRPC client may drop a connection and come back on another, so a session whose last call came
 * over a connection that is lost ends only after a grace time. */
#pragma once

#include "daemon/net/grpc.h"
#include "daemon/service/job.h"
#include "proto/master.pb-c.h"

enum {
    TD_MAX_MASTER_SESSIONS = 4096,
    TD_MAX_KEPT = 1 << 16, /* callables of one session, and likewise partial runs */
    TD_RECENT_REQUESTS = 128,
};

typedef struct td_master {
    td_service *service;
    td_grpc_server server;
    int64_t grace;
    int cpu_devices;    /* that a session sees, unless it asks for a number */
    td_sharing sharing; /* unless it asks for isolation */

    pthread_mutex_t mutex;
    td_map sessions;
    bool is_closed;
} td_master;

/* Something that a session keeps between calls: a callable or a partial run. */
typedef struct td_kept {
    void (*destroy)(struct td_kept *kept);
} td_kept;

typedef struct td_master_session {
    atomic_int references; /* the master's, and each call's */
    td_master *master;
    char name[33];
    td_holder holder;
    td_account *account;
    td_program *program;
    td_job_group jobs;
    td_roster_entry entry;
    uint64_t timeout; /* of a run that sets none */
    bool logs_placement;
    int64_t graph_version; /* needs the program's lock */
    td_task teardown;

    /* These need the master's lock. */
    td_map_entry by_name;
    uint64_t connection; /* of its latest call */
    int64_t expiry;      /* TD_NEVER while that is open */

    pthread_mutex_t mutex;            /* guards the rest */
    td_slots callables, partial_runs; /* of td_kept */
    int64_t recent_requests[TD_RECENT_REQUESTS];
    size_t request_count;
} td_master_session;

TD_CHECKED td_status td_master_create(td_service *service, const td_config *config,
                                      td_master **out_master);
/* Ends every session, and refuses new ones. */
void td_master_close(td_master *master);
/* Accepts NULL. */
void td_master_destroy(td_master *master);

/* Ends the sessions whose grace time is over. Returns when the next one's is, or TD_NEVER. */
int64_t td_master_expire(td_master *master, int64_t now);
/* Starts the grace time of the sessions that were last heard from on that connection. */
void td_master_disconnected(td_master *master, uint64_t connection);

/* No one else can find the session until td_master_add. `config` may be NULL. For a job, whose
 * thread it leaves in the session's account. */
TD_CHECKED td_status td_master_session_create(td_master *master, const Td__ConfigProto *config,
                                              td_process peer, td_master_session **out_session);
/* Accepts NULL. Ending a session can take long, so a caller that may not block leaves that to a
 * worker. */
void td_master_session_release(td_master_session *session, bool may_block);

/* Both tie the session to the call's connection, and fail if `cancel` says that it is lost. */
TD_CHECKED td_status td_master_add(td_master_session *session, uint64_t connection,
                                   const td_cancel *cancel);
TD_CHECKED td_status td_master_find(td_master *master, const char *name, uint64_t connection,
                                    const td_cancel *cancel, td_master_session **out_session);

/* Cancels its calls, and forgets it. With NULL, does so for every session. */
void td_master_remove(td_master *master, const td_master_session *session);

/* Refuses a request id that it has seen lately. TensorFlow repeats a call whose connection was
 * lost, and a step must not be applied twice. */
TD_CHECKED td_status td_master_session_check_request(td_master_session *session, int64_t id);

/* Adds to `table`, one of the session's, or destroys `kept`. `what` names its kind in errors. */
TD_CHECKED td_status td_master_session_keep(td_master_session *session, td_slots *table,
                                            td_kept *kept, const char *what, uint64_t *out_number);
