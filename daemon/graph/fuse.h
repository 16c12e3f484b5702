/* Fuses products into the sums, updates and optimizers that take them, and zeros into assignments.
 *
 * On the CPU a product's step stays where it is, so it fails, reads its refs and is waited for as
 * before. But it hands on its factors (kernels/ops/factors.h), and the consumer multiplies. */
#pragma once

#include "daemon/graph/plan.h"

/* The steps stay in an order that their dependencies allow. */
TD_CHECKED td_status td_fuse_steps(td_plan *plan, const td_registry *registry);
