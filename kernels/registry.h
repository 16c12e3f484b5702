/* Every op, by name. After td_registry_init it never changes, and any thread may read it. */
#pragma once

#include "kernels/signature.h"
#include "proto/base/map.h"

typedef struct td_registry {
    struct td_registered *entries;
    size_t count;
    td_map by_name;
    td_scratch scratch;
} td_registry;

TD_CHECKED td_status td_registry_init(td_registry *registry);
/* Also after a failed td_registry_init. */
void td_registry_deinit(td_registry *registry);

/* NULL if there is no such op. */
const td_signature *td_registry_find(const td_registry *registry, const char *name);

/* In the order of the families and their declarations. */
const td_signature *td_registry_at(const td_registry *registry, size_t index);
