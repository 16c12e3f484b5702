/* Makes the pages of a large, fresh host buffer before its first use, on all the pool's threads. */
#pragma once

#include "daemon/service/service.h"

/* Call it once, when the service has its pool and its host. */
void td_service_make_fresh_pages(td_service *service);
