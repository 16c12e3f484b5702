#include "daemon/log.h"
#include "daemon/service/commands.h"
#include "kernels/ops/queue.h"
#include "proto/base/text.h"
#include "proto/base/wall_clock.h"

#include <inttypes.h>

/* ---- Saving ---- */

static void log_success(const td_snapshot_report *before, const td_snapshot_report *report,
                        int64_t duration) {
    if (report->number != before->number) {
        td_log(TD_LOG_INFO, "saved snapshot %" PRIu64 ": wrote %s of %s in %.3f s", report->number,
               td_size_text(report->bytes_written).text, td_size_text(report->bytes).text,
               (double)duration / TD_SECOND);
    }
}

/* Only one thread at a time comes here, so it may read `stats` with no lock. */
static td_status save(td_persistence *persistence, td_gate *gate) {
    td_snapshot_report report;
    int64_t start = td_now(), time = td_wall_clock();
    td_status status = td_annotate(td_snapshots_save(persistence->snapshots, gate, &report),
                                   "cannot save a snapshot in %s", persistence->path);
    td_snapshot_stats stats = persistence->stats;
    if (status == TD_OK) {
        stats = (td_snapshot_stats){report, td_now() - start, time, stats.failures};
        log_success(&persistence->stats.latest, &report, stats.duration);
    } else {
        stats.failures++;
    }
    pthread_mutex_lock(&persistence->mutex);
    persistence->stats = stats;
    td_error_deinit(&persistence->outcome);
    persistence->outcome = (td_error){0};
    td_error_keep(&persistence->outcome, status);
    persistence->ended = persistence->begun;
    for (td_list *link; (link = td_list_pop(&persistence->watchers));) {
        td_watcher *watcher = TD_CONTAINER(link, td_watcher, link);
        watcher->notify(watcher);
    }
    pthread_mutex_unlock(&persistence->mutex);
    return status;
}

/* The interval runs from the end of one snapshot, so a slow disk still gets a rest. */
static int64_t save_if_due(void *context, int64_t now) {
    td_persistence *persistence = context;
    pthread_mutex_lock(&persistence->mutex);
    int64_t due = persistence->is_stopping ? TD_NEVER : persistence->due;
    if (due <= now) {
        persistence->begun++;
        persistence->due = TD_NEVER;
    }
    pthread_mutex_unlock(&persistence->mutex);
    if (due > now) {
        return due;
    }
    if (save(persistence, &persistence->gate) != TD_OK) {
        td_log(TD_LOG_ERROR, "%s", td_error_message());
    }
    pthread_mutex_lock(&persistence->mutex);
    if (persistence->due == TD_NEVER) {
        persistence->due = td_deadline_after((uint64_t)persistence->interval);
    }
    due = persistence->due;
    pthread_mutex_unlock(&persistence->mutex);
    return due;
}

td_snapshot_stats td_persistence_stats(td_persistence *persistence) {
    if (!persistence->snapshots) {
        return (td_snapshot_stats){0};
    }
    pthread_mutex_lock(&persistence->mutex);
    td_snapshot_stats stats = persistence->stats;
    pthread_mutex_unlock(&persistence->mutex);
    return stats;
}

/* ---- The call ---- */

/* Parks until an attempt that began after the request has ended. Requests that come together share
 * one. With the lock. */
static td_status await_attempt(td_persistence *persistence, td_request *request) {
    td_watcher *watcher = &request->watcher;
    if (!watcher->notify) {
        *watcher = (td_watcher){.newer_than = persistence->begun, .notify = td_request_notify};
        td_list_init(&watcher->link);
        persistence->due = 0;
        td_janitor_wake(&persistence->saver);
    }
    td_list_remove(&watcher->link);
    if (persistence->ended > watcher->newer_than) {
        return td_error_raise(&persistence->outcome);
    }
    TD_TRY(td_cancel_check(&request->job.cancel));
    td_list_append(&persistence->watchers, &watcher->link);
    return TD_PARKED;
}

td_status td_request_await_snapshot(td_request *request) {
    td_persistence *persistence = &request->job.service->persistence;
    TD_TRY(td_request_detach(request));
    pthread_mutex_lock(&persistence->mutex);
    td_status status = await_attempt(persistence, request);
    pthread_mutex_unlock(&persistence->mutex);
    return status;
}

td_status td_command_snapshot(td_request *request) {
    td_persistence *persistence = &request->job.service->persistence;
    if (!persistence->snapshots) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "the daemon keeps no snapshots: start it with --state-dir DIR");
    }
    TD_TRY(td_request_await_snapshot(request));
    Td__Snapshot *result = td_request_result(request, TD__REPLY__RESULT_SNAPSHOT);
    if (!result) {
        return td_out_of_memory();
    }
    td_snapshot_report latest = td_persistence_stats(persistence).latest;
    result->number = latest.number;
    result->object_count = latest.objects;
    result->bytes = latest.bytes;
    result->bytes_written = latest.bytes_written;
    return TD_OK;
}

