/* The part of td_cuda_map that converts between dtypes. */
#pragma once

#include "kernels/cuda/gpu.h"
#include "kernels/primitives/map.h"

/* For TD_MAP_CONVERT and TD_MAP_TRUNCATE, between dtypes that are not complex. */
TD_CHECKED td_status td_cuda_convert(td_gpu *gpu, const td_mapping *map);
