/* Writing one safetensors file, or shards and their index. */
#include "client/cli/files/writer.h"
#include "client/cli/json.h"

#include <stdlib.h>
#include <string.h>

enum { WIDEST_ELEMENT = 8 };

/* A job's members, with the metadata set apart. */
typedef struct contents {
    keyed_tensor *tensors;
    size_t count;
    json_t *metadata; /* NULL if there is none */
    uint64_t data_size;
} contents;

static td_status add_metadata(json_t *metadata, td_string key, td_string value) {
    char *name = allocated(strndup(key.size ? key.data : "", key.size));
    json_t *text = json_stringn(value.size ? value.data : "", value.size);
    bool is_new = strlen(name) == key.size && !json_object_get(metadata, name);
    bool is_added = json_object_set_new(metadata, name, text) == 0;
    free(name);
    return is_new && is_added ? TD_OK : REFUSE("it must be UTF-8 text, with each key once");
}

static td_status take_metadata(td_tensor *rows, contents *all) {
    if (td_tensor_dtype(rows) != TD_STRING || td_tensor_rank(rows) != 2 ||
        td_tensor_shape(rows)[1] != 2) {
        return REFUSE("that key is kept for metadata, which is strings of shape [N,2]");
    }
    td_view view;
    TD_TRY(td_tensor_map(rows, &view));
    const td_string *strings = view.data;
    all->metadata = json_object();
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < view.count; i += 2) {
        status = add_metadata(all->metadata, strings[i], strings[i + 1]);
    }
    td_view_unmap(&view);
    return status;
}

static td_status take_member(keyed_tensor member, contents *all) {
    td_dtype dtype = td_tensor_dtype(member.tensor);
    if (strcmp(member.key, METADATA_KEY) == 0) {
        return take_metadata(member.tensor, all);
    }
    if (!dtype_code(FORMAT_SAFETENSORS, dtype)) {
        return REFUSE("safetensors cannot hold %s: write .npz", td_dtype_name(dtype));
    }
    all->tensors[all->count++] = member;
    all->data_size += data_size_of(member.tensor);
    return TD_OK;
}

static td_status with_contents(write_job *job, td_status (*write)(write_job *, const contents *)) {
    contents all = {allocate(job->count * sizeof *all.tensors)};
    td_status status = TD_OK;
    for (size_t i = 0; status == TD_OK && i < job->count; i++) {
        status = within(take_member(job->members[i], &all), "tensor", job->members[i].key);
    }
    if (status == TD_OK) {
        progress_expect(&job->bar, all.data_size);
        status = write(job, &all);
    }
    json_decref(all.metadata);
    free(all.tensors);
    return status;
}

/* ---- One file ---- */

/* The format allows no gaps, so only this order aligns every tensor for a reader that maps it. */
static keyed_tensor *widest_first(const contents *part) {
    keyed_tensor *ordered = allocated(calloc(part->count + 1, sizeof *ordered)), *next = ordered;
    for (size_t width = WIDEST_ELEMENT; width > 0; width /= 2) {
        for (size_t i = 0; i < part->count; i++) {
            if (td_dtype_size(td_tensor_dtype(part->tensors[i].tensor)) == width) {
                *next++ = part->tensors[i];
            }
        }
    }
    return ordered;
}

static char *header_text(const contents *part) {
    json_t *header = json_object();
    if (part->metadata) {
        json_object_set(header, METADATA_KEY, part->metadata);
    }
    uint64_t offset = 0;
    for (size_t i = 0; i < part->count; i++) {
        const td_tensor *tensor = part->tensors[i].tensor;
        uint64_t end = offset + data_size_of(tensor);
        json_object_set_new(header, part->tensors[i].key,
                            json_pack("{s:s, s:o, s:[o, o]}", "dtype",
                                      dtype_code(FORMAT_SAFETENSORS, td_tensor_dtype(tensor)),
                                      "shape",
                                      shape_json(td_tensor_rank(tensor), td_tensor_shape(tensor)),
                                      "data_offsets", count_json(offset), count_json(end)));
        offset = end;
    }
    char *text = allocated(json_dumps(header, JSON_COMPACT));
    json_decref(header);
    return text;
}

