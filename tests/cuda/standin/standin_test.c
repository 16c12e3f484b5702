/* The stand-in computes what it should, and each of its guards trips. */
#include "kernels/cuda/driver/driver.h"
#include "tests/cuda/standin/control.h"
#include "tests/support/suite.h"

#include <cublas_v2.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define assert_gives(call, expected) ck_assert_int_eq(call, expected)
#define must(call) assert_gives(call, 0)

/* The statement ends its process, after printing `phrase`. It runs in a child that starts CUDA. */
#define assert_stopped(statement, phrase)                                                          \
    do {                                                                                           \
        int log = memfd_create("log", 0);                                                          \
        if (is_child(log)) {                                                                       \
            start();                                                                               \
            statement;                                                                             \
            _exit(0);                                                                              \
        }                                                                                          \
        check_stopped(log, phrase);                                                                \
    } while (0)

enum { SIZE = 2 << 20, BLOCKS = 8, THREADS = 256 };

static char cubin[1 << 18];
static CUcontext contexts[2];
static CUstream stream;
static CUmemGenericAllocationHandle allocation;
static CUdeviceptr device;
static int *pinned;

static bool is_child(int log) {
    return fork() == 0 && dup2(log, STDERR_FILENO) >= 0 && prctl(PR_SET_DUMPABLE, 0) == 0;
}

static void check_stopped(int log, const char *phrase) {
    int status;
    char text[4096] = "";
    ck_assert(wait(&status) > 0 && pread(log, text, sizeof text - 1, 0) >= 0);
    ck_assert_msg(status != 0 && strstr(text, phrase), "expected \"%s\", got: %.1000s", phrase,
                  text);
    close(log);
}

static CUresult allow(CUdeviceptr address, int gpu, CUmemAccess_flags flags) {
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, gpu}, flags};
    return td_cuda.MemSetAccess(address, SIZE, &access, 1);
}

