/* What --metrics serves: Prometheus's text format, and a health check. Loop thread. */
#pragma once

#include "daemon/net/http_server.h"

/* Their context is the service. */
extern const td_http_page td_metrics_pages[];
