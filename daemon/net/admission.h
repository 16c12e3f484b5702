/* Who may come in: the daemon's own user, root, and the members of one group. Any thread. */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <tensord/status.h>

#define TD_NO_GROUP ((gid_t)-1)

/* From a name or a number; NULL gives TD_NO_GROUP. This may wait for the user database. */
TD_CHECKED td_status td_admission_find_group(const char *name, gid_t *out_group);

/* The daemon's own user, or root. */
bool td_admission_is_owner(uid_t user);

/* Admits an owner, or a process that had `group` among its groups when it connected to the Unix
 * socket. */
TD_CHECKED td_status td_admission_check_process(int socket, gid_t group, struct ucred *out_peer);
/* Admits an owner, or a user whom the database puts in `group`. Given one, it may wait for that. */
TD_CHECKED td_status td_admission_check_user(uid_t user, gid_t group);
