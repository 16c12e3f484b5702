/* A number that a server keeps, for counting.c to count with. Each function exits if it fails. */
#pragma once

#include <stdint.h>

typedef struct counter counter;

/* A connection of its own, which lasts as long as the process. It may reset the number. */
counter *counter_open(void);
const char *counter_version(counter *self);
/* Adds 1, and returns the sum. */
int64_t counter_increment(counter *self);

/* For event_loop.c: the halves of that, and what to poll between them, or -1. */
void counter_ask(counter *self);
int64_t counter_hear(counter *self);
int counter_descriptor(counter *self);
