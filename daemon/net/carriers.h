/* A few threads that serve many streams, a short turn at a time. They never wait for one peer, so a
 * slow or silent one takes no thread, and the loop thread never touches a large tensor's bytes.
 * Any thread. */
#pragma once

#include "proto/base/clock.h"
#include "proto/base/list.h"
#include "proto/remote/stream.h"

#include <pthread.h>

enum { TD_MAX_CARRIERS = 8, TD_MAX_HAULS = 4096 };

/* A stream on which nothing has happened for this long is closed. */
#define TD_HAUL_IDLE_LIMIT (60 * TD_SECOND)

/* One stream's work, in its owner's storage. One thread at a time calls its functions. */
typedef struct td_haul {
    td_stream *stream;
    /* Takes a turn. Returns poll's events for the next, or 0 if it is over. */
    int (*serve)(struct td_haul *haul);
    /* The last call. The stream has been destroyed. */
    void (*end)(struct td_haul *haul);

    /* Private, and under the carriers' mutex. */
    td_list link;
    int64_t last_turn;
} td_haul;

typedef struct td_carriers {
    int wanted; /* threads, which start with the first haul */

    pthread_mutex_t mutex;
    td_list hauls;
    size_t haul_count;
    int epoll, stop_event;
    int thread_count;
    pthread_t threads[TD_MAX_CARRIERS];
} td_carriers;

void td_carriers_init(td_carriers *carriers, int cores);
/* Ends every haul. */
void td_carriers_deinit(td_carriers *carriers);

/* Fails if there is no room for one more haul. These two are for a single thread. */
TD_CHECKED td_status td_carriers_prepare(td_carriers *carriers);
/* Takes the stream on success. The first turn comes when it is readable. */
TD_CHECKED td_status td_carriers_add(td_carriers *carriers, td_haul *haul);

/* Closes the streams that are idle. Returns when to call it next, or TD_NEVER. */
int64_t td_carriers_expire(td_carriers *carriers, int64_t now);
