#include "tests/integration/child.h"

#include "tests/support/suite.h"

#include <dirent.h>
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

static FILE *open_about(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    FILE *file = fopen(path, "re");
    ck_assert_msg(file, "cannot read %s", path);
    return file;
}

static status_value read_status(pid_t pid, const char *field) {
    char line[256];
    FILE *file = open_about(pid, "status");
    status_value value = {""};
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, strlen(field)) == 0) {
            sscanf(line, "%*s %63s", value.text);
        }
    }
    fclose(file);
    ck_assert_msg(value.text[0], "process %d has no %s", pid, field);
    return value;
}

size_t process_number(pid_t pid, const char *field) {
    return strtoull(read_status(pid, field).text, NULL, 10);
}

size_t process_memory(pid_t pid, const char *field) {
    return process_number(pid, field) << 10;
}

static DIR *open_folder(pid_t pid, const char *name) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    DIR *folder = opendir(path);
    ck_assert_msg(folder, "cannot read %s", path);
    return folder;
}

size_t process_descriptors(pid_t pid) {
    DIR *folder = open_folder(pid, "fd");
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        count += entry->d_name[0] != '.';
    }
    closedir(folder);
    return count;
}

size_t process_mappings(pid_t pid, const char *phrase) {
    FILE *file = open_about(pid, "maps");
    size_t count = 0;
    for (char line[1024]; fgets(line, sizeof line, file);) {
        count += strstr(line, phrase) != NULL;
    }
    fclose(file);
    return count;
}

void await_process_state(pid_t pid, char state) {
    while (read_status(pid, "State").text[0] != state) {
        usleep(1000);
    }
}

/* False for one that has just ended. */
static bool thread_is_asleep(pid_t pid, pid_t thread) {
    char path[64], line[256];
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, thread);
    FILE *file = fopen(path, "re");
    if (!file) {
        return false;
    }
    const char *name_end = fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    fclose(file);
    return name_end && name_end[2] == 'S';
}

bool process_is_asleep(pid_t pid) {
    DIR *threads = open_folder(pid, "task");
    bool is_asleep = true;
    for (const struct dirent *entry; is_asleep && (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);
        is_asleep = thread == 0 || thread == gettid() || thread_is_asleep(pid, thread);
    }
    closedir(threads);
    return is_asleep;
}

void process_pause(pid_t pid) {
    ck_assert_int_eq(kill(pid, SIGSTOP), 0);
    await_process_state(pid, 'T');
}

void process_resume(pid_t pid) {
    ck_assert_int_eq(kill(pid, SIGCONT), 0);
}
