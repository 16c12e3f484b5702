/* A .npz file is a zip archive of .npy files. */
#include "client/cli/files/reader.h"
#include "client/cli/text.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zip.h>

/* Deflate can do no better than 258 bytes for two bits. */
enum { BEST_DEFLATION = 1032 };

static td_status archive_failure(zip_error_t *error) {
    switch (zip_error_code_zip(error)) {
    case ZIP_ER_NOZIP:
        return DAMAGED("it is truncated or damaged: the archive's directory is missing");
    case ZIP_ER_EXISTS:
        return DAMAGED("two of its members have the same name");
    case ZIP_ER_INCONS:
        return DAMAGED("it is damaged: the archive's directory does not match its members");
    case ZIP_ER_CRC:
        return DAMAGED("it is damaged: its checksum does not match");
    default:
        return DAMAGED("cannot unpack it: %s", zip_error_strerror(error));
    }
}

static td_status describe(zip_t *archive, zip_uint64_t index, zip_stat_t *out_member) {
    return zip_stat_index(archive, index, 0, out_member) == 0
               ? TD_OK
               : archive_failure(zip_get_error(archive));
}

static bool is_folder(const zip_stat_t *member) {
    return member->size == 0 && ends_with(member->name, "/");
}

static char *key_of(const zip_stat_t *member) {
    size_t suffix_size = ends_with(member->name, ".npy") ? strlen(".npy") : 0;
    return allocated(strndup(member->name, strlen(member->name) - suffix_size));
}

/* ---- What the directory alone can tell ---- */

/* `room` is what the members so far have left of the file. */
static td_status check_member(const zip_stat_t *member, uint64_t *room) {
    if (ends_with(member->name, ".pkl")) {
        return REFUSE("it is a Python pickle, as torch.save writes, which is never read since that "
                      "can run any code: save the tensors as .safetensors");
    }
    if (member->encryption_method != ZIP_EM_NONE) {
        return REFUSE("it is encrypted");
    }
    if (member->comp_method != ZIP_CM_STORE && member->comp_method != ZIP_CM_DEFLATE) {
        return REFUSE("it is compressed by method %d, and NumPy uses only deflate",
                      member->comp_method);
    }
    if (member->comp_size > *room) {
        return DAMAGED("it overlaps another member, or the archive's end");
    }
    *room -= member->comp_size;
    if (member->size / (member->comp_method == ZIP_CM_STORE ? 1 : BEST_DEFLATION) >
        member->comp_size) {
        return DAMAGED("it claims %" PRIu64 " bytes, which its %" PRIu64 " cannot hold",
                       member->size, member->comp_size);
    }
    return TD_OK;
}

static td_status claim_key(json_t *keys, const zip_stat_t *member) {
    char *key = key_of(member);
    td_status status =
        json_object_get(keys, key) ? DAMAGED("the key \"%s\" is there twice", key) : TD_OK;
    json_object_set_new_nocheck(keys, key, json_null());
    free(key);
    return status;
}

static td_status survey(zip_t *archive, uint64_t room, json_t *keys, progress *bar) {
    uint64_t count = zip_get_num_entries(archive, 0), total = 0;
    TD_TRY(check_member_count(count));
    for (uint64_t i = 0; i < count; i++) {
        zip_stat_t member;
        TD_TRY(describe(archive, i, &member));
        TD_TRY(within(check_member(&member, &room), "member", member.name));
        TD_TRY(claim_key(keys, &member));
        total += member.size;
    }
    progress_expect(bar, total);
    return TD_OK;
}

/* ---- Reading ---- */

static td_status read_from_member(void *context, void *buffer, size_t size, size_t *out_size) {
    zip_file_t *file = context;
    for (*out_size = 0; *out_size < size;) {
        zip_int64_t found = zip_fread(file, (char *)buffer + *out_size, size - *out_size);
        if (found <= 0) {
            return found < 0 ? archive_failure(zip_file_get_error(file)) : TD_OK;
        }
        *out_size += found;
    }
    return TD_OK;
}

static td_status read_member(zip_t *archive, const zip_stat_t *member, tensor_sink *sink) {
    zip_file_t *file = zip_fopen_index(archive, member->index, 0);
    if (!file) {
        return archive_failure(zip_get_error(archive));
    }
    char *key = key_of(member);
    td_status status = read_npy(&(source){read_from_member, file, member->size}, key, sink);
    free(key);
    zip_fclose(file);
    return status;
}

static td_status read_members(zip_t *archive, tensor_sink *sink) {
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive, 0); i++) {
        zip_stat_t member;
        TD_TRY(describe(archive, i, &member));
        if (!is_folder(&member)) {
            TD_TRY(within(read_member(archive, &member, sink), "member", member.name));
        }
    }
    return TD_OK;
}

static td_status open_archive(int descriptor, zip_t **out_archive) {
    int code, copy = dup(descriptor);
    if (copy < 0) {
        return fail_to("open");
    }
    *out_archive = zip_fdopen(copy, ZIP_CHECKCONS, &code);
    if (*out_archive) {
        return TD_OK;
    }
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    td_status status = archive_failure(&error);
    zip_error_fini(&error);
    close(copy);
    return status;
}

td_status read_npz(int descriptor, uint64_t size, tensor_sink *sink) {
    zip_t *archive = NULL;
    TD_TRY(open_archive(descriptor, &archive));
    json_t *keys = json_object();
    td_status status = survey(archive, size, keys, &sink->bar);
    json_decref(keys);
    if (status == TD_OK) {
        status = read_members(archive, sink);
    }
    zip_discard(archive);
    return status;
}
