#include "daemon/service/metrics.h"

#include "daemon/service/counters.h"

#include <inttypes.h>
#include <string.h>

/* Every label's value is the daemon's own text, and has nothing to escape. */

static void declare(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP tensord_%s %s\n# TYPE tensord_%s %s\n", name, help, name, type);
}

static bool ends_with(const char *text, const char *suffix) {
    size_t size = strlen(text), suffix_size = strlen(suffix);
    return size >= suffix_size && strcmp(text + size - suffix_size, suffix) == 0;
}

static void write_counters(FILE *out, td_service *service) {
    td_counter counters[TD_MAX_COUNTERS];
    size_t count = td_counters_read(service, counters);
    for (const td_counter *at = counters; at < counters + count; at++) {
        declare(out, at->metric, ends_with(at->metric, "_total") ? "counter" : "gauge", at->help);
        if (at->is_microseconds) {
            fprintf(out, "tensord_%s %.6f\n", at->metric, (double)at->value * 1e-6);
        } else {
            fprintf(out, "tensord_%s %" PRIu64 "\n", at->metric, at->value);
        }
    }
}

static uint64_t bytes_in_use(const td_device *device) {
    return device->memory.used;
}

static uint64_t memory_limit(const td_device *device) {
    return device->memory.quota->limit;
}

static uint64_t is_working(const td_device *device) {
    return !device->fault;
}

static void write_devices(FILE *out, const td_devices *devices) {
    static const struct {
        const char *name;
        uint64_t (*read)(const td_device *device);
        const char *help;
    } gauges[] = {
        {"device_memory_used_bytes", bytes_in_use, "Bytes of live tensors on the device."},
        {"device_memory_limit_bytes", memory_limit, "The device's limit. CPUs share theirs."},
        {"device_up", is_working, "0 once the device has stopped working, and 1 until then."},
    };
    for (size_t i = 0; i < TD_LENGTH(gauges); i++) {
        declare(out, gauges[i].name, "gauge", gauges[i].help);
        for (const td_device *at = devices->all; at < devices->all + devices->count; at++) {
            fprintf(out, "tensord_%s{device=\"%s:%d\"} %" PRIu64 "\n", gauges[i].name, at->kind,
                    at->index, gauges[i].read(at));
        }
    }
}

static void write_latency(FILE *out, const td_outcomes *outcomes) {
    declare(out, "run_duration_seconds", "histogram",
            "Time from a run's request to its result, waits included.");
    uint64_t count = 0;
    for (int i = 0; i < TD_LATENCY_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (td_latency_bounds[i] != TD_NEVER) {
            snprintf(bound, sizeof bound, "%g", (double)td_latency_bounds[i] / TD_SECOND);
        }
        count += outcomes->runs[i];
        fprintf(out, "tensord_run_duration_seconds_bucket{le=\"%s\"} %" PRIu64 "\n", bound, count);
    }
    fprintf(out, "tensord_run_duration_seconds_sum %.6f\n",
            (double)outcomes->run_microseconds * TD_MICROSECOND / TD_SECOND);
    fprintf(out, "tensord_run_duration_seconds_count %" PRIu64 "\n", count);
}

/* Also the zeros: a rate would miss the first failure of a series that began with it. */
static void write_failures(FILE *out, const td_outcomes *outcomes) {
    declare(out, "errors_total", "counter", "Calls that failed, by status code.");
    for (int code = TD_OK + 1; code < TD_STATUS_COUNT; code++) {
        fprintf(out, "tensord_errors_total{code=\"%s\"} %" PRIu64 "\n", td_status_name(code),
                (uint64_t)outcomes->failures[code]);
    }
}

static enum http_status write_metrics(void *context, FILE *out) {
    td_service *service = context;
    declare(out, "build_info", "gauge", "Always 1. Its label gives the daemon's version.");
    fputs("tensord_build_info{version=\"" TD_VERSION "\"} 1\n", out);
    write_counters(out, service);
    write_devices(out, &service->runtime.devices);
    write_latency(out, &service->outcomes);
    write_failures(out, &service->outcomes);
    return HTTP_STATUS_OK;
}

/* That it is answered at all shows that the loop turns. Only a restart mends a device. */
static enum http_status write_health(void *context, FILE *out) {
    const td_devices *devices = &((td_service *)context)->runtime.devices;
    enum http_status status = HTTP_STATUS_OK;
    for (const td_device *at = devices->all; at < devices->all + devices->count; at++) {
        const char *fault = at->fault;
        if (fault) {
            fprintf(out, "%s:%d: %s\n", at->kind, at->index, fault);
            status = HTTP_STATUS_SERVICE_UNAVAILABLE;
        }
    }
    if (status == HTTP_STATUS_OK) {
        fputs("ok\n", out);
    }
    return status;
}

const td_http_page td_metrics_pages[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", write_metrics},
    {"/healthz", "text/plain; charset=utf-8", write_health},
    {NULL},
};
