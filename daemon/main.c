/* tensord: starts the service, opens its door, and on a signal closes both in order. */
#include "daemon/config.h"
#include "daemon/log.h"
#include "daemon/net/listener.h"
#include "daemon/service/client.h"
#include "kernels/cpu/isa.h"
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

static td_status listen_until_stopped(td_service *service, const td_config *config) {
    td_listener listener;
    TD_TRY(td_listener_open(&listener, service->loop, config->socket, td_client_admit, service));
    td_log(TD_LOG_INFO, "listening on %s, with %d thread%s and a memory limit of %s",
           listener.file.address.local.sun_path, config->threads, config->threads == 1 ? "" : "s",
           td_size_text(config->memory_limit).text);
    td_loop_run(service->loop);
    td_listener_close(&listener);
    td_service_close(service);
    td_loop_drain(service->loop);
    td_log(TD_LOG_INFO, "stopped");
    return TD_OK;
}

static td_status serve(const td_config *config) {
    static td_loop loop;
    static td_service service;
    signal(SIGPIPE, SIG_IGN);
    raise_descriptor_limit();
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
    if (td_config_parse(count, arguments, &config) != TD_OK) {
        td_log(TD_LOG_ERROR, "%s; see `tensord --help`", td_error_message());
        return EXIT_USAGE;
    }
    if (config.wants_help) {
        td_config_print_help(stdout);
    } else if (config.wants_version) {
        puts("tensord " TD_VERSION);
    } else if (serve(&config) != TD_OK) {
        td_log(TD_LOG_ERROR, "%s", td_error_message());
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
