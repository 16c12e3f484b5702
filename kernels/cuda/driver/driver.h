/* The CUDA driver, loaded at run time so that one binary works with or without it. Any thread.
 *
 * The daemon and libtensord each link a copy. Call it as td_cuda.Init(0) for cuInit(0). */
#pragma once

#include <cudaTypedefs.h>
#include <stdbool.h>
#include <tensord/status.h>

/* X(name without "cu", the version whose signature we use). Asked for a later version, the driver
 * may give a function with other arguments. Names are only ever pasted or quoted with their prefix,
 * since cuda.h makes macros of many. */
#define TD_CUDA_FUNCTIONS(X)                                                                       \
    X(Init, 2000)                                                                                  \
    X(DriverGetVersion, 2020)                                                                      \
    X(GetErrorString, 6000)                                                                        \
    X(DeviceGetCount, 2000)                                                                        \
    X(DeviceGet, 2000)                                                                             \
    X(DeviceGetName, 2000)                                                                         \
    X(DeviceGetUuid, 11040)                                                                        \
    X(DeviceTotalMem, 3020)                                                                        \
    X(DeviceGetAttribute, 2000)                                                                    \
    X(DeviceCanAccessPeer, 4000)                                                                   \
    X(DevicePrimaryCtxRetain, 7000)                                                                \
    X(DevicePrimaryCtxRelease, 11000)                                                              \
    X(CtxSetCurrent, 4000)                                                                         \
    X(CtxPushCurrent, 4000)                                                                        \
    X(CtxPopCurrent, 4000)                                                                         \
    X(CtxSynchronize, 2000)                                                                        \
    X(MemGetAllocationGranularity, 10020)                                                          \
    X(MemCreate, 10020)                                                                            \
    X(MemRelease, 10020)                                                                           \
    X(MemAddressReserve, 10020)                                                                    \
    X(MemAddressFree, 10020)                                                                       \
    X(MemMap, 10020)                                                                               \
    X(MemUnmap, 10020)                                                                             \
    X(MemSetAccess, 10020)                                                                         \
    X(MemExportToShareableHandle, 10020)                                                           \
    X(MemImportFromShareableHandle, 10020)                                                         \
    X(MemHostAlloc, 2020)                                                                          \
    X(MemFreeHost, 2000)                                                                           \
    X(MemcpyHtoDAsync, 3020)                                                                       \
    X(MemcpyDtoHAsync, 3020)                                                                       \
    X(MemcpyDtoDAsync, 3020)                                                                       \
    X(Memcpy2DAsync, 3020)                                                                         \
    X(MemsetD8Async, 3020)                                                                         \
    X(PointerGetAttribute, 4000)                                                                   \
    X(StreamCreate, 2000)                                                                          \
    X(StreamDestroy, 4000)                                                                         \
    X(StreamSynchronize, 2000)                                                                     \
    X(StreamWaitEvent, 3020)                                                                       \
    X(StreamBeginCapture, 10010)                                                                   \
    X(StreamEndCapture, 10000)                                                                     \
    X(ThreadExchangeStreamCaptureMode, 10010)                                                      \
    X(EventCreate, 2000)                                                                           \
    X(EventDestroy, 4000)                                                                          \
    X(EventRecord, 2000)                                                                           \
    X(EventQuery, 2000)                                                                            \
    X(GraphInstantiateWithFlags, 11040)                                                            \
    X(GraphLaunch, 10000)                                                                          \
    X(GraphDestroy, 10000)                                                                         \
    X(GraphExecDestroy, 10000)                                                                     \
    X(ModuleLoadData, 2000)                                                                        \
    X(ModuleUnload, 2000)                                                                          \
    X(ModuleGetFunction, 2000)                                                                     \
    X(LaunchKernel, 4000)

#define TD_CUDA_MEMBER(name, version) PFN_cu##name##_v##version name;
typedef struct td_cuda_driver {
    TD_CUDA_FUNCTIONS(TD_CUDA_MEMBER)
} td_cuda_driver;
#undef TD_CUDA_MEMBER

/* Filled in once td_cuda_load has succeeded. */
extern td_cuda_driver td_cuda;

/* Loads and initialises the driver, the first time. A failure says why there is no GPU to use. It
 * also fails in a process that was forked after that: CUDA does not survive a fork. */
TD_CHECKED td_status td_cuda_load(void);

/* The status for a result. Its message is "cannot ACTION: " and the driver's words. */
TD_CHECKED td_status td_cuda_status(CUresult result, const char *action);

/* Whether the result means that its context will never work again. */
bool td_cuda_is_fatal(CUresult result);
