#include "tests/cuda/standin/driver/call.h"

#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/context.h"
#include "tests/cuda/standin/driver/graph.h"
#include "tests/cuda/standin/driver/protection.h"
#include "tests/cuda/standin/driver/settings.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

td_list standin_objects[KIND_COUNT];

static const char *const kind_names[KIND_COUNT] = {
    "allocation", "address reservation", "mapping", "pinned buffer", "stream", "event",
    "graph",      "executable graph",    "module"};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic CUresult initialisation = CUDA_ERROR_NOT_INITIALIZED;
static bool is_forked;

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments) {
    char message[512];
    vsnprintf(message, sizeof message, format, arguments);
    fprintf(stderr, "CUDA stand-in: %s\n", message);
}

void standin_abort(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    abort();
}

int standin_refuse(int result, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    return result;
}

void *standin_allocate(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) {
        standin_abort("the host is out of memory");
    }
    return memory;
}

/* ---- Entering ---- */

static void note_fork(void) {
    is_forked = true;
}

static void initialise(void) {
    pthread_atfork(NULL, NULL, note_fork);
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        td_list_init(&standin_objects[kind]);
    }
    standin_protection_init();
    CUresult forced = standin_setting(STANDIN_INIT_RESULT, CUDA_SUCCESS);
    initialisation = forced != CUDA_SUCCESS ? forced : standin_find_gpus();
}

CUresult cuInit(unsigned flags) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    STANDIN_REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    STANDIN_REQUIRE(!is_forked, CUDA_ERROR_NOT_INITIALIZED);
    pthread_once(&once, initialise);
    return initialisation;
}

void standin_lock(void) {
    pthread_mutex_lock(&mutex);
}

void standin_unlock(void) {
    pthread_mutex_unlock(&mutex);
}

CUresult standin_enter(int needs, const char *function) {
    if (is_forked) { /* the lock may belong to a thread that the child lacks */
        return standin_refuse(CUDA_ERROR_NOT_INITIALIZED, "%s in a forked child", function);
    }
    standin_lock();
    if (initialisation != CUDA_SUCCESS) {
        return standin_refuse(CUDA_ERROR_NOT_INITIALIZED, "%s before cuInit", function);
    }
    if (needs & NEEDS_NO_CAPTURE) {
        STANDIN_TRY(standin_forbid_thread_capture(function));
    }
    return needs & NEEDS_CONTEXT ? standin_check_context(function) : CUDA_SUCCESS;
}

void standin_leave(const CUresult *entered) {
    (void)entered;
    if (!is_forked) {
        standin_unlock();
    }
}

/* ---- Objects ---- */

void *standin_object_create(standin_kind kind, size_t size) {
    td_list *object = standin_allocate(size);
    td_list_append(&standin_objects[kind], object);
    return object;
}

void standin_object_destroy(void *object) {
    td_list_remove(object);
    free(object);
}

void *standin_object(standin_kind kind, void *handle) {
    TD_LIST_EACH (object, &standin_objects[kind]) {
        if (object == handle) {
            return handle;
        }
    }
    standin_abort("%p is not a live %s", handle, kind_names[kind]);
}

void standin_check_leaks(void) {
    int total = 0;
    for (int kind = 0; kind < KIND_MODULE; kind++) {
        int count = 0;
        TD_LIST_EACH (object, &standin_objects[kind]) {
            count++;
        }
        total += count ? standin_refuse(count, "leaked: %d x %s", count, kind_names[kind]) : 0;
    }
    if (total) {
        standin_abort("the last primary context was released with leaks");
    }
}
