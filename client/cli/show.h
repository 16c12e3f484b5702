/* The parts of tensorctl show, one for each kind of thing that a name can stand for. */
#pragma once

#include "client/cli/command.h"

TD_CHECKED td_status show_tensor(const invocation *call, const char *name, td_tensor *tensor);

/* Returns `if_absent` if no shared resource has the name. */
TD_CHECKED td_status show_resource(const invocation *call, const char *name, td_status if_absent);
