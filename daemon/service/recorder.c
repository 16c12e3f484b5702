#include "daemon/service/recorder.h"

#include "daemon/service/tracer.h"
#include "proto/base/error.h"
#include "proto/message.h"

enum { MAX_EVENTS = TD_MAX_TRACE_SIZE / TD_TRACE_EVENT_SIZE };

typedef struct known_session {
    td_map_entry by_number;
    td_actor actor;
    Td__Process process;
    Td__Session message;
} known_session;

/* A step or, with none, a whole run. */
typedef struct happening {
    const td_actor *actor;
    uint64_t run;
    int64_t start, end;
    const td_step *step;
    const td_kernel *kernel;
} happening;

void td_recorder_init(td_recorder *recorder) {
    *recorder = (td_recorder){.mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&recorder->recordings);
}

td_status td_recording_start(td_recorder *recorder, td_recording *recording, uint64_t session,
                             td_wakeup on_full) {
    *recording = (td_recording){TD__TRACE__INIT, .session = session, .on_full = on_full};
    Td__Trace *trace = &recording->trace;
    /* Only the pages that are used take memory, and no run waits for an array to be moved. */
    trace->events = td_scratch_allocate(&recording->scratch, MAX_EVENTS * sizeof *trace->events);
    trace->sessions =
        td_scratch_allocate(&recording->scratch, MAX_EVENTS * sizeof *trace->sessions);
    td_status status = trace->events && trace->sessions ? TD_OK : td_out_of_memory();
    pthread_mutex_lock(&recorder->mutex);
    if (recorder->count >= TD_MAX_RECORDINGS) {
        status = td_fail(TD_RESOURCE_EXHAUSTED, "the daemon is at its limit of %d traces at once",
                         TD_MAX_RECORDINGS);
    }
    if (status == TD_OK) {
        td_list_append(&recorder->recordings, &recording->link);
        recorder->count++;
    }
    pthread_mutex_unlock(&recorder->mutex);
    if (status != TD_OK) {
        td_scratch_deinit(&recording->scratch);
    }
    return status;
}

static void stop(td_recorder *recorder, td_recording *recording) {
    if (!td_list_is_empty(&recording->link)) {
        td_list_remove(&recording->link);
        td_map_clear(&recording->sessions);
        recorder->count--;
    }
}

void td_recording_stop(td_recorder *recorder, td_recording *recording) {
    pthread_mutex_lock(&recorder->mutex);
    stop(recorder, recording);
    pthread_mutex_unlock(&recorder->mutex);
}

bool td_recording_is_full(td_recorder *recorder, const td_recording *recording) {
    pthread_mutex_lock(&recorder->mutex);
    bool is_full = recording->trace.is_full;
    pthread_mutex_unlock(&recorder->mutex);
    return is_full;
}

static bool introduce(td_recording *recording, const td_actor *actor) {
    if (td_map_find(&recording->sessions, &actor->session, sizeof actor->session)) {
        return true;
    }
    known_session *known = td_scratch_allocate(&recording->scratch, sizeof *known);
    if (!known) {
        return false;
    }
    *known = (known_session){.actor = *actor, TD__PROCESS__INIT, TD__SESSION__INIT};
    known->process.pid = actor->process.pid;
    known->process.command = known->actor.process.command;
    known->message.id = actor->session;
    known->message.process = &known->process;
    recording->trace.sessions[recording->trace.n_sessions++] = &known->message;
    recording->size += TD_TRACE_EVENT_SIZE;
    return td_map_insert(&recording->sessions, &known->by_number, &known->actor.session,
                         sizeof actor->session) == TD_OK;
}

/* False if there is no room. */
static bool append(td_recording *recording, const happening *what) {
    recording->size += what->step ? td_trace_step_size(what->step) : TD_TRACE_EVENT_SIZE;
    if (recording->size > TD_MAX_TRACE_SIZE || !introduce(recording, what->actor)) {
        return false;
    }
    td_scratch *scratch = &recording->scratch;
    Td__TraceEvent *event = what->step ? td_trace_describe_step(what->step, what->kernel, scratch)
                                       : td_message_create(&td__trace_event__descriptor, scratch);
    if (event) {
        event->start = what->start;
        event->duration = what->end - what->start;
        event->session = what->actor->session;
        event->run = what->run;
        recording->trace.events[recording->trace.n_events++] = event;
    }
    return event != NULL;
}

/* Returns whether any recording wants the session. With no `what`, it only looks. */
static bool offer(td_recorder *recorder, const td_actor *actor, const happening *what) {
    if (recorder->count == 0) {
        return false;
    }
    bool is_wanted = false;
    pthread_mutex_lock(&recorder->mutex);
    TD_LIST_EACH (link, &recorder->recordings) {
        td_recording *recording = TD_CONTAINER(link, td_recording, link);
        if (recording->session && recording->session != actor->session) {
            continue;
        }
        is_wanted = true;
        if (what && !append(recording, what)) {
            recording->trace.is_full = true;
            stop(recorder, recording);
            recording->on_full.call(recording->on_full.context);
        }
    }
    pthread_mutex_unlock(&recorder->mutex);
    return is_wanted;
}

/* Whatever becomes of a recording, the run does not fail. */
static td_status observe(td_observer *observer, const td_step *step, const td_kernel *kernel,
                         int64_t start, int64_t end) {
    td_tap *tap = (td_tap *)observer;
    happening what = {tap->actor, tap->run, start, end, step, kernel};
    if (!offer(tap->recorder, tap->actor, &what)) {
        td_tap_detach(tap); /* the rest of a long run need not wait for its GPU at every step */
    }
    return tap->displaced ? tap->displaced->observe(tap->displaced, step, kernel, start, end)
                          : TD_OK;
}

bool td_tap_attach(td_tap *tap, td_recorder *recorder, td_execution *execution,
                   const td_actor *actor, uint64_t run) {
    if (!offer(recorder, actor, NULL)) {
        return false;
    }
    *tap = (td_tap){{observe}, recorder, execution, execution->observer, actor, run};
    execution->observer = &tap->observer;
    return true;
}

void td_tap_detach(td_tap *tap) {
    tap->execution->observer = tap->displaced;
}

void td_recorder_end_run(td_recorder *recorder, const td_actor *actor, uint64_t run,
                         int64_t start) {
    if (recorder->count > 0) {
        offer(recorder, actor, &(happening){actor, run, start, td_now()});
    }
}
