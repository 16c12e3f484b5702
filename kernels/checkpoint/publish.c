/* Renaming the index is the one step that commits. Shards' names include their count, so new shards
 * disturb an old checkpoint only if it has as many. Then the new one is first committed as if it
 * had one more, through hard links: readers open only the shards that entries name. */
#include "kernels/checkpoint/publish.h"

typedef struct publication {
    td_kernel *kernel;
    td_string prefix;
    const td_index *index;
    const td_path *shards;
    td_file folder;
} publication;

static void remove_shards(td_string prefix, int count) {
    td_path path;
    for (int i = 0; i < count && td_shard_path(prefix, i, count, &path) == TD_OK; i++) {
        td_path_remove(&path);
    }
}

static td_status commit(const publication *work, int claimed_count,
                        td_status (*place)(const td_path *from, const td_path *to)) {
    for (int i = 0; i < work->index->shard_count; i++) {
        td_path path;
        TD_TRY(td_shard_path(work->prefix, i, claimed_count, &path));
        TD_TRY(place(&work->shards[i], &path));
    }
    TD_TRY(td_file_sync(&work->folder));
    td_index index = *work->index;
    index.shard_count = claimed_count;
    TD_TRY(td_index_write(work->kernel, work->prefix, &index));
    return td_file_sync(&work->folder);
}

/* 0 if there is nothing under the prefix that could be restored. */
static td_status count_old_shards(const publication *work, int *out_count) {
    td_index old;
    td_status status = td_index_read(work->kernel, work->prefix, &old);
    *out_count = status == TD_OK ? old.shard_count : 0;
    return status == TD_NOT_FOUND || status == TD_DATA_LOSS ? TD_OK : status;
}

static td_status replace(const publication *work) {
    int count = work->index->shard_count, old_count;
    TD_TRY(count_old_shards(work, &old_count));
    if (old_count == count) {
        td_status status = commit(work, ++old_count, td_path_link);
        TD_TRY(status == TD_UNIMPLEMENTED ? TD_OK : status);
    }
    TD_TRY(commit(work, count, td_path_rename));
    remove_shards(work->prefix, old_count);
    return TD_OK;
}

td_status td_checkpoint_publish(td_kernel *kernel, td_string prefix, const td_index *index,
                                const td_path *shards) {
    publication work = {kernel, prefix, index, shards};
    td_path path;
    TD_TRY(td_index_path(prefix, &path));
    TD_TRY(td_folder_lock(&work.folder, &path, true, kernel->cancel));
    td_status status = replace(&work);
    td_file_close(&work.folder);
    return status;
}
