#include "tests/cuda/standin/driver/queue.h"

#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/graph.h"
#include "tests/cuda/standin/driver/protection.h"
#include "tests/cuda/standin/driver/settings.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* In nanoseconds. A poll returns between pieces of work, so that its caller can be cancelled. */
enum { POLL_TIME = 20000000, NAP_TIME = 100000 };

td_list standin_queues = {&standin_queues, &standin_queues};

static const standin_queue *running; /* whose first work is running */

standin_queue *standin_queue_create(standin_gpu *gpu, bool is_blocking) {
    standin_queue *queue = standin_allocate(sizeof *queue);
    *queue = (standin_queue){.gpu = gpu, .is_blocking = is_blocking};
    td_list_init(&queue->work);
    td_list_append(&standin_queues, &queue->link);
    return queue;
}

standin_work *standin_work_create(standin_runner *run, const void *arguments, size_t size,
                                  size_t data_size) {
    standin_work *work = standin_allocate(sizeof *work + size + data_size);
    *work = (standin_work){.run = run, .size = size + data_size, .described = size};
    memcpy(work->arguments, arguments, size);
    return work;
}

void standin_work_clear(td_list *list) {
    for (td_list *link; (link = td_list_pop(list));) {
        free(link);
    }
}

/* ---- Queueing ---- */

static void append(standin_queue *queue, standin_work *work) {
    td_list_append(&queue->work, &work->link);
    queue->submitted++;
}

void standin_follow(standin_queue *queue, standin_mark mark) {
    if (mark.queue != queue && mark.queue->finished < mark.count) {
        standin_work *work = standin_allocate(sizeof *work);
        work->awaited = mark;
        append(queue, work);
    }
}

standin_mark standin_end_of(standin_queue *queue) {
    const standin_queue *legacy = queue->gpu->legacy_queue;
    TD_LIST_EACH (link, &standin_queues) {
        standin_queue *other = (standin_queue *)link;
        if (other->gpu == queue->gpu && other->is_blocking && queue->is_blocking &&
            (queue == legacy || other == legacy)) {
            standin_follow(queue, (standin_mark){other, other->submitted});
        }
    }
    return (standin_mark){queue, queue->submitted};
}

CUresult standin_enqueue(standin_queue *queue, standin_work *work) {
    if (queue->capture) {
        return standin_capture(queue->capture, work);
    }
    standin_end_of(queue);
    append(queue, work);
    return CUDA_SUCCESS;
}

CUresult standin_submit(CUstream stream, standin_runner *run, const void *arguments, size_t size) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    return standin_enqueue(queue, standin_work_create(run, arguments, size, 0));
}

/* ---- Running ---- */

static int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void retire_first(standin_queue *queue) {
    free(td_list_pop(&queue->work));
    queue->finished++;
}

static void run_first(standin_queue *queue) {
    const standin_work *work = (standin_work *)queue->work.next;
    running = queue;
    standin_open_memory(queue->gpu);
    standin_unlock();
    work->run(work->arguments);
    standin_lock();
    standin_close_memory();
    running = NULL;
    retire_first(queue);
}

/* Takes one step towards a mark that has not been reached, if it can. */
static bool step(standin_mark mark) {
    standin_queue *queue = mark.queue;
    standin_gpu *gpu = queue->gpu;
    const standin_work *work = (standin_work *)queue->work.next;
    if (running) {
        return false;
    }
    if (standin_is_injected(STANDIN_FAULT, gpu->number)) {
        gpu->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
        standin_discard_work(gpu);
    } else if (standin_is_injected(STANDIN_HOLD, gpu->number)) {
        standin_announce(STANDIN_HELD, gpu->number);
        return false;
    } else if (work->run) {
        run_first(queue);
    } else if (work->awaited.queue->finished < work->awaited.count) {
        return step(work->awaited);
    } else {
        retire_first(queue);
    }
    return true;
}

CUresult standin_poll(standin_mark mark) {
    const standin_gpu *gpu = mark.queue->gpu;
    if (standin_is_injected(STANDIN_DROP_HOST_WAITS, gpu->number)) {
        return gpu->fault;
    }
    for (int64_t end = now() + POLL_TIME; mark.queue->finished < mark.count;) {
        if (now() > end || !step(mark)) {
            return CUDA_ERROR_NOT_READY;
        }
    }
    return gpu->fault;
}

CUresult standin_wait(standin_mark mark) {
    CUresult result;
    while ((result = standin_poll(mark)) == CUDA_ERROR_NOT_READY) {
        standin_unlock();
        nanosleep(&(struct timespec){.tv_nsec = NAP_TIME}, NULL);
        standin_lock();
    }
    return result;
}

void standin_discard_work(const standin_gpu *gpu) {
    if (running && running->gpu == gpu) {
        standin_abort("a context was released while another thread waited for its work");
    }
    TD_LIST_EACH (link, &standin_queues) {
        standin_queue *queue = (standin_queue *)link;
        if (queue->gpu == gpu) {
            standin_work_clear(&queue->work);
            queue->finished = queue->submitted;
        }
    }
}

/* ---- Checking ---- */

static bool points_into(const standin_work *work, uintptr_t start, size_t size) {
    for (size_t at = 0; at + sizeof start <= work->described; at += sizeof start) {
        uintptr_t word;
        memcpy(&word, work->arguments + at, sizeof word);
        if (word - start < size) {
            return true;
        }
    }
    return false;
}

void standin_check_unused(const void *start, size_t size, const char *function) {
    TD_LIST_EACH (link, &standin_queues) {
        standin_queue *queue = (standin_queue *)link;
        TD_LIST_EACH (work, &queue->work) {
            if (points_into((standin_work *)work, (uintptr_t)start, size)) {
                standin_abort("%s of %p, which unfinished work on GPU %d uses", function, start,
                              queue->gpu->ordinal);
            }
        }
    }
}