static td_status write_header(FILE *file, const char *text) {
    size_t size = strlen(text), padding = -size % WIDEST_ELEMENT;
    uint64_t length = size + padding;
    if (length > LONGEST_JSON) {
        return REFUSE("its header would be over the limit of %d bytes", LONGEST_JSON);
    }
    TD_TRY(output_write(file, &length, sizeof length));
    TD_TRY(output_write(file, text, size));
    return output_write(file, "       ", padding);
}

static td_status write_elements(FILE *file, td_tensor *tensor, progress *bar) {
    td_view view;
    TD_TRY(td_tensor_map(tensor, &view));
    td_status status = TD_OK;
    for (size_t size = data_size_of(tensor), done = 0, step; status == TD_OK && done < size;
         done += step) {
        step = size - done < STEP_SIZE ? size - done : STEP_SIZE;
        status = output_write(file, (const char *)view.data + done, step);
        progress_advance(bar, step);
    }
    td_view_unmap(&view);
    return status;
}

static td_status write_part(const char *path, contents part, progress *bar) {
    FILE *file;
    TD_TRY(output_open(path, &file));
    part.tensors = widest_first(&part);
    char *header = header_text(&part);
    td_status status = write_header(file, header);
    free(header);
    for (size_t i = 0; status == TD_OK && i < part.count; i++) {
        status = write_elements(file, part.tensors[i].tensor, bar);
    }
    free(part.tensors);
    return output_close(file, status);
}

static td_status write_whole(write_job *job, const contents *all) {
    return write_part(job->path, *all, &job->bar);
}

td_status write_safetensors(write_job *job) {
    return with_contents(job, write_whole);
}

/* ---- Shards ---- */

/* The shard that starts at `first`. It has at least that tensor, however large. */
static contents shard_at(const contents *all, size_t first, uint64_t most) {
    contents shard = {.tensors = all->tensors + first, .metadata = all->metadata};
    for (; first + shard.count < all->count; shard.count++) {
        uint64_t size = shard.data_size + data_size_of(shard.tensors[shard.count].tensor);
        if (shard.count > 0 && size > most) {
            break;
        }
        shard.data_size = size;
    }
    return shard;
}

/* "model.safetensors.index.json" has "model-00001-of-00002.safetensors" beside it. */
static char *shard_path(const char *index, size_t number, size_t count) {
    static const char *const suffixes[] = {".json", ".index", ".safetensors"};
    char *stem = formatted("%s", index);
    for (size_t i = 0; i < sizeof suffixes / sizeof *suffixes; i++) {
        if (ends_with(stem, suffixes[i])) {
            stem[strlen(stem) - strlen(suffixes[i])] = '\0';
        }
    }
    char *path = formatted("%s-%05zu-of-%05zu.safetensors", stem, number, count);
    free(stem);
    return path;
}

static td_status write_shard(const char *path, contents shard, json_t *map, progress *bar) {
    for (size_t i = 0; i < shard.count; i++) {
        if (json_object_set_new(map, shard.tensors[i].key, json_string(basename(path))) != 0) {
            return REFUSE("its name is not UTF-8, which an index cannot hold");
        }
    }
    return write_part(path, shard, bar);
}

static td_status write_shards(write_job *job, const contents *all, json_t *map) {
    size_t count = 0;
    for (size_t first = 0; first < all->count; count++) {
        first += shard_at(all, first, job->shard_size).count;
    }
    td_status status = TD_OK;
    for (size_t first = 0, number = 1; status == TD_OK && number <= count; number++) {
        contents shard = shard_at(all, first, job->shard_size);
        char *path = shard_path(job->path, number, count);
        status = within(write_shard(path, shard, map, &job->bar), "shard", basename(path));
        free(path);
        first += shard.count;
    }
    return status;
}

static td_status write_shards_and_index(write_job *job, const contents *all) {
    json_t *map = json_object();
    json_t *index = json_pack("{s:{s:o}, s:o}", "metadata", "total_size",
                              count_json(all->data_size), "weight_map", map);
    FILE *file = NULL;
    td_status status = write_shards(job, all, map);
    if (status == TD_OK) {
        status = output_open(job->path, &file);
    }
    if (status == TD_OK) {
        bool is_written = json_dumpf(index, file, JSON_INDENT(2)) == 0 && fputc('\n', file) != EOF;
        status = output_close(file, is_written ? TD_OK : fail_to("write"));
    }
    json_decref(index);
    return status;
}

td_status write_index(write_job *job) {
    return is_stream(job->path) ? REFUSE("an index can go only to a file, beside its shards")
                                : with_contents(job, write_shards_and_index);
}
