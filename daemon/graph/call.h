/* The steps that run other plans: calls of functions, branches and loops.
 *
 * The inner plan's activation is kept in the step's station. So such a step can stop anywhere
 * inside, to wait or to change threads, and go on from there when it is tried again. */
#pragma once

#include "daemon/graph/execution.h"
#include "daemon/graph/library.h"

/* Runs the step, whose inputs are in its station, or stops as td_execution_continue does. */
TD_CHECKED td_status td_call_continue(td_execution *execution, const td_step *step,
                                      td_station *station, td_value *outputs, double *budget);

/* The parts of one call. The first checks the arguments, and takes them if it succeeds. After the
 * second, the callee's `results` have values. The last accepts a callee that is zeroed. */
TD_CHECKED td_status td_callee_begin(td_execution *execution, td_callee *callee,
                                     td_function *function, td_value *arguments, size_t count);
TD_CHECKED td_status td_callee_continue(td_execution *execution, td_callee *callee, double *budget);
void td_callee_end(td_callee *callee);
