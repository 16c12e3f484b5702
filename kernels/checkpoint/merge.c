/* MergeV2Checkpoints: the parts' shards are moved, not copied, under one new index. */
#include "kernels/checkpoint/publish.h"
#include "kernels/checkpoint/steps.h"

enum { PARTS_INPUT, DESTINATION_INPUT };
enum { DELETE_OLD_DIRS, ALLOW_MISSING_FILES };

/* A part that may be missing, and is, has no shards. */
static td_status read_part(td_kernel *kernel, td_string prefix, td_index *out_part) {
    td_path path, destination;
    TD_TRY(td_index_path(prefix, &path));
    TD_TRY(td_index_path(td_input_string(kernel, DESTINATION_INPUT, 0), &destination));
    if (td_path_is_same_file(&path, &destination)) {
        return td_invalid("\"%s\" cannot be merged into itself", path.text);
    }
    *out_part = (td_index){0};
    td_status status = td_index_read(kernel, prefix, out_part);
    return status == TD_NOT_FOUND && kernel->attrs[ALLOW_MISSING_FILES].flag ? TD_OK : status;
}

/* Opens each shard, so that a missing one is found before any is moved. */
static td_status add_part(td_string prefix, const td_index *part, td_index *merged,
                          td_path *shards) {
    for (size_t i = 0; i < part->count; i++) {
        part->entries[i].record->shard_id += merged->shard_count;
        merged->entries[merged->count++] = part->entries[i];
    }
    for (int i = 0; i < part->shard_count; i++) {
        td_path *path = &shards[merged->shard_count++];
        td_file file;
        TD_TRY(td_shard_path(prefix, i, part->shard_count, path));
        TD_TRY(td_file_open(&file, path));
        td_file_close(&file);
    }
    return TD_OK;
}

static void remove_parts(const td_kernel *kernel, int64_t count) {
    td_path path;
    for (int64_t i = 0; i < count; i++) {
        if (td_index_path(td_input_string(kernel, PARTS_INPUT, i), &path) == TD_OK) {
            td_path_remove(&path);
            if (kernel->attrs[DELETE_OLD_DIRS].flag) {
                td_path_remove_folder(&path);
            }
        }
    }
}

td_status td_checkpoint_merge(td_kernel *kernel) {
    int64_t count = td_value_count(&kernel->inputs[PARTS_INPUT]), entry_count = 0, shard_count = 0;
    td_index *parts, merged = {0};
    TD_TRY(td_kernel_temporary(kernel, count, sizeof *parts, &parts));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(read_part(kernel, td_input_string(kernel, PARTS_INPUT, i), &parts[i]));
        entry_count += (int64_t)parts[i].count;
        shard_count += parts[i].shard_count;
        if (shard_count > TD_MAX_SHARDS) {
            return td_invalid("a checkpoint can have at most %d shards", TD_MAX_SHARDS);
        }
    }
    if (shard_count == 0) {
        return td_invalid("at least one of the checkpoints to merge must exist");
    }
    td_path *shards;
    TD_TRY(td_kernel_temporary(kernel, shard_count, sizeof *shards, &shards));
    TD_TRY(td_kernel_temporary(kernel, entry_count + 1, sizeof *merged.entries, &merged.entries));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(add_part(td_input_string(kernel, PARTS_INPUT, i), &parts[i], &merged, shards));
    }
    TD_TRY(td_index_settle(kernel, &merged));
    TD_TRY(td_checkpoint_publish(kernel, td_input_string(kernel, DESTINATION_INPUT, 0), &merged,
                                 shards));
    remove_parts(kernel, count);
    return TD_OK;
}
