#include "daemon/graph/blocking_call.h"

#include "daemon/graph/call.h"

/* Cancellation wakes no one, so a wait looks for it this often. */
#define POLL_INTERVAL (10 * TD_MILLISECOND)

typedef struct sleeper {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool is_woken;
} sleeper;

static void wake(void *context) {
    sleeper *thread = context;
    pthread_mutex_lock(&thread->mutex);
    thread->is_woken = true;
    pthread_cond_signal(&thread->changed);
    pthread_mutex_unlock(&thread->mutex);
}

static void doze(sleeper *thread) {
    struct timespec until = td_timespec(td_now() + POLL_INTERVAL);
    pthread_mutex_lock(&thread->mutex);
    if (!thread->is_woken) {
        pthread_cond_clockwait(&thread->changed, &thread->mutex, CLOCK_MONOTONIC, &until);
    }
    thread->is_woken = false;
    pthread_mutex_unlock(&thread->mutex);
}

static td_status finish(td_execution *execution, td_callee *callee, sleeper *thread) {
    td_status status;
    while ((status = td_callee_continue(execution, callee, NULL)) == TD_PARKED) {
        doze(thread);
    }
    TD_TRY(status);
    return td_execution_finish_devices(execution);
}

td_status td_blocking_call(td_function *function, td_scope *scope, const td_cancel *cancel,
                           td_value *arguments, size_t argument_count, td_value *out_results) {
    sleeper thread = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    /* The scope is lent to an execution that has no steps of its own. */
    td_execution execution = {td_definition_of(function)->body, .scope = *scope, .cancel = cancel};
    execution.scope.may_block = true;
    execution.scope.wakeup = (td_wakeup){wake, &thread};

    td_callee callee = {0};
    td_status status = td_callee_begin(&execution, &callee, function, arguments, argument_count);
    td_values_deinit(arguments, argument_count);
    if (status == TD_OK) {
        status = finish(&execution, &callee, &thread);
    }
    for (size_t i = 0; i < function->result_count; i++) {
        out_results[i] =
            status == TD_OK ? td_value_take(&callee.activation.frame->results[i]) : (td_value){0};
    }
    td_callee_end(&callee);

    execution.scope.may_block = scope->may_block;
    execution.scope.wakeup = scope->wakeup;
    *scope = execution.scope;
    pthread_cond_destroy(&thread.changed);
    pthread_mutex_destroy(&thread.mutex);
    return status;
}
