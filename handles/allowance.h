/* One session's share of each GPU's memory. Any thread. */
#pragma once

#include "handles/memory.h"

/* `fraction` is of each GPU's whole memory. */
TD_CHECKED td_status td_allowance_create(double fraction, td_allowance **out_allowance);
/* Accepts NULL. */
void td_allowance_retain(td_allowance *allowance);
/* It lasts until the buffers that were charged to it are freed too. Accepts NULL. */
void td_allowance_release(td_allowance *allowance);

/* Charges a GPU's buffer for as long as it lives, unless someone has been charged for it. Does
 * nothing for host memory, or a NULL allowance. */
TD_CHECKED td_status td_allowance_charge(td_allowance *allowance, td_buffer *buffer);

/* For a buffer that was charged, as it is freed. */
void td_allowance_refund(const td_buffer *buffer);
