/* Which entries ls lists. */
#pragma once

#include "client/cli/command.h"

#include <tensord/inspect.h>

/* Whether the entry passes every filter on the command line. */
bool is_selected(const invocation *call, const td_entry_info *entry);
