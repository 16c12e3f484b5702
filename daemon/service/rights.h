/* The calls that the read-only token allows. daemon/graph/read_only.h has the ops. Any thread. */
#pragma once

#include "proto/tensord.pb-c.h"

#include <tensord/status.h>

TD_CHECKED td_status td_rights_check_read_only(Td__Request__CallCase call);
