#include "daemon/service/job.h"

#include "daemon/service/fresh_pages.h"
#include "handles/census.h"

/* In nanoseconds. Up to this, a run costs less than waking a thread on another core and back. */
enum { LOOP_BUDGET = 60 * 1000 };

/* A job that has run out of patience looks now and then whether it is still only held up: nothing
 * wakes it when the one ahead of it begins to wait. The later it is, the less often it looks. */
#define LEAST_LOOK_INTERVAL TD_MILLISECOND
#define MOST_LOOK_INTERVAL (500 * TD_MILLISECOND)

enum { AWAKE, ASLEEP, WOKEN };

/* ---- Attempts ---- */

static void attempt(td_job *job);

static void continue_on_worker(td_task *task) {
    td_job *job = TD_CONTAINER(task, td_job, task);
    job->may_block = true;
    attempt(job);
}

static void continue_on_loop(td_task *task) {
    td_job *job = TD_CONTAINER(task, td_job, task);
    td_alarm_destroy(job->alarm);
    job->alarm = NULL;
    job->may_block = false;
    job->sleep = AWAKE;
    attempt(job);
}

void td_job_wake(td_job *job) {
    if (atomic_exchange(&job->sleep, WOKEN) == ASLEEP) {
        td_loop_post(job->service->loop, &job->task);
    }
}

void td_job_cancel(td_job *job) {
    job->cancel.requested = true;
    td_job_wake(job);
}

static void wake_job(void *job) {
    td_job_wake(job);
}

td_wakeup td_job_wakeup(td_job *job) {
    return (td_wakeup){wake_job, job};
}

void td_job_init_sleeper(td_job *job, td_sleeper *sleeper) {
    sleeper->wakeup = td_job_wakeup(job);
    td_list_init(&sleeper->link);
}

static int64_t look_interval(int64_t lateness) {
    int64_t interval = LEAST_LOOK_INTERVAL + lateness / 2;
    return interval < MOST_LOOK_INTERVAL ? interval : MOST_LOOK_INTERVAL;
}

/* When a parked job must try again though nothing has woken it. */
static int64_t next_try(td_job *job) {
    if (job->patience >= job->cancel.deadline || job->awaits_turn) {
        return job->cancel.deadline;
    }
    int64_t now = td_now();
    if (now >= job->patience && job->is_held_up) {
        return now + look_interval(now - job->patience);
    }
    if (now >= job->patience) {
        job->cancel.deadline = job->patience; /* which its next try finds */
    }
    return job->patience;
}

/* Only the loop thread can set an alarm, so a worker sends the job there to try again. */
static void park(td_job *job) {
    td_loop *loop = job->service->loop;
    int64_t deadline = next_try(job);
    job->task.run = continue_on_loop;
    if (!job->may_block && deadline != TD_NEVER &&
        td_alarm_create(loop, deadline, wake_job, job, &job->alarm) != TD_OK) {
        job->lacks_alarm = true;
        td_job_cancel(job);
    }
    if (job->may_block || !atomic_compare_exchange_strong(&job->sleep, &(int){AWAKE}, ASLEEP)) {
        td_loop_post(loop, &job->task);
    }
}

static void attempt(td_job *job) {
    if (job->is_blocked) {
        job->is_blocked = false;
        job->group->blocked_count--;
    }
    job->is_held_up = job->awaits_turn = false;
    td_status status = job->type->attempt(job);
    if (status == TD_DEFERRED) {
        job->task.run = continue_on_worker;
        td_pool_submit(job->service->pool, &job->task);
    } else if (status == TD_PARKED) {
        if (job->group && !job->is_held_up && !job->is_onlooker) {
            job->is_blocked = true;
            job->group->blocked_count++;
        }
        park(job);
    } else {
        status = status == TD_CANCELLED && job->lacks_alarm ? td_out_of_memory() : status;
        td_outcomes_note(&job->service->outcomes, status, job->is_run, job->began);
        job->type->finish(job, status);
    }
}

void td_job_init(td_job *job, const td_job_type *type, td_service *service, uint32_t number) {
    *job = (td_job){type,
                    service,
                    number,
                    .cancel.deadline = TD_NEVER,
                    .patience = TD_NEVER,
                    .began = td_now()};
}

void td_job_start(td_job *job) {
    attempt(job);
}

static td_status explain_refusal(td_job *job) {
    TD_TRY(td_job_leave_loop(job));
    td_status status = td_error_raise(&job->refusal);
    td_error_deinit(&job->refusal);
    td_census_explain(job->service->runtime.store, &job->service->pins, job->shortage);
    return status;
}

td_status td_job_work(td_job *job, td_account *account, td_status (*work)(td_job *job)) {
    if (job->refusal.status == TD_OK) {
        td_shortage_take();
        td_account *previous = td_account_enter(account);
        td_fresh_pages_heed(&job->cancel);
        td_status status = work(job);
        td_fresh_pages_heed(NULL);
        td_account_enter(previous);
        if (status != TD_RESOURCE_EXHAUSTED || !(job->shortage = td_shortage_take()).memory) {
            return status;
        }
        td_error_keep(&job->refusal, status);
    }
    return explain_refusal(job);
}

