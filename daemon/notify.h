/* Tells a service manager, such as systemd, how the daemon is doing. Any thread. */
#pragma once

/* Sends lines such as "READY=1" to $NOTIFY_SOCKET, if that is set. It only warns of a failure. */
void td_notify(const char *state);
