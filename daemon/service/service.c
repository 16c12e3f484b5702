#include "daemon/service/service.h"

#include "daemon/log.h"
#include "daemon/service/client.h"
#include "daemon/service/fresh_pages.h"
#include "daemon/service/master/master.h"
#include "kernels/cpu/device.h"
#include "kernels/cuda/device.h"
#include "kernels/data/background.h"
#include "proto/message.h"

/* Unpacked messages are outside the memory limit, so each gets a part of it as a bound. */
enum { UNPACKING_SHARE = 4, LEAST_UNPACKING = 32 << 20 };

static int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t do_chores(void *context, int64_t now) {
    td_service *service = context;
    int64_t next = td_store_expire(service->runtime.store, now);
    if (service->sessions == 0) {
        td_loop_wake(service->loop); /* the last name may have gone: see idle.h */
    }
    next = earlier(next, td_master_expire(service->master, now));
    next = earlier(next, td_carriers_expire(&service->carriers, now));
    next = earlier(next, td_pulls_sweep(&service->pulls, now));
    next = earlier(next, td_host_trim(&service->host, now));
    return earlier(next, td_devices_trim_gpus(&service->runtime.devices, now));
}

static void mark_loop_thread(td_task *task) {
    (void)task;
    td_mark_loop_thread();
}

static void log_gpu_trouble(const td_device *device, const char *trouble) {
    td_log(TD_LOG_WARNING, "GPU:%d %s: %s", device->index, trouble, td_error_message());
}

td_status td_service_init(td_service *service, td_loop *loop, const td_config *config) {
    *service = (td_service){.loop = loop, .started = td_now()};
    service->session_limits = (td_session_limits){
        config->session_memory_limit, config->session_handle_limit, config->session_graph_limit};
    /* Until the loop runs, its thread may take its time: it restores the last snapshot. */
    static td_task marking = {mark_loop_thread};
    td_loop_post(loop, &marking);
    size_t unpacking = config->memory_limit / UNPACKING_SHARE;
    td_message_limit_unpacking(unpacking > LEAST_UNPACKING ? unpacking : LEAST_UNPACKING);
    td_list_init(&service->clients);
    td_pins_init(&service->pins, &service->runtime.devices.all[0].memory);
    td_turns_init(&service->turns, config->threads);
    td_depot_init(&service->depot, &service->pins);
    td_carriers_init(&service->carriers, config->threads);
    td_janitor_init(&service->janitor, do_chores, service);
    td_wakeup wakeup = td_janitor_wakeup(&service->janitor);
    td_status status = td_pool_create(config->threads, &service->pool);
    td_lease_sockets_init(&service->leases, loop, service->pool, &service->pins);
    TD_TRY(status);
    td_background_open(service->pool);
    TD_TRY(td_host_init(&service->host, config->memory_limit, wakeup));
    td_fresh_pages_install(&service->host, service->pool);
    TD_TRY(
        td_store_create(&service->runtime.devices.all[0].memory, wakeup, &service->runtime.store));
    td_tethers_init(&service->tethers, loop, td_store_id(service->runtime.store),
                    config->listen_grace);
    td_roster_init(&service->roster, td_store_journal(service->runtime.store));
    td_recorder_init(&service->recorder);
    TD_TRY(td_registry_init(&service->runtime.registry));
    td_devices_add_cpus(&service->runtime.devices, config->cpu_devices, &service->host,
                        service->pool);
    td_gpu_options gpus = {config->gpu_memory_fraction, wakeup, log_gpu_trouble};
    TD_TRY(td_devices_add_gpus(&service->runtime.devices, gpus));
    TD_TRY(td_pulls_init(&service->pulls, config->peers, service->runtime.store,
                         td_service_host_memory(service), wakeup));
    TD_TRY(td_master_create(service, config, &service->master));
    return td_janitor_start(&service->janitor);
}

void td_service_end_session(td_service *service) {
    if (--service->sessions == 0) {
        td_loop_wake(service->loop); /* see idle.h */
    }
}

void td_service_close(td_service *service) {
    TD_LIST_EACH (link, &service->clients) {
        td_connection_close(TD_CONTAINER(link, td_client, link)->connection);
    }
    td_tethers_close(&service->tethers);
    td_master_close(service->master);
    td_lease_sockets_close(&service->leases);
}

void td_service_deinit(td_service *service) {
    td_janitor_stop(&service->janitor);
    td_carriers_deinit(&service->carriers);
    td_background_close();
    if (service->pool) {
        td_pool_destroy(service->pool);
    }
    td_pulls_deinit(&service->pulls);
    td_depot_deinit(&service->depot);
    td_master_destroy(service->master);
    td_registry_deinit(&service->runtime.registry);
    td_store_destroy(service->runtime.store);
    td_host_leave(&service->host); /* only pinned bytes are left, and their views go on */
    td_lease_sockets_deinit(&service->leases);
    td_pins_deinit(&service->pins);
    td_devices_remove_gpus(&service->runtime.devices);
    td_host_deinit(&service->host);
}
