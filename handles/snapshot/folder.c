#include "handles/snapshot/folder.h"

#include "proto/base/clock.h"
#include "proto/base/entropy.h"
#include "proto/base/grow.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DATA "data"
#define DRAFT_PREFIX "draft-"
#define HEX_DIGITS "0123456789abcdef"

/* A daemon that is stopping keeps the lock for a moment after its clients have seen it go. */
#define LOCK_PATIENCE TD_SECOND
#define LOCK_INTERVAL (10 * TD_MILLISECOND)

static td_status fail_to(const char *verb, const char *path) {
    bool is_full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    return td_fail_errno(is_full ? TD_RESOURCE_EXHAUSTED : TD_FAILED_PRECONDITION, "cannot %s %s",
                         verb, path);
}

static td_status sync_path(int at, const char *path) {
    int descriptor = openat(at, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return fail_to("open", path);
    }
    td_status status = fsync(descriptor) == 0 ? TD_OK : fail_to("sync", path);
    close(descriptor);
    return status;
}

static td_status lock(int directory) {
    for (int64_t deadline = td_now() + LOCK_PATIENCE; flock(directory, LOCK_EX | LOCK_NB) != 0;) {
        if (errno != EWOULDBLOCK) {
            return fail_to("lock", "it");
        }
        if (td_now() > deadline) {
            return td_fail(TD_ALREADY_EXISTS, "another daemon is using it");
        }
        struct timespec interval = td_timespec(LOCK_INTERVAL);
        nanosleep(&interval, NULL);
    }
    return TD_OK;
}

static td_status open_directory(int at, const char *path, int *out_descriptor) {
    bool is_new = mkdirat(at, path, S_IRWXU) == 0;
    if (!is_new && errno != EEXIST) {
        return fail_to("make", path);
    }
    *out_descriptor = openat(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*out_descriptor < 0) {
        return fail_to("open", path);
    }
    return is_new ? sync_path(*out_descriptor, "..") : TD_OK;
}

td_status td_folder_open(td_folder *folder, const char *path) {
    *folder = (td_folder){-1, -1};
    TD_TRY(td_entropy_fill(folder->secret, sizeof folder->secret));
    TD_TRY(open_directory(AT_FDCWD, path, &folder->root));
    TD_TRY(lock(folder->root));
    TD_TRY(open_directory(folder->root, DATA, &folder->data));
    if (faccessat(folder->root, ".", W_OK, AT_EACCESS) != 0) {
        return fail_to("write in", "it");
    }
    return TD_OK;
}

static td_data_file *file_of(td_map_entry *entry) {
    return entry ? TD_CONTAINER(entry, td_data_file, by_digest) : NULL;
}

static td_data_file *first_file(const td_folder *folder) {
    return file_of(td_map_first(&folder->files));
}

static td_data_file *next_file(const td_data_file *file) {
    return file_of(td_map_next(&file->by_digest));
}

static void forget(td_folder *folder, td_data_file *file) {
    td_map_remove(&folder->files, &file->by_digest);
    free(file);
}

void td_folder_close(td_folder *folder) {
    for (td_data_file *file; (file = first_file(folder));) {
        forget(folder, file);
    }
    if (folder->data >= 0) {
        close(folder->data);
    }
    if (folder->root >= 0) {
        close(folder->root);
    }
}

td_data_path td_data_path_of(const td_digest *digest) {
    td_data_path path = {DATA "/"};
    char *next = path.text + sizeof DATA;
    for (size_t i = 0; i < sizeof digest->digest; i++) {
        *next++ = HEX_DIGITS[digest->digest[i] >> 4];
        *next++ = HEX_DIGITS[digest->digest[i] & 15];
    }
    return path;
}

static bool parse_digest(const char *name, td_digest *out_digest) {
    size_t length = 2 * sizeof out_digest->digest;
    if (strspn(name, HEX_DIGITS) != length || name[length]) {
        return false;
    }
    for (size_t i = 0; i < length; i += 2) {
        out_digest->digest[i / 2] = (uint8_t)strtoul((char[]){name[i], name[i + 1], 0}, NULL, 16);
    }
    return true;
}

