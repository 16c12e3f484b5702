/* The native protocol's calls. proto/tensord.proto says what each does. */
#pragma once

#include "daemon/service/request.h"

td_command td_command_hello, td_command_ping, td_command_cancel, td_command_stop;
td_command td_command_allocate, td_command_put, td_command_get, td_command_map, td_command_delete;
td_command td_command_publish, td_command_wait, td_command_pull;
td_command td_command_extend, td_command_gradients, td_command_drop_graph;
td_command td_command_run, td_command_open_partial, td_command_drop_partial;
td_command td_command_list, td_command_stats, td_command_devices, td_command_ops;
td_command td_command_sessions, td_command_kill;
td_command td_command_watch, td_command_next_events, td_command_unwatch, td_command_record;
td_command td_command_snapshot;

/* For a daemon with a state directory: parks until all that came before the request is saved. */
TD_CHECKED td_status td_request_await_snapshot(td_request *request);
