/* Padding tensors to one shape, as the rows of a batch. Any thread. */
#pragma once

#include "handles/value.h"

/* Copies a value to the start of every axis of one row of a batch. It has the rank of a row, which
 * is at least 1, and fits in one. */
void td_copy_to_corner(char *row, const td_shape *batch, const td_value *value);
