#include "daemon/service/master/devices.h"

#include "handles/allowance.h"
#include "kernels/cpu/device.h"

#include <stdlib.h>
#include <string.h>

td_device_view td_master_default_view(const td_master *master) {
    return (td_device_view){
        {[TD_BACKEND_CPU] = master->cpu_devices, [TD_BACKEND_CUDA] = TD_MAX_GPUS},
        .prefers_gpu = true};
}

/* A handle names its device to every session, so a session cannot number the GPUs its own way. */
static td_status read_visible_list(const char *list, int *limit) {
    int count = 0;
    for (const char *at = list; *at; count++) {
        char *end;
        if (strtol(at, &end, 10) != count || end == at || (*end && *end != ',')) {
            return td_invalid("visible_device_list is \"%s\", but must count up from 0, since all "
                              "sessions number the GPUs alike; choose one with tf.device",
                              list);
        }
        at = end + (*end == ',');
    }
    *limit = count && count < *limit ? count : *limit;
    return TD_OK;
}

static td_status read_gpu_options(const Td__GPUOptions *options, td_program *program) {
    TD_TRY(read_visible_list(options->visible_device_list, &program->view.limits[TD_BACKEND_CUDA]));
    double fraction = options->per_process_gpu_memory_fraction;
    if (!(fraction >= 0)) {
        return td_invalid("per_process_gpu_memory_fraction is %g, but must not be negative",
                          fraction);
    }
    return fraction > 0 && fraction < 1 ? td_allowance_create(fraction, &program->rules.allowance)
                                        : TD_OK;
}

td_status td_master_choose_devices(td_master *master, const Td__ConfigProto *config,
                                   td_program *program) {
    program->view = td_master_default_view(master);
    int *limits = program->view.limits;
    for (size_t i = 0; i < config->n_device_count; i++) {
        if (strcmp(config->device_count[i]->key, "CPU") == 0) {
            limits[TD_BACKEND_CPU] = config->device_count[i]->value;
        } else if (strcmp(config->device_count[i]->key, "GPU") == 0) {
            limits[TD_BACKEND_CUDA] = config->device_count[i]->value;
        }
    }
    if (limits[TD_BACKEND_CPU] < 1 || limits[TD_BACKEND_CPU] > TD_MAX_CPU_DEVICES) {
        return td_invalid("device_count asks for %d CPU devices, but must be from 1 to %d",
                          limits[TD_BACKEND_CPU], TD_MAX_CPU_DEVICES);
    }
    td_service *service = master->service;
    pthread_mutex_lock(&master->mutex);
    td_devices_add_cpus(&service->runtime.devices, limits[TD_BACKEND_CPU], &service->host,
                        service->pool);
    pthread_mutex_unlock(&master->mutex);
    return config->gpu_options ? read_gpu_options(config->gpu_options, program) : TD_OK;
}
