/* The number is a key of the Redis at $REDIS_SOCKET. */
#include "tests/bench/calls/counter.h"

#include <err.h>
#include <hiredis.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct counter {
    redisContext *redis;
};

static void require(const counter *self, bool is_done) {
    if (!is_done) {
        errx(EXIT_FAILURE, "Redis: %s", self->redis->err ? self->redis->errstr : "a wrong reply");
    }
}

counter *counter_open(void) {
    const char *path = getenv("REDIS_SOCKET");
    counter *self = malloc(sizeof *self);
    if (!path || !self || !(self->redis = redisConnectUnix(path))) {
        errx(EXIT_FAILURE, "cannot connect to $REDIS_SOCKET");
    }
    require(self, !self->redis->err);
    return self;
}

const char *counter_version(counter *self) {
    static char version[32];
    redisReply *reply = redisCommand(self->redis, "INFO server");
    const char *line = reply && reply->str ? strstr(reply->str, "redis_version:") : NULL;
    require(self, line && sscanf(line, "redis_version:%31s", version) == 1);
    freeReplyObject(reply);
    return version;
}

void counter_ask(counter *self) {
    static const char command[] = "*2\r\n$4\r\nINCR\r\n$7\r\ncounter\r\n"; /* formatted once */
    int is_sent = 0;
    require(self, redisAppendFormattedCommand(self->redis, command, strlen(command)) == REDIS_OK &&
                      redisBufferWrite(self->redis, &is_sent) == REDIS_OK && is_sent);
}

int64_t counter_hear(counter *self) {
    redisReply *reply = NULL;
    require(self, redisGetReply(self->redis, (void **)&reply) == REDIS_OK &&
                      reply->type == REDIS_REPLY_INTEGER);
    int64_t sum = reply->integer;
    freeReplyObject(reply);
    return sum;
}

int64_t counter_increment(counter *self) {
    counter_ask(self);
    return counter_hear(self);
}

int counter_descriptor(counter *self) {
    return self->redis->fd;
}
