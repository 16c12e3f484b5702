#include "daemon/service/client.h"

#include "daemon/log.h"
#include "daemon/service/request.h"
#include "daemon/service/transfer.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct graph_entry {
    td_map_entry by_number;
    uint32_t number;
    td_program *program;
    td_map partial_runs;
} graph_entry;

static graph_entry *find_graph(td_client *client, uint32_t number) {
    td_map_entry *entry = td_map_find(&client->graphs, &number, sizeof number);
    return entry ? TD_CONTAINER(entry, graph_entry, by_number) : NULL;
}

static td_status create_graph(td_client *client, uint32_t number, graph_entry **out_graph) {
    if (td_map_count(&client->graphs) >= TD_MAX_GRAPHS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the session is at its limit of %d graphs",
                       TD_MAX_GRAPHS);
    }
    graph_entry *graph = calloc(1, sizeof *graph);
    if (!graph) {
        return td_out_of_memory();
    }
    graph->number = number;
    td_status status =
        td_program_create(&client->service->runtime, client->holder.process, &graph->program);
    if (status == TD_OK) {
        status = td_map_insert(&client->graphs, &graph->by_number, &graph->number, sizeof number);
    }
    if (status != TD_OK) {
        td_program_release(graph->program);
        free(graph);
        return status;
    }
    graph->program->is_read_only = client->is_read_only;
    *out_graph = graph;
    return TD_OK;
}

td_status td_client_find_graph(td_client *client, uint32_t number, bool create,
                               td_program **out_program) {
    graph_entry *graph = find_graph(client, number);
    if (!graph) {
        TD_TRY(create ? create_graph(client, number, &graph)
                      : td_fail(TD_NOT_FOUND, "the session has no graph %" PRIu32, number));
    }
    *out_program = graph->program;
    return TD_OK;
}

/* `graph` may be NULL. */
static td_partial_run *find_partial(const graph_entry *graph, uint32_t number) {
    td_map_entry *entry = graph ? td_map_find(&graph->partial_runs, &number, sizeof number) : NULL;
    return entry ? TD_CONTAINER(entry, td_partial_run, by_number) : NULL;
}

static void drop_partial(td_client *client, graph_entry *graph, td_partial_run *run) {
    td_map_remove(&graph->partial_runs, &run->by_number);
    client->partial_run_count--;
    td_partial_run_release(run);
}

td_status td_client_open_partial(td_client *client, uint32_t graph_number, uint32_t number,
                                 const td_plan_request *declared) {
    td_program *program;
    TD_TRY(td_client_find_graph(client, graph_number, false, &program));
    graph_entry *graph = find_graph(client, graph_number);
    if (number == 0 || find_partial(graph, number)) {
        return td_invalid("a partial run needs an unused number above 0, not %" PRIu32, number);
    }
    if (client->partial_run_count >= TD_MAX_PARTIAL_RUNS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the session is at its limit of %d open partial runs",
                       TD_MAX_PARTIAL_RUNS);
    }
    td_partial_run *run;
    TD_TRY(td_partial_run_create(number, program, declared, &client->holder, &run));
    td_status status =
        td_map_insert(&graph->partial_runs, &run->by_number, &run->number, sizeof number);
    if (status != TD_OK) {
        td_partial_run_release(run);
        return status;
    }
    client->partial_run_count++;
    return TD_OK;
}

td_status td_client_find_partial(td_client *client, uint32_t graph_number, uint32_t number,
                                 td_partial_run **out_run) {
    *out_run = find_partial(find_graph(client, graph_number), number);
    return *out_run ? TD_OK
                    : td_fail(TD_NOT_FOUND, "the graph has no partial run %" PRIu32, number);
}

void td_client_drop_partial(td_client *client, uint32_t graph_number, uint32_t number) {
    graph_entry *graph = find_graph(client, graph_number);
    td_partial_run *run = find_partial(graph, number);
    if (run) {
        drop_partial(client, graph, run);
    }
}

