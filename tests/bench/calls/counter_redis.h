/* The number is a key of the Redis at $REDIS_SOCKET. */
#pragma once

#include "tests/bench/calls/counter.h"

#include <hiredis.h>

struct counter {
    redisContext *redis;
};

/* The halves of counter_increment. */
void counter_ask(counter *self);
int64_t counter_hear(counter *self);
