#include "tests/integration/child.h"

#include "tests/support/suite.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

child child_fork(void) {
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends), 0);
    pid_t pid = fork();
    ck_assert_int_ge(pid, 0);
    close(ends[pid != 0]);
    return (child){pid, ends[pid == 0]};
}

void child_exit(void) {
    _exit(EXIT_SUCCESS);
}

void child_tell(const child *other) {
    ck_assert_int_eq(send(other->socket, "", 1, MSG_NOSIGNAL), 1);
}

void child_hear(const child *other) {
    char byte;
    ck_assert_msg(read(other->socket, &byte, 1) == 1, "the other process ended early");
}

void child_await_kill(const child *parent) {
    child_tell(parent);
    child_hear(parent);
    _exit(EXIT_FAILURE);
}

int child_wait(child *process) {
    int status;
    ck_assert_int_eq(waitpid(process->pid, &status, 0), process->pid);
    close(process->socket);
    return status;
}

void child_join(child *process) {
    int status = child_wait(process);
    ck_assert_msg(status == 0, "the child failed: wait status %#x", status);
}

void child_kill(child *process) {
    ck_assert_int_gt(process->pid, 0);
    ck_assert_int_eq(kill(process->pid, SIGKILL), 0);
    ck_assert(WIFSIGNALED(child_wait(process)));
}

typedef struct status_value {
    char text[64];
} status_value;

static status_value read_status(pid_t pid, const char *field) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/status", pid);
    FILE *file = fopen(path, "re");
    ck_assert_ptr_nonnull(file);
    status_value value = {""};
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            sscanf(line, "%*s %63s", value.text);
        }
    }
    fclose(file);
    ck_assert_msg(value.text[0], "%s has no %s", path, field);
    return value;
}

size_t process_memory(pid_t pid, const char *field) {
    return strtoull(read_status(pid, field).text, NULL, 10) << 10;
}

void await_process_state(pid_t pid, char state) {
    while (read_status(pid, "State").text[0] != state) {
        usleep(1000);
    }
}

void process_pause(pid_t pid) {
    ck_assert_int_eq(kill(pid, SIGSTOP), 0);
    await_process_state(pid, 'T');
}

void process_resume(pid_t pid) {
    ck_assert_int_eq(kill(pid, SIGCONT), 0);
}
