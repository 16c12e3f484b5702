/* Giving back what a reply brought and nobody took. Any thread. */
#pragma once

#include "client/lib/connection.h"

/* Gives back each hold and pin in the reply that is not 0. Never waits for the daemon. */
void td_decline_reply(td_connection *connection, const Td__Reply *reply);
