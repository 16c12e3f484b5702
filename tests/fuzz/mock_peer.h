/* The one daemon that a Pull may name. It is a socket pair with its answers written in advance, so
 * that no address is ever resolved or dialled. Any other is refused, as with no --peers. */
#pragma once

#include "daemon/service/service.h"
#include "tests/fuzz/dialogue.h"

/* Adds to what the next connection will say. */
void mock_peer_expect(const Fuzz__PeerAnswer *answer);
/* Closes its connections, and forgets its answers. */
void mock_peer_reset(td_service *service);
