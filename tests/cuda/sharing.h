/* What the tests of sharing GPU tensors between processes have in common. */
#pragma once

#include "tests/cuda/gpu_client.h"

/* In place of daemon_setup. */
void sharing_setup(void);

/* put_pattern, on a device. */
td_tensor *put_on(td_session *owner, const char *device, const char *name, size_t count,
                  int32_t seed);

bool is_on(const td_tensor *tensor, const char *device);

/* On its GPU. Nothing but its pin keeps the bytes, unless the name does. */
td_view view_of_name(td_session *reader, const char *name);

/* Of int32, on GPU:0, whose context it makes current. */
td_draft *gpu_draft(td_session *owner, size_t count);
