/* Calls a function for a kernel, which cannot stop and go on later as a step can. */
#pragma once

#include "kernels/function.h"

/* What td_function_call does. If a step of the function waits, so does the thread. */
TD_CHECKED td_status td_blocking_call(td_function *function, td_scope *scope,
                                      const td_cancel *cancel, td_value *arguments,
                                      size_t argument_count, td_value *out_results);
