/* Turning a node's attributes into messages. */
#pragma once

#include "proto/base/scratch.h"
#include "proto/graph.pb-c.h"

#include <tensord/graph.h>

/* Copies all that the attribute borrows. */
TD_CHECKED td_status td_attribute_encode(const td_attribute *attribute, td_scratch *scratch,
                                         Td__AttrEntry *entry);
