/* How a formula is declared, for the host's compiler or a GPU's. */
#pragma once

/* A loop vectorises only if all that it calls is inlined. */
#ifdef __CUDACC__
#define TD_INLINE static __host__ __device__ __forceinline__
#else
#define TD_INLINE static inline __attribute__((always_inline))
#endif
