/* The gradients of the ops with which a loop collects values in a list, and reads them from one. A
 * list's gradient is a list of the same length, in which an unset item is zeros. */
#pragma once

#include "kernels/gradient.h"

void td_list_push_gradient(td_gradient *gradient);
void td_list_pop_gradient(td_gradient *gradient);
void td_list_set_gradient(td_gradient *gradient);
void td_list_get_gradient(td_gradient *gradient);
void td_list_stack_gradient(td_gradient *gradient);
void td_list_from_tensor_gradient(td_gradient *gradient);

/* Whether the op adds an item to input 0, and its gradient does not look at that list. */
bool td_op_fills_list(const td_op *op, const td_attr *attrs);

/* The attribute of TensorListSetItem that lets it lengthen the list. */
enum { TD_LIST_MAY_RESIZE = 1 };
