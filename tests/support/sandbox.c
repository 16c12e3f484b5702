#include "tests/support/sandbox.h"

#include "daemon/graph/import.h"
#include "daemon/graph/outline.h"
#include "kernels/cpu/device.h"
#include "kernels/data/background.h"
#include "kernels/tensor_proto.h"
#include "tests/support/script.h"

#include <semaphore.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 2, CPU_DEVICES = 2, LOOP_BUDGET = 60 * 1000 };

/* Only there to end a hang. */
#define PATIENCE (60 * TD_SECOND)

static td_runtime runtime;
static td_host host;
static td_pool *pool;
static sem_t wakeups;

/* ---- Memory ---- */

#define POISON UINT64_C(0xe9c3a75be9c3a75b)

/* A fuzzer must not see the comparison, or it would learn to supply these bytes. */
#ifdef __clang__
#define UNTRACED __attribute__((no_sanitize("coverage")))
#else
#define UNTRACED
#endif

UNTRACED static void poison(uint64_t *words, size_t count) {
    for (size_t i = 0; i < count; i++) {
        words[i] = POISON;
    }
}

UNTRACED bool sandbox_is_unwritten(const td_value *value) {
    const uint64_t *words = td_value_data(value);
    bool is = false;
    for (size_t i = td_value_size(value) / sizeof *words; i-- > 0;) {
        is |= words[i] == POISON;
    }
    return is;
}

static td_status allocate(td_memory *memory, size_t size, bool shareable, td_buffer **out_buffer) {
    (void)memory, (void)shareable;
    td_buffer *buffer = malloc(sizeof *buffer);
    void *data = malloc(size);
    if (!buffer || !data) {
        abort();
    }
    poison(data, size / sizeof(uint64_t));
    *buffer = (td_buffer){.data = data};
    *out_buffer = buffer;
    return TD_OK;
}

static void free_buffer(td_buffer *buffer) {
    free(buffer->data);
    free(buffer);
}

static void wake(void *context) {
    if (context) {
        sem_post(context);
    }
}

td_status sandbox_open(size_t memory_limit) {
    static td_memory_interface heap;
    sem_init(&wakeups, 0, 0);
    TD_TRY(td_pool_create(THREADS, &pool));
    td_background_open(pool);
    TD_TRY(td_host_init(&host, memory_limit, (td_wakeup){wake}));
    td_devices_add_cpus(&runtime.devices, CPU_DEVICES, &host, pool);
    heap = *runtime.devices.all[0].memory.interface;
    heap.allocate = allocate;
    heap.free = free_buffer;
    for (int i = 0; i < CPU_DEVICES; i++) {
        runtime.devices.all[i].memory.interface = &heap;
    }
    TD_TRY(td_store_create(&runtime.devices.all[0].memory, (td_wakeup){wake}, &runtime.store));
    return td_registry_init(&runtime.registry);
}

void sandbox_close(void) {
    td_background_close();
    td_pool_destroy(pool);
    td_registry_deinit(&runtime.registry);
    td_store_destroy(runtime.store);
    td_host_deinit(&host);
    sem_destroy(&wakeups);
    memset(&runtime, 0, sizeof runtime);
}

td_runtime *sandbox_runtime(void) {
    return &runtime;
}

/* Returns whether there were no names at all. */
static bool delete_shared_names(void) {
    td_scratch scratch = {0};
    td_summary summaries[16];
    td_listing listing = {summaries, 0, TD_LENGTH(summaries), &scratch};
    td_status status = td_store_list_names(runtime.store, &(uint32_t){0}, &listing);
    for (size_t i = 0; status == TD_OK && i < listing.count; i++) {
        status =
            summaries[i].is_private ? TD_OK : td_store_delete(runtime.store, summaries[i].name);
    }
    td_scratch_deinit(&scratch);
    return listing.count == 0;
}

bool sandbox_sweep(void) {
    for (int64_t end = td_now() + PATIENCE; td_now() < end; usleep(100)) {
        bool is_empty = delete_shared_names();
        td_store_expire(runtime.store, td_now());
        if (is_empty && host.quota.used == 0 && host.quota.records == 0) {
            return true;
        }
    }
    return false;
}

/* ---- Graphs ---- */

