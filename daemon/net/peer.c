#include "daemon/net/peer.h"

#include "daemon/net/tcp_listener.h"
#include "proto/base/error.h"
#include "proto/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>

td_process td_peer_describe(pid_t pid) {
    td_process process = {pid, "unknown"};
    char path[32], name[sizeof process.command];
    snprintf(path, sizeof path, "/proc/%d/comm", pid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        ssize_t size = read(file, name, sizeof name);
        td_text_escape(name, size > 0 ? size - 1 : 0, process.command, sizeof process.command);
        close(file);
    }
    return process;
}

static void split_address(const td_inet_address *address, __be16 *out_port, __be32 *out_host) {
    if (address->any.sa_family == AF_INET) {
        *out_port = address->v4.sin_port;
        memcpy(out_host, &address->v4.sin_addr, sizeof address->v4.sin_addr);
    } else {
        *out_port = address->v6.sin6_port;
        memcpy(out_host, &address->v6.sin6_addr, sizeof address->v6.sin6_addr);
    }
}

/* False sets errno. */
static bool diagnose(const td_inet_address *from, const td_inet_address *to,
                     struct inet_diag_msg *out_facts) {
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } query = {{sizeof query, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
               {from->any.sa_family, IPPROTO_TCP, .idiag_states = UINT32_MAX,
                .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
    split_address(from, &query.body.id.idiag_sport, query.body.id.idiag_src);
    split_address(to, &query.body.id.idiag_dport, query.body.id.idiag_dst);
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg facts;
            struct nlmsgerr failure;
        };
    } answer;
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (kernel < 0) {
        return false;
    }
    /* The kernel has queued its answer by the time that send returns. */
    bool is_answered = send(kernel, &query, sizeof query, 0) == sizeof query &&
                       recv(kernel, &answer, sizeof answer, MSG_DONTWAIT) == sizeof answer;
    int cause = !is_answered                              ? errno
                : answer.header.nlmsg_type == NLMSG_ERROR ? -answer.failure.error
                                                          : 0;
    close(kernel);
    errno = cause;
    if (!is_answered || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) {
        return false;
    }
    *out_facts = answer.facts;
    return true;
}

td_status td_peer_of_tcp(int socket, td_tcp_peer *out_peer) {
    td_inet_address theirs = {0}, ours = {0};
    struct inet_diag_msg facts;
    if (getpeername(socket, &theirs.any, &(socklen_t){sizeof theirs}) != 0 ||
        getsockname(socket, &ours.any, &(socklen_t){sizeof ours}) != 0 ||
        !diagnose(&theirs, &ours, &facts)) {
        bool is_short = errno == ENOMEM || errno == ENOBUFS || errno == EMFILE || errno == ENFILE;
        return td_fail_errno(is_short ? TD_RESOURCE_EXHAUSTED : TD_PERMISSION_DENIED,
                             "sock_diag cannot tell the peer's user");
    }
    /* What is left of a socket that was closed is reported as root's. */
    if (facts.idiag_state != TCP_ESTABLISHED || facts.idiag_inode == 0) {
        return td_fail(TD_PERMISSION_DENIED, "the peer hung up before its user was known");
    }
    *out_peer = (td_tcp_peer){facts.idiag_uid, facts.idiag_inode};
    return TD_OK;
}

static bool has_open(pid_t pid, const char *wanted) {
    char path[32], target[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors) {
        return false;
    }
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        ssize_t size = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target);
        found = size == (ssize_t)strlen(wanted) && memcmp(target, wanted, size) == 0;
    }
    closedir(descriptors);
    return found;
}

td_process td_peer_find_process(uint32_t inode) {
    td_process process = {.command = "TensorFlow"};
    char wanted[32];
    snprintf(wanted, sizeof wanted, "socket:[%u]", inode);
    DIR *processes = inode ? opendir("/proc") : NULL;
    if (!processes) {
        return process;
    }
    for (const struct dirent *entry; !process.pid && (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && has_open(pid, wanted)) {
            process = td_peer_describe(pid);
        }
    }
    closedir(processes);
    return process;
}
