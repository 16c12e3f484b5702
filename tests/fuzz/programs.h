/* Scripts of several ops, with what those of single ops lack: control flow, functions, fusion. */
#pragma once

#include "proto/base/dtype.h"

/* It needs exercise_setup. */
void programs_each(void (*visit)(td_string text));
