/* What every call of the driver starts with, and the handles that calls give out.
 *
 * One lock guards all of the driver's state. Unless they say otherwise, the functions in this
 * folder's headers need it. It is let go while work runs, so a long kernel stalls no other call. */
#pragma once

#include "proto/base/list.h"
#include "tests/cuda/standin/exports.h"

enum {
    NEEDS_CONTEXT = 1,    /* a current one, which has not failed */
    NEEDS_NO_CAPTURE = 2, /* by this thread */
};

/* Holds the lock until the end of the scope, or returns the reason why the call is refused. */
#define STANDIN_CALL(needs)                                                                        \
    __attribute__((cleanup(standin_leave))) CUresult entered = standin_enter(needs, __func__);     \
    STANDIN_TRY(entered)

#define STANDIN_TRY(call)                                                                          \
    do {                                                                                           \
        CUresult tried = (call);                                                                   \
        if (tried != CUDA_SUCCESS) {                                                               \
            return tried;                                                                          \
        }                                                                                          \
    } while (0)

#define STANDIN_REQUIRE(condition, result)                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            standin_refuse(result, "%s needs %s", __func__, #condition);                           \
            return result;                                                                         \
        }                                                                                          \
    } while (0)

CUresult standin_enter(int needs, const char *function);
void standin_leave(const CUresult *entered);
void standin_lock(void);
void standin_unlock(void);

typedef enum standin_kind {
    KIND_ALLOCATION,
    KIND_RESERVATION,
    KIND_MAPPING,
    KIND_PINNED,
    KIND_STREAM,
    KIND_EVENT,
    KIND_GRAPH,
    KIND_EXECUTABLE,
    KIND_MODULE,
    KIND_COUNT
} standin_kind;

/* The live objects of each kind. An object starts with its link, and its handle is its address. */
extern td_list standin_objects[KIND_COUNT];

void *standin_object_create(standin_kind kind, size_t size);
void standin_object_destroy(void *object);

/* Returns `handle`, and aborts if that is not a live object of the kind. */
void *standin_object(standin_kind kind, void *handle);

/* Aborts if anything but a module is alive. */
void standin_check_leaks(void);
