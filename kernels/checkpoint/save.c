/* SaveV2: a checkpoint of one shard. */
#include "kernels/checkpoint/elements.h"
#include "kernels/checkpoint/publish.h"
#include "kernels/checkpoint/slice.h"
#include "kernels/checkpoint/sorted_table.h"
#include "kernels/checkpoint/steps.h"
#include "kernels/tensor_proto.h"
#include "proto/message.h"

static td_status add_entry(td_kernel *kernel, td_index *index, td_string key, td_dtype dtype,
                           const td_shape *shape, Td__BundleEntryProto **out_record) {
    *out_record = td_message_create(&td__bundle_entry_proto__descriptor, &kernel->scratch);
    if (!*out_record) {
        return td_out_of_memory();
    }
    (*out_record)->dtype = (int32_t)dtype;
    index->entries[index->count++] = (td_index_entry){key, *out_record};
    return td_pattern_export(shape, &kernel->scratch, &(*out_record)->shape);
}

static td_status save_tensor(td_kernel *kernel, int position, td_index *index, td_file *shard) {
    const td_value *value = &kernel->inputs[TD_FIRST_TENSOR_INPUT + position];
    td_string key = td_input_string(kernel, TD_NAMES_INPUT, position);
    td_string slice_text = td_input_string(kernel, TD_SLICES_INPUT, position);
    if (key.size == 0 || key.size > TD_MAX_TABLE_BYTES) {
        return td_invalid("its name is empty, or too long for an index");
    }
    td_slice slice;
    td_slice_init_whole(&slice, &value->shape);
    if (slice_text.size > 0) {
        TD_TRY(td_slice_parse(slice_text, &slice));
    }
    if (!td_shape_equal(&slice.shape, &value->shape)) {
        return td_invalid("it is %s, but its slice is %s", td_shape_text(&value->shape).text,
                          td_shape_text(&slice.shape).text);
    }
    Td__BundleEntryProto *record;
    if (!td_shape_equal(&slice.shape, &slice.whole)) {
        TD_TRY(add_entry(kernel, index, key, value->dtype, &slice.whole, &record));
        TD_TRY(td_slice_export(&slice, &kernel->scratch, record));
        TD_TRY(td_slice_key(&slice, key, &kernel->scratch, &key));
    }
    TD_TRY(add_entry(kernel, index, key, value->dtype, &value->shape, &record));
    return td_elements_write(kernel, shard, value, record);
}

static td_status save_through(td_kernel *kernel, td_string prefix, td_file *draft) {
    int count = kernel->input_count - TD_FIRST_TENSOR_INPUT;
    td_index index = {.shard_count = 1};
    TD_TRY(td_kernel_temporary(kernel, 2 * count + 1, sizeof *index.entries, &index.entries));
    for (int i = 0; i < count; i++) {
        td_string name = td_input_string(kernel, TD_NAMES_INPUT, i);
        TD_TRY(td_annotate(save_tensor(kernel, i, &index, draft), "tensor \"%.*s\"",
                           TD_KEY_TEXT(name)));
    }
    TD_TRY(td_index_settle(kernel, &index));
    TD_TRY(td_file_sync(draft));
    return td_checkpoint_publish(kernel, prefix, &index, &draft->path);
}

td_status td_checkpoint_save(td_kernel *kernel) {
    td_string prefix = td_input_string(kernel, TD_PREFIX_INPUT, 0);
    td_path path;
    td_file draft;
    TD_TRY(td_shard_path(prefix, 0, 1, &path));
    TD_TRY(td_file_create_draft(&draft, &path));
    td_status status = save_through(kernel, prefix, &draft);
    td_file_close(&draft);
    if (status != TD_OK) {
        td_path_remove(&draft.path);
    }
    return status;
}
