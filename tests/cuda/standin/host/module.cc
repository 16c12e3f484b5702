/* The file of kernels that STANDIN_SOURCE names, for the host. */
#include "tests/cuda/standin/host/prelude.cuh"

#include STANDIN_SOURCE
