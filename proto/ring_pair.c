#include "proto/ring_pair.h"

#include "proto/base/error.h"

#include <assert.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static_assert(offsetof(td_ring_pair, request_bytes) == 256, "the layout is part of the protocol");

td_status td_ring_pair_create(int *out_descriptor, td_ring_pair **out_pair) {
    int descriptor = memfd_create("tensord-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool is_made = descriptor >= 0 && ftruncate(descriptor, sizeof(td_ring_pair)) == 0 &&
                   fcntl(descriptor, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0;
    td_status status = is_made ? td_ring_pair_map(descriptor, out_pair)
                               : td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot make the rings");
    if (status == TD_OK) {
        *out_descriptor = descriptor;
    } else if (descriptor >= 0) {
        close(descriptor);
    }
    return status;
}

td_status td_ring_pair_map(int descriptor, td_ring_pair **out_pair) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0 || facts.st_size != sizeof(td_ring_pair)) {
        return td_fail(TD_INTERNAL, "the rings' memory is not of %zu bytes", sizeof(td_ring_pair));
    }
    void *pair =
        mmap(NULL, sizeof(td_ring_pair), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (pair == MAP_FAILED) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot map the rings");
    }
    madvise(pair, sizeof(td_ring_pair), MADV_DONTFORK);
    *out_pair = pair;
    return TD_OK;
}

void td_ring_pair_unmap(td_ring_pair *pair) {
    if (pair) {
        munmap(pair, sizeof *pair);
    }
}
