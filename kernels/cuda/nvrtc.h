/* Compiling kernels at run time, with NVRTC, which is loaded at its first use. Any thread. */
#pragma once

#include "proto/base/error.h"

/* Makes a cubin for an architecture such as 90, which the caller frees. The source may include
 * fused.cuh. It takes a tenth of a second or more, and fails if NVRTC is not installed or does not
 * know the architecture. */
TD_CHECKED td_status td_nvrtc_compile(const char *source, int architecture, void **out_image);
