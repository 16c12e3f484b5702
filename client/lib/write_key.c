#include "client/lib/write_key.h"

#include <pthread.h>
#include <sys/mman.h>

static pthread_once_t key_once = PTHREAD_ONCE_INIT;
static int key; /* -1 for none. A forked child inherits it. */

/* The rights are this thread's. Every other has started with none.
 * The kernel may have keys on a processor for which the C library cannot yet set rights. */
static void allocate_key(void) {
    key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
    if (key >= 0 && pkey_set(key, PKEY_DISABLE_ACCESS) != 0) {
        pkey_free(key);
        key = -1;
    }
}

bool td_write_key_guard(void *mapping, size_t size) {
    pthread_once(&key_once, allocate_key);
    return key >= 0 && pkey_mprotect(mapping, size, PROT_READ | PROT_WRITE, key) == 0;
}

void td_write_key_take(void) {
    pkey_set(key, 0);
}

void td_write_key_drop(void) {
    pkey_set(key, PKEY_DISABLE_ACCESS);
}
