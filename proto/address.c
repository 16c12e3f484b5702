#include "proto/address.h"

#include "proto/base/error.h"

#include <errno.h>
#include <libgen.h>
#include <stdint.h>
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

/* What follows the scheme. No message quotes it, since someone may have put a token there. */
static td_status parse_host_and_port(const char *text, td_address *address) {
    static const char name[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
    int brackets = text[0] == '[';
    const char *host = text + brackets;
    size_t length = strspn(host, brackets ? "0123456789abcdefABCDEF:." : name);
    const char *separator = brackets ? "]:" : ":";
    bool has_port = strncmp(host + length, separator, strlen(separator)) == 0;
    const char *port = has_port ? host + length + strlen(separator) : "";
    size_t digits = strspn(port, "0123456789");
    long number = strtol(port, NULL, 10);
    if (length == 0 || length >= sizeof address->host || port[digits] ||
        digits >= sizeof address->port || number < 1 || number > UINT16_MAX) {
        return td_invalid("a remote address is tls://HOST:PORT or tcp://HOST:PORT, with an IPv6 "
                          "host in brackets, and nothing else");
    }
    memcpy(address->host, host, length);
    memcpy(address->port, port, digits);
    return TD_OK;
}

static td_status resolve_remote(const char *text, td_address *address) {
    const char *rest = strstr(text, "://") + strlen("://");
    bool is_tls = strncmp(text, "tls://", strlen("tls://")) == 0;
    if (!is_tls && strncmp(text, "tcp://", strlen("tcp://")) != 0) {
        return td_invalid("address \"%.*s...\": it is not a socket's path, tls:// or tcp://",
                          (int)(rest - text), text);
    }
    *address = (td_address){.transport = is_tls ? TD_TRANSPORT_TLS : TD_TRANSPORT_TCP};
    TD_TRY(parse_host_and_port(rest, address));
    snprintf(address->text, sizeof address->text, "%s", text);
    return TD_OK;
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
        return resolve_remote(text, out_address);
    } else {
        length = snprintf(path, room, "%s", text);
    }
    if ((size_t)length >= room) {
        return td_invalid("socket path \"%s...\" is longer than the system's limit of %zu bytes",
                          path, room - 1);
    }
    memcpy(out_address->text, path, length);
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
