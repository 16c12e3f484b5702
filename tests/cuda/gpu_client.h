/* What a CUDA program around libtensord does for itself, through the driver alone. A test forks
 * before it loads that. Patterns are those of integration/tensors.h. */
#pragma once

#include "kernels/cuda/driver/driver.h"
#include "tests/integration/tensors.h"

#define assert_cuda(call) ck_assert_int_eq(call, CUDA_SUCCESS)

/* Fills in td_cuda. */
void client_load_driver(void);

/* Loads the driver, and makes the GPU's primary context current. */
void client_use_gpu(int ordinal);

/* Memory of the GPU's own, which is never freed. This also makes its context current. */
void *client_allocate(int ordinal, size_t size);

/* These two use the current context. The write may still be pending when it returns. */
void client_write_pattern(void *to, size_t count, int32_t seed, CUstream stream);
void client_read(void *to, const void *from, size_t size);

/* Whether the GPU holds the pattern there. This makes its context current. */
bool client_has_pattern(int ordinal, const void *data, size_t count, int32_t seed);

/* False if the driver refuses, or the GPU faults, which ends its use in this process. */
bool client_can_write(int ordinal, const void *data);

/* Where the mapping around an address starts, or 0 if there is none. */
CUdeviceptr client_mapping_of(const void *data);

#define assert_device_view(view, count_, seed)                                                     \
    ck_assert_msg((view).count == (count_) &&                                                      \
                      client_has_pattern((view).gpu, (view).data, count_, seed),                   \
                  "%s does not hold pattern %d", #view, (int)(seed))