td_data_file *td_folder_find(const td_folder *folder, const td_digest *digest) {
    return file_of(td_map_find(&folder->files, digest, sizeof *digest));
}

td_digest td_folder_witness(const td_folder *folder, const void *bytes, size_t size) {
    return td_digest_from(
        XXH3_128bits_withSecret(bytes, size, folder->secret, sizeof folder->secret));
}

void td_folder_begin_witness(const td_folder *folder, XXH3_state_t *state) {
    XXH3_128bits_reset_withSecret(state, folder->secret, sizeof folder->secret);
}

/* Each blob steps through the names by a stride of its own, so no search is long. */
bool td_folder_choose_name(const td_folder *folder, const td_digest *witness, uint64_t size,
                           td_digest *digest) {
    uint32_t tail, stride;
    static_assert(TD_CHECKED_DIGEST_SIZE + sizeof tail == sizeof *digest, "the tail is the rest");
    memcpy(&tail, digest->digest + TD_CHECKED_DIGEST_SIZE, sizeof tail);
    memcpy(&stride, witness, sizeof stride);
    for (const td_data_file *file; (file = td_folder_find(folder, digest));) {
        if (file->size == size && memcmp(&file->witness, witness, sizeof *witness) == 0) {
            return true;
        }
        tail += stride | 1;
        memcpy(digest->digest + TD_CHECKED_DIGEST_SIZE, &tail, sizeof tail);
    }
    return false;
}

td_status td_folder_use(td_folder *folder, const td_digest *digest, uint64_t size,
                        td_file_list *list) {
    TD_TRY(td_grow(&list->items, &list->capacity, list->count + 1));
    td_data_file *file = td_folder_find(folder, digest);
    if (!file) {
        file = malloc(sizeof *file);
        if (!file) {
            return td_out_of_memory();
        }
        *file = (td_data_file){.digest = *digest, .size = size};
        if (td_map_insert(&folder->files, &file->by_digest, &file->digest, sizeof *digest)) {
            free(file);
            return td_out_of_memory();
        }
    }
    file->is_used = true;
    list->items[list->count++] = file;
    return TD_OK;
}

/* Counts the daemon's own files in `data` that it has no use for, and may delete them. */
static size_t sweep(const td_folder *folder, bool deletes) {
    int descriptor = openat(folder->data, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = descriptor < 0 ? NULL : fdopendir(descriptor);
    if (!listing) {
        if (descriptor >= 0) {
            close(descriptor);
        }
        return 0;
    }
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        td_digest digest;
        bool is_stray = parse_digest(entry->d_name, &digest) && !td_folder_find(folder, &digest);
        count += is_stray;
        if (deletes &&
            (is_stray || strncmp(entry->d_name, DRAFT_PREFIX, strlen(DRAFT_PREFIX)) == 0)) {
            unlinkat(folder->data, entry->d_name, 0);
        }
    }
    closedir(listing);
    return count;
}

/* ---- Reading ---- */

static td_status measure(const td_folder *folder, const char *path, uint64_t *out_size) {
    struct stat facts;
    if (fstatat(folder->root, path, &facts, 0) != 0) {
        return errno == ENOENT ? td_fail(TD_DATA_LOSS, "%s is missing", path)
                               : fail_to("read", path);
    }
    *out_size = (uint64_t)facts.st_size;
    return S_ISREG(facts.st_mode) ? TD_OK : td_fail(TD_DATA_LOSS, "%s is not a file", path);
}

/* The first manifest is written before any data file, so data with none means that it was lost. */
td_status td_folder_measure_manifest(const td_folder *folder, uint64_t *out_size) {
    if (faccessat(folder->root, TD_MANIFEST, F_OK, 0) != 0 && errno == ENOENT &&
        sweep(folder, false) == 0) {
        return td_fail(TD_NOT_FOUND, "there is no snapshot");
    }
    return measure(folder, TD_MANIFEST, out_size);
}

td_status td_folder_check_size(const td_folder *folder, const char *path, uint64_t size) {
    uint64_t found = 0;
    TD_TRY(measure(folder, path, &found));
    return found == size
               ? TD_OK
               : td_fail(TD_DATA_LOSS, "%s has %" PRIu64 " bytes, not %" PRIu64, path, found, size);
}

