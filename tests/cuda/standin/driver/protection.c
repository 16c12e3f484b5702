#include "tests/cuda/standin/driver/protection.h"

#include "tests/cuda/standin/control.h"
#include "tests/cuda/standin/driver/grid.h"
#include "tests/cuda/standin/driver/settings.h"

#include <signal.h>
#include <sys/mman.h>

enum { MOST_KEYS = 12 };

static struct {
    int key;
    standin_access access;
} keys[MOST_KEYS];
static int key_count, keys_in_use;

static const standin_gpu *open_to; /* whose work is running */
static _Thread_local bool is_working;
static struct sigaction earlier_action;

/* Returning repeats the fault, for whatever handled it before. */
static void explain_fault(int number, siginfo_t *facts, void *context) {
    (void)context;
    sigaction(number, &earlier_action, NULL);
    if (is_working) {
        standin_refuse(0, "%s touched %p, to which its GPU has no such access",
                       standin_running_kernel(), facts->si_addr);
    } else if (facts->si_code <= 0) {
        raise(number); /* it was sent, so it would not repeat */
    } else if (standin_range_find(KIND_RESERVATION, facts->si_addr, 1)) {
        standin_refuse(0, "host code touched device memory at %p", facts->si_addr);
    }
}

void standin_protection_init(void) {
    int most = standin_setting(STANDIN_KEYS, 1) ? MOST_KEYS : 0;
    while (key_count < most && (keys[key_count].key = pkey_alloc(0, PKEY_DISABLE_ACCESS)) >= 0) {
        key_count++;
    }
    struct sigaction action = {.sa_sigaction = explain_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &action, &earlier_action);
}

/* What the running work may do with memory that has this access. */
static int protection_for(standin_access access) {
    unsigned bit = open_to ? 1U << open_to->ordinal : 0;
    return (access.readers & bit ? PROT_READ : 0) | (access.writers & bit ? PROT_WRITE : 0);
}

/* The place of the access in `keys`, or -1. */
static int find_key(standin_access access) {
    for (int i = 0; i < keys_in_use; i++) {
        if (keys[i].access.readers == access.readers && keys[i].access.writers == access.writers) {
            return i;
        }
    }
    return -1;
}

void standin_protect(standin_mapping *mapping) {
    /* Running work has not unlocked a key that is new, and may be using this mapping. */
    if (find_key(mapping->access) < 0 && keys_in_use < key_count && !open_to) {
        keys[keys_in_use++].access = mapping->access;
    }
    const standin_range *range = &mapping->range;
    int place = find_key(mapping->access);
    int protection = place < 0 ? protection_for(mapping->access) : PROT_READ | PROT_WRITE;
    mapping->has_key = place >= 0;
    if (key_count
            ? pkey_mprotect(range->start, range->size, protection, place < 0 ? 0 : keys[place].key)
            : mprotect(range->start, range->size, protection)) {
        standin_abort("cannot protect device memory: %m");
    }
}

static void switch_to(const standin_gpu *gpu) {
    open_to = gpu;
    is_working = gpu != NULL;
    for (int i = 0; i < keys_in_use; i++) {
        int protection = protection_for(keys[i].access);
        pkey_set(keys[i].key, protection & PROT_WRITE ? 0
                              : protection            ? PKEY_DISABLE_WRITE
                                                      : PKEY_DISABLE_ACCESS);
    }
    TD_LIST_EACH (link, &standin_objects[KIND_MAPPING]) {
        standin_mapping *mapping = (standin_mapping *)link;
        if (!mapping->has_key) {
            standin_protect(mapping);
        }
    }
}

void standin_open_memory(const standin_gpu *gpu) {
    switch_to(gpu);
}

void standin_close_memory(void) {
    switch_to(NULL);
}