void td_job_set_timeout(td_job *job, uint64_t timeout) {
    int64_t deadline = td_deadline_from(job->began, timeout);
    job->cancel.deadline = deadline < job->cancel.deadline ? deadline : job->cancel.deadline;
}

void td_job_set_patience(td_job *job, uint64_t timeout) {
    job->patience = td_deadline_from(job->began, timeout);
}

/* ---- Groups ---- */

void td_job_group_init(td_job_group *group) {
    *group = (td_job_group){PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&group->jobs);
    td_turn_line_init(&group->line);
}

void td_job_group_deinit(td_job_group *group) {
    pthread_mutex_destroy(&group->mutex);
}

/* With no `number`, closes the group. */
static void cancel_jobs(td_job_group *group, const uint32_t *number) {
    pthread_mutex_lock(&group->mutex);
    group->is_closed |= !number;
    TD_LIST_EACH (link, &group->jobs) {
        td_job *job = TD_CONTAINER(link, td_job, link);
        if (!number || job->number == *number) {
            td_job_cancel(job);
        }
    }
    pthread_mutex_unlock(&group->mutex);
}

void td_job_group_cancel(td_job_group *group, uint32_t number) {
    cancel_jobs(group, &number);
}

void td_job_group_close(td_job_group *group) {
    cancel_jobs(group, NULL);
}

td_status td_job_join(td_job *job, td_job_group *group) {
    if (job->group) {
        return TD_OK;
    }
    pthread_mutex_lock(&group->mutex);
    if (group->count < TD_MAX_JOBS) {
        group->count++;
        td_list_append(&group->jobs, &job->link);
        job->group = group;
        job->service->calls_under_way++;
    }
    if (group->is_closed) {
        job->cancel.requested = true;
    }
    pthread_mutex_unlock(&group->mutex);
    return job->group ? TD_OK
                      : td_fail(TD_RESOURCE_EXHAUSTED,
                                "the session is at its limit of %d calls under way", TD_MAX_JOBS);
}

void td_job_leave(td_job *job) {
    td_job_group *group = job->group;
    if (!group) {
        return;
    }
    td_turn_give_up(&job->service->turns, &job->turn);
    pthread_mutex_lock(&group->mutex);
    td_list_remove(&job->link);
    group->count--;
    pthread_mutex_unlock(&group->mutex);
    job->service->calls_under_way--;
}

/* ---- Runs ---- */

static td_status await_turn(td_job *job) {
    job->is_held_up = job->awaits_turn = true;
    return TD_PARKED;
}

static td_status take_turn(td_job *job) {
    TD_TRY(td_cancel_check(&job->cancel));
    return td_turn_ask(&job->service->turns, &job->group->line, &job->turn, td_job_wakeup(job))
               ? TD_OK
               : await_turn(job);
}

/* A run that waits for a resource needs no turn, and the run that will end its wait may. */
static td_status proceed(td_job *job, td_execution *execution, double *budget) {
    td_status status = td_execution_continue(execution, budget);
    if (status == TD_PARKED) {
        job->is_held_up = job->patience != TD_NEVER &&
                          (execution->pass.is_turned_away ||
                           td_frame_is_held_up(execution->top.frame, execution->top.plan));
        td_turn_give_up(&job->service->turns, &job->turn);
    }
    return status;
}

static td_status compute(td_job *job, td_execution *execution) {
    if (!job->may_block) {
        double budget = LOOP_BUDGET;
        td_status status = proceed(job, execution, &budget);
        if (status != TD_DEFERRED) {
            return status;
        }
    }
    if (!td_execution_has_steps(execution)) { /* a large reply needs a worker, but no turn */
        TD_TRY(td_job_leave_loop(job));
        return proceed(job, execution, NULL);
    }
    TD_TRY(take_turn(job));
    TD_TRY(td_job_leave_loop(job));
    execution->slice = td_turns_slice(&job->service->turns);
    td_status status = proceed(job, execution, NULL);
    if (status != TD_DEFERRED) {
        return status;
    }
    td_turn_give_way(&job->service->turns, &job->turn);
    return await_turn(job);
}

/* Counts the run, and lets those who record its session see it. */
static td_status compute_in_view(td_job *job, td_execution *execution) {
    td_roster_entry *session = job->group->session;
    td_recorder *recorder = &job->service->recorder;
    job->run = job->run ? job->run : ++session->runs;
    td_tap tap;
    bool is_tapped = td_tap_attach(&tap, recorder, execution, &session->actor, job->run);
    td_status status = compute(job, execution);
    if (is_tapped) {
        td_tap_detach(&tap);
    }
    if (status != TD_DEFERRED && status != TD_PARKED && !job->has_computed) {
        job->has_computed = true;
        td_recorder_end_run(recorder, &session->actor, job->run, job->began);
    }
    return status;
}

td_status td_job_compute(td_job *job, td_execution *execution) {
    job->is_run = true;
    execution->scope.wakeup = td_job_wakeup(job);
    td_status status = compute_in_view(job, execution);
    if (td_is_failure(status)) { /* a partial run outlives the job that its waiters would wake */
        td_frame_stop_waiting(execution->top.frame, execution->top.plan);
    }
    return status;
}
