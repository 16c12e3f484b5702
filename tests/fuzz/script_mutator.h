/* Changes a script so that it still parses, and often still type-checks: see support/script.h. */
#pragma once

#include "kernels/registry.h"
#include "tests/support/script.h"

/* `samples` has a script for each op of the registry, in its order. */
void script_mutate(script *target, const td_registry *registry, char *const *samples,
                   unsigned seed);
