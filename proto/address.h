/* Where a daemon listens. Both sides use this, so that they agree. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>
#include <tensord/status.h>

typedef struct td_address {
    struct sockaddr_un local;
    bool is_private; /* the per-user default, in a directory that only its user may enter */
} td_address;

/* NULL or "" means $TENSORD_ADDRESS, then $XDG_RUNTIME_DIR/tensord/socket, then
 * /tmp/tensord-UID/socket. */
TD_CHECKED td_status td_address_resolve(const char *text, td_address *out_address);
