#include "daemon/service/master/master.h"

#include "daemon/log.h"
#include "daemon/service/master/call.h"
#include "daemon/service/master/devices.h"
#include "proto/base/entropy.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

td_status td_master_create(td_service *service, const td_config *config, td_master **out_master) {
    td_master *master = malloc(sizeof *master);
    if (!master) {
        return td_out_of_memory();
    }
    *master = (td_master){.service = service,
                          .grace = config->grpc_grace,
                          .cpu_devices = config->cpu_devices,
                          .sharing = config->share_default_container ? TD_SHARE_EVERYTHING
                                                                     : TD_SHARE_NAMED,
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_grpc_server_init(&master->server, service->loop, td_service_host_memory(service),
                        &td_master_handler, master);
    *out_master = master;
    return TD_OK;
}

void td_master_close(td_master *master) {
    pthread_mutex_lock(&master->mutex);
    master->is_closed = true;
    pthread_mutex_unlock(&master->mutex);
    td_master_remove(master, NULL);
}

void td_master_destroy(td_master *master) {
    if (master) {
        pthread_mutex_destroy(&master->mutex);
        free(master);
    }
}

/* ---- One session ---- */

static void destroy_all(td_slots *table) {
    uint32_t cursor = 0;
    for (td_kept *kept; (kept = td_slots_next(table, &cursor));) {
        kept->destroy(kept);
    }
    td_slots_deinit(table);
}

static void tear_down(td_task *task) {
    td_master_session *session = TD_CONTAINER(task, td_master_session, teardown);
    td_service *service = session->master->service;
    destroy_all(&session->callables);
    destroy_all(&session->partial_runs);
    td_program_release(session->program);
    td_holder_deinit(&session->holder, service->runtime.store);
    td_roster_leave(&service->roster, &session->entry);
    td_account_close(session->account);
    td_job_group_deinit(&session->jobs);
    pthread_mutex_destroy(&session->mutex);
    free(session);
    td_service_end_session(service);
    td_loop_let_go(service->loop);
}

void td_master_session_release(td_master_session *session, bool may_block) {
    if (!session || --session->references > 0) {
        return;
    }
    if (may_block) {
        tear_down(&session->teardown);
    } else {
        td_pool_submit(session->master->service->pool, &session->teardown);
    }
}

static td_status configure(td_master_session *session, const Td__ConfigProto *config) {
    td_master *master = session->master;
    uint64_t random[2];
    TD_TRY(td_entropy_fill(random, sizeof random));
    snprintf(session->name, sizeof session->name, "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    session->timeout = td_milliseconds(config->operation_timeout_in_ms);
    session->logs_placement = config->log_device_placement;
    const td_session_limits *limits = &master->service->session_limits;
    session->holder.handle_limit = limits->handles;
    TD_TRY(td_account_open(limits, session->holder.process, &session->account));
    td_account_enter(session->account);
    TD_TRY(
        td_program_create(&master->service->runtime, session->holder.process, &session->program));
    td_program *program = session->program;
    program->rules = (td_scope_rules){
        config->isolate_session_state ? TD_SHARE_NOTHING : master->sharing, TD_INVALID_ARGUMENT};
    program->places_softly = config->allow_soft_placement;
    return td_master_choose_devices(master, config, program);
}

td_status td_master_session_create(td_master *master, const Td__ConfigProto *config,
                                   td_process peer, td_master_session **out_session) {
    static const Td__ConfigProto defaults = TD__CONFIG_PROTO__INIT;
    td_master_session *session = malloc(sizeof *session);
    if (!session) {
        return td_out_of_memory();
    }
    *session = (td_master_session){.references = 1,
                                   .master = master,
                                   .teardown.run = tear_down,
                                   .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_holder_init(&session->holder, peer);
    td_job_group_init(&session->jobs);
    td_loop_hold(master->service->loop);
    master->service->sessions++;
    td_status status = configure(session, config ? config : &defaults);
    if (status != TD_OK) {
        td_master_session_release(session, true);
        return status;
    }
    *out_session = session;
    return TD_OK;
}

td_status td_master_session_check_request(td_master_session *session, int64_t id) {
    if (id == 0) {
        return TD_OK;
    }
    bool is_repeat = false;
    pthread_mutex_lock(&session->mutex);
    for (size_t i = 0; i < TD_RECENT_REQUESTS; i++) {
        is_repeat |= session->recent_requests[i] == id;
    }
    session->recent_requests[session->request_count++ % TD_RECENT_REQUESTS] = id;
    pthread_mutex_unlock(&session->mutex);
    return is_repeat ? td_fail(TD_ABORTED, "the same request was received twice: its connection "
                                           "was lost, and it may have taken effect")
                     : TD_OK;
}

td_status td_master_session_keep(td_master_session *session, td_slots *table, td_kept *kept,
                                 const char *what, uint64_t *out_number) {
    pthread_mutex_lock(&session->mutex);
    td_status status = table->count < TD_MAX_KEPT
                           ? td_slots_add(table, kept, out_number)
                           : td_fail(TD_RESOURCE_EXHAUSTED, "the session is at its limit of %d %s",
                                     TD_MAX_KEPT, what);
    pthread_mutex_unlock(&session->mutex);
    if (status != TD_OK) {
        kept->destroy(kept);
    }
    return status;
}

/* ---- The table of sessions ---- */

static td_master_session *session_at(td_map_entry *entry) {
    return entry ? TD_CONTAINER(entry, td_master_session, by_name) : NULL;
}

/* A lost connection's calls are cancelled before td_master_disconnected takes the lock. So a call
 * that is not cancelled here cannot tie a session to a connection whose loss is already past. */
static td_status attach(td_master_session *session, uint64_t connection, const td_cancel *cancel) {
    TD_TRY(td_cancel_check(cancel));
    session->connection = connection;
    session->expiry = TD_NEVER;
    return TD_OK;
}

static td_status add(td_master *master, td_master_session *session) {
    if (master->is_closed) {
        return td_fail(TD_UNAVAILABLE, "the daemon is stopping");
    }
    if (session->entry.is_killed) {
        return td_roster_blame_killer(&session->entry, TD_ABORTED);
    }
    if (td_map_count(&master->sessions) >= TD_MAX_MASTER_SESSIONS) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "the daemon is at its limit of %d TensorFlow sessions",
                       TD_MAX_MASTER_SESSIONS);
    }
    TD_TRY(
        td_map_insert(&master->sessions, &session->by_name, session->name, strlen(session->name)));
    session->references++;
    return TD_OK;
}

static void kill_session(td_roster_entry *entry) {
    td_master_session *session = TD_CONTAINER(entry, td_master_session, entry);
    td_log(TD_LOG_WARNING, "ended the TensorFlow session of process %d, as process %d asked",
           session->holder.process.pid, entry->killer.pid);
    td_master_remove(session->master, session);
}

td_status td_master_add(td_master_session *session, uint64_t connection, const td_cancel *cancel) {
    static const td_session_kind kind = {"tensorflow", kill_session};
    td_master *master = session->master;
    TD_TRY(td_roster_join(&master->service->roster, &session->entry, &kind, &session->holder,
                          session->account, &session->jobs));
    pthread_mutex_lock(&master->mutex);
    td_status status = attach(session, connection, cancel);
    if (status == TD_OK) {
        status = add(master, session);
    }
    pthread_mutex_unlock(&master->mutex);
    return status;
}

td_status td_master_find(td_master *master, const char *name, uint64_t connection,
                         const td_cancel *cancel, td_master_session **out_session) {
    pthread_mutex_lock(&master->mutex);
    td_master_session *session = session_at(td_map_find(&master->sessions, name, strlen(name)));
    td_status status =
        session ? attach(session, connection, cancel)
                : td_fail(TD_ABORTED,
                          "session \"%.64s\" is not found: it was closed, reset or killed with "
                          "tensorctl, it was disconnected for longer than --grpc-grace, or the "
                          "daemon has restarted",
                          name);
    if (status == TD_OK) {
        session->references++;
        *out_session = session;
    }
    pthread_mutex_unlock(&master->mutex);
    return status;
}

static void forget(td_master *master, td_master_session *session) {
    td_map_remove(&master->sessions, &session->by_name);
    td_job_group_close(&session->jobs);
    td_master_session_release(session, false);
}

void td_master_remove(td_master *master, const td_master_session *session) {
    pthread_mutex_lock(&master->mutex);
    for (td_map_entry *entry = master->sessions.head, *next; entry; entry = next) {
        next = td_map_next(entry);
        if (!session || session_at(entry) == session) {
            forget(master, session_at(entry));
        }
    }
    pthread_mutex_unlock(&master->mutex);
}

int64_t td_master_expire(td_master *master, int64_t now) {
    int64_t soonest = TD_NEVER;
    pthread_mutex_lock(&master->mutex);
    for (td_map_entry *entry = master->sessions.head, *next; entry; entry = next) {
        td_master_session *session = session_at(entry);
        next = td_map_next(entry);
        if (session->expiry <= now) {
            td_log(TD_LOG_INFO,
                   "ended the TensorFlow session of process %d, which did not come back",
                   session->holder.process.pid);
            forget(master, session);
        } else if (session->expiry < soonest) {
            soonest = session->expiry;
        }
    }
    pthread_mutex_unlock(&master->mutex);
    return soonest;
}

void td_master_disconnected(td_master *master, uint64_t connection) {
    pthread_mutex_lock(&master->mutex);
    for (td_map_entry *entry = master->sessions.head; entry; entry = td_map_next(entry)) {
        if (session_at(entry)->connection == connection) {
            session_at(entry)->expiry = td_now() + master->grace;
        }
    }
    pthread_mutex_unlock(&master->mutex);
    td_janitor_wake(&master->service->janitor);
}
