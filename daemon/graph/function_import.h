/* Turns the FunctionDefs of a graph fragment into functions of its program. */
#pragma once

#include "daemon/graph/extension.h"
#include "proto/graph.pb-c.h"

/* Skips those that the program has, since TensorFlow sends them all with each extension. One that
 * cannot run keeps its failure for the runs that call it. Accepts NULL. */
TD_CHECKED td_status td_functions_import(td_extension *extension,
                                         const Td__FunctionDefLibrary *functions);
