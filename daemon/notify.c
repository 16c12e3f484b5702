#include "daemon/notify.h"

#include "daemon/log.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static td_status send_state(const char *name, const char *state) {
    struct sockaddr_un address = {AF_UNIX};
    size_t size = strlen(name);
    if ((name[0] != '/' && name[0] != '@') || size >= sizeof address.sun_path) {
        return td_invalid("it is not the name of a Unix socket");
    }
    memcpy(address.sun_path, name, size);
    if (name[0] == '@') {
        address.sun_path[0] = '\0'; /* an abstract name */
    }
    int manager = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (manager < 0) {
        return td_fail_errno(TD_UNAVAILABLE, "cannot make a socket");
    }
    /* The manager's queue can be full for a moment while a host boots. */
    struct timeval patience = {.tv_sec = 5};
    setsockopt(manager, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    ssize_t sent = sendto(manager, state, strlen(state), MSG_NOSIGNAL, (struct sockaddr *)&address,
                          offsetof(struct sockaddr_un, sun_path) + size);
    td_status status = sent < 0 ? td_fail_errno(TD_UNAVAILABLE, "send") : TD_OK;
    close(manager);
    return status;
}

void td_notify(const char *state) {
    const char *name = getenv("NOTIFY_SOCKET");
    if (name && *name && send_state(name, state) != TD_OK) {
        td_log(TD_LOG_WARNING, "cannot notify the service manager at %s: %s", name,
               td_error_message());
    }
}
