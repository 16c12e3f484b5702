/* A fixture whose daemon has every door open, and well-behaved clients for those. */
#pragma once

#include "tests/fault/doors/grpc_client.h"
#include "tests/integration/tensors.h"

enum { MIB = 1 << 20 };

/* A count of int32 that a remote session sends and gets by a side connection. */
enum { PARCEL = 1 << 17 };

extern uint16_t grpc_port, metrics_port;

/* In place of daemon_setup. End it with daemon_teardown. */
#define doors_setup(...) doors_setup_with((const char *const[]){__VA_ARGS__, NULL})
void doors_setup_with(const char *const *flags);

td_session *connect_remotely(void);

/* A session of each kind. It must not move once it is open. */
typedef struct customer {
    td_session *local, *remote;
    increment local_step, remote_step;
    grpc_client tensorflow;
    char handle[64]; /* of its TensorFlow session, whose graph has y = x + x, for int32 */
    int32_t visits;
} customer;

void customer_open(customer *self);
void customer_close(customer *self);
/* Stores, reads and computes by each session, and asserts the results. */
void customer_visit(customer *self);

void assert_metrics_are_served(void);

/* The processor time that a process has used, in nanoseconds. */
int64_t process_time(pid_t pid);
/* Waits until the daemon is doing nothing, and fails the test if it never is. */
void await_rest(void);

/* Of the daemon's resident memory since the setup, at its peak. */
void assert_growth_is_below(size_t bytes);
