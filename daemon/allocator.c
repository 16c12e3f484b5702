/* The daemon's malloc is jemalloc's.
 *
 * The C library's malloc returns memory to the system only when asked, and keeps its lock while it
 * does: after a million frees, the loop thread would wait on that for tens of milliseconds.
 * jemalloc does it bit by bit on a thread of its own, which sleeps for good once nothing is left.
 */
#include <jemalloc/jemalloc.h>

/* Freed pages go within two seconds, so a step that repeats finds its own still warm. That goes
 * for blocks of 8 MiB and more too, which by default go at once: a large feed took twice as long.
 */
__attribute__((visibility("default"))) const char *malloc_conf =
    "background_thread:true,max_background_threads:1,dirty_decay_ms:2000,muzzy_decay_ms:0,"
    "oversize_threshold:0";
