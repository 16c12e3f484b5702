/* What the CPU's optimizers can do beyond kernels/primitives/optimizer.h. */
#pragma once

#include "kernels/primitives/optimizer.h"
#include "kernels/primitives/product.h"

/* A dense step whose gradient is a product with no `c`, and not `step->gradient`. Where it can, it
 * applies each part as it is made, and stores none. If it fails, it has written nothing. */
TD_CHECKED td_status td_cpu_optimizer_by_product(const td_optimizer_step *step,
                                                 const td_product *gradient, td_kernel *kernel);
