#include "tests/integration/program.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { POLL_MICROSECONDS = 2000 };

void program_start(program *child, const char *const *command) {
    const char *path = command[0][0] == '/' ? command[0] : program_path(command[0]);
    child->out_file = memfd_create("stdout", MFD_CLOEXEC);
    child->err_file = memfd_create("stderr", MFD_CLOEXEC);
    ck_assert(child->out_file >= 0 && child->err_file >= 0 && the_daemon.socket[0]);
    child->pid = fork();
    if (child->pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(child->out_file, STDOUT_FILENO);
        dup2(child->err_file, STDERR_FILENO);
        setenv("TENSORD_ADDRESS", the_daemon.socket, 1);
        execv(path, (char *const *)command);
        _exit(127);
    }
    ck_assert_int_gt(child->pid, 0);
}

static void read_stream(int file, char *out_text) {
    ssize_t size = pread(file, out_text, PROGRAM_OUTPUT_SIZE, 0);
    ck_assert(size >= 0 && size < PROGRAM_OUTPUT_SIZE);
    out_text[size] = '\0';
}

static void read_output(program *child) {
    read_stream(child->out_file, child->out);
    read_stream(child->err_file, child->err);
}

bool program_has_exited(const program *child) {
    siginfo_t ending = {0};
    ck_assert_int_eq(waitid(P_PID, child->pid, &ending, WEXITED | WNOHANG | WNOWAIT), 0);
    return ending.si_pid != 0;
}

void program_await_output(program *child, const char *phrase) {
    for (;; usleep(POLL_MICROSECONDS)) {
        bool has_exited = program_has_exited(child);
        read_output(child);
        if (strstr(child->out, phrase)) {
            return;
        }
        ck_assert_msg(!has_exited, "it exited without \"%s\":\n%.2000s", phrase, child->err);
    }
}

void program_finish(program *child) {
    int status;
    ck_assert_int_eq(waitpid(child->pid, &status, 0), child->pid);
    read_output(child);
    close(child->out_file);
    close(child->err_file);
    ck_assert_msg(WIFEXITED(status), "it died of signal %d:\n%.2000s", WTERMSIG(status),
                  child->err);
    /* A sanitizer exits with 1, as an expected failure does. */
    assert_lacks(child->err, "Sanitizer");
    assert_lacks(child->err, "runtime error");
    child->code = WEXITSTATUS(status);
}

const program *program_run(int expected_code, const char *const *command) {
    static program child;
    program_start(&child, command);
    program_finish(&child);
    ck_assert_msg(child.code == expected_code, "%s exited with %d, not %d:\n%.1500s\n%.1500s",
                  command[0], child.code, expected_code, child.out, child.err);
    return &child;
}
