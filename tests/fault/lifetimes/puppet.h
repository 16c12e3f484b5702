/* A client process that carries out orders with libtensord, against the fixture's daemon. */
#pragma once

#include "tests/fault/lifetimes/order.h"

#include <sys/types.h>

typedef struct puppet {
    pid_t pid;
    int socket;
} puppet;

/* Once, before any puppet. They all exit when the caller does. */
void puppets_init(void);

puppet puppet_spawn(void);
/* The child inherits the parent's slots, and has no session. */
puppet puppet_fork(const puppet *parent);
/* Returns once its descriptors are being closed. */
void puppet_kill(const puppet *victim);

/* For every verb but those three. Each order has one outcome. */
void puppet_send(const puppet *doer, const puppet_order *order);
outcome puppet_receive(const puppet *doer);
