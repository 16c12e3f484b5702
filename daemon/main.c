/* tensord: starts the service, opens its doors, and on a signal closes them in order. */
#include "daemon/config.h"
#include "daemon/log.h"
#include "daemon/net/grpc_door.h"
#include "daemon/net/unix_door.h"
#include "daemon/notify.h"
#include "daemon/service/arrivals.h"
#include "daemon/service/client.h"
#include "daemon/service/idle.h"
#include "daemon/service/master/master.h"
#include "daemon/service/metrics.h"
#include "kernels/cpu/isa.h"
#include "kernels/files/root.h"
#include "proto/base/text.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { EXIT_USAGE = 2 };

/* Each session takes two descriptors, and the usual soft limit is only 1024. */
static void raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static void log_devices(const td_devices *devices) {
    for (const td_device *at = devices->all; at < devices->all + devices->count; at++) {
        td_log(at->backend == TD_BACKEND_CPU ? TD_LOG_DEBUG : TD_LOG_INFO, "%s:%d is %s", at->kind,
               at->index, at->description);
    }
    if (devices->gpu_absence[0]) {
        td_log(TD_LOG_DEBUG, "GPUs: %s", devices->gpu_absence);
    }
}

/* Each of these opens a door, calls the one above it, and closes the door. The Unix socket opens
 * last, so whoever finds it listening can use the others, and read their ports in the log. */

static td_status serve_natively(td_service *service, const td_config *config, gid_t group) {
    static td_unix_door door;
    static td_idle_watch idle_watch;
    td_log_flush();
    TD_TRY(
        td_unix_door_open(&door, service->loop, config->socket, group, td_client_admit, service));
    td_log(TD_LOG_INFO, "listening on %s, with %d thread%s and a memory limit of %s",
           door.file.address.local.sun_path, config->threads, config->threads == 1 ? "" : "s",
           td_size_text(config->memory_limit).text);
    td_log_flush();
    td_idle_watch_open(&idle_watch, service, config->idle_limit);
    td_notify("READY=1");
    td_loop_run(service->loop);
    td_notify("STOPPING=1");
    td_idle_watch_close(&idle_watch);
    td_log(TD_LOG_INFO, "stopping");
    td_unix_door_close(&door);
    td_persistence_prepare_to_stop(service);
    return TD_OK;
}

static td_status serve_remotely(td_service *service, const td_config *config, gid_t group) {
    static td_remote_door door;
    if (!config->remote.listen) {
        return serve_natively(service, config, group);
    }
    TD_TRY(td_remote_door_open(&door, service->loop, &config->remote, td_arrivals_direct, service));
    td_log(TD_LOG_INFO, "serving remote clients on %s", door.address);
    td_status status = serve_natively(service, config, group);
    td_remote_door_close(&door);
    return status;
}

static td_status serve_tensorflow(td_service *service, const td_config *config) {
    static td_grpc_door door;
    gid_t group;
    TD_TRY(td_annotate(td_admission_find_group(config->socket_group, &group), "--socket-group"));
    if (!config->grpc) {
        return serve_remotely(service, config, group);
    }
    td_grpc_door_options options = {config->grpc, config->grpc_insecure, group, service->pool};
    TD_TRY(td_grpc_door_open(&door, &service->master->server, options));
    td_log(TD_LOG_INFO, "serving TensorFlow clients on grpc://%s", door.tcp.address);
    td_error outcome = {0};
    td_error_keep(&outcome, serve_remotely(service, config, group));
    td_grpc_door_close(&door);
    td_status status = td_error_raise(&outcome);
    td_error_deinit(&outcome);
    return status;
}

static td_status serve_metrics(td_service *service, const td_config *config) {
    static td_http_server server;
    if (!config->metrics) {
        return serve_tensorflow(service, config);
    }
    TD_TRY(td_annotate(
        td_http_server_open(&server, service->loop, config->metrics, td_metrics_pages, service),
        "cannot serve metrics on %s", config->metrics));
    td_log(TD_LOG_INFO, "serving metrics on http://%s/metrics", server.tcp.address);
    td_status status = serve_tensorflow(service, config);
    td_http_server_close(&server);
    return status;
}

static td_status listen_until_stopped(td_service *service, const td_config *config) {
    log_devices(&service->runtime.devices);
    td_error outcome = {0};
    td_status started = td_persistence_start(service, config);
    td_error_keep(&outcome, started == TD_OK ? serve_metrics(service, config) : started);
    td_service_close(service);
    td_loop_drain(service->loop);
    td_error_keep(&outcome, td_persistence_stop(service));
    td_status status = td_error_raise(&outcome);
    td_error_deinit(&outcome);
    return status;
}

static td_status serve(const td_config *config) {
    static td_loop loop;
    static td_service service;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a save that passes `ulimit -f` must only fail */
    raise_descriptor_limit();
    TD_TRY(td_files_set_root(config->files_root));
    TD_TRY(td_isa_check_environment());
    TD_TRY(td_loop_init(&loop));
    td_status status = td_service_init(&service, &loop, config);
    if (status == TD_OK) {
        status = listen_until_stopped(&service, config);
    }
    td_service_deinit(&service);
    td_loop_deinit(&loop);
    return status;
}

int main(int count, char **arguments) {
    td_config config;
    td_status status = td_config_parse(count, arguments, &config);
    td_log_open(config.log_level, config.log_format);
    int code = EXIT_SUCCESS;
    if (status != TD_OK) {
        td_log(TD_LOG_ERROR, "%s; see `tensord --help`", td_error_message());
        code = EXIT_USAGE;
    } else if (config.wants_help) {
        td_config_print_help(stdout);
    } else if (config.wants_version) {
        puts("tensord " TD_VERSION);
    } else if (serve(&config) != TD_OK) {
        td_log(TD_LOG_ERROR, "%s", td_error_message());
        code = EXIT_FAILURE;
    }
    td_config_deinit(&config);
    td_log_flush();
    return code;
}
