#include "proto/base/pages.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25 /* since Linux 6.1 and glibc 2.37 */
#endif

#define SETTINGS "/sys/kernel/mm/transparent_hugepage/"

/* ---- What the system allows ---- */

typedef struct setting {
    char text[96]; /* empty if there is none; a choice has its current one in brackets */
} setting;

static pthread_once_t settings_once = PTHREAD_ONCE_INIT;
static bool may_be_huge;

static setting read_setting(const char *path) {
    setting found = {0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0) {
        if (read(descriptor, found.text, sizeof found.text - 1) < 0) {
            found.text[0] = '\0';
        }
        close(descriptor);
    }
    return found;
}

/* For shared memory, "never" is the kernel's default and governs what a fault gets; "deny" is the
 * ban. The kernel lets MADV_COLLAPSE pass any "never", but an administrator who has also turned
 * huge pages off for private memory wants none. */
static void read_settings(void) {
    setting shared = read_setting(SETTINGS "shmem_enabled"), own = read_setting(SETTINGS "enabled");
    may_be_huge = strtol(read_setting(SETTINGS "hpage_pmd_size").text, NULL, 10) == TD_HUGE_PAGE &&
                  *shared.text && !strstr(shared.text, "[deny]") &&
                  !(strstr(shared.text, "[never]") && strstr(own.text, "[never]"));
}

bool td_pages_may_be_huge(void) {
    pthread_once(&settings_once, read_settings);
    return may_be_huge;
}

/* ---- Mapping ---- */

static char *map_at(char *address, int descriptor, size_t offset, size_t size, int protection,
                    int flags) {
    void *mapping = mmap(address, size, protection, flags, descriptor, (off_t)offset);
    return mapping == MAP_FAILED ? NULL : mapping;
}

/* The kernel aligns a mapping only if its faults get huge pages. So this reserves more than it
 * needs, maps inside that, and gives back the ends. */
static char *map_aligned(int descriptor, size_t offset, size_t size, int protection, int flags) {
    size_t span = size + TD_HUGE_PAGE;
    char *start = map_at(NULL, -1, 0, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS);
    if (!start) {
        return NULL;
    }
    size_t lead = (offset - (uintptr_t)start) % TD_HUGE_PAGE;
    char *mapping = map_at(start + lead, descriptor, offset, size, protection, flags | MAP_FIXED);
    if (!mapping) {
        munmap(start, span);
        return NULL;
    }
    if (lead) {
        munmap(start, lead);
    }
    munmap(mapping + size, TD_HUGE_PAGE - lead);
    return mapping;
}

void *td_pages_map(int descriptor, size_t offset, size_t size, int protection, int flags) {
    /* A reader often drops one view before it takes the next, whose place then costs one call. */
    static _Atomic(char *) last_place;
    if (size < TD_HUGE_PAGE || !td_pages_may_be_huge()) {
        return map_at(NULL, descriptor, offset, size, protection, flags);
    }
    size += -size % (size_t)getpagesize();
    char *place = last_place, *mapping = NULL;
    if (place) {
        mapping = map_at(place + offset % TD_HUGE_PAGE, descriptor, offset, size, protection,
                         flags | MAP_FIXED_NOREPLACE);
    }
    if (!mapping && (mapping = map_aligned(descriptor, offset, size, protection, flags))) {
        last_place = mapping - offset % TD_HUGE_PAGE;
    }
    return mapping;
}

/* ---- Making ---- */

bool td_pages_make_huge(void *data, size_t size, size_t room) {
    size_t first = -(uintptr_t)data % TD_HUGE_PAGE, end = first;
    if (!td_pages_may_be_huge()) {
        return false;
    }
    /* The kernel collapses only where there is a page already, and clears the rest. */
    for (; end < size && end + TD_HUGE_PAGE <= room; end += TD_HUGE_PAGE) {
        madvise((char *)data + end, 1, MADV_POPULATE_WRITE);
    }
    return end > first && madvise((char *)data + first, end - first, MADV_COLLAPSE) == 0;
}

void td_pages_make(void *data, size_t size, size_t room) {
    td_pages_make_huge(data, size, room);
    size_t lead = (uintptr_t)data % (size_t)getpagesize();
    madvise((char *)data - lead, lead + size, MADV_POPULATE_WRITE); /* since Linux 5.14 */
}

/* The advice is a last resort: it gives small buffers huge pages too, and lets the kernel fill in
 * the holes that freed ones leave. */
void td_pages_advise(void *data, size_t size) {
    if (td_pages_may_be_huge() && madvise(data, 0, MADV_COLLAPSE) != 0) {
        madvise(data, size, MADV_HUGEPAGE);
    }
}
