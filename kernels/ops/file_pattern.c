/* Finding files by a shell pattern, one level of folders at a time. */
#include "kernels/files/root.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/ops/string_list.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* One part of a pattern. Paths stay as the client wrote them, and those of folders end in "/". */
typedef struct level {
    const char *pattern;
    bool is_first, is_last;
    td_string_list *matches;
    const td_cancel *cancel;
} level;

static td_status match_entries(const level *step, td_string folder, DIR *entries) {
    /* NOLINTNEXTLINE(concurrency-mt-unsafe): only this thread has the stream */
    for (const struct dirent *entry; (entry = readdir(entries));) {
        TD_TRY(td_cancel_check(step->cancel));
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
            fnmatch(step->pattern, name, 0) == 0) {
            TD_TRY(td_string_list_add(step->matches, folder));
            TD_TRY(td_string_list_extend(step->matches, (td_string){name, strlen(name)}));
            TD_TRY(td_string_list_extend(step->matches, (td_string){"/", !step->is_last}));
        }
    }
    return TD_OK;
}

/* A folder that a wildcard led to may be out of reach. One that the client named may not. */
static td_status match_folder(const level *step, td_string folder) {
    td_path path;
    DIR *entries;
    TD_TRY(td_cancel_check(step->cancel));
    TD_TRY(td_path_init(&path, folder, ""));
    td_status status = td_folder_list(&path, &entries);
    if (status != TD_OK) {
        return status == TD_NOT_FOUND || (status == TD_PERMISSION_DENIED && !step->is_first)
                   ? TD_OK
                   : status;
    }
    status = match_entries(step, folder, entries);
    closedir(entries);
    return status;
}

/* Replaces `folders` as it goes down. */
static td_status match_levels(const td_kernel *kernel, char *parts, td_string_list *folders,
                              td_string_list *found) {
    td_status status = TD_OK;
    for (bool is_first = true; parts && status == TD_OK; is_first = false) {
        parts += strspn(parts, "/");
        td_string_list deeper = {folders->memory};
        const char *pattern = strsep(&parts, "/");
        level step = {pattern, is_first, !parts, parts ? &deeper : found, kernel->cancel};
        td_string folder;
        for (size_t at = 0; status == TD_OK && td_string_list_next(folders, &at, &folder);) {
            status = match_folder(&step, folder);
        }
        td_string_list_deinit(folders);
        *folders = deeper;
    }
    return status;
}

static td_status match_pattern(const td_kernel *kernel, td_string pattern, td_string_list *found) {
    td_path checked;
    TD_TRY(td_path_init(&checked, pattern, ""));
    while (pattern.size > 1 && pattern.data[pattern.size - 1] == '/') {
        pattern.size--;
    }
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%.*s", (int)pattern.size, pattern.data);
    const char *slash = memrchr(text, '/', strcspn(text, "*?[\\"));
    size_t fixed = slash ? (size_t)(slash + 1 - text) : 0;
    td_string_list folders = {found->memory};
    TD_TRY(td_string_list_add(&folders, fixed ? (td_string){text, fixed} : (td_string){"./", 2}));
    td_status status = match_levels(kernel, text + fixed, &folders, found);
    td_string_list_deinit(&folders);
    return status;
}

static td_status matching_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return kernel->inputs[0].shape.rank ? td_kernel_expect_rank(kernel, 0, "pattern", 1) : TD_OK;
}

static td_status find_matches(td_kernel *kernel, td_string_list *found) {
    const td_string *patterns = td_value_data(&kernel->inputs[0]);
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[0]); i < count; i++) {
        TD_TRY(match_pattern(kernel, patterns[i], found));
    }
    TD_TRY(td_string_list_to_value(found, NULL, &kernel->outputs[0]));
    qsort(td_value_data(&kernel->outputs[0]), (size_t)found->count, sizeof(td_string),
          td_record_compare_bytes);
    return TD_OK;
}

static td_status matching_run(td_kernel *kernel) {
    td_string_list found = {kernel->device->host_memory};
    td_status status = find_matches(kernel, &found);
    td_string_list_deinit(&found);
    return status;
}

static const td_op ops[] = {
    {
        .name = "MatchingFiles",
        .summary = "The paths under --files-root that match shell patterns, sorted.",
        .inputs = "pattern: string",
        .outputs = "filenames: string",
        .flags = TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT,
        .shape = matching_shape,
        .run = {matching_run},
        .cost = td_cost_blocking,
    },
};

TD_OP_FAMILY(file_pattern, "Finding files", ops);