/* ---- Starting and stopping ---- */

static td_memory *find_memory(void *devices, const char *name) {
    td_device *device;
    bool is_found = td_devices_find(devices, name, &TD_EVERY_DEVICE, &device) == TD_OK;
    return is_found && !device->fault ? &device->memory : NULL;
}

static td_status restore(td_service *service, td_snapshot_report *out_report) {
    td_persistence *persistence = &service->persistence;
    td_snapshot_site site = {service->runtime.store,    td_service_host_memory(service),
                             &persistence->staging,     find_memory,
                             &service->runtime.devices, td_queue_complete_rules};
    td_status status =
        td_snapshots_open(persistence->path, &site, &persistence->snapshots, out_report);
    if (status == TD_DATA_LOSS) {
        return td_annotate(status,
                           "the snapshot in %s is damaged, and was left as it is (put back a copy, "
                           "or move it away to start empty)",
                           persistence->path);
    }
    return td_annotate(status, "cannot use the state directory %s", persistence->path);
}

td_status td_persistence_start(td_service *service, const td_config *config) {
    td_persistence *persistence = &service->persistence;
    if (!config->state_dir) {
        return TD_OK;
    }
    *persistence = (td_persistence){.path = config->state_dir,
                                    .interval = config->snapshot_interval,
                                    .no_limit = {SIZE_MAX, "--memory-limit"},
                                    .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&persistence->watchers);
    td_gate_init(&persistence->gate);
    td_janitor_init(&persistence->saver, save_if_due, persistence);
    td_host_memory_init(&persistence->staging, &service->host,
                        td_service_host_memory(service)->device);
    persistence->staging.quota = &persistence->no_limit;

    td_snapshot_report report;
    int64_t start = td_now();
    TD_TRY(restore(service, &report));
    td_log(TD_LOG_INFO, "restored snapshot %" PRIu64 " from %s: %" PRIu64 " objects, %s, in %.3f s",
           report.number, persistence->path, report.objects, td_size_text(report.bytes).text,
           (double)(td_now() - start) / TD_SECOND);
    if (report.moved_tensors > 0) {
        td_log(TD_LOG_WARNING,
               "%" PRIu64 " tensor(s) are now on CPU:0, since their devices are absent or full",
               report.moved_tensors);
    }
    if (report.raised_limit > 0) {
        td_log(TD_LOG_WARNING,
               "the snapshot takes more memory than when it was saved, so --memory-limit is %s "
               "until the daemon restarts",
               td_size_text(report.raised_limit).text);
    }
    persistence->stats = (td_snapshot_stats){report, .confirmed = td_wall_clock()};
    persistence->due = td_deadline_after((uint64_t)persistence->interval);
    service->runtime.gate = &persistence->gate;
    return td_janitor_start(&persistence->saver);
}

/* A run that is inside the gate may need the loop to get to its end. */
static void turn_loop(void *loop) {
    uv_run(&((td_loop *)loop)->uv, UV_RUN_NOWAIT);
}

static bool is_saving(td_persistence *persistence) {
    pthread_mutex_lock(&persistence->mutex);
    persistence->is_stopping = true;
    bool is_under_way = persistence->begun > persistence->ended;
    pthread_mutex_unlock(&persistence->mutex);
    return is_under_way;
}

void td_persistence_prepare_to_stop(td_service *service) {
    td_persistence *persistence = &service->persistence;
    if (!persistence->snapshots) {
        return;
    }
    while (is_saving(persistence)) {
        turn_loop(service->loop);
        struct timespec interval = td_timespec(TD_MILLISECOND);
        nanosleep(&interval, NULL);
    }
    td_janitor_stop(&persistence->saver);
    td_gate_seal(&persistence->gate, (td_wakeup){turn_loop, service->loop});
    /* Clients take the end of their connections to mean that the daemon is done, so the long part
     * comes first. If it fails, td_persistence_stop tries again, and reports. */
    if (save(persistence, NULL) != TD_OK) {
        td_log(TD_LOG_WARNING, "%s", td_error_message());
    }
}

td_status td_persistence_stop(td_service *service) {
    td_persistence *persistence = &service->persistence;
    if (!persistence->snapshots) {
        return TD_OK;
    }
    td_janitor_stop(&persistence->saver);
    /* If it never served, the disk has all that there is. */
    td_status status = persistence->is_stopping ? save(persistence, NULL) : TD_OK;
    td_snapshots_close(persistence->snapshots);
    persistence->snapshots = NULL;
    td_error_deinit(&persistence->outcome);
    return status;
}
