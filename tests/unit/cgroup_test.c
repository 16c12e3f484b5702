/* The memory limits of control groups, read from made-up /proc and /sys trees. */
#include "daemon/cgroup.h"
#include "tests/support/folder.h"
#include "tests/support/suite.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define UNIFIED "30 24 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
#define NO_LIMIT_IN_V1 "9223372036854771712\n"

static char root[] = "/tmp/tensord-cgroup-XXXXXX";

static void setup(void) {
    ck_assert_ptr_nonnull(mkdtemp(root));
}

static void teardown(void) {
    ck_assert(folder_remove(root));
}

static void put(const char *name, const char *text) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "we");
    ck_assert_ptr_nonnull(file);
    fputs(text, file);
    fclose(file);
}

#define assert_limit(expected) ck_assert_uint_eq(td_cgroup_memory_limit(root), expected)

START_TEST(version_2_gives_the_least_limit_of_a_group_and_its_ancestors) {
    put("proc/self/cgroup", "0::/a.slice/b:c/d.service\n");
    put("proc/self/mountinfo", "22 1 8:1 / / rw - ext4 /dev/root rw\n" UNIFIED);
    put("sys/fs/cgroup/a.slice/b:c/d.service/memory.max", "max\n");
    put("sys/fs/cgroup/a.slice/b:c/d.service/memory.high", "max\n");
    put("sys/fs/cgroup/a.slice/sibling/memory.max", "1\n");
    assert_limit(UINT64_MAX);
    put("sys/fs/cgroup/a.slice/b:c/d.service/memory.max", "8589934592\n");
    assert_limit(UINT64_C(8) << 30);
    put("sys/fs/cgroup/a.slice/memory.max", "4000\n");
    assert_limit(4000);
    put("sys/fs/cgroup/a.slice/b:c/memory.high", "3000\n");
    assert_limit(3000);
}
END_TEST

START_TEST(a_cgroup_namespace_has_its_limit_at_the_top) {
    put("proc/self/cgroup", "0::/\n");
    put("proc/self/mountinfo", UNIFIED);
    put("sys/fs/cgroup/memory.max", "5000\n");
    assert_limit(5000);
    put("proc/self/cgroup", "0::/../elsewhere\n");
    assert_limit(UINT64_MAX);
    put("proc/self/cgroup", "0::/..\n");
    assert_limit(UINT64_MAX);
}
END_TEST

START_TEST(version_1_is_found_among_other_hierarchies) {
    put("proc/self/cgroup", "5:cpu:/other\n4:blkio,memory:/jobs/7\n0::/\n");
    put("proc/self/mountinfo", "37 36 0:33 / /cg/cpu rw - cgroup cgroup rw,cpu\n"
                               "40 36 0:36 / /cg/my\\040memory rw - cgroup none rw,blkio,memory\n"
                               "46 36 0:42 / /cg/unified rw - cgroup2 cgroup2 rw\n");
    put("cg/cpu/jobs/7/memory.limit_in_bytes", "1\n");
    put("cg/my memory/other/memory.limit_in_bytes", "2\n");
    put("cg/my memory/jobs/7/memory.limit_in_bytes", NO_LIMIT_IN_V1);
    put("cg/my memory/jobs/memory.limit_in_bytes", "6000\n");
    assert_limit(6000);
}
END_TEST

START_TEST(a_container_that_sees_only_its_own_group_still_has_its_parents_limit) {
    put("proc/self/cgroup", "4:memory:/pod/app\n");
    put("proc/self/mountinfo", "40 36 0:36 /pod/app /cg ro - cgroup cgroup rw,memory\n"
                               "41 36 0:36 /pod/ap /other ro - cgroup cgroup rw,memory\n");
    put("otherp/memory.limit_in_bytes", "1\n");
    put("cg/memory.limit_in_bytes", "9000\n");
    assert_limit(9000);
    put("cg/memory.stat", "rss 5\nhierarchical_memory_limit 7000\nhierarchical_memsw_limit 9\n");
    assert_limit(7000);
}
END_TEST

START_TEST(missing_or_damaged_files_mean_no_limit) {
    assert_limit(UINT64_MAX);
    put("proc/self/cgroup", "\n0\n0:\n0::/\n4:memory:/\n");
    put("proc/self/mountinfo", "\n - \n1 2 - cgroup2\n1 2 3 / /cg rw - cgroup\n" UNIFIED);
    put("sys/fs/cgroup/memory.max", "-1\n");
    put("sys/fs/cgroup/memory.high", "");
    assert_limit(UINT64_MAX);
}
END_TEST

Suite *test_suite(void) {
    return SUITE_OF(
        "cgroup", setup, teardown, version_2_gives_the_least_limit_of_a_group_and_its_ancestors,
        a_cgroup_namespace_has_its_limit_at_the_top, version_1_is_found_among_other_hierarchies,
        a_container_that_sees_only_its_own_group_still_has_its_parents_limit,
        missing_or_damaged_files_mean_no_limit);
}
