/* The files that ops may reach: those under --files-root. Every file op goes through here, and the
 * kernel resolves each path so that neither `..` nor a link leads out. All but td_path_init may
 * block, so call them off the loop thread. */
#pragma once

#include "proto/base/cancel.h"
#include "proto/base/dtype.h"
#include "proto/base/error.h"

#include <dirent.h>
#include <limits.h>

/* For the whole process, before any op runs. NULL leaves file ops off. */
TD_CHECKED td_status td_files_set_root(const char *folder);

/* Relative to the root. */
typedef struct td_path {
    char text[PATH_MAX];
} td_path;

/* From a client's text, with `suffix` appended. Fails if file ops are off. */
TD_CHECKED td_status td_path_init(td_path *path, td_string text, const char *suffix);

typedef struct td_file {
    int descriptor; /* -1 once closed, and after a failure to open */
    uint64_t size;
    td_path path;
} td_file;

/* Opens a regular file for reading. */
TD_CHECKED td_status td_file_open(td_file *file, const td_path *path);
/* Makes an empty file with an unused name in the folder of `neighbour`, and that too if need be. */
TD_CHECKED td_status td_file_create_draft(td_file *file, const td_path *neighbour);
void td_file_close(td_file *file);

/* DataLoss if the file ends too soon. */
TD_CHECKED td_status td_file_read(const td_file *file, uint64_t offset, void *data, size_t size,
                                  const td_cancel *cancel);
TD_CHECKED td_status td_file_append(td_file *file, const void *data, size_t size,
                                    const td_cancel *cancel);
TD_CHECKED td_status td_file_sync(const td_file *file);

/* Makes or replaces a file in one step, by way of a draft that is flushed first. */
TD_CHECKED td_status td_file_replace(const td_path *path, td_string contents,
                                     const td_cancel *cancel);

/* Each replaces `to`. td_path_link gives Unimplemented on a file system with no hard links. */
TD_CHECKED td_status td_path_rename(const td_path *from, const td_path *to);
TD_CHECKED td_status td_path_link(const td_path *from, const td_path *to);

/* Tidying, which leaves the thread's error message alone. The second removes the folder that
 * `path` is in, if that is empty. */
void td_path_remove(const td_path *path);
void td_path_remove_folder(const td_path *path);

/* Whether both lead to one file that exists. */
bool td_path_is_same_file(const td_path *a, const td_path *b);

/* Opens the folder that `path` is in, and holds an advisory lock on it until td_file_close.
 * td_file_sync makes its renames durable. For a writer, the folder is made if need be. */
TD_CHECKED td_status td_folder_lock(td_file *folder, const td_path *path, bool is_writer,
                                    const td_cancel *cancel);

/* Opens the folder at `path` for readdir. The caller calls closedir. */
TD_CHECKED td_status td_folder_list(const td_path *path, DIR **out_entries);
