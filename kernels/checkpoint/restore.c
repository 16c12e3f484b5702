/* RestoreV2: whole tensors or any slices of them, however they were sliced when saved. */
#include "kernels/checkpoint/elements.h"
#include "kernels/checkpoint/slice.h"
#include "kernels/checkpoint/steps.h"
#include "kernels/primitives/strided.h"

typedef struct reader {
    td_kernel *kernel;
    td_string prefix;
    td_index index;
    td_file shard; /* the last one used */
    int shard_id;
} reader;

static td_status read_record(reader *from, const Td__BundleEntryProto *record,
                             td_value *out_value) {
    if (from->shard.descriptor < 0 || from->shard_id != record->shard_id) {
        td_path path;
        td_file_close(&from->shard);
        from->shard_id = record->shard_id;
        TD_TRY(td_shard_path(from->prefix, record->shard_id, from->index.shard_count, &path));
        TD_TRY(td_file_open(&from->shard, &path));
    }
    return td_elements_read(from->kernel, &from->shard, record, out_value);
}

/* Over the part `common` of a value that holds `slice`. */
static td_layout layout_within(const td_value *value, const td_slice *slice,
                               const td_slice *common) {
    td_layout layout;
    td_layout_init(&layout, value);
    for (int axis = 0; axis < value->shape.rank; axis++) {
        layout.offset += (common->starts[axis] - slice->starts[axis]) * layout.strides[axis];
    }
    return layout;
}

/* An output that is put together from stored pieces. */
typedef struct assembly {
    td_value *output;
    const td_slice *wanted;
    int64_t missing; /* elements */
} assembly;

static td_status copy_piece(reader *from, const Td__BundleEntryProto *record,
                            const td_slice *stored, assembly *into) {
    td_slice common;
    td_slice_intersect(stored, into->wanted, &common);
    if (td_shape_count(&common.shape) == 0) {
        return TD_OK;
    }
    td_shape shape;
    if (!record || record->dtype != (int32_t)into->output->dtype ||
        td_record_shape(record, &shape) != TD_OK || !td_shape_equal(&shape, &stored->shape)) {
        return td_fail(TD_DATA_LOSS, "the index lists a slice that it does not have");
    }
    into->missing -= td_shape_count(&common.shape);
    if (into->missing < 0) {
        return td_fail(TD_DATA_LOSS, "its stored slices overlap");
    }
    td_value piece = {0};
    td_status status = read_record(from, record, &piece);
    if (status == TD_OK) {
        td_layout target = layout_within(into->output, into->wanted, &common);
        td_layout source = layout_within(&piece, stored, &common);
        status = td_strided_copy(from->kernel, td_dtype_size(piece.dtype), shape.rank,
                                 common.shape.dims, &target, &source);
    }
    td_value_deinit(&piece);
    return status;
}

static td_status assemble(reader *from, td_string name, const Td__BundleEntryProto *record,
                          const td_slice *wanted, int position) {
    td_kernel *kernel = from->kernel;
    assembly into = {&kernel->outputs[position], wanted, td_shape_count(&wanted->shape)};
    TD_TRY(td_kernel_allocate(kernel, position, &wanted->shape));
    /* Slices that overlap can hide a gap from the count, and it must not show old memory. */
    TD_TRY(td_fill_value(kernel, into.output, td_zero_element));
    td_slice stored;
    if (record->n_slices == 0) {
        td_slice_init_whole(&stored, &wanted->whole);
        return copy_piece(from, record, &stored, &into);
    }
    for (size_t i = 0; i < record->n_slices; i++) {
        td_scratch scratch = {0};
        td_string key;
        TD_TRY(td_slice_import(record->slices[i], &wanted->whole, &stored));
        TD_TRY(td_slice_key(&stored, name, &scratch, &key));
        const Td__BundleEntryProto *piece = td_index_find(&from->index, key);
        td_scratch_deinit(&scratch);
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(copy_piece(from, piece, &stored, &into));
    }
    return into.missing ? td_invalid("the saved slices do not cover what is asked for") : TD_OK;
}

static td_status restore_tensor(reader *from, td_string name, int position) {
    td_value *output = &from->kernel->outputs[position];
    const Td__BundleEntryProto *record = td_index_find(&from->index, name);
    if (!record) {
        return td_fail(TD_NOT_FOUND, "not found in checkpoint \"%.*s\"", TD_KEY_TEXT(from->prefix));
    }
    if (record->dtype != (int32_t)output->dtype) {
        return td_invalid("it was saved as %s, not %s", td_dtype_name((td_dtype)record->dtype),
                          td_dtype_name(output->dtype));
    }
    td_shape whole;
    td_slice wanted;
    TD_TRY(td_record_shape(record, &whole));
    td_slice_init_whole(&wanted, &whole);
    td_string slice_text = td_input_string(from->kernel, TD_SLICES_INPUT, position);
    if (slice_text.size > 0) {
        TD_TRY(td_slice_parse(slice_text, &wanted));
    }
    if (!td_shape_equal(&wanted.whole, &whole)) {
        return td_invalid("it was saved as %s, not %s", td_shape_text(&whole).text,
                          td_shape_text(&wanted.whole).text);
    }
    return record->n_slices == 0 && td_shape_equal(&wanted.shape, &whole)
               ? read_record(from, record, output)
               : assemble(from, name, record, &wanted, position);
}

static td_status restore_all(reader *from) {
    TD_TRY(td_index_read(from->kernel, from->prefix, &from->index));
    for (int i = 0; i < from->kernel->output_count; i++) {
        td_string name = td_input_string(from->kernel, TD_NAMES_INPUT, i);
        TD_TRY(td_annotate(restore_tensor(from, name, i), "tensor \"%.*s\"", TD_KEY_TEXT(name)));
    }
    return TD_OK;
}

td_status td_checkpoint_restore(td_kernel *kernel) {
    reader from = {kernel, td_input_string(kernel, TD_PREFIX_INPUT, 0), .shard.descriptor = -1};
    td_path path;
    td_file folder;
    TD_TRY(td_index_path(from.prefix, &path));
    TD_TRY(td_folder_lock(&folder, &path, false, kernel->cancel));
    td_status status = restore_all(&from);
    td_file_close(&from.shard);
    td_file_close(&folder);
    return status;
}
