/* gpu.h for a build with no CUDA toolkit, where no range is ever made. */
#include "client/lib/gpu.h"
#include "proto/base/error.h"

td_status td_gpu_check_usable(void) {
    return td_fail(TD_UNIMPLEMENTED, "this libtensord was built without CUDA: use host copies, or "
                                     "put nvcc on the PATH and build it again");
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
td_status td_gpu_identify(const void *data, uint8_t out_uuid[TD_UUID_SIZE]) {
    (void)data;
    (void)out_uuid;
    return td_gpu_check_usable();
}

td_status td_gpu_download(const uint8_t uuid[TD_UUID_SIZE], void *to, const td_layout *layout,
                          td_input array) {
    (void)uuid;
    (void)to;
    (void)layout;
    (void)array;
    return td_gpu_check_usable();
}

td_status td_gpu_range_init(td_gpu_range *range, uint64_t daemon_id, const Td__Region *region,
                            int descriptor, td_gpu_access access) {
    (void)range;
    (void)daemon_id;
    (void)region;
    (void)descriptor;
    (void)access;
    return td_gpu_check_usable();
}

bool td_gpu_range_deinit(td_gpu_range *range) {
    (void)range;
    return true;
}

td_status td_gpu_range_fill(td_gpu_range *range, const td_layout *layout, td_input array) {
    (void)range;
    (void)layout;
    (void)array;
    return td_gpu_check_usable();
}

td_status td_gpu_range_seal(td_gpu_range *range) {
    (void)range;
    return td_gpu_check_usable();
}
