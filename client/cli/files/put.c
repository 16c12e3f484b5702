/* tensorctl put. Each tensor is read into the daemon's memory and held by this session alone, and
 * one last call gives them the name. So however this process ends before that, nothing stays. */
#include "client/cli/files/reader.h"
#include "client/cli/files/summary.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct held_tensor {
    char *key;
    td_tensor *tensor;
} held_tensor;

typedef struct loader {
    tensor_sink sink; /* first, since the sink's functions cast it back */
    td_session *session;
    const char *device;
    /* The tensor that is being read, into one of the two. */
    array_layout layout;
    td_draft *draft;
    td_string *strings;

    held_tensor *held;
    size_t count, capacity;
} loader;

/* The draft is on the host whatever the device, since this process fills it with read(). */
static td_status begin_tensor(tensor_sink *sink, const array_layout *layout, void **out_elements) {
    loader *load = (loader *)sink;
    load->layout = *layout;
    if (layout->dtype == TD_STRING) {
        *out_elements = load->strings = allocate(layout->count * sizeof(td_string));
        return TD_OK;
    }
    TD_TRY(td_draft_create(load->session, layout->dtype, layout->rank, layout->shape, NULL,
                           &load->draft));
    *out_elements = td_draft_data(load->draft);
    return TD_OK;
}

static void end_tensor(loader *load) {
    td_draft_destroy(load->draft);
    free(load->strings);
    load->draft = NULL;
    load->strings = NULL;
}

static td_status finish_tensor(tensor_sink *sink, const char *key) {
    loader *load = (loader *)sink;
    td_input value = load->draft ? td_input_draft(load->draft)
                                 : td_input_array(TD_STRING, load->layout.rank, load->layout.shape,
                                                  load->strings);
    td_tensor *tensor;
    TD_TRY(td_put(load->session, value, TD_PUT_OPTIONS(.device = load->device), &tensor));
    end_tensor(load);
    if (load->count == load->capacity) {
        load->capacity = 2 * load->capacity + 1;
        load->held = allocated(reallocarray(load->held, load->capacity, sizeof *load->held));
    }
    load->held[load->count++] = (held_tensor){key ? allocated(strdup(key)) : NULL, tensor};
    return TD_OK;
}

static void loader_deinit(loader *load) {
    end_tensor(load);
    for (size_t i = 0; i < load->count; i++) {
        td_tensor_release(load->held[i].tensor);
        free(load->held[i].key);
    }
    free(load->held);
}

static td_status load_file(loader *load, const char *path, file_format *out_format) {
    if (strcmp(path, "-") == 0) {
        return read_tensors(stdin, NULL, &load->sink, out_format);
    }
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return fail_to("open");
    }
    td_status status = read_tensors(file, path, &load->sink, out_format);
    fclose(file);
    return status;
}

static td_status give_name(const loader *load, double ttl, summary *done) {
    if (done->format == FORMAT_NPY) {
        return td_put(load->session, td_input_tensor(load->held[0].tensor),
                      TD_PUT_OPTIONS(.name = done->name, .ttl = ttl), NULL);
    }
    td_member *members = allocate(load->count * sizeof *members);
    for (size_t i = 0; i < load->count; i++) {
        members[i] = (td_member){load->held[i].key, td_input_tensor(load->held[i].tensor)};
    }
    td_status status = td_publish(load->session, done->name, load->count, members,
                                  TD_PUBLISH_OPTIONS(.ttl = ttl), &done->version);
    free(members);
    return status;
}

static exit_code run_put(const invocation *call) {
    summary done = {.name = call->operands[0], .path = call->operands[1]};
    loader load = {
        .sink = {begin_tensor, finish_tensor, .keeps_metadata = option_given(call, "metadata")},
        .session = call->session,
        .device = option_text(call, "device")};
    progress_start(&load.sink.bar);
    td_status status = load_file(&load, done.path, &done.format);
    progress_finish(&load.sink.bar);
    status = within_file(status, done.path, "standard input");
    if (status == TD_OK) {
        status = give_name(&load, option_number(call, "ttl", 0), &done);
    }
    if (status == TD_OK) {
        done.tensor_count = load.count;
        done.bytes = load.sink.bar.done;
        print_summary(call, &done, "put", "from");
    }
    if (status == TD_OK && load.sink.skipped_metadata && !call->json) {
        puts("The file's metadata was left out: --metadata keeps it.");
    }
    exit_code code = conclude(call, status);
    loader_deinit(&load);
    return code;
}

static const option options[] = {
    {"device", 'd', "DEVICE", "where the tensors go, such as GPU:0 (default: the CPU)",
     VALUE_DEVICE},
    {"ttl", 0, "TIME", "remove the name after this long, such as 90s or 2h", VALUE_SECONDS},
    {"metadata", 0, NULL, "keep safetensors metadata, as the member " METADATA_KEY},
    {0},
};

const command put_command = {
    .name = "put",
    .operands = "NAME FILE",
    .least_operands = 2,
    .most_operands = 2,
    .completes = {VALUE_NAME, VALUE_FILE},
    .summary = "Load a .npy, .npz or .safetensors file under a name",
    .details = "A .npy file becomes a tensor. A .npz or .safetensors file, or the index of a "
               "sharded model, becomes the next version of a bundle, all or none.\n"
               "The format is told by the content. A FILE of - is standard input.",
    .examples = "tensorctl put embeddings embeddings.npy\n"
                "tensorctl put --device GPU:0 model model.safetensors.index.json",
    .options = options,
    .need = STARTS_DAEMON,
    .run = run_put,
};