void td_client_drop_graph(td_client *client, uint32_t number) {
    graph_entry *graph = find_graph(client, number);
    if (graph) {
        while (graph->partial_runs.head) {
            drop_partial(client, graph,
                         TD_CONTAINER(graph->partial_runs.head, td_partial_run, by_number));
        }
        td_map_remove(&client->graphs, &graph->by_number);
        td_program_release(graph->program);
        free(graph);
    }
}

static void tear_down(td_task *task) {
    td_client *client = TD_CONTAINER(task, td_client, teardown);
    while (client->graphs.head) {
        td_client_drop_graph(client,
                             TD_CONTAINER(client->graphs.head, graph_entry, by_number)->number);
    }
    td_holder_deinit(&client->holder, client->service->runtime.store);
    td_journal_stop(td_store_journal(client->service->runtime.store), &client->watch);
    td_lease_socket_release(client->lease);
    td_shelf_destroy(client->shelf);
    td_service_end_session(client->service);
    td_roster_leave(&client->service->roster, &client->entry);
    td_account_close(client->account);
    td_connection_destroy(client->connection);
    td_job_group_deinit(&client->jobs);
    pthread_mutex_destroy(&client->mutex);
    free(client);
}

void td_client_release(td_client *client) {
    if (--client->references == 0) {
        td_pool_submit(client->service->pool, &client->teardown);
    }
}

static void on_frame(void *client, const td_incoming *frame) {
    td_request_begin(client, frame);
}

static void on_refused(void *client, uint32_t call, td_status status) {
    td_client_send_failure(client, call, status);
}

static void on_closed(void *context) {
    td_client *client = context;
    td_log(TD_LOG_DEBUG, "%s disconnected", td_process_text(&client->holder.process).text);
    td_list_remove(&client->link);
    td_job_group_close(&client->jobs);
    td_client_release(client);
}

static void kill_client(td_roster_entry *entry) {
    td_client_send_failure(TD_CONTAINER(entry, td_client, entry), 0,
                           td_roster_blame_killer(entry, TD_ABORTED));
}

/* Over `socket`, unless there is an `arrival`. */
static td_status admit(td_service *service, int socket, const td_arrival *arrival,
                       td_process peer) {
    static const td_connection_handler handler = {on_frame, on_refused, on_closed};
    static const td_session_kind kind = {"native", kill_client};
    td_client *client = malloc(sizeof *client);
    if (!client) {
        return td_out_of_memory();
    }
    *client = (td_client){.references = 1,
                          .service = service,
                          .teardown.run = tear_down,
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_holder_init(&client->holder, peer);
    client->holder.handle_limit = service->session_limits.handles;
    td_job_group_init(&client->jobs);
    td_status status = td_account_open(&service->session_limits, peer, &client->account);
    td_memory *memory = td_service_host_memory(service);
    if (status == TD_OK && arrival) {
        client->is_remote = true;
        client->is_read_only = arrival->is_read_only;
        status = td_connection_accept(&service->tethers, arrival, memory, &handler, client,
                                      &client->connection);
    } else if (status == TD_OK) {
        status = td_connection_create(service->loop, socket, memory, &handler, client,
                                      &client->connection);
    }
    if (status != TD_OK) {
        td_account_close(client->account);
        free(client);
        return status;
    }
    td_list_append(&service->clients, &client->link);
    service->sessions++;
    status = td_roster_join(&service->roster, &client->entry, &kind, &client->holder,
                            client->account, &client->jobs);
    if (status != TD_OK) {
        td_client_send_failure(client, 0, status);
    }
    return TD_OK;
}

td_status td_client_admit(void *context, int socket, td_process peer) {
    return admit(context, socket, NULL, peer);
}

td_status td_client_arrive(td_service *service, const td_arrival *arrival) {
    if (arrival->knock.purpose == TD_PURPOSE_RESUME) {
        return td_tethers_resume(&service->tethers, arrival);
    }
    td_process peer = {0};
    memcpy(peer.command, arrival->address, strnlen(arrival->address, sizeof peer.command - 1));
    return admit(service, -1, arrival, peer);
}
