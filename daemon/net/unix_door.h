/* The native front door: a Unix socket, for those whom admission.h lets in. Loop thread. */
#pragma once

#include "daemon/net/listener.h"
#include "daemon/net/socket_file.h"
#include "handles/summary.h"

/* Takes the socket if it succeeds. */
typedef td_status td_admit_function(void *context, int socket, td_process peer);

typedef struct td_unix_door {
    td_socket_file file;
    td_listener listener;
    gid_t group;
    td_admit_function *admit;
    void *context;
} td_unix_door;

/* `group` may be TD_NO_GROUP. */
TD_CHECKED td_status td_unix_door_open(td_unix_door *door, td_loop *loop, const char *path,
                                       gid_t group, td_admit_function *admit, void *context);
/* The door's storage must last until the loop is drained. */
void td_unix_door_close(td_unix_door *door);
