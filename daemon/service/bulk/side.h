/* The daemon's end of a side connection, on which a peer reads parcels and fills drafts. The bytes
 * go straight between the socket and the tensor's buffer, on the carriers' threads. */
#pragma once

#include "daemon/net/remote_door.h"
#include "daemon/service/service.h"

/* Loop thread. */
TD_CHECKED td_status td_side_arrive(td_service *service, const td_arrival *arrival);
