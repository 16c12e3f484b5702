/* The index of a sharded model: JSON whose "weight_map" gives each key's safetensors file. */
#include "client/cli/files/safetensors_read.h"
#include "client/cli/text.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct shard_set {
    char *folder;       /* empty, or with its last slash */
    json_t *keys_of;    /* for each shard's name, an object of the keys that it should have */
    json_t *metadata;   /* of all shards; the first to have a key gives its value */
    uint64_t data_size; /* of all shards */
    tensor_sink *sink;
} shard_set;

typedef td_status shard_visitor(shard_set *shards, source *from, const safetensors_header *header);

static td_status parse(const char *text, size_t size, json_t **out_index) {
    if (size > LONGEST_JSON) {
        return REFUSE("it is over an index's limit of %d bytes", LONGEST_JSON);
    }
    size_t mark = strlen(BYTE_ORDER_MARK);
    mark = size >= mark && memcmp(text, BYTE_ORDER_MARK, mark) == 0 ? mark : 0;
    json_error_t error;
    *out_index = json_loadb(text + mark, size - mark, JSON_REJECT_DUPLICATES, &error);
    return *out_index ? TD_OK
                      : DAMAGED("it is not valid JSON: line %d, column %d: %s", error.line,
                                error.column, error.text);
}

static td_status read_document(source *from, json_t **out_index) {
    size_t room = (from->size < LONGEST_JSON ? from->size : LONGEST_JSON) + 1, size;
    char *text = allocate(room);
    td_status status = source_read_some(from, text, room, &size);
    if (status == TD_OK) {
        status = parse(text, size, out_index);
    }
    free(text);
    return status;
}

/* The path is judged by its text. A link may lead out of the folder: the Hugging Face cache keeps
 * every file so. */
static td_status assign(shard_set *shards, const char *key, const char *shard) {
    if (!shard || !*shard) {
        return DAMAGED("its shard is not a file's name");
    }
    if (*shard == '/' || has_parent_step(shard)) {
        return REFUSE("its shard \"%.200s\" is outside the index's folder", shard);
    }
    if (!json_object_get(shards->keys_of, shard)) {
        json_object_set_new(shards->keys_of, shard, json_object());
    }
    json_object_set_new(json_object_get(shards->keys_of, shard), key, json_null());
    return TD_OK;
}

static td_status group_by_shard(shard_set *shards, const json_t *index) {
    json_t *map = json_object_get(index, "weight_map"), *shard;
    if (!json_is_object(map)) {
        return REFUSE("it is JSON, but not an index of shards: it has no \"weight_map\" object");
    }
    TD_TRY(check_member_count(json_object_size(map)));
    const char *key;
    json_object_foreach (map, key, shard) {
        TD_TRY(within(assign(shards, key, json_string_value(shard)), "tensor", key));
    }
    return TD_OK;
}

static td_status check_keys(const safetensors_header *header, json_t *keys) {
    const char *key;
    json_t *unused;
    json_object_foreach (keys, key, unused) {
        if (!json_object_get(header->document, key) || strcmp(key, METADATA_KEY) == 0) {
            return DAMAGED("it lacks \"%.200s\", which the index puts there", key);
        }
    }
    for (size_t i = 0; i < header->count; i++) {
        if (!json_object_get(keys, header->entries[i].key)) {
            return DAMAGED("it has \"%.200s\", which the index does not put there",
                           header->entries[i].key);
        }
    }
    return TD_OK;
}

static td_status visit_file(shard_set *shards, FILE *file, json_t *keys, shard_visitor *visit) {
    source from = source_of_file(file);
    if (from.size == UNKNOWN_SIZE) {
        return REFUSE("it is not a regular file");
    }
    file_format format;
    TD_TRY(tell_format(&from, &format));
    if (format != FORMAT_SAFETENSORS) {
        return REFUSE("it is not a .safetensors file");
    }
    safetensors_header header;
    td_status status = safetensors_header_read(&from, &header);
    if (status == TD_OK) {
        status = check_keys(&header, keys);
    }
    if (status == TD_OK) {
        status = visit(shards, &from, &header);
    }
    safetensors_header_deinit(&header);
    return status;
}

/* Opening a FIFO would otherwise wait for a writer. */
static td_status open_shard(const char *path, FILE **out_file) {
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (descriptor < 0) {
        return fail_to("open");
    }
    *out_file = allocated(fdopen(descriptor, "rb"));
    return TD_OK;
}

static td_status visit_shards(shard_set *shards, shard_visitor *visit) {
    const char *name;
    json_t *keys;
    json_object_foreach (shards->keys_of, name, keys) {
        char *path = formatted("%s%s", shards->folder, name);
        FILE *file = NULL;
        td_status status = open_shard(path, &file);
        if (file) {
            status = visit_file(shards, file, keys, visit);
            fclose(file);
        }
        free(path);
        TD_TRY(within(status, "shard", name));
    }
    return TD_OK;
}

static td_status measure(shard_set *shards, source *from, const safetensors_header *header) {
    (void)from;
    shards->data_size += header->data_size;
    json_object_update_missing(shards->metadata, header->metadata);
    return TD_OK;
}

static td_status load(shard_set *shards, source *from, const safetensors_header *header) {
    return safetensors_read_data(from, header, shards->sink);
}

/* Every header is checked first, so that a bad last shard is not found after minutes of loading. */
static td_status read_shards(shard_set *shards, const json_t *index) {
    TD_TRY(group_by_shard(shards, index));
    TD_TRY(visit_shards(shards, measure));
    progress_expect(&shards->sink->bar, shards->data_size);
    TD_TRY(visit_shards(shards, load));
    return safetensors_offer_metadata(shards->metadata, shards->sink);
}

td_status read_index(source *from, const char *path, tensor_sink *sink) {
    json_t *index;
    TD_TRY(read_document(from, &index));
    shard_set shards = {.folder = allocated(strndup(path, basename(path) - path)),
                        .keys_of = json_object(),
                        .metadata = json_object(),
                        .sink = sink};
    td_status status = read_shards(&shards, index);
    json_decref(shards.metadata);
    json_decref(shards.keys_of);
    free(shards.folder);
    json_decref(index);
    return status;
}
