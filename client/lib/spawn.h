/* Running a program that is to outlive this process, and owe it nothing. Any thread. */
#pragma once

#include "proto/base/error.h"

#include <stdbool.h>
#include <sys/types.h>

/* `arguments` starts with an absolute path and ends with NULL. The program keeps this process's
 * environment, but is not its child, and has a session of its own, "/" as its directory, default
 * signal handling, and no descriptors but /dev/null to read and the file `log` to append to. */
TD_CHECKED td_status td_spawn_detached(const char *const *arguments, const char *log,
                                       pid_t *out_process);

bool td_spawn_has_exited(pid_t process);
