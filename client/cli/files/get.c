/* tensorctl get. */
#include "client/cli/files/summary.h"
#include "client/cli/files/writer.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

#define USUAL_SHARD_SIZE 5e9

static td_status write_out(write_job *job, summary *done) {
    static td_status (*const writers[FORMAT_COUNT])(write_job *) = {
        [FORMAT_NPY] = write_npy,
        [FORMAT_NPZ] = write_npz,
        [FORMAT_SAFETENSORS] = write_safetensors,
        [FORMAT_INDEX] = write_index,
    };
    progress_start(&job->bar);
    td_status status = outputs_finish(writers[done->format](job));
    progress_finish(&job->bar);
    done->tensor_count = job->count;
    done->bytes = job->bar.done;
    return within_file(status, job->path, "standard output");
}

static td_status get_bundle(const td_bundle *bundle, write_job job, summary *done) {
    if (done->format == FORMAT_NPY) {
        return REFUSE("\"%s\" is a bundle, and .npy holds one tensor: write .npz or .safetensors, "
                      "or name a member as BUNDLE/KEY",
                      done->name);
    }
    job.count = td_bundle_count(bundle);
    keyed_tensor *members = allocate(job.count * sizeof *members);
    for (size_t i = 0; i < job.count; i++) {
        members[i] = (keyed_tensor){td_bundle_key(bundle, i), td_bundle_tensor(bundle, i)};
    }
    job.members = members;
    done->version = td_bundle_version(bundle);
    td_status status = write_out(&job, done);
    free(members);
    return status;
}

static td_status get_tensor(td_session *session, write_job job, summary *done) {
    bool is_handle = strchr(done->name, ';'); /* which could not be a key again */
    keyed_tensor only = {is_handle ? "tensor" : done->name};
    TD_TRY(td_get_session_tensor(session, done->name, &only.tensor));
    job.members = &only;
    job.count = 1;
    td_status status = write_out(&job, done);
    td_tensor_release(only.tensor);
    return status;
}

/* Returns what is wrong, or NULL. */
static const char *check_usage(const invocation *call, const summary *wanted) {
    if (wanted->format == FORMAT_COUNT) {
        return "FILE must end in .npy, .npz, .safetensors or .index.json, or else give --format";
    }
    if (option_given(call, "compress") && wanted->format != FORMAT_NPZ) {
        return "--compress goes only with .npz";
    }
    if (option_given(call, "shard-size") && wanted->format != FORMAT_INDEX) {
        return "--shard-size goes only with an index, such as model.safetensors.index.json";
    }
    if (call->json && strcmp(wanted->path, "-") == 0) {
        return "--json and the file cannot both go to standard output";
    }
    return NULL;
}

static exit_code run_get(const invocation *call) {
    const char *format = option_text(call, "format");
    summary done = {.name = call->operands[0], .path = call->operands[1]};
    done.format = format ? format_named(format) : format_of_suffix(done.path);
    const char *problem = check_usage(call, &done);
    if (problem) {
        return refuse(call, "%s", problem);
    }
    write_job job = {.path = done.path,
                     .compresses = option_given(call, "compress"),
                     .shard_size = (uint64_t)option_number(call, "shard-size", USUAL_SHARD_SIZE)};
    td_bundle *bundle = NULL;
    td_status status = td_get_bundle(call->session, done.name, &bundle);
    if (status == TD_OK) {
        status = get_bundle(bundle, job, &done);
        td_bundle_destroy(bundle);
    } else if (status != TD_RESOURCE_EXHAUSTED) {
        status = get_tensor(call->session, job, &done);
    }
    if (status == TD_OK && !is_standard_output(done.path)) {
        print_summary(call, &done, "wrote", "to");
    }
    return conclude(call, status);
}

static const option options[] = {
    {"format", 'f', "FORMAT", "what to write, if FILE's suffix does not say", VALUE_CHOICE,
     "npy npz safetensors index"},
    {"compress", 'z', NULL, "deflate a .npz file, as numpy.savez_compressed does"},
    {"shard-size", 0, "SIZE", "the most data in one of an index's shards (default: 5 GB)",
     VALUE_SIZE},
    {0},
};

const command get_command = {
    .name = "get",
    .operands = "NAME FILE",
    .least_operands = 2,
    .most_operands = 2,
    .completes = {VALUE_NAME, VALUE_FILE},
    .summary = "Write a tensor or a bundle to a .npy, .npz or .safetensors file",
    .details = "NAME is a handle, a name, BUNDLE/KEY, or a variable's CONTAINER/NAME.\n"
               "FILE is replaced only once it is whole. One that ends in .index.json is an index, "
               "with safetensors shards beside it. A FILE of - is standard output.",
    .examples = "tensorctl get model/bias bias.npy\n"
                "tensorctl get model --shard-size 2G model.safetensors.index.json",
    .options = options,
    .run = run_get,
};
