/* Each function passes its call on to the next of its name: a sanitizer's, jemalloc's or the C
 * library's. A sanitizer calls some before it is ready, so this file is built without one. */
#include "tests/fault/injector.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORTED __attribute__((visibility("default")))

#define NEXT(name)                                                                                 \
    __extension__({                                                                                \
        static _Atomic(void *) next_;                                                              \
        (__typeof__(&(name)))(next_ ? next_ : (next_ = dlsym(RTLD_NEXT, #name)));                  \
    })

/* Counts this call, and says whether it is one to fail. If so, it sets errno. */
#define STRIKES(kind, error) strikes(kind, error, __func__, __builtin_return_address(0))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */

fault_panel *injector_panel;
static _Thread_local bool is_spared __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void attach(void) {
    const char *inherited = getenv(PANEL_VARIABLE);
    if (inherited) {
        int file = (int)strtol(inherited, NULL, 10);
        injector_panel =
            mmap(NULL, sizeof(fault_panel), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
    }
}

/* AddressSanitizer otherwise insists on being the first library. */
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
const char *sanitizer_options(void) {
    return "verify_asan_link_order=0";
}

static bool is_armed(fault_kind kind) {
    return injector_panel && injector_panel->kind == kind && !is_spared;
}

/* A sanitizer asks this as each thread starts, and aborts if it fails. */
EXPORTED int pthread_getattr_np(pthread_t thread, pthread_attr_t *out_attributes) {
    is_spared = true;
    int error = NEXT(pthread_getattr_np)(thread, out_attributes);
    is_spared = false;
    return error;
}

static bool strikes(fault_kind kind, int error, const char *function, const char *caller) {
    if (!is_armed(kind)) {
        return false;
    }
    fault_panel *panel = injector_panel;
    long call = ++panel->calls;
    if (call < panel->first || call > panel->last) {
        return false;
    }
    Dl_info place = {.dli_fname = "?"};
    dladdr(caller, &place);
    if (call == panel->first) {
        snprintf(panel->site, sizeof panel->site, "%s from %s+%#tx", function,
                 basename(place.dli_fname), caller - 1 - (const char *)place.dli_fbase);
    }
    errno = error;
    /* libuv aborts if its table of descriptors cannot grow, and gives no way to prevent that. */
    return strcmp(function, "realloc") != 0 || !strstr(place.dli_fname, "/libuv.so");
}

/* NOLINTBEGIN(bugprone-macro-parentheses): two of them are lists */
#define FAILING(type, name, parameters, arguments, kind, error, failure)                           \
    EXPORTED type name parameters {                                                                \
        return STRIKES(kind, error) ? (failure) : NEXT(name) arguments;                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Allocations ---- */

#define ALLOCATION(type, name, parameters, arguments, failure)                                     \
    FAILING(type, name, parameters, arguments, ALLOCATIONS, ENOMEM, failure)

/* clang-format off */
ALLOCATION(void *, malloc, (size_t size), (size), NULL)
ALLOCATION(void *, calloc, (size_t count, size_t size), (count, size), NULL)
ALLOCATION(void *, realloc, (void *old, size_t size), (old, size), NULL)
ALLOCATION(void *, reallocarray, (void *old, size_t count, size_t size), (old, count, size), NULL)
ALLOCATION(void *, aligned_alloc, (size_t alignment, size_t size), (alignment, size), NULL)
ALLOCATION(char *, strdup, (const char *text), (text), NULL)
ALLOCATION(int, memfd_create, (const char *name, unsigned flags), (name, flags), -1)
ALLOCATION(int, ftruncate, (int file, off_t size), (file, size), -1)
ALLOCATION(void *, mmap, (void *at, size_t size, int protection, int flags, int file, off_t offset),
           (at, size, protection, flags, file, offset), MAP_FAILED)
ALLOCATION(int, pthread_create,
           (pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *context),
           (thread, attributes, run, context), EAGAIN)
/* clang-format on */

/* The advice from MADV_POPULATE_READ on asks for pages. */
EXPORTED int madvise(void *at, size_t size, int advice) {
    return advice >= MADV_POPULATE_READ && STRIKES(ALLOCATIONS, ENOMEM)
               ? -1
               : NEXT(madvise)(at, size, advice);
}

/* ---- Files ---- */

#define FILE_CHANGE(name, parameters, arguments)                                                   \
    FAILING(int, name, parameters, arguments, WRITES, ENOSPC, -1)

/* clang-format off */
FILE_CHANGE(fsync, (int file), (file))
FILE_CHANGE(mkdirat, (int at, const char *path, mode_t mode), (at, path, mode))
FILE_CHANGE(renameat, (int from, const char *old, int to, const char *new), (from, old, to, new))
FILE_CHANGE(linkat, (int from, const char *old, int to, const char *new, int flags),
            (from, old, to, new, flags))
/* clang-format on */

EXPORTED int openat(int at, const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return flags & O_CREAT && STRIKES(WRITES, ENOSPC) ? -1 : NEXT(openat)(at, path, flags, mode);
}

/* Neither the log, nor the eventfds by which threads wake each other. */
static bool is_under_test(int file) {
    struct stat facts;
    return (is_armed(WRITES) || is_armed(SHORT_WRITES)) && file > STDERR_FILENO &&
           fstat(file, &facts) == 0 && S_ISREG(facts.st_mode);
}

static size_t half_of(size_t size) {
    return size - size / 2;
}

/* As on a disk that fills, a write that fails leaves some of its bytes behind. */
EXPORTED ssize_t write(int file, const void *bytes, size_t size) {
    bool counts = is_under_test(file), fails = counts && STRIKES(WRITES, ENOSPC);
    bool is_short = fails || (counts && STRIKES(SHORT_WRITES, 0));
    ssize_t written = NEXT(write)(file, bytes, is_short ? half_of(size) : size);
    return fails ? -1 : written;
}

EXPORTED ssize_t pwrite(int file, const void *bytes, size_t size, off_t offset) {
    return STRIKES(WRITES, ENOSPC)
               ? -1
               : NEXT(pwrite)(file, bytes, STRIKES(SHORT_WRITES, 0) ? half_of(size) : size, offset);
}

/* A network's file system may report a failed write only now. */
EXPORTED int close(int file) {
    bool was_written = is_under_test(file) && (fcntl(file, F_GETFL) & O_ACCMODE) == O_WRONLY;
    int result = NEXT(close)(file);
    return was_written && STRIKES(WRITES, ENOSPC) ? -1 : result;
}

/* ---- Sockets ---- */

/* A packet goes whole or not at all. */
static bool is_stream(int socket) {
    int type;
    return getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
           type == SOCK_STREAM;
}

EXPORTED ssize_t send(int socket, const void *bytes, size_t size, int flags) {
    bool is_short = is_armed(SHORT_WRITES) && is_stream(socket) && STRIKES(SHORT_WRITES, 0);
    return STRIKES(WRITES, ENOBUFS)
               ? -1
               : NEXT(send)(socket, bytes, is_short ? half_of(size) : size, flags);
}

EXPORTED ssize_t sendmsg(int socket, const struct msghdr *message, int flags) {
    struct msghdr sent = *message;
    struct iovec part;
    if (is_armed(SHORT_WRITES) && is_stream(socket) && STRIKES(SHORT_WRITES, 0)) {
        part = (struct iovec){sent.msg_iov->iov_base, half_of(sent.msg_iov->iov_len)};
        sent.msg_iov = &part;
        sent.msg_iovlen = 1;
    }
    return STRIKES(WRITES, ENOBUFS) ? -1 : NEXT(sendmsg)(socket, &sent, flags);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
