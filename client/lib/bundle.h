/* Receiving a bundle. Any thread. */
#pragma once

#include "client/lib/exchange.h"

#include <tensord/bundle.h>

/* A whole exchange for a call that returns a bundle with its members. */
TD_CHECKED td_status td_bundle_call(td_session *session, const Td__Request *request,
                                    td_bundle **out_bundle);
