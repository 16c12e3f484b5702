#include "proto/address.h"

#include "proto/base/error.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* After `su`, the variable can still name the first user's directory. */
static const char *runtime_directory(void) {
    const char *path = getenv("XDG_RUNTIME_DIR");
    struct stat facts;
    return path && path[0] == '/' && stat(path, &facts) == 0 && facts.st_uid == geteuid() ? path
                                                                                          : NULL;
}

td_status td_address_resolve(const char *text, td_address *out_address) {
    if (!text || !*text) {
        text = getenv("TENSORD_ADDRESS");
    }
    bool is_private = !text || !*text;
    *out_address = (td_address){.local.sun_family = AF_UNIX, .is_private = is_private};
    char *path = out_address->local.sun_path;
    size_t room = sizeof out_address->local.sun_path;
    int length;
    if (is_private) {
        const char *directory = runtime_directory();
        length = directory ? snprintf(path, room, "%s/tensord/socket", directory)
                           : snprintf(path, room, "/tmp/tensord-%u/socket", geteuid());
    } else if (strstr(text, "://")) {
        return td_fail(TD_UNIMPLEMENTED, "address \"%s\": only socket paths are supported", text);
    } else {
        length = snprintf(path, room, "%s", text);
    }
    if ((size_t)length >= room) {
        return td_invalid("socket path \"%s...\" is longer than the system's limit of %zu bytes",
                          path, room - 1);
    }
    return TD_OK;
}

/* The default may be under /tmp, where anyone could have made the directory first. */
td_status td_address_make_private_directory(const td_address *address) {
    struct sockaddr_un copy = address->local;
    const char *directory = dirname(copy.sun_path);
    struct stat facts;
    if ((mkdir(directory, S_IRWXU) != 0 && errno != EEXIST) || lstat(directory, &facts) != 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "cannot make %s", directory);
    }
    if (!S_ISDIR(facts.st_mode) || facts.st_uid != geteuid() ||
        (facts.st_mode & (S_IRWXG | S_IRWXO))) {
        return td_fail(TD_PERMISSION_DENIED, "%s is not a directory that only this user may enter",
                       directory);
    }
    return TD_OK;
}

td_sibling_path td_address_sibling(const td_address *address, const char *suffix) {
    td_sibling_path path;
    snprintf(path.text, sizeof path.text, "%s%s", address->local.sun_path, suffix);
    return path;
}
