/* libzip does all of its work as an archive is closed: it draws each member from a callback, and
 * hands the result to another. */
#include "client/cli/files/npy_write.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

enum { NUMPY_DEFLATE_LEVEL = 6, EMPTY_ZIP_SIZE = 22 };

typedef struct destination {
    FILE *file;
    progress *bar;
    td_status status; /* of the first callback that failed */
} destination;

typedef struct member {
    npy_encoder encoder;
    destination *to;
} member;

/* A callback's result. */
static zip_int64_t answer(destination *to, td_status status, zip_int64_t result) {
    to->status = to->status == TD_OK ? status : to->status;
    return status == TD_OK ? result : -1;
}

/* The cause is in the destination's status. */
static zip_int64_t give_error(void *data, zip_uint64_t size) {
    zip_error_t error;
    zip_error_init_with_code(&error, ZIP_ER_WRITE);
    return zip_error_to_data(&error, data, size);
}

static zip_int64_t give_size(zip_stat_t *facts, uint64_t size) {
    zip_stat_init(facts);
    facts->size = size;
    facts->valid = ZIP_STAT_SIZE;
    return sizeof *facts;
}

static zip_int64_t give_bytes(member *from, char *buffer, size_t room) {
    size_t size = 0;
    for (td_string piece; (piece = npy_encoder_next(&from->encoder, room - size)).size;) {
        memcpy(buffer + size, piece.data, piece.size);
        size += piece.size;
    }
    progress_advance(from->to->bar, size);
    return (zip_int64_t)size;
}

static zip_int64_t serve_member(void *context, void *data, zip_uint64_t size,
                                zip_source_cmd_t request) {
    member *from = context;
    switch (request) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
    case ZIP_SOURCE_STAT:
        return give_size(data, from->encoder.size);
    case ZIP_SOURCE_OPEN:
        return answer(from->to, npy_encoder_open(&from->encoder), 0);
    case ZIP_SOURCE_READ:
        return give_bytes(from, data, size);
    case ZIP_SOURCE_CLOSE:
        npy_encoder_close(&from->encoder);
        return 0;
    case ZIP_SOURCE_ERROR:
        return give_error(data, size);
    default:
        return 0;
    }
}

static td_status seek(FILE *file, const zip_source_args_seek_t *target) {
    return fseeko(file, target->offset, target->whence) == 0 ? TD_OK : fail_to("write");
}

/* To libzip it is an empty archive, which is replaced. Committing is left to output.h. */
static zip_int64_t serve_destination(void *context, void *data, zip_uint64_t size,
                                     zip_source_cmd_t request) {
    destination *to = context;
    switch (request) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
    case ZIP_SOURCE_STAT:
        return give_size(data, 0);
    case ZIP_SOURCE_WRITE:
        return answer(to, output_write(to->file, data, size), (zip_int64_t)size);
    case ZIP_SOURCE_SEEK_WRITE:
        return answer(to, seek(to->file, data), 0);
    case ZIP_SOURCE_TELL_WRITE:
        return ftello(to->file);
    case ZIP_SOURCE_ERROR:
        return give_error(data, size);
    default:
        return 0;
    }
}

static td_status fail_to_pack(zip_t *archive, const destination *to) {
    return to->status != TD_OK ? to->status
                               : FAIL(TD_INTERNAL, "cannot pack it: %s", zip_strerror(archive));
}

static td_status add_member(zip_t *archive, const char *key, member *from, bool compresses) {
    char *name = formatted("%s.npy", key);
    zip_source_t *bytes = allocated(zip_source_function(archive, serve_member, from));
    zip_int64_t index = zip_file_add(archive, name, bytes, ZIP_FL_ENC_UTF_8);
    free(name);
    if (index < 0) {
        zip_source_free(bytes);
        return fail_to_pack(archive, from->to);
    }
    return zip_set_file_compression(archive, index, compresses ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                                    compresses ? NUMPY_DEFLATE_LEVEL : 0) == 0
               ? TD_OK
               : fail_to_pack(archive, from->to);
}

static td_status pack(const write_job *job, member *members, destination *to) {
    if (job->count == 0) { /* libzip would write nothing */
        static const char empty[EMPTY_ZIP_SIZE] = EMPTY_ZIP_MAGIC;
        return output_write(to->file, empty, sizeof empty);
    }
    zip_source_t *file = allocated(zip_source_function_create(serve_destination, to, NULL));
    zip_t *archive = allocated(zip_open_from_source(file, ZIP_CREATE | ZIP_TRUNCATE, NULL));
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < job->count; i++) {
        members[i].to = to;
        status = add_member(archive, job->members[i].key, &members[i], job->compresses);
    }
    if (status == TD_OK && zip_close(archive) == 0) {
        return to->status;
    }
    status = status == TD_OK ? fail_to_pack(archive, to) : status;
    zip_discard(archive);
    return status;
}

static td_status prepare(write_job *job, member *members) {
    uint64_t total = 0;
    for (size_t i = 0; i < job->count; i++) {
        const keyed_tensor *next = &job->members[i];
        td_status status = has_parent_step(next->key)
                               ? REFUSE("unzipping would put it outside the folder")
                               : npy_encoder_init(&members[i].encoder, next->tensor);
        TD_TRY(within(status, "tensor", next->key));
        total += members[i].encoder.size;
    }
    progress_expect(&job->bar, total);
    return TD_OK;
}

td_status write_npz(write_job *job) {
    if (is_stream(job->path)) {
        return REFUSE("a .npz archive can go only to a file, since it is not written in order");
    }
    member *members = allocated(calloc(job->count + 1, sizeof *members));
    destination to = {.bar = &job->bar};
    td_status status = prepare(job, members);
    if (status == TD_OK) {
        status = output_open(job->path, &to.file);
    }
    if (status == TD_OK) {
        status = output_close(to.file, pack(job, members, &to));
    }
    for (size_t i = 0; i < job->count; i++) {
        npy_encoder_deinit(&members[i].encoder);
    }
    free(members);
    return status;
}
