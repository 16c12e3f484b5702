#include "daemon/net/admission.h"

#include "proto/base/error.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A user's record, or a group's with the names of tens of thousands of members. */
enum { MAX_RECORD_SIZE = 1 << 20 };

td_status td_admission_find_group(const char *name, gid_t *out_group) {
    *out_group = TD_NO_GROUP;
    if (!name) {
        return TD_OK;
    }
    if (!name[strspn(name, "0123456789")]) {
        unsigned long long number = strtoull(name, NULL, 10);
        *out_group = (gid_t)number;
        return number < TD_NO_GROUP ? TD_OK : td_invalid("%s is too large for a group", name);
    }
    char *record = malloc(MAX_RECORD_SIZE);
    if (!record) {
        return td_out_of_memory();
    }
    struct group entry, *found;
    int error = getgrnam_r(name, &entry, record, MAX_RECORD_SIZE, &found);
    free(record);
    if (!found) {
        errno = error;
        return error ? td_fail_errno(TD_UNAVAILABLE, "cannot look up the group \"%s\"", name)
                     : td_fail(TD_NOT_FOUND, "there is no group \"%s\"", name);
    }
    *out_group = entry.gr_gid;
    return TD_OK;
}

bool td_admission_is_owner(uid_t user) {
    return user == geteuid() || user == 0;
}

static td_status refuse(uid_t user, gid_t group) {
    return group == TD_NO_GROUP
               ? td_fail(TD_PERMISSION_DENIED, "this daemon serves user %u, not user %u", geteuid(),
                         user)
               : td_fail(TD_PERMISSION_DENIED,
                         "this daemon serves user %u and the members of group %u, not user %u",
                         geteuid(), group, user);
}

static bool contains(const gid_t *groups, size_t count, gid_t group) {
    for (size_t i = 0; i < count; i++) {
        if (groups[i] == group) {
            return true;
        }
    }
    return false;
}

static bool has_supplementary_group(int socket, gid_t group) {
    socklen_t size = NGROUPS_MAX * sizeof(gid_t);
    gid_t *groups = malloc(size);
    bool has = groups && getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) == 0 &&
               contains(groups, size / sizeof *groups, group);
    free(groups);
    return has;
}

td_status td_admission_check_process(int socket, gid_t group, struct ucred *out_peer) {
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, out_peer, &(socklen_t){sizeof *out_peer}) !=
        0) {
        return td_fail_errno(TD_PERMISSION_DENIED, "cannot tell the peer's user");
    }
    bool is_welcome = td_admission_is_owner(out_peer->uid) ||
                      (group != TD_NO_GROUP &&
                       (out_peer->gid == group || has_supplementary_group(socket, group)));
    return is_welcome ? TD_OK : refuse(out_peer->uid, group);
}

static bool is_listed_in(uid_t user, gid_t group) {
    int count = NGROUPS_MAX;
    gid_t *groups = malloc(count * sizeof *groups);
    char *record = malloc(MAX_RECORD_SIZE);
    struct passwd entry, *found;
    bool is_listed = groups && record &&
                     getpwuid_r(user, &entry, record, MAX_RECORD_SIZE, &found) == 0 && found &&
                     getgrouplist(entry.pw_name, entry.pw_gid, groups, &count) >= 0 &&
                     contains(groups, count, group);
    free(record);
    free(groups);
    return is_listed;
}

td_status td_admission_check_user(uid_t user, gid_t group) {
    bool is_welcome =
        td_admission_is_owner(user) || (group != TD_NO_GROUP && is_listed_in(user, group));
    return is_welcome ? TD_OK : refuse(user, group);
}