static CUresult create(size_t size, CUmemGenericAllocationHandle *out_handle) {
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                      {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    return td_cuda.MemCreate(out_handle, size, &properties, 0);
}

static CUdeviceptr map(CUmemGenericAllocationHandle handle) {
    CUdeviceptr address;
    must(td_cuda.MemAddressReserve(&address, SIZE, 0, 0, 0));
    must(td_cuda.MemMap(address, SIZE, 0, handle, 0));
    return address;
}

static void enter(int gpu) {
    if (!contexts[gpu]) {
        must(td_cuda.DevicePrimaryCtxRetain(&contexts[gpu], gpu));
    }
    must(td_cuda.CtxSetCurrent(contexts[gpu]));
    must(td_cuda.StreamCreate(&stream, CU_STREAM_NON_BLOCKING));
}

static void start(void) {
    assert_ok(td_cuda_load());
    enter(0);
    must(td_cuda.MemHostAlloc((void **)&pinned, SIZE, 0));
    must(create(SIZE, &allocation));
    device = map(allocation);
    must(allow(device, 0, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
}

static CUresult launch_with(const char *name, CUdeviceptr data, size_t size) {
    static CUmodule modules[2];
    CUmodule *module = &modules[contexts[1] != NULL];
    CUfunction function;
    must(*module ? CUDA_SUCCESS : td_cuda.ModuleLoadData(module, cubin));
    must(td_cuda.ModuleGetFunction(&function, *module, name));
    void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &data, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                     CU_LAUNCH_PARAM_END};
    return td_cuda.LaunchKernel(function, BLOCKS, 1, 1, THREADS, 1, 1, 0, stream, NULL, extra);
}

static void run(const char *name, CUdeviceptr data) {
    must(launch_with(name, data, sizeof data));
    must(td_cuda.StreamSynchronize(stream));
}

static void fill(unsigned char byte) {
    must(td_cuda.MemsetD8Async(device, byte, SIZE, stream));
}

static int first_of(CUdeviceptr address) {
    must(td_cuda.MemcpyDtoHAsync(pinned, address, SIZE, stream));
    must(td_cuda.StreamSynchronize(stream));
    return pinned[0];
}

static CUevent record(void) {
    CUevent event;
    must(td_cuda.EventCreate(&event, CU_EVENT_DISABLE_TIMING));
    must(td_cuda.EventRecord(event, stream));
    return event;
}

START_TEST(only_pinned_versions_are_served) {
    start();
    PFN_cuGetProcAddress_v11030 find = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress");
    void *function;
    assert_gives(find("cuCtxSynchronize", &function, 13000, 0), CUDA_ERROR_NOT_FOUND);
}

START_TEST(a_context_is_needed_and_does_not_survive_a_fork) {
    start();
    if (fork() == 0) {
        _exit(td_cuda.CtxSynchronize());
    }
    int status;
    ck_assert(wait(&status) > 0 && WEXITSTATUS(status) == CUDA_ERROR_NOT_INITIALIZED);
    must(td_cuda.CtxPopCurrent(NULL));
    assert_gives(td_cuda.MemsetD8Async(device, 0, 4, stream), CUDA_ERROR_INVALID_CONTEXT);
}

START_TEST(hidden_gpus_keep_their_uuids) {
    setenv("CUDA_VISIBLE_DEVICES", "1,9,0", 1);
    start();
    int count;
    CUuuid uuid;
    must(td_cuda.DeviceGetCount(&count));
    must(td_cuda.DeviceGetUuid(&uuid, 0));
    ck_assert(count == 1 && uuid.bytes[15] == 1);
}

START_TEST(memory_is_poisoned_shared_and_limited) {
    setenv(STANDIN_MEMORY, "3", 1);
    start();
    ck_assert_int_eq(first_of(device), -1);
    fill(1);
    int file;
    CUmemGenericAllocationHandle other;
    CUmemAllocationHandleType type = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    must(td_cuda.MemExportToShareableHandle(&file, allocation, type, 0));
    must(td_cuda.MemImportFromShareableHandle(&other, (void *)(intptr_t)file, type));
    CUdeviceptr alias = map(other);
    assert_gives(td_cuda.MemcpyDtoHAsync(pinned, alias, 4, stream), CUDA_ERROR_INVALID_VALUE);
    must(allow(alias, 0, CU_MEM_ACCESS_FLAGS_PROT_READ));
    ck_assert_int_eq(first_of(alias), 0x01010101);
    assert_gives(td_cuda.MemsetD8Async(alias, 0, 4, stream), CUDA_ERROR_INVALID_VALUE);
    assert_gives(create(SIZE / 2, &other), CUDA_ERROR_INVALID_VALUE);
    assert_gives(create(SIZE, &other), CUDA_ERROR_OUT_OF_MEMORY);
}

START_TEST(memory_is_guarded_with_or_without_protection_keys) {
    for (const char *const *keys = (const char *const[]){"0", "1", NULL}; *keys; keys++) {
        setenv(STANDIN_KEYS, *keys, 1);
        assert_stopped(run("increment", device); *(volatile int *)device = 0, "host code touched");
        assert_stopped(run("overrun", device), "overrun touched");
        assert_stopped(enter(1); run("increment", device), "increment touched");
        assert_stopped(allow(device, 0, CU_MEM_ACCESS_FLAGS_PROT_READ);
                       run("increment", device), "increment touched");
    }
}

START_TEST(work_waits_for_a_synchronisation) {
    start();
    int pageable = 1;
    must(td_cuda.MemcpyHtoDAsync(device, &pageable, 4, stream));
    must(td_cuda.MemcpyHtoDAsync(device + 4, pinned + 2, 4, stream));
    must(td_cuda.MemcpyDtoHAsync(pinned, device, 8, stream));
    pageable = pinned[2] = 2;
    CUevent event = record();
    assert_gives(td_cuda.EventQuery(event), CUDA_ERROR_NOT_READY);
    ck_assert_int_eq(pinned[0], -1);
    while (td_cuda.EventQuery(event) == CUDA_ERROR_NOT_READY) {
    }
    ck_assert(pinned[0] == 1 && pinned[1] == 2);
}

START_TEST(only_events_and_the_legacy_stream_order_streams) {
    start();
    must(allow(device, 1, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    fill(0);
    CUevent event = record();
    enter(1);
    ck_assert_int_eq(first_of(device), -1);
    must(td_cuda.StreamWaitEvent(stream, event, 0));
    ck_assert_int_eq(first_of(device), 0);
    must(td_cuda.MemsetD8Async(device, 2, 1, CU_STREAM_PER_THREAD));
    ck_assert_int_eq(first_of(device), 0);
    stream = CU_STREAM_LEGACY;
    ck_assert_int_eq(first_of(device), 2);
}

START_TEST(a_graph_replays_and_a_wait_spoils_its_capture) {
    start();
    fill(0);
    run("increment", device);
    CUgraph graph;
    CUgraphExec executable;
    must(td_cuda.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    must(launch_with("increment", device, sizeof device));
    must(td_cuda.StreamEndCapture(stream, &graph));
    must(td_cuda.GraphInstantiateWithFlags(&executable, graph, 0));
    must(td_cuda.GraphLaunch(executable, stream));
    must(td_cuda.GraphLaunch(executable, stream));
    ck_assert_int_eq(first_of(device), 3);
    must(td_cuda.StreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    assert_gives(td_cuda.StreamSynchronize(stream), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    assert_gives(td_cuda.StreamEndCapture(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

START_TEST(early_releases_and_leaks_are_caught) {
    assert_stopped(fill(0); td_cuda.MemUnmap(device, SIZE), "unfinished work");
    assert_stopped(td_cuda.MemcpyHtoDAsync(device, pinned, 4, stream);
                   td_cuda.MemFreeHost(pinned), "unfinished work");
    assert_stopped(td_cuda.StreamDestroy(stream); fill(0), "not a live stream");
    assert_stopped(td_cuda.DevicePrimaryCtxRelease(0), "leaked: 1 x mapping");
}

START_TEST(threads_cooperate_and_a_missing_barrier_shows) {
    start();
    run("sum", device);
    first_of(device);
    for (int block = 0; block < BLOCKS; block++) {
        ck_assert(pinned[2 * block] == THREADS * (THREADS - 1) / 2 && pinned[2 * block + 1] == 16);
    }
    fill(0);
    run("lack_a_barrier", device);
    first_of(device);
    int blocks_with_poison = 0;
    for (int block = 0; block < BLOCKS; block++) {
        blocks_with_poison +=
            memchr(pinned + block * THREADS, STANDIN_POISON, THREADS * sizeof(int)) != NULL;
    }
    ck_assert_int_gt(blocks_with_poison, 1);
    assert_gives(launch_with("sum", device, 4), CUDA_ERROR_INVALID_VALUE);
}

START_TEST(wrong_kernels_are_caught) {
    assert_stopped(run("leave_early", device), "ended without reaching");
    assert_stopped(run("split_a_warp", device), "some of a warp is at __syncthreads");
    assert_stopped(run("misalign", device), "misaligned address");
    assert_stopped(run("increment", (CUdeviceptr)&stream), "was given the host address");
}

/* Three matrices of 2 x 2, with C at `device`. */
static cublasStatus_t multiply(int64_t leading, bool sets_stream_last) {
    static const float operands[] = {1, 2, 3, 4, 5, 6, 7, 8}, one = 1, zero = 0;
    float *c = (float *)device, *a = c + 4, *b = c + 8;
    cublasHandle_t handle;
    must(td_cuda.MemcpyHtoDAsync((CUdeviceptr)a, operands, sizeof operands, stream));
    must(cublasCreate(&handle));
    must(cublasSetStream(handle, stream));
    must(cublasSetWorkspace(handle, c + 1024, 1024));
    must(sets_stream_last ? cublasSetStream(handle, stream) : CUBLAS_STATUS_SUCCESS);
    cublasStatus_t status = cublasGemmEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_T, 2, 2, 2, &one, a,
                                            CUDA_R_32F, leading, b, CUDA_R_32F, 2, &zero, c,
                                            CUDA_R_32F, 2, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
    must(cublasDestroy(handle));
    return status;
}

START_TEST(cublas_is_column_major_and_strict) {
    assert_stopped(multiply(2, true), "took away the workspace");
    assert_stopped(multiply(SIZE, false), "out of reach");
    start();
    assert_gives(multiply(1, false), CUBLAS_STATUS_INVALID_VALUE);
    must(multiply(2, false));
    first_of(device);
    const float *c = (float *)pinned;
    ck_assert(c[0] == 26 && c[1] == 38 && c[2] == 30 && c[3] == 44);
}

static void inject(const char *name) {
    must(close(creat(name, 0600)));
}

START_TEST(faults_are_injected_while_it_runs) {
    char folder[] = "/tmp/standin-XXXXXX";
    ck_assert(mkdtemp(folder) && chdir(folder) == 0 && setenv(STANDIN_CONTROL, folder, 1) == 0);
    start();
    inject(STANDIN_OUT_OF_MEMORY "0");
    assert_gives(create(SIZE, &allocation), CUDA_ERROR_OUT_OF_MEMORY);

    fill(0);
    must(rename(STANDIN_OUT_OF_MEMORY "0", STANDIN_DROP_HOST_WAITS "0"));
    ck_assert_int_eq(first_of(device), -1);

    must(rename(STANDIN_DROP_HOST_WAITS "0", STANDIN_HOLD "0"));
    CUevent event = record();
    while (unlink(STANDIN_HELD "0") != 0) {
        assert_gives(td_cuda.EventQuery(event), CUDA_ERROR_NOT_READY);
    }
    must(rename(STANDIN_HOLD "0", STANDIN_DROP_STREAM_WAITS "0"));
    must(td_cuda.StreamWaitEvent(CU_STREAM_LEGACY, event, 0));
    must(td_cuda.StreamSynchronize(CU_STREAM_LEGACY));
    ck_assert_int_eq(pinned[0], -1);
    ck_assert_int_eq(first_of(device), 0);

    must(rename(STANDIN_DROP_STREAM_WAITS "0", STANDIN_FAULT "0"));
    fill(0);
    assert_gives(td_cuda.StreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    ck_assert(unlink(STANDIN_FAULT "0") == 0 && rmdir(folder) == 0);
    assert_gives(td_cuda.CtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    enter(1);
    must(td_cuda.CtxSynchronize());
}

/* Once, before the tests fork. That needs no driver. */
static bool compile_kernels(void) {
    static char source[1 << 14];
    int file = open(KERNELS_PATH, O_RDONLY);
    nvrtcProgram program;
    size_t size;
    return file >= 0 && read(file, source, sizeof source - 1) > 0 && close(file) == 0 &&
           !nvrtcCreateProgram(&program, source, "test_kernels.cu", 0, NULL, NULL) &&
           !nvrtcCompileProgram(program, 1, (const char *[]){"-arch=sm_90"}) &&
           !nvrtcGetCUBINSize(program, &size) && size <= sizeof cubin &&
           !nvrtcGetCUBIN(program, cubin) && !nvrtcDestroyProgram(&program);
}

Suite *test_suite(void) {
    if (!compile_kernels()) {
        fputs("cannot compile " KERNELS_PATH "\n", stderr);
        exit(EXIT_FAILURE);
    }
    return SUITE_OF(
        "stand-in", NULL, NULL, only_pinned_versions_are_served,
        a_context_is_needed_and_does_not_survive_a_fork, hidden_gpus_keep_their_uuids,
        memory_is_poisoned_shared_and_limited, memory_is_guarded_with_or_without_protection_keys,
        work_waits_for_a_synchronisation, only_events_and_the_legacy_stream_order_streams,
        a_graph_replays_and_a_wait_spoils_its_capture, early_releases_and_leaks_are_caught,
        threads_cooperate_and_a_missing_barrier_shows, wrong_kernels_are_caught,
        cublas_is_column_major_and_strict, faults_are_injected_while_it_runs);
}
