#include "daemon/service/counters.h"

#include "daemon/log.h"
#include "handles/line.h"
#include "kernels/cuda/device.h"

#include <assert.h>
#include <string.h>

/* Of all the GPUs together. */
typedef struct gpu_totals {
    uint64_t bytes_in_use, bytes_uploaded, bytes_downloaded, bytes_from_peers, launches, replays;
    uint64_t fused_launches, compilations, failed_compilations;
} gpu_totals;

static gpu_totals sum_gpus(const td_devices *devices) {
    gpu_totals sum = {0};
    for (const td_device *device = devices->all; device < devices->all + devices->count; device++) {
        sum.bytes_in_use += device->backend == TD_BACKEND_CUDA ? device->memory.used : 0;
        sum.bytes_uploaded += device->counters.bytes_uploaded;
        sum.bytes_downloaded += device->counters.bytes_downloaded;
        sum.bytes_from_peers += device->counters.bytes_from_peers;
        sum.launches += device->counters.launches;
        sum.replays += device->counters.replays;
        sum.fused_launches += device->counters.fused_launches;
        sum.compilations += device->counters.compilations;
        sum.failed_compilations += device->counters.failed_compilations;
    }
    return sum;
}

size_t td_counters_read(td_service *service, td_counter out_counters[TD_MAX_COUNTERS]) {
    td_store_counts counts = td_store_count(service->runtime.store);
    gpu_totals gpus = sum_gpus(&service->runtime.devices);
    td_snapshot_stats saved = td_persistence_stats(&service->persistence);
    const td_counter counters[] = {
        {"handles", counts.handles, "handles", "Live handles, named or not."},
        {"names", counts.names, "names", "Names in use."},
        {"bundles", counts.bundles, "bundles", "Published bundles."},
        {"variables", counts.variables, "variables", "Variables, shared and private."},
        {"resources", counts.other_resources, "resources",
         "Tables, queues and the other resources that are not variables."},
        {"sessions", service->sessions, "sessions", "Open sessions, of both protocols."},
        {"pins", td_pins_count(&service->pins), "pins", "Mappings that keep bytes in memory."},
        {"bytes_in_use", service->host.quota.used, "memory_used_bytes",
         "Host bytes of tensors, resources, pins and runs."},
        {"record_bytes", service->host.quota.records, "memory_record_bytes",
         "Host memory for graphs and the records of handles."},
        {"bytes_cached", td_host_pool_warm_bytes(service->host.pool), "memory_cached_bytes",
         "Freed host memory that is kept for reuse."},
        {"memory_limit", service->host.quota.limit, "memory_limit_bytes",
         "The limit on host memory."},
        {"gpu_bytes_in_use", gpus.bytes_in_use, "gpu_memory_used_bytes",
         "Bytes of live tensors on GPUs."},
        {"gpu_bytes_cached", td_devices_cached_gpu_bytes(&service->runtime.devices),
         "gpu_memory_cached_bytes", "Freed GPU memory that is kept for reuse."},
        {"gpu_bytes_uploaded", gpus.bytes_uploaded, "gpu_uploaded_bytes_total",
         "Bytes copied from the host to GPUs."},
        {"gpu_bytes_downloaded", gpus.bytes_downloaded, "gpu_downloaded_bytes_total",
         "Bytes copied from GPUs to the host."},
        {"gpu_bytes_from_peers", gpus.bytes_from_peers, "gpu_peer_copied_bytes_total",
         "Bytes copied between GPUs."},
        {"gpu_launches", gpus.launches, "gpu_launches_total", "Launches of GPU kernels."},
        {"gpu_graph_replays", gpus.replays, "gpu_graph_replays_total", "Replays of CUDA graphs."},
        {"gpu_fused_launches", gpus.fused_launches, "gpu_fused_launches_total",
         "Launches of fused kernels."},
        {"gpu_compilations", gpus.compilations, "gpu_compilations_total",
         "Fused kernels compiled."},
        {"gpu_failed_compilations", gpus.failed_compilations, "gpu_failed_compilations_total",
         "Fused kernels that failed to compile."},
        {"pulls", service->pulls.tensors_pulled, "pulled_tensors_total",
         "Tensors copied from other daemons."},
        {"bytes_pulled", service->pulls.bytes_pulled, "pulled_bytes_total",
         "Bytes copied from other daemons."},
        {"runs", service->runs, "runs_total", "Runs begun."},
        {"plans_compiled", service->runtime.plans_compiled, "plans_compiled_total",
         "Plans compiled for new choices of feeds and fetches."},
        {"calls_under_way", service->calls_under_way, "calls_under_way",
         "Calls that have no reply yet."},
        {"waiters", td_waiter_count(), "waiters",
         "Ops that wait at a queue, a barrier or another resource."},
        {"threads", td_pool_threads(service->pool), "threads", "Compute threads."},
        {"snapshot_number", saved.latest.number, "snapshot_number",
         "The number of the snapshot that is on the disk."},
        {"snapshot_time", saved.confirmed / TD_SECOND, "snapshot_timestamp_seconds",
         "When the disk last held everything, in seconds since 1970."},
        {"snapshot_bytes", saved.latest.bytes, "snapshot_bytes", "The size of that snapshot."},
        {"snapshot_bytes_written", saved.latest.bytes_written, "snapshot_written_bytes",
         "What the last snapshot had to write."},
        {"snapshot_microseconds", saved.duration / TD_MICROSECOND, "snapshot_duration_seconds",
         "How long the last snapshot took.", .is_microseconds = true},
        {"snapshot_pause_microseconds", saved.latest.pause / TD_MICROSECOND,
         "snapshot_pause_seconds", "How long it took to capture resources, while changes waited.",
         .is_microseconds = true},
        {"snapshot_failures", saved.failures, "snapshot_failures_total", "Snapshots that failed."},
        {"log_lines_lost", td_log_lost_lines(), "log_lines_lost_total",
         "Lines of the log that could not be written."},
        {"uptime_seconds", (td_now() - service->started) / TD_SECOND, "uptime_seconds",
         "Time since the daemon started."},
    };
    static_assert(TD_LENGTH(counters) <= TD_MAX_COUNTERS, "raise TD_MAX_COUNTERS");
    memcpy(out_counters, counters, sizeof counters);
    return TD_LENGTH(counters);
}
