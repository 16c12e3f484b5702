/* The daemon's side of one native session. It lasts until its connection has closed and its
 * requests have ended, and then everything that it held is let go. */
#pragma once

#include "daemon/net/connection.h"
#include "daemon/service/job.h"
#include "daemon/service/partial_run.h"

enum { TD_MAX_GRAPHS = 1 << 16 };

typedef struct td_client {
    atomic_int references; /* the connection's, and each request's */
    td_service *service;
    td_connection *connection;
    bool is_remote, is_read_only;
    td_holder holder;
    td_account *account;
    td_job_group jobs; /* the requests that have detached */
    td_roster_entry entry;
    td_journal_reader watch;
    td_list link;
    td_task teardown;

    /* Requests start one at a time, and only the one that is starting may change these. */
    bool is_greeted;
    td_lease_socket *lease; /* NULL if it maps nothing; set once */
    td_shelf *shelf;        /* in place of that, if it is remote */
    td_map graphs;
    size_t partial_run_count; /* in all of those */

    pthread_mutex_t mutex; /* keeps a region from overtaking its arena's notice */
    uint32_t arenas_announced;
} td_client;

/* A td_admit_function whose context is the service. */
TD_CHECKED td_status td_client_admit(void *context, int socket, td_process peer);
/* Answers a knock for a session, new or resumed, as a td_arrival_function does. */
TD_CHECKED td_status td_client_arrive(td_service *service, const td_arrival *arrival);

/* Any thread. */
void td_client_release(td_client *client);

/* The result is borrowed from the client. */
TD_CHECKED td_status td_client_find_graph(td_client *client, uint32_t number, bool create,
                                          td_program **out_program);
/* Does nothing if there is none. */
void td_client_drop_graph(td_client *client, uint32_t number);

/* Likewise for a graph's partial runs, which are dropped with it. Opening one may block. */
TD_CHECKED td_status td_client_open_partial(td_client *client, uint32_t graph_number,
                                            uint32_t number, const td_plan_request *declared);
TD_CHECKED td_status td_client_find_partial(td_client *client, uint32_t graph_number,
                                            uint32_t number, td_partial_run **out_run);
void td_client_drop_partial(td_client *client, uint32_t graph_number, uint32_t number);
