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

static td_status open_shard(reader *from, int id) {
    if (from->shard.descriptor >= 0 && from->shard_id == id) {
        return TD_OK;
    }
    td_path path;
    td_file_close(&from->shard);
    from->shard_id = id;
    TD_TRY(td_shard_path(from->prefix, id, from->index.shard_count, &path));
    return td_file_open(&from->shard, &path);
}

static td_status read_record(reader *from, const Td__BundleEntryProto *record,
                             td_value *out_value) {
    TD_TRY(open_shard(from, record->shard_id));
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
    reader *from;
    td_string name;
    const Td__BundleEntryProto *record;
    const td_slice *wanted;
    td_value *output;
    int64_t missing_count;
    uint64_t missing_weight;
} assembly;

typedef struct piece {
    const Td__BundleEntryProto *record; /* NULL if the index lacks it */
    td_slice stored, common;            /* the second is what the output takes of it */
} piece;

static td_status overlap(void) {
    return td_fail(TD_DATA_LOSS, "its stored slices overlap");
}

static td_status count_piece(assembly *into, const piece *part) {
    const Td__BundleEntryProto *record = part->record;
    td_shape shape;
    if (!record || record->dtype != (int32_t)into->output->dtype ||
        td_record_shape(record, &shape) != TD_OK || !td_shape_equal(&shape, &part->stored.shape)) {
        return td_fail(TD_DATA_LOSS, "the index lists a slice that it does not have");
    }
    TD_TRY(open_shard(into->from, record->shard_id));
    TD_TRY(td_elements_check(&into->from->shard, record, &shape));
    into->missing_count -= td_shape_count(&part->common.shape);
    into->missing_weight -= td_slice_weight(&part->common);
    return into->missing_count < 0 ? overlap() : TD_OK;
}

static td_status copy_piece(assembly *into, const piece *part) {
    td_value value = {0};
    td_status status = read_record(into->from, part->record, &value);
    if (status == TD_OK) {
        td_layout target = layout_within(into->output, into->wanted, &part->common);
        td_layout source = layout_within(&value, &part->stored, &part->common);
        status = td_strided_copy(into->from->kernel, td_dtype_size(value.dtype), value.shape.rank,
                                 part->common.shape.dims, &target, &source);
    }
    td_value_deinit(&value);
    return status;
}

/* A tensor that was saved whole is its own only piece. */
static td_status find_piece(const assembly *into, size_t number, piece *out_piece) {
    if (into->record->n_slices == 0) {
        out_piece->record = into->record;
        td_slice_init_whole(&out_piece->stored, &into->wanted->whole);
        return TD_OK;
    }
    td_scratch scratch = {0};
    td_string key;
    TD_TRY(td_slice_import(into->record->slices[number], &into->wanted->whole, &out_piece->stored));
    TD_TRY(td_slice_key(&out_piece->stored, into->name, &scratch, &key));
    out_piece->record = td_index_find(&into->from->index, key);
    td_scratch_deinit(&scratch);
    return TD_OK;
}

static td_status visit_pieces(assembly *into, td_status visit(assembly *, const piece *)) {
    for (size_t i = 0; i == 0 || i < into->record->n_slices; i++) {
        piece part;
        TD_TRY(td_cancel_check(into->from->kernel->cancel));
        TD_TRY(find_piece(into, i, &part));
        td_slice_intersect(&part.stored, into->wanted, &part.common);
        TD_TRY(td_shape_count(&part.common.shape) ? visit(into, &part) : TD_OK);
    }
    return TD_OK;
}

/* It allocates only once the shards are known to have every element. */
static td_status assemble(reader *from, td_string name, const Td__BundleEntryProto *record,
                          const td_slice *wanted, int position) {
    td_kernel *kernel = from->kernel;
    assembly into = {from,
                     name,
                     record,
                     wanted,
                     &kernel->outputs[position],
                     td_shape_count(&wanted->shape),
                     td_slice_weight(wanted)};
    TD_TRY(visit_pieces(&into, count_piece));
    if (into.missing_count > 0) {
        return td_invalid("the saved slices do not cover what is asked for");
    }
    TD_TRY(into.missing_weight ? overlap() : TD_OK);
    TD_TRY(td_kernel_allocate(kernel, position, &wanted->shape));
    /* Slices built to fool the weights could leave a gap, which must show no old memory. */
    TD_TRY(td_fill_value(kernel, into.output, td_zero_element));
    return visit_pieces(&into, copy_piece);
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
