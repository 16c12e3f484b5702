/* The work of streams. None runs until the host waits for it, and then only what that wait covers,
 * so a wait that is missing leaves stale data. It runs on the waiter's thread, one at a time. */
#pragma once

#include "tests/cuda/standin/driver/context.h"

#include <stdalign.h>

/* A queue is never freed, since events and other queues can refer to it after its stream. */
typedef struct standin_queue {
    td_list link;
    standin_gpu *gpu;
    bool is_blocking; /* it takes turns with the legacy stream */
    td_list work;
    uint64_t submitted, finished;
    CUgraph capture;
} standin_queue;

/* The moment at which a queue has finished `count` pieces of work. */
typedef struct standin_mark {
    standin_queue *queue;
    uint64_t count;
} standin_mark;

typedef struct standin_work {
    td_list link;
    standin_runner *run; /* or NULL, to wait for `awaited` */
    standin_mark awaited;
    size_t size;
    size_t described; /* the arguments after this many bytes are data, and hold no address */
    alignas(16) char arguments[];
} standin_work;

extern td_list standin_queues;

standin_queue *standin_queue_create(standin_gpu *gpu, bool is_blocking);

/* The queue of a stream, which may be one of the current context's default streams. */
CUresult standin_queue_of(CUstream stream, standin_queue **out_queue);

/* The same for a stream that is to get work, which must be of the current context. */
CUresult standin_queue_for_work(CUstream stream, standin_queue **out_queue);

/* Work with a copy of `arguments`, and then room for `data_size` bytes. */
standin_work *standin_work_create(standin_runner *run, const void *arguments, size_t size,
                                  size_t data_size);
void standin_work_clear(td_list *list);

/* Takes the work, for the queue or for the graph that it is capturing. */
CUresult standin_enqueue(standin_queue *queue, standin_work *work);

/* Makes the queue's later work wait. */
void standin_follow(standin_queue *queue, standin_mark mark);

/* Where the queue is now, after whatever the legacy stream's rules put before it. */
standin_mark standin_end_of(standin_queue *queue);

/* These let go of the lock. A poll runs work for a short while, and may say CUDA_ERROR_NOT_READY.
 */
CUresult standin_poll(standin_mark mark);
CUresult standin_wait(standin_mark mark);

void standin_discard_work(const standin_gpu *gpu);

/* Aborts if the arguments of unfinished work point into the range. */
void standin_check_unused(const void *start, size_t size, const char *function);
