/* Ops on files and checkpoints under --files-root. */
#include "kernels/checkpoint/steps.h"
#include "kernels/files/root.h"
#include "kernels/kernel.h"
#include "kernels/ops/families.h"

#include <inttypes.h>

static td_status read_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return td_kernel_expect_rank(kernel, 0, "filename", 0);
}

/* Reads straight into the output's buffer, after its one element. */
static td_status read_contents(td_kernel *kernel, const td_file *file) {
    td_buffer *buffer;
    TD_TRY(
        td_buffer_allocate(kernel->device->host_memory, sizeof(td_string) + file->size, &buffer));
    kernel->outputs[0] = (td_value){TD_STRING, .buffer = buffer};
    td_string *element = buffer->data;
    *element = (td_string){(const char *)(element + 1), file->size};
    return td_file_read(file, 0, element + 1, file->size, kernel->cancel);
}

static td_status read_run(td_kernel *kernel) {
    td_path path;
    td_file file;
    TD_TRY(td_path_init(&path, td_input_string(kernel, 0, 0), ""));
    TD_TRY(td_file_open(&file, &path));
    td_status status = read_contents(kernel, &file);
    td_file_close(&file);
    return status;
}

static td_status write_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "filename", 0));
    return td_kernel_expect_rank(kernel, 1, "contents", 0);
}

static td_status write_run(td_kernel *kernel) {
    td_path path;
    TD_TRY(td_path_init(&path, td_input_string(kernel, 0, 0), ""));
    return td_file_replace(&path, td_input_string(kernel, 1, 0), kernel->cancel);
}

static td_status check_lists(const td_kernel *kernel, int tensor_count) {
    const td_value *inputs = kernel->inputs;
    int64_t names = td_value_count(&inputs[TD_NAMES_INPUT]);
    int64_t slices = td_value_count(&inputs[TD_SLICES_INPUT]);
    if (td_value_count(&inputs[TD_PREFIX_INPUT]) != 1) {
        return td_invalid("prefix must be one string, but is %s",
                          td_shape_text(&inputs[TD_PREFIX_INPUT].shape).text);
    }
    if (names != tensor_count || slices != tensor_count) {
        return td_invalid("there are %d tensors, but %" PRId64 " names and %" PRId64 " slices",
                          tensor_count, names, slices);
    }
    return TD_OK;
}

static td_status save_shape(td_kernel *kernel) {
    return check_lists(kernel, kernel->input_count - TD_FIRST_TENSOR_INPUT);
}

static td_status restore_shape(td_kernel *kernel) {
    for (int i = 0; i < kernel->output_count; i++) {
        kernel->outputs[i].shape.rank = TD_UNKNOWN_SIZE;
    }
    return check_lists(kernel, kernel->output_count);
}

static td_status merge_shape(td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "checkpoint_prefixes", 1));
    return td_kernel_expect_rank(kernel, 1, "destination_prefix", 0);
}

static const td_op ops[] = {
    {
        .name = "ReadFile",
        .summary = "The bytes of a regular file under --files-root.",
        .inputs = "filename: string",
        .outputs = "contents: string",
        .flags = TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT,
        .shape = read_shape,
        .run = {read_run},
        .cost = td_cost_blocking,
    },
    {
        .name = "WriteFile",
        .summary = "Makes or replaces a file under --files-root, in one step.",
        .inputs = "filename: string, contents: string",
        .flags = TD_OP_STATEFUL,
        .shape = write_shape,
        .run = {write_run},
        .cost = td_cost_blocking,
    },
    {
        .name = "SaveV2",
        .summary = "Writes tensors, or slices of them, as a checkpoint in TensorFlow's format.",
        .inputs = "prefix: string, tensor_names: string, shape_and_slices: string, "
                  "tensors: host dtypes",
        .attrs = "dtypes: list of any",
        .flags = TD_OP_STATEFUL,
        .shape = save_shape,
        .run = {td_checkpoint_save},
        .cost = td_cost_blocking,
    },
    {
        .name = "RestoreV2",
        .summary = "Reads tensors, or slices of them, from a checkpoint.",
        .inputs = "prefix: string, tensor_names: string, shape_and_slices: string",
        .outputs = "tensors: host dtypes",
        .attrs = "dtypes: list of any",
        .flags = TD_OP_STATEFUL | TD_OP_STOPS_GRADIENT,
        .shape = restore_shape,
        .run = {td_checkpoint_restore},
        .cost = td_cost_blocking,
    },
    {
        .name = "MergeV2Checkpoints",
        .summary = "Makes several checkpoints the shards of one.",
        .inputs = "checkpoint_prefixes: string, destination_prefix: string",
        .attrs = "delete_old_dirs: bool = true, allow_missing_files: bool = false",
        .flags = TD_OP_STATEFUL,
        .shape = merge_shape,
        .run = {td_checkpoint_merge},
        .cost = td_cost_blocking,
    },
};

TD_OP_FAMILY(file, "Files and checkpoints", ops);
