/* What every session shares: the devices, the store and the threads. */
#pragma once

#include "daemon/config.h"
#include "daemon/graph/program.h"
#include "daemon/net/carriers.h"
#include "daemon/net/lease_socket.h"
#include "daemon/net/remote_door.h"
#include "daemon/net/tether.h"
#include "daemon/service/bulk/depot.h"
#include "daemon/service/bulk/pulls.h"
#include "daemon/service/janitor.h"
#include "daemon/service/outcomes.h"
#include "daemon/service/persistence.h"
#include "daemon/service/recorder.h"
#include "daemon/service/roster.h"
#include "daemon/service/turns.h"
#include "handles/host_memory.h"

typedef struct td_service {
    td_loop *loop;
    td_pool *pool;
    td_turns turns;
    td_host host;
    td_session_limits session_limits;
    td_runtime runtime;
    td_pins pins;
    td_lease_sockets leases;
    td_tethers tethers;
    td_depot depot;
    td_carriers carriers;
    td_pulls pulls;
    td_janitor janitor;
    td_roster roster;
    td_recorder recorder;
    td_persistence persistence;
    struct td_master *master; /* TensorFlow's sessions */
    td_list clients;          /* that are connected; the loop thread's */

    int64_t started;
    _Atomic uint64_t sessions, runs, calls_under_way;
    td_outcomes outcomes;
} td_service;

TD_CHECKED td_status td_service_init(td_service *service, td_loop *loop, const td_config *config);
/* Takes one from `sessions`. Any thread. */
void td_service_end_session(td_service *service);
/* Disconnects everyone. Drain the loop next. */
void td_service_close(td_service *service);
/* Also after a failed td_service_init. */
void td_service_deinit(td_service *service);

/* Where a tensor goes when nothing says otherwise. */
static inline td_memory *td_service_host_memory(td_service *service) {
    return service->runtime.devices.all[0].host_memory;
}