td_status td_folder_read(const td_folder *folder, const char *path, void *out_bytes,
                         uint64_t size) {
    int descriptor = openat(folder->root, path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) {
        return fail_to("open", path);
    }
    td_status status = TD_OK;
    for (uint64_t done = 0; status == TD_OK && done < size;) {
        ssize_t count = read(descriptor, (char *)out_bytes + done, size - done);
        if (count > 0) {
            done += (uint64_t)count;
        } else if (count == 0) {
            status = td_fail(TD_DATA_LOSS, "%s ends early", path);
        } else if (errno != EINTR) {
            status = fail_to("read", path);
        }
    }
    close(descriptor);
    return status;
}

/* ---- Writing ---- */

td_status td_folder_write(td_folder *folder, td_draft_file *draft, const void *bytes, size_t size) {
    if (!draft->path[0]) {
        snprintf(draft->path, sizeof draft->path, DATA "/" DRAFT_PREFIX "%u", ++folder->last_draft);
        draft->descriptor = openat(folder->root, draft->path,
                                   O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    }
    if (draft->descriptor < 0) {
        return fail_to("make", draft->path);
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = write(draft->descriptor, (const char *)bytes + done, size - done);
        if (count < 0 && errno != EINTR) {
            return fail_to("write", draft->path);
        }
        done += count > 0 ? (size_t)count : 0;
    }
    folder->bytes_written += size;
    return TD_OK;
}

void td_folder_discard(td_folder *folder, td_draft_file *draft) {
    if (draft->path[0] && draft->descriptor >= 0) {
        close(draft->descriptor);
        unlinkat(folder->root, draft->path, 0);
    }
    *draft = (td_draft_file){0};
}

/* A draft that fails here is left to the next sweep. */
static td_status close_as(td_folder *folder, td_draft_file *draft, const char *path) {
    td_draft_file closed = *draft;
    *draft = (td_draft_file){0};
    if (close(closed.descriptor) != 0) {
        return fail_to("write", closed.path);
    }
    return renameat(folder->root, closed.path, folder->root, path) == 0 ? TD_OK
                                                                        : fail_to("make", path);
}

/* The disk starts on each file now, and all are waited for together, which takes far fewer journal
 * commits than a sync after each. */
td_status td_folder_make_data_file(td_folder *folder, td_draft_file *draft,
                                   const td_digest *digest) {
    sync_file_range(draft->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    return close_as(folder, draft, td_data_path_of(digest).text);
}

td_status td_folder_switch(td_folder *folder, td_draft_file *draft) {
    for (td_data_file *file = first_file(folder); file; file = next_file(file)) {
        if (file->is_used && !file->is_kept) {
            TD_TRY(sync_path(folder->root, td_data_path_of(&file->digest).text));
        }
    }
    if (fsync(draft->descriptor) != 0) {
        return fail_to("sync", draft->path);
    }
    TD_TRY(sync_path(folder->root, DATA));
    TD_TRY(close_as(folder, draft, TD_MANIFEST));
    /* Until the directory is synced, a power cut may leave either manifest. */
    for (td_data_file *file = first_file(folder); file; file = next_file(file)) {
        file->is_kept |= file->is_used;
    }
    return td_folder_sync(folder);
}

td_status td_folder_sync(const td_folder *folder) {
    return sync_path(folder->root, ".");
}

void td_folder_settle(td_folder *folder, bool is_current) {
    for (td_data_file *file = first_file(folder), *next; file; file = next) {
        next = next_file(file);
        file->is_kept = is_current ? file->is_used : file->is_kept;
        file->is_used = false;
        if (!file->is_kept) {
            forget(folder, file);
        }
    }
    sweep(folder, true);
}

bool td_folder_forget_missing(td_folder *folder) {
    bool has_lost = false;
    for (td_data_file *file = first_file(folder), *next; file; file = next) {
        next = next_file(file);
        td_data_path path = td_data_path_of(&file->digest);
        if (td_folder_check_size(folder, path.text, file->size) == TD_DATA_LOSS) {
            forget(folder, file);
            has_lost = true;
        }
    }
    return has_lost;
}
