/* How a test controls the stand-in for NVIDIA's libraries.
 *
 * The stand-in is a libcuda, a cuBLAS and an NVRTC that run the real kernel source on the host. A
 * process gets it through LD_LIBRARY_PATH. It returns an error, and prints why, where the real
 * libraries return one. It aborts where hardware would do something undefined, and when the last
 * primary context is released with anything left over.
 *
 * It cannot show faults of device code generation, races that need threads to run at once, the
 * GPU's rounding, or speed. */
#pragma once

/* ---- Environment variables, which are read once. Their defaults are in brackets. ---- */

#define STANDIN_GPUS "STANDIN_GPUS"                     /* [2], up to 8 */
#define STANDIN_MEMORY "STANDIN_MEMORY"                 /* [1024] MiB for each GPU and process */
#define STANDIN_ARCHITECTURE "STANDIN_ARCHITECTURE"     /* [90], for compute capability 9.0 */
#define STANDIN_PEERS "STANDIN_PEERS"                   /* [1]; with 0, no GPU reaches another */
#define STANDIN_DRIVER_VERSION "STANDIN_DRIVER_VERSION" /* [the toolkit's], such as 12040 */
#define STANDIN_INIT_RESULT "STANDIN_INIT_RESULT"       /* [0], the CUresult of cuInit */
#define STANDIN_KEYS "STANDIN_KEYS"       /* [1]; with 0, as if there were no protection keys */
#define STANDIN_CONTROL "STANDIN_CONTROL" /* [none], the folder for the files below */

/* CUDA_VISIBLE_DEVICES is honoured, with numbers or UUIDs. The UUID of GPU n is fifteen of these
 * bytes and then n, in any process. */
enum { STANDIN_UUID_BYTE = 0x5d };

/* New memory is full of this, which is a NaN in every floating-point dtype. */
enum { STANDIN_POISON = 0xff };

/* ---- Files, which act on a running process while they exist ----
 *
 * Each name ends with a GPU's number, counted before CUDA_VISIBLE_DEVICES: "hold-0". */

/* Whatever needs memory fails: starting a context or cuBLAS, allocating or importing memory,
 * loading a module, and instantiating or launching a graph. */
#define STANDIN_OUT_OF_MEMORY "out-of-memory-"

/* The next work to run fails with CUDA_ERROR_ILLEGAL_ADDRESS, which sticks to the context. */
#define STANDIN_FAULT "fault-"

/* No work finishes. The stand-in makes the second file when something waits for such work. */
#define STANDIN_HOLD "hold-"
#define STANDIN_HELD "held-"

/* The host's waits for this GPU succeed at once, as if the caller had left them out. */
#define STANDIN_DROP_HOST_WAITS "drop-host-waits-"

/* cuStreamWaitEvent does nothing to this GPU's streams. */
#define STANDIN_DROP_STREAM_WAITS "drop-stream-waits-"
