/* The daemon's settings, from its command line and the file that --config names. */
#pragma once

#include "daemon/log.h"
#include "daemon/net/remote_keys.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <tensord/status.h>

typedef struct td_config {
    const char *socket;        /* NULL for the default */
    const char *socket_group;  /* NULL for none */
    const char *files_root;    /* NULL if file ops are off */
    const char *peers;         /* NULL if it pulls from nobody */
    const char *state_dir;     /* NULL if nothing is saved */
    int64_t snapshot_interval; /* nanoseconds; 0 for never */
    size_t memory_limit;
    size_t session_memory_limit, session_graph_limit; /* 0 for none */
    int session_handle_limit;                         /* likewise */
    double gpu_memory_fraction;
    int threads;
    int cpu_devices;
    td_remote_options remote;
    const char *grpc; /* NULL for none */
    bool grpc_insecure;
    int64_t grpc_grace;   /* nanoseconds */
    int64_t listen_grace; /* likewise */
    bool share_default_container;
    int64_t idle_limit;  /* nanoseconds, or TD_NEVER */
    const char *metrics; /* NULL for none */
    td_log_level log_level;
    td_log_format log_format;
    bool wants_help, wants_version;

    const char *file;        /* NULL for none */
    struct json_t *settings; /* from the file, which keep their strings */
} td_config;

/* The result borrows from `arguments`. After a failure it still says how to log. */
TD_CHECKED td_status td_config_parse(int count, char *const *arguments, td_config *out_config);
/* Also after a failure. */
void td_config_deinit(td_config *config);

void td_config_print_help(FILE *stream);
