/* What the process's control groups allow it. libuv 1.44 reads one file, at the top of a version 1
 * hierarchy, which misses systemd's units, nested groups and all of version 2. */
#pragma once

#include <stdint.h>

/* The least of the memory limits of its group and those above it, in either version of cgroups, or
 * UINT64_MAX. `root` goes before every path: it is "" except in tests. */
uint64_t td_cgroup_memory_limit(const char *root);