static td_status add_outline(td_extension *extension, const Td__NodeDef *node) {
    const Td__AttrValue *attr = script_find_attr(node, "arguments");
    td_edge *edges = td_scratch_array(&extension->scratch, node->n_input + 1, sizeof *edges);
    TD_TRY(edges ? TD_OK : td_out_of_memory());
    size_t value_count = 0;
    for (size_t i = 0; i < node->n_input; i++) {
        bool is_control = node->input[i][0] == '^';
        td_edge *edge =
            is_control ? &edges[node->n_input - 1 - (i - value_count)] : &edges[value_count++];
        TD_TRY(td_program_find_edge(extension->program, node->input[i] + is_control, edge));
        edge->index = is_control ? TD_CONTROL_INDEX : edge->index;
    }
    size_t count = attr && attr->value_case == TD__ATTR_VALUE__VALUE_I ? (size_t)attr->i : 0;
    count = count < value_count ? count : value_count;
    td_ends ends = {{edges, count},
                    {edges + count, value_count - count},
                    {edges + value_count, node->n_input - value_count}};
    return td_outline_define(extension, node->name, &ends, &(td_function *){NULL});
}

/* `outline` may be NULL. */
static td_status extend(td_program *program, const Td__GraphDef *part, const Td__NodeDef *outline) {
    td_extension extension;
    td_extension_begin(&extension, program);
    td_status status = td_import(&extension, part);
    return td_extension_end(&extension,
                            status == TD_OK && outline ? add_outline(&extension, outline) : status);
}

td_status sandbox_graph_init(sandbox_graph *graph, const Td__GraphDef *definition) {
    *graph = (sandbox_graph){definition};
    td_holder_init(&graph->holder, (td_process){0});
    TD_TRY(td_program_create(&runtime, (td_process){0}, &graph->program));
    Td__GraphDef part = *definition;
    part.n_node = 0;
    for (size_t i = 0; i < definition->n_node; i++) {
        if (strcmp(definition->node[i]->op, SANDBOX_OUTLINE_OP) != 0) {
            part.n_node++;
            continue;
        }
        TD_TRY(extend(graph->program, &part, definition->node[i]));
        part.node += part.n_node + 1;
        part.n_node = 0;
    }
    return extend(graph->program, &part, NULL);
}

void sandbox_graph_deinit(sandbox_graph *graph) {
    if (graph->definition) {
        td_program_release(graph->program);
        td_holder_deinit(&graph->holder, runtime.store);
    }
    *graph = (sandbox_graph){0};
}

td_scope sandbox_scope(sandbox_graph *graph) {
    return (td_scope){runtime.store, &graph->holder, &graph->program->private_names,
                      graph->program->rules, .may_block = true};
}

/* ---- Runs ---- */

static const Td__TensorProto *feed_of(const Td__NodeDef *node) {
    const Td__AttrValue *attr = script_find_attr(node, SCRIPT_FEED_ATTR);
    return attr && attr->value_case == TD__ATTR_VALUE__VALUE_TENSOR ? attr->tensor : NULL;
}

static td_status feed_all(td_execution *execution, const Td__GraphDef *definition) {
    for (size_t i = 0, fed = 0; i < definition->n_node; i++) {
        const Td__TensorProto *tensor = feed_of(definition->node[i]);
        td_value value;
        if (tensor) {
            TD_TRY(td_value_import(&value, &runtime.devices.all[0].memory, tensor));
            TD_TRY(td_execution_feed(execution, fed++, &value));
        }
    }
    return TD_OK;
}

static td_status finish(td_execution *execution) {
    execution->scope.wakeup = (td_wakeup){wake, &wakeups};
    double budget = LOOP_BUDGET;
    td_status status = td_execution_continue(execution, &budget);
    while (status == TD_DEFERRED || status == TD_PARKED) {
        if (status == TD_PARKED) {
            struct timespec until = td_timespec(td_now() + 5 * TD_MILLISECOND);
            sem_clockwait(&wakeups, CLOCK_MONOTONIC, &until);
        }
        status = td_execution_continue(execution, NULL);
    }
    return status;
}

td_status sandbox_run(sandbox_graph *graph, const sandbox_request *request, td_value *out_results) {
    const Td__GraphDef *definition = graph->definition;
    char **feeds = calloc(definition->n_node + 1, sizeof *feeds);
    TD_TRY(feeds ? TD_OK : td_out_of_memory());
    td_plan_request wanted = {{feeds}, request->fetches, request->targets};
    for (size_t i = 0; i < definition->n_node; i++) {
        if (feed_of(definition->node[i])) {
            feeds[wanted.feeds.count++] = definition->node[i]->name;
        }
    }
    td_execution execution = {0};
    td_status status = td_execution_init(&execution, graph->program, &wanted, &graph->holder,
                                         request->cancel, true);
    free(feeds);
    execution.observer = request->observer;
    status = status == TD_OK ? feed_all(&execution, definition) : status;
    status = status == TD_OK ? finish(&execution) : status;
    for (size_t i = 0; out_results && i < request->fetches.count; i++) {
        out_results[i] =
            status == TD_OK ? td_value_share(td_execution_result(&execution, i)) : (td_value){0};
    }
    td_execution_deinit(&execution);
    return status;
}
