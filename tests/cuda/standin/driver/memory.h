/* Device memory, and pinned host memory. A device address is a host address: see protection.h. */
#pragma once

#include "tests/cuda/standin/driver/context.h"

/* How reservations, mappings and pinned buffers start. */
typedef struct standin_range {
    td_list link;
    char *start;
    size_t size;
} standin_range;

/* A bit for each GPU, by its ordinal. */
typedef struct standin_access {
    unsigned readers, writers;
} standin_access;

typedef struct standin_mapping {
    standin_range range;
    struct standin_allocation *allocation;
    standin_access access;
    bool has_key;
} standin_mapping;

/* The first range of the kind that has any of these bytes, or NULL. */
void *standin_range_find(standin_kind kind, const void *start, size_t size);

/* Whether one range of the kind has them all. */
bool standin_range_covers(standin_kind kind, const void *start, size_t size);

bool standin_gpu_can_access(const standin_gpu *gpu, const void *start, size_t size, bool writes);
