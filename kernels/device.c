#include "kernels/device.h"

#include "proto/base/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Whether one part of a name, such as "task:0" or "device:CPU:1", fits the device. */
static bool part_fits(const char *part, const td_device *device) {
    if (starts_with(part, "job:") || starts_with(part, "replica:") || starts_with(part, "task:")) {
        const char *value = strchr(part, ':') + 1;
        return strcmp(value, "*") == 0 || strcmp(value, part[0] == 'j' ? "localhost" : "0") == 0;
    }
    part += starts_with(part, "device:") ? strlen("device:") : 0;
    size_t kind_size = strcspn(part, ":");
    bool is_any_kind = kind_size == 1 && part[0] == '*';
    if (!is_any_kind &&
        (kind_size != strlen(device->kind) || strncasecmp(part, device->kind, kind_size) != 0)) {
        return false;
    }
    char index[16];
    snprintf(index, sizeof index, ":%d", device->index);
    part += kind_size;
    return !*part || strcmp(part, ":*") == 0 || strcmp(part, index) == 0;
}

static bool name_fits(const char *name, const td_device *device) {
    char parts[128], *rest;
    if ((size_t)snprintf(parts, sizeof parts, "%s", name) >= sizeof parts) {
        return false;
    }
    for (char *part = strtok_r(parts, "/", &rest); part; part = strtok_r(NULL, "/", &rest)) {
        if (!part_fits(part, device)) {
            return false;
        }
    }
    return true;
}

static td_status refuse(td_devices *devices, const char *name, const td_device_view *view) {
    int gpus = 0;
    for (int i = 0; i < devices->count; i++) {
        gpus += devices->all[i].backend == TD_BACKEND_CUDA;
    }
    bool wants_gpu = strcasestr(name, "gpu");
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (wants_gpu && view->limits[TD_BACKEND_CUDA] < gpus) {
        return td_invalid("no device matches \"%s\": the session's device_count has %d for GPU",
                          name, view->limits[TD_BACKEND_CUDA]);
    }
    if (wants_gpu && devices->gpu_absence[0]) {
        return td_invalid("no device matches \"%s\": %s", name, devices->gpu_absence);
    }
    if (wants_gpu && visible) {
        return td_invalid("no device matches \"%s\": the daemon was started with "
                          "CUDA_VISIBLE_DEVICES=\"%s\", and numbers those GPUs from 0",
                          name, visible);
    }
    return td_invalid("no device matches \"%s\": `tensorctl devices` lists them", name);
}

static int preference(const td_device *device, const td_device_view *view) {
    return device->fault ? 0 : 1 + ((device->backend == TD_BACKEND_CUDA) == view->prefers_gpu);
}

td_status td_devices_find(td_devices *devices, const char *name, const td_device_view *view,
                          td_device **out_device) {
    td_device *best = NULL;
    for (td_device *device = devices->all; device < devices->all + devices->count; device++) {
        if (td_device_is_in_view(device, view) &&
            (!best || preference(device, view) > preference(best, view)) &&
            (!*name || name_fits(name, device))) {
            best = device;
        }
    }
    if (!best) {
        return refuse(devices, name, view);
    }
    *out_device = best;
    return TD_OK;
}
