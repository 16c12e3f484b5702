#include "daemon/net/socket_file.h"

#include "daemon/net/admission.h"
#include "proto/base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static td_status already_served(void) {
    return td_fail(TD_ALREADY_EXISTS, "another daemon is listening there");
}

static td_status take_lock(td_socket_file *file) {
    td_sibling_path path = td_address_sibling(&file->address, TD_LOCK_SUFFIX);
    for (;;) {
        int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, S_IRUSR | S_IWUSR);
        if (lock < 0) {
            return td_fail_errno(TD_FAILED_PRECONDITION, "cannot open %s", path.text);
        }
        struct stat facts;
        if (flock(lock, LOCK_EX | LOCK_NB) != 0 || fstat(lock, &facts) != 0) {
            td_status status = errno == EWOULDBLOCK
                                   ? already_served()
                                   : td_fail_errno(TD_INTERNAL, "cannot lock %s", path.text);
            close(lock);
            return status;
        }
        if (facts.st_nlink > 0) {
            file->lock = lock;
            return TD_OK;
        }
        close(lock); /* its owner removed it while exiting: lock the one that replaces it */
    }
}

/* The lock proves little if someone deleted its file, or the listener is another program. */
static td_status remove_if_stale(const struct sockaddr_un *address) {
    struct stat facts;
    if (lstat(address->sun_path, &facts) != 0) {
        return TD_OK;
    }
    if (!S_ISSOCK(facts.st_mode)) {
        return td_fail(TD_ALREADY_EXISTS, "it exists, and is not a socket");
    }
    int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    bool is_stale = connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
                    errno == ECONNREFUSED;
    close(probe);
    if (!is_stale) {
        return already_served();
    }
    return unlink(address->sun_path) == 0
               ? TD_OK
               : td_fail_errno(TD_FAILED_PRECONDITION, "cannot remove the stale socket");
}

/* The group first, so that no other can open the socket even for a moment. */
static td_status share(const char *path, gid_t group) {
    if (lchown(path, (uid_t)-1, group) != 0) {
        return errno == EPERM
                   ? td_fail(TD_PERMISSION_DENIED,
                             "--socket-group: the daemon's user must itself be in group %u", group)
                   : td_fail_errno(TD_FAILED_PRECONDITION, "cannot give it to group %u", group);
    }
    return chmod(path, S_IRUSR | S_IWUSR | S_IRGRP | S_IWGRP) == 0
               ? TD_OK
               : td_fail_errno(TD_FAILED_PRECONDITION, "cannot open it to group %u", group);
}

static td_status start_listening(td_socket_file *file, gid_t group) {
    const struct sockaddr_un *address = &file->address.local;
    TD_TRY(remove_if_stale(address));
    int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0) {
        return td_fail_errno(TD_INTERNAL, "cannot make a socket");
    }
    /* On Linux, bind gives the file the socket's own mode: it is private from the start. */
    if (fchmod(listener, S_IRUSR | S_IWUSR) != 0 ||
        bind(listener, (const struct sockaddr *)address, sizeof *address) != 0) {
        td_status status = td_fail_errno(TD_FAILED_PRECONDITION, "bind");
        close(listener);
        return status;
    }
    file->socket = listener;
    TD_TRY(group == TD_NO_GROUP ? TD_OK : share(address->sun_path, group));
    return listen(listener, SOMAXCONN) == 0 ? TD_OK
                                            : td_fail_errno(TD_FAILED_PRECONDITION, "listen");
}

td_status td_socket_file_open(td_socket_file *file, const char *path, gid_t group) {
    *file = (td_socket_file){.socket = -1, .lock = -1};
    TD_TRY(td_address_resolve(path, &file->address));
    if (td_address_is_remote(&file->address)) {
        return td_invalid("%s is %s: give --socket a path, and serve TCP with --listen",
                          path ? "--socket" : "$TENSORD_ADDRESS", file->address.text);
    }
    if (file->address.is_private && group != TD_NO_GROUP) {
        return td_invalid("no other user can reach the private socket: with --socket-group, give "
                          "--socket a path in a directory that the group may enter");
    }
    td_status status =
        file->address.is_private ? td_address_make_private_directory(&file->address) : TD_OK;
    if (status == TD_OK) {
        status = take_lock(file);
    }
    if (status == TD_OK) {
        status = start_listening(file, group);
    }
    if (status != TD_OK) {
        td_socket_file_close(file);
    }
    return td_annotate(status, "cannot listen on %s", file->address.local.sun_path);
}

void td_socket_file_close(td_socket_file *file) {
    if (file->socket >= 0) {
        unlink(file->address.local.sun_path);
        close(file->socket);
    }
    if (file->lock >= 0) {
        unlink(td_address_sibling(&file->address, TD_LOCK_SUFFIX).text);
        close(file->lock);
    }
    file->socket = file->lock = -1;
}
