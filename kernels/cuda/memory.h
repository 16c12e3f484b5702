/* A GPU's memory, as handles/memory.h wants it. */
#pragma once

#include "handles/memory.h"

/* Its state is the td_gpu. */
extern const td_memory_interface td_cuda_memory_interface;
