/* A forked process that a test steps through, and facts about processes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define IS_SANITIZED true
#else
#define IS_SANITIZED false
#endif

typedef struct child {
    pid_t pid;  /* 0 in the child */
    int socket; /* to the other side */
} child;

/* Returns in both, as fork does. Assertions work in the child, which ends with child_exit. */
child child_fork(void);
_Noreturn void child_exit(void);

/* For either side: each hear waits for one tell from the other. */
void child_tell(const child *other);
void child_hear(const child *other);
/* In the child: tells the parent, then waits to be killed. */
_Noreturn void child_await_kill(const child *parent);

/* Waits for the child's end, and returns its wait status. */
int child_wait(child *process);
/* Asserts that it ends with child_exit. */
void child_join(child *process);
void child_kill(child *process);

/* A number from /proc/PID/status, such as "Threads". */
size_t process_number(pid_t pid, const char *field);
/* A size from there, such as "VmRSS", in bytes. */
size_t process_memory(pid_t pid, const char *field);
size_t process_descriptors(pid_t pid);
/* Counts the lines of /proc/PID/maps that contain the phrase. */
size_t process_mappings(pid_t pid, const char *phrase);
/* Waits for a state as ps shows it: 'S' is asleep. */
void await_process_state(pid_t pid, char state);

/* Whether all of its threads are, the caller aside. One that waits for a core is not. */
bool process_is_asleep(pid_t pid);
/* Returns once the process has stopped. */
void process_pause(pid_t pid);
void process_resume(pid_t pid);
