/* Maps the bundle that mapping.py describes. Each attempt is a new process, so that none finds the
 * work of an earlier one, and the process that forks them never touches CUDA. */
#include "kernels/cuda/driver/driver.h"
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_MEMBERS = 1024 };

static const char bundle_name[] = "weights";

/* ---- The publisher ---- */

/* Member i is filled with i + 1. */
static td_status publish_from(td_session *session, td_graph *graph, int count, int64_t elements) {
    static char keys[MOST_MEMBERS][24];
    static td_member members[MOST_MEMBERS];
    td_graph_set_device(graph, "GPU:0");
    td_output *value = td_placeholder(graph, "value", TD_FLOAT32, 0, NULL);
    td_output *handle =
        td_get_session_handle_op(td_fill(td_ints(graph, TD_SHAPE(elements)), value));
    for (int i = 0; i < count; i++) {
        td_tensor *filled;
        td_input number = td_input_scalar(TD_FLOAT32, &(float){(float)i + 1});
        TD_TRY(td_run(graph, TD_STEP(TD_FEEDS({value, number}), TD_FETCHES(handle)), &filled));
        snprintf(keys[i], sizeof keys[i], "layer%d", i);
        members[i] = (td_member){keys[i], td_input_handle(td_tensor_raw_handle(filled))};
    }
    return td_publish(session, bundle_name, count, members, NULL, NULL);
}

/* It runs in a child, whose exit frees what it holds. */
static td_status publish(int count, int64_t elements) {
    td_session *session;
    td_graph *graph;
    TD_TRY(td_connect(NULL, &session));
    TD_TRY(td_graph_create(session, &graph));
    return publish_from(session, graph, count, elements);
}

/* ---- The reader ---- */

static void must(CUresult result, const char *action) {
    if (result != CUDA_SUCCESS) {
        errx(EXIT_FAILURE, "cannot %s: CUDA error %d", action, (int)result);
    }
}

/* Any program that uses the GPU has paid for this already. */
static void start_cuda(void) {
    CUdevice device;
    CUcontext context;
    if (td_cuda_load() != TD_OK) {
        errx(EXIT_FAILURE, "cannot load the NVIDIA driver");
    }
    must(td_cuda.DeviceGet(&device, 0), "find the GPU");
    must(td_cuda.DevicePrimaryCtxRetain(&context, device), "make a context");
    must(td_cuda.CtxSetCurrent(context), "use the context");
    must(td_cuda.CtxSynchronize(), "start the context");
}

static float element(const td_view *view, size_t index) {
    float value;
    CUdeviceptr address = (uintptr_t)view->data + index * sizeof value;
    must(td_cuda.MemcpyDtoHAsync(&value, address, sizeof value, NULL), "read a view");
    must(td_cuda.CtxSynchronize(), "read a view");
    return value;
}

/* It runs in a child, whose exit unmaps the views. */
static td_status map_all(attempt *out_attempt) {
    static td_tensor *tensors[MOST_MEMBERS];
    static td_view views[MOST_MEMBERS];
    td_session *session;
    td_bundle *bundle;
    start_cuda();
    TD_TRY(td_connect(NULL, &session));

    int64_t start = td_now();
    TD_TRY(td_get_bundle(session, bundle_name, &bundle));
    size_t count = td_bundle_count(bundle);
    for (size_t i = 0; i < count; i++) {
        tensors[i] = td_bundle_tensor(bundle, i);
    }
    TD_TRY(td_tensors_map_device(count, tensors, views));
    *out_attempt = (attempt){td_now() - start};

    for (size_t i = 0; i < count; i++) {
        double ends = element(&views[i], 0) + element(&views[i], views[i].count - 1);
        out_attempt->result += ends * (double)(i + 1) / (double)(count * count);
    }
    return TD_OK;
}

/* ---- Their parent ---- */

static void await_success(pid_t child) {
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child) {
        err(EXIT_FAILURE, "cannot run a child");
    }
    if (status != 0) {
        errx(EXIT_FAILURE, "a child failed, with wait status %#x", (unsigned)status);
    }
}

static td_status map_in_child(void *shared_attempt, attempt *out_attempt) {
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        _exit(contest_exit_status(map_all(shared_attempt)));
    }
    await_success(child);
    *out_attempt = *(attempt *)shared_attempt;
    return TD_OK;
}

int main(int argc, char **argv) {
    long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
    if (count < 1 || count > MOST_MEMBERS) {
        errx(EXIT_FAILURE, "give a number of tensors, up to %d, and the elements of each",
             MOST_MEMBERS);
    }
    pid_t publisher = fork();
    if (publisher == 0) {
        _exit(contest_exit_status(publish((int)count, strtoll(argv[2], NULL, 10))));
    }
    await_success(publisher);

    void *shared =
        mmap(NULL, sizeof(attempt), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        err(EXIT_FAILURE, "mmap");
    }
    return contest_exit_status(contest_serve(map_in_child, shared));
}
