/* Work for a client, of either protocol, that finds its own thread.
 *
 * A job is first attempted on the loop thread, where most finish. An attempt that returns
 * TD_DEFERRED is repeated on a worker, with `may_block`. One that returns TD_PARKED takes no
 * thread, and is repeated after td_job_wake, cancellation or its deadline. */
#pragma once

#include "daemon/graph/execution.h"
#include "daemon/service/service.h"
#include "proto/base/error.h"

enum {
    TD_MAX_JOBS = 4096, /* in one group */
    /* Copying this much into cold pages takes about a fifth of a millisecond. */
    TD_MAX_COPY_ON_LOOP = 256 << 10,
};

/* The jobs of one session that may take long. Any thread. */
typedef struct td_job_group {
    pthread_mutex_t mutex;
    td_list jobs;
    atomic_size_t count, blocked_count; /* may be read with no lock */
    td_turn_line line;
    bool is_closed;
    td_roster_entry *session; /* set before any job joins */
} td_job_group;

void td_job_group_init(td_job_group *group);
void td_job_group_deinit(td_job_group *group);
void td_job_group_cancel(td_job_group *group, uint32_t number);
/* Cancels every job, those that join later too. */
void td_job_group_close(td_job_group *group);

typedef struct td_job td_job;

typedef struct td_job_type {
    td_status (*attempt)(td_job *job);
    /* Calls td_job_leave, and ends the job's storage. */
    void (*finish)(td_job *job, td_status status);
} td_job_type;

struct td_job {
    const td_job_type *type;
    td_service *service;
    uint32_t number; /* for td_job_group_cancel */
    td_cancel cancel;
    int64_t patience; /* a deadline that counts only if the job has to park */
    bool may_block;
    bool is_onlooker;    /* it waits to see what others do, which is not being blocked */
    td_job_group *group; /* NULL until it joins one */

    /* Private. */
    td_list link; /* needs the group's lock */
    td_turn turn;
    bool is_held_up;  /* its last try parked only to let work that is under way end */
    bool awaits_turn; /* in which case it will be woken */
    bool is_blocked, has_computed;
    uint64_t run; /* its place among its session's, once it computes */
    td_task task;
    int64_t began;
    bool is_run;
    td_alarm *alarm;
    bool lacks_alarm; /* and so was cancelled */
    atomic_int sleep;
    td_error refusal; /* on its way to a worker, which will explain it */
    td_shortage shortage;
};

void td_job_init(td_job *job, const td_job_type *type, td_service *service, uint32_t number);
/* Makes the first attempt. Loop thread. */
void td_job_start(td_job *job);

/* For an attempt: calls `work` in `account`, which may be NULL. If that is refused for want of
 * memory, this adds who holds it. That takes a worker, and so one more attempt, without `work`. */
TD_CHECKED td_status td_job_work(td_job *job, td_account *account, td_status (*work)(td_job *job));

/* Fails if the group is full. Does nothing the second time. */
TD_CHECKED td_status td_job_join(td_job *job, td_job_group *group);
/* Also if it never joined. */
void td_job_leave(td_job *job);

/* Counts from when the job began, and never makes its deadline later. 0 means none. */
void td_job_set_timeout(td_job *job, uint64_t timeout);
/* The same, but a job goes on to its end if it need not wait, or only for its turn. */
void td_job_set_patience(td_job *job, uint64_t timeout);

/* Any thread, as long as the job cannot end meanwhile. */
void td_job_wake(td_job *job);
void td_job_cancel(td_job *job);
/* A call of td_job_wake. */
td_wakeup td_job_wakeup(td_job *job);
/* Makes a sleeper, in no list yet, that stands for the job. */
void td_job_init_sleeper(td_job *job, td_sleeper *sleeper);

/* For work that grows with the data: TD_TRY(td_job_leave_loop(job)). */
TD_CHECKED static inline td_status td_job_leave_loop(const td_job *job) {
    return job->may_block ? TD_OK : TD_DEFERRED;
}

/* Takes an execution to its end, for a job that has joined a group. A long run needs a turn on the
 * workers (turns.h), and parks while it has none. */
TD_CHECKED td_status td_job_compute(td_job *job, td_execution *execution);
