#include "client/lib/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { STACK_SIZE = 256 << 10 };

typedef struct launch {
    const char *const *arguments;
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    pid_t process;
    int error;
} launch;

/* These two return an errno, or 0. */
static int arrange_files(posix_spawn_file_actions_t *files, const char *log) {
    int error = posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    error =
        error ? error
              : posix_spawn_file_actions_addopen(files, STDOUT_FILENO, log, O_WRONLY | O_APPEND, 0);
    error = error ? error : posix_spawn_file_actions_adddup2(files, STDOUT_FILENO, STDERR_FILENO);
    error = error ? error : posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1);
    return error ? error : posix_spawn_file_actions_addchdir_np(files, "/");
}

static int arrange_signals(posix_spawnattr_t *attributes) {
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    int error = posix_spawnattr_setsigdefault(attributes, &all);
    error = error ? error : posix_spawnattr_setsigmask(attributes, &none);
    return error ? error
                 : posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF |
                                                            POSIX_SPAWN_SETSIGMASK);
}

static int spawn_and_exit(void *context) {
    launch *self = context;
    self->error = posix_spawn(&self->process, self->arguments[0], &self->files, &self->attributes,
                              (char *const *)self->arguments, environ);
    return EXIT_SUCCESS;
}

/* The program's parent is a go-between that exits at once, which leaves the reaping to init. Unlike
 * a fork, the go-between borrows this process's memory while this thread is suspended: it copies no
 * page tables, runs no fork handlers and sends no SIGCHLD. No signal handler may run in it. */
static int spawn_orphan(launch *self) {
    char *stack = malloc(STACK_SIZE);
    if (!stack) {
        return ENOMEM;
    }
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    self->error = EINTR; /* stands if the go-between is killed */
    pid_t go_between = clone(spawn_and_exit, stack + STACK_SIZE, CLONE_VM | CLONE_VFORK, self);
    if (go_between < 0) {
        self->error = errno;
    } else {
        TEMP_FAILURE_RETRY(waitpid(go_between, NULL, __WALL));
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    free(stack);
    return self->error;
}

td_status td_spawn_detached(const char *const *arguments, const char *log, pid_t *out_process) {
    launch self = {.arguments = arguments};
    posix_spawn_file_actions_init(&self.files);
    posix_spawnattr_init(&self.attributes);
    int error = arrange_files(&self.files, log);
    error = error ? error : arrange_signals(&self.attributes);
    error = error ? error : spawn_orphan(&self);
    posix_spawnattr_destroy(&self.attributes);
    posix_spawn_file_actions_destroy(&self.files);
    if (error) {
        errno = error;
        return td_fail_errno(TD_UNAVAILABLE, "cannot run %s", arguments[0]);
    }
    *out_process = self.process;
    return TD_OK;
}

/* `kill` takes a zombie for alive, and in a container there may be no init to reap it. */
bool td_spawn_has_exited(pid_t process) {
    int watch = (int)syscall(SYS_pidfd_open, process, 0);
    if (watch < 0) {
        return kill(process, 0) != 0 && errno == ESRCH;
    }
    bool has_exited = poll(&(struct pollfd){watch, POLLIN}, 1, 0) > 0;
    close(watch);
    return has_exited;
}
