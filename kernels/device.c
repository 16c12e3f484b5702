#include "kernels/device.h"

#include "proto/base/error.h"

#include <stdio.h>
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

td_status td_devices_find(td_devices *devices, const char *name, int cpu_limit,
                          td_device **out_device) {
    for (int i = 0; i < devices->count; i++) {
        if (!*name || (td_device_is_within(&devices->all[i], cpu_limit) &&
                       name_fits(name, &devices->all[i]))) {
            *out_device = &devices->all[i];
            return TD_OK;
        }
    }
    return td_invalid("no device matches \"%s\": `tensorctl devices` lists them", name);
}
