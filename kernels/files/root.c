#include "kernels/files/root.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    PIECE_BYTES = 8 << 20, /* between checks for cancellation */
    RESOLVE_ATTEMPTS = 64, /* a rename anywhere can make the kernel give up on a `..` */
    LOCK_POLL_MILLISECONDS = 2,
};

static struct {
    int descriptor;
    const char *given;
    char resolved[PATH_MAX];
} root = {.descriptor = -1};

static int open_beneath(const char *path, int flags) {
    struct open_how how = {.flags = (unsigned)(flags | O_CLOEXEC),
                           .mode = flags & O_CREAT ? 0666 : 0,
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_MAGICLINKS};
    long result = -1;
    for (int attempt = 0; attempt < RESOLVE_ATTEMPTS; attempt++) {
        result = syscall(SYS_openat2, root.descriptor, *path ? path : ".", &how, sizeof how);
        if (result >= 0 || (errno != EAGAIN && errno != EINTR)) {
            break;
        }
    }
    return (int)result;
}

td_status td_files_set_root(const char *folder) {
    if (!folder) {
        return TD_OK;
    }
    root.given = folder;
    if (realpath(folder, root.resolved)) {
        root.descriptor = open(root.resolved, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    if (root.descriptor < 0) {
        return td_fail_errno(TD_INVALID_ARGUMENT, "--files-root \"%s\"", folder);
    }
    int probe = open_beneath(".", O_PATH);
    if (probe < 0) {
        return td_fail_errno(TD_FAILED_PRECONDITION, "--files-root needs openat2 (Linux 5.6)");
    }
    close(probe);
    return TD_OK;
}

/* ---- Paths ---- */

static td_status outside(const char *path) {
    return td_fail(TD_PERMISSION_DENIED,
                   "\"%s\" is outside --files-root, or goes through a link that is absolute or "
                   "leaves it",
                   path);
}

static td_status status_of(int number) {
    switch (number) {
    case ENOENT:
    case ENOTDIR:
        return TD_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return TD_PERMISSION_DENIED;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
        return TD_RESOURCE_EXHAUSTED;
    case ENAMETOOLONG:
        return TD_INVALID_ARGUMENT;
    default:
        return TD_FAILED_PRECONDITION;
    }
}

static td_status failure(const char *verb, const td_path *path) {
    td_status status = status_of(errno);
    return errno == EXDEV ? outside(path->text)
                          : td_fail_errno(status, "cannot %s \"%s\"", verb, path->text);
}

/* What follows `folder` in an absolute path, or NULL if the path does not start with it. */
static const char *after_folder(const char *path, const char *folder) {
    for (;;) {
        path += strspn(path, "/");
        folder += strspn(folder, "/");
        size_t size = strcspn(folder, "/");
        if (size == 0) {
            return path;
        }
        if (strcspn(path, "/") != size || memcmp(path, folder, size) != 0) {
            return NULL;
        }
        path += size;
        folder += size;
    }
}

td_status td_path_init(td_path *path, td_string text, const char *suffix) {
    if (root.descriptor < 0) {
        return td_fail(TD_FAILED_PRECONDITION,
                       "file ops are off: start tensord with --files-root DIR");
    }
    if (text.size == 0 || text.size + strlen(suffix) >= PATH_MAX ||
        memchr(text.data, 0, text.size)) {
        return td_invalid("a path must have 1 to %d bytes, none of them zero", PATH_MAX - 1);
    }
    snprintf(path->text, sizeof path->text, "%.*s%s", (int)text.size, text.data, suffix);
    if (path->text[0] != '/') {
        return TD_OK;
    }
    const char *rest = root.given[0] == '/' ? after_folder(path->text, root.given) : NULL;
    rest = rest ? rest : after_folder(path->text, root.resolved);
    if (!rest) {
        return outside(path->text);
    }
    memmove(path->text, rest, strlen(rest) + 1);
    return TD_OK;
}

static const char *last_name(const td_path *path) {
    const char *slash = strrchr(path->text, '/');
    return slash ? slash + 1 : path->text;
}

static td_path folder_of(const td_path *path) {
    td_path folder = *path;
    size_t size = (size_t)(last_name(path) - path->text);
    while (size > 0 && folder.text[size - 1] == '/') {
        size--;
    }
    folder.text[size] = 0;
    return folder;
}

/* Calls that openat2 cannot confine get this and a last name, which they do not follow. */
static int open_folder_of(const td_path *path) {
    return open_beneath(folder_of(path).text, O_PATH | O_DIRECTORY);
}

static void close_quietly(int descriptor) {
    int number = errno;
    if (descriptor >= 0) {
        close(descriptor);
    }
    errno = number;
}

/* A failure shows in whatever uses the folder next. */
static void make_folders(const td_path *path) {
    td_path step = *path;
    for (char *slash = strchr(step.text, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        int parent = open_beneath(folder_of(&step).text, O_RDONLY | O_DIRECTORY);
        if (parent >= 0 && mkdirat(parent, last_name(&step), 0777) == 0) {
            fsync(parent);
        }
        close_quietly(parent);
        *slash = '/';
    }
}

static void remove_entry(const td_path *path, int flags) {
    int folder = open_folder_of(path);
    if (folder >= 0) {
        unlinkat(folder, last_name(path), flags);
        close(folder);
    }
}

void td_path_remove(const td_path *path) {
    remove_entry(path, 0);
}

void td_path_remove_folder(const td_path *path) {
    td_path folder = folder_of(path);
    remove_entry(&folder, AT_REMOVEDIR);
}

static int link_at(int from_folder, const char *from, int to_folder, const char *to) {
    unlinkat(to_folder, to, 0);
    return linkat(from_folder, from, to_folder, to, 0);
}

static bool give_name(const td_path *from, const td_path *to,
                      int (*call)(int, const char *, int, const char *)) {
    int source = open_folder_of(from), target = source < 0 ? -1 : open_folder_of(to);
    bool is_done = target >= 0 && call(source, last_name(from), target, last_name(to)) == 0;
    close_quietly(source);
    close_quietly(target);
    return is_done;
}

td_status td_path_rename(const td_path *from, const td_path *to) {
    if (give_name(from, to, renameat)) {
        return TD_OK;
    }
    td_status status = status_of(errno);
    return td_fail_errno(status, "cannot move \"%s\" to \"%s\"", from->text, to->text);
}

td_status td_path_link(const td_path *from, const td_path *to) {
    if (give_name(from, to, link_at)) {
        return TD_OK;
    }
    bool has_no_links = errno == EPERM || errno == EOPNOTSUPP || errno == ENOSYS;
    td_status status = has_no_links ? TD_UNIMPLEMENTED : status_of(errno);
    return td_fail_errno(status, "cannot link \"%s\" to \"%s\"", from->text, to->text);
}

static bool describe(const td_path *path, struct stat *out_facts) {
    int descriptor = open_beneath(path->text, O_PATH);
    bool exists = descriptor >= 0 && fstat(descriptor, out_facts) == 0;
    close_quietly(descriptor);
    return exists;
}

bool td_path_is_same_file(const td_path *a, const td_path *b) {
    struct stat first, second;
    return describe(a, &first) && describe(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* ---- Open files ---- */

td_status td_file_open(td_file *file, const td_path *path) {
    /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
    *file = (td_file){open_beneath(path->text, O_RDONLY | O_NONBLOCK | O_NOCTTY), .path = *path};
    if (file->descriptor < 0) {
        return failure("open", path);
    }
    struct stat facts;
    if (fstat(file->descriptor, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        td_file_close(file);
        return td_fail(TD_FAILED_PRECONDITION, "\"%s\" is not a regular file", path->text);
    }
    file->size = (uint64_t)facts.st_size;
    return TD_OK;
}

td_status td_file_create_draft(td_file *file, const td_path *neighbour) {
    *file = (td_file){.descriptor = -1};
    uint64_t nonce;
    if (getrandom(&nonce, sizeof nonce, 0) != sizeof nonce) {
        return failure("name a draft of", neighbour);
    }
    int folder_size = (int)(last_name(neighbour) - neighbour->text);
    if (snprintf(file->path.text, PATH_MAX, "%.*s.tensord-%016" PRIx64 ".tmp", folder_size,
                 neighbour->text, nonce) >= PATH_MAX) {
        return td_invalid("the path is too long: \"%s\"", neighbour->text);
    }
    make_folders(neighbour);
    file->descriptor = open_beneath(file->path.text, O_WRONLY | O_CREAT | O_EXCL);
    return file->descriptor < 0 ? failure("create", neighbour) : TD_OK;
}

void td_file_close(td_file *file) {
    close_quietly(file->descriptor);
    file->descriptor = -1;
}

static size_t piece_of(size_t size) {
    return size < PIECE_BYTES ? size : PIECE_BYTES;
}

td_status td_file_read(const td_file *file, uint64_t offset, void *data, size_t size,
                       const td_cancel *cancel) {
    for (size_t done = 0; done < size;) {
        TD_TRY(td_cancel_check(cancel));
        ssize_t count = pread(file->descriptor, (char *)data + done, piece_of(size - done),
                              (off_t)(offset + done));
        if (count == 0) {
            return td_fail(TD_DATA_LOSS, "\"%s\" is cut short", file->path.text);
        }
        if (count < 0 && errno != EINTR) {
            return failure("read", &file->path);
        }
        done += count < 0 ? 0 : (size_t)count;
    }
    return TD_OK;
}

td_status td_file_append(td_file *file, const void *data, size_t size, const td_cancel *cancel) {
    for (size_t done = 0; done < size;) {
        TD_TRY(td_cancel_check(cancel));
        ssize_t count = write(file->descriptor, (const char *)data + done, piece_of(size - done));
        if (count < 0 && errno != EINTR) {
            return failure("write", &file->path);
        }
        done += count < 0 ? 0 : (size_t)count;
    }
    file->size += size;
    return TD_OK;
}

td_status td_file_sync(const td_file *file) {
    /* EINVAL: the file system has nothing to flush. */
    return fsync(file->descriptor) == 0 || errno == EINVAL ? TD_OK : failure("flush", &file->path);
}

static td_status fill_and_rename(td_file *draft, const td_path *path, td_string contents,
                                 const td_cancel *cancel) {
    TD_TRY(td_file_append(draft, contents.data, contents.size, cancel));
    TD_TRY(td_file_sync(draft));
    return td_path_rename(&draft->path, path);
}

td_status td_file_replace(const td_path *path, td_string contents, const td_cancel *cancel) {
    td_file draft;
    TD_TRY(td_file_create_draft(&draft, path));
    td_status status = fill_and_rename(&draft, path, contents, cancel);
    td_file_close(&draft);
    if (status != TD_OK) {
        td_path_remove(&draft.path);
    }
    return status;
}

td_status td_folder_lock(td_file *folder, const td_path *path, bool is_writer,
                         const td_cancel *cancel) {
    if (is_writer) {
        make_folders(path);
    }
    *folder = (td_file){.path = folder_of(path)};
    folder->descriptor = open_beneath(folder->path.text, O_RDONLY | O_DIRECTORY);
    if (folder->descriptor < 0) {
        return failure("open the folder of", path);
    }
    /* It polls so that it can be cancelled, and goes without on a file system with no locks. */
    while (flock(folder->descriptor, (is_writer ? LOCK_EX : LOCK_SH) | LOCK_NB) != 0 &&
           errno == EWOULDBLOCK) {
        td_status status = td_cancel_check(cancel);
        if (status != TD_OK) {
            td_file_close(folder);
            return status;
        }
        poll(NULL, 0, LOCK_POLL_MILLISECONDS);
    }
    return TD_OK;
}

td_status td_folder_list(const td_path *path, DIR **out_entries) {
    int descriptor = open_beneath(path->text, O_RDONLY | O_DIRECTORY);
    *out_entries = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!*out_entries) {
        close_quietly(descriptor);
        return failure("list", path);
    }
    return TD_OK;
}
