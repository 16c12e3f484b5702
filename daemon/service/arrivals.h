/* Sends each peer that the remote door lets in to whatever serves its purpose. */
#pragma once

#include "daemon/net/remote_door.h"

/* Its context is the service. */
TD_CHECKED td_arrival_function td_arrivals_direct;
