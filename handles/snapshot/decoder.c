#include "handles/snapshot/decoder.h"

#include <assert.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICE_TEXT = 16 };

void td_decoder_deinit(td_decoder *decoder) {
    free(decoder->owned);
}

static size_t bytes_left(const td_decoder *decoder) {
    return (size_t)(decoder->end - decoder->next);
}

td_status td_decoder_check_end(const td_decoder *decoder) {
    return bytes_left(decoder) ? td_damaged("%zu bytes are left over", bytes_left(decoder)) : TD_OK;
}

/* The bytes are the decoder's. */
static td_status decode_bytes(td_decoder *decoder, size_t size, const uint8_t **out_bytes) {
    if (size > bytes_left(decoder)) {
        return td_damaged("it ends early");
    }
    *out_bytes = decoder->next;
    decoder->next += size;
    return TD_OK;
}

td_status td_decode_byte(td_decoder *decoder, uint8_t most, uint8_t *out_byte) {
    const uint8_t *byte;
    TD_TRY(decode_bytes(decoder, 1, &byte));
    *out_byte = *byte;
    return *byte <= most ? TD_OK : td_damaged("a byte is %d, which is over %d", *byte, most);
}

td_status td_decode_flag(td_decoder *decoder, bool *out_flag) {
    uint8_t byte;
    TD_TRY(td_decode_byte(decoder, 1, &byte));
    *out_flag = byte;
    return TD_OK;
}

td_status td_decode_number(td_decoder *decoder, int64_t least, int64_t most, int64_t *out_number) {
    const uint8_t *bytes;
    TD_TRY(decode_bytes(decoder, sizeof *out_number, &bytes));
    memcpy(out_number, bytes, sizeof *out_number);
    if (*out_number < least || *out_number > most) {
        return td_damaged("a number is %" PRId64 ", which is not from %" PRId64 " to %" PRId64,
                          *out_number, least, most);
    }
    return TD_OK;
}

td_status td_decode_count(td_decoder *decoder, int64_t *out_count) {
    return td_decode_number(decoder, 0, (int64_t)bytes_left(decoder), out_count);
}

static td_status decode_string(td_decoder *decoder, td_string *out_string) {
    int64_t size;
    const uint8_t *bytes;
    TD_TRY(td_decode_count(decoder, &size));
    TD_TRY(decode_bytes(decoder, (size_t)size, &bytes));
    *out_string = (td_string){(const char *)bytes, (size_t)size};
    return TD_OK;
}

td_status td_decode_text(td_decoder *decoder, char *out_text, size_t size) {
    td_string string;
    TD_TRY(decode_string(decoder, &string));
    if (string.size >= size || memchr(string.data, 0, string.size)) {
        return td_damaged("a text is too long, or holds a null");
    }
    *(char *)mempcpy(out_text, string.data, string.size) = 0;
    return TD_OK;
}

td_status td_decode_component(td_decoder *decoder, td_component *out_component) {
    uint8_t dtype;
    int64_t rank;
    TD_TRY(td_decode_byte(decoder, UINT8_MAX, &dtype));
    if (!td_dtype_in(dtype, TD_STORED)) {
        return td_damaged("%d is no dtype", dtype);
    }
    TD_TRY(td_decode_number(decoder, TD_UNKNOWN_SIZE, TD_MAX_RANK, &rank));
    *out_component = (td_component){dtype, {(int)rank}};
    for (int axis = 0; axis < rank; axis++) {
        TD_TRY(td_decode_number(decoder, TD_UNKNOWN_SIZE, INT64_MAX,
                                &out_component->shape.dims[axis]));
    }
    return TD_OK;
}

td_status td_decode_components(td_decoder *decoder, td_component **out_components, int *out_count) {
    int64_t count, most = bytes_left(decoder) < INT_MAX ? (int64_t)bytes_left(decoder) : INT_MAX;
    *out_components = NULL;
    TD_TRY(td_decode_number(decoder, 1, most, &count));
    *out_count = (int)count;
    *out_components = calloc((size_t)count, sizeof **out_components);
    if (!*out_components) {
        return td_out_of_memory();
    }
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_decode_component(decoder, &(*out_components)[i]));
    }
    return TD_OK;
}

static bool is_known(const td_shape *shape) {
    return shape->rank != TD_UNKNOWN_SIZE && td_shape_check(shape) == TD_OK;
}

bool td_shape_is_a_row(const td_shape *shape) {
    return is_known(shape) && shape->rank < TD_MAX_RANK;
}

/* ---- Blobs ---- */

typedef struct blob {
    size_t size;
    const uint8_t *bytes; /* if it is inline */
    td_data_file *file;   /* otherwise */
} blob;

/* After this, the size is that of bytes that exist, so it is fit to allocate. */
static td_status locate(td_decoder *decoder, blob *out_blob) {
    td_reading *reading = decoder->reading;
    int64_t size;
    TD_TRY(td_decode_number(decoder, 0, INT64_MAX, &size));
    *out_blob = (blob){(size_t)size};
    if (size <= TD_MAX_INLINE_BLOB) {
        return decode_bytes(decoder, out_blob->size, &out_blob->bytes);
    }
    const uint8_t *bytes;
    td_digest digest;
    TD_TRY(decode_bytes(decoder, sizeof digest, &bytes));
    memcpy(&digest, bytes, sizeof digest);
    TD_TRY(td_folder_check_size(reading->folder, td_data_path_of(&digest).text, out_blob->size));
    TD_TRY(td_folder_use(reading->folder, &digest, out_blob->size, &reading->files));
    out_blob->file = reading->files.items[reading->files.count - 1];
    return TD_OK;
}

static td_status load(const td_reading *reading, const blob *source, void *out_bytes) {
    if (!source->file) {
        if (source->bytes && source->size > 0) {
            memcpy(out_bytes, source->bytes, source->size);
        }
        return TD_OK;
    }
    td_data_path path = td_data_path_of(&source->file->digest);
    TD_TRY(td_folder_read(reading->folder, path.text, out_bytes, source->size));
    td_digest found = td_digest_of(out_bytes, source->size);
    source->file->witness = td_folder_witness(reading->folder, out_bytes, source->size);
    return memcmp(&found, &source->file->digest, TD_CHECKED_DIGEST_SIZE) == 0
               ? TD_OK
               : td_damaged("%s does not match its checksum", path.text);
}

/* `inner` is empty. */
static td_status open_blob(const blob *source, td_decoder *inner) {
    const uint8_t *bytes = source->bytes;
    if (source->file) {
        bytes = inner->owned = malloc(source->size);
        if (!bytes) {
            return td_out_of_memory();
        }
        TD_TRY(load(inner->reading, source, inner->owned));
    }
    inner->next = bytes;
    inner->end = bytes + source->size;
    return TD_OK;
}

td_status td_decode_blob(td_decoder *decoder, td_decoder *out_inner) {
    *out_inner = (td_decoder){decoder->reading};
    blob source;
    TD_TRY(locate(decoder, &source));
    return open_blob(&source, out_inner);
}

/* ---- Tensors ---- */

static td_status gather_strings(td_decoder *inner, const td_shape *shape, td_memory *memory,
                                td_value *out_value) {
    size_t count = (size_t)td_shape_count(shape);
    if (count > bytes_left(inner) / sizeof(int64_t)) {
        return td_damaged("a tensor has too few strings for its shape");
    }
    td_string *strings = calloc(count + 1, sizeof *strings);
    td_status status = strings ? TD_OK : td_out_of_memory();
    for (size_t i = 0; status == TD_OK && i < count; i++) {
        status = decode_string(inner, &strings[i]);
    }
    status = status == TD_OK ? td_decoder_check_end(inner) : status;
    if (status == TD_OK) {
        status = td_value_init_from(out_value, memory, TD_STRING, shape, strings);
    }
    free(strings);
    return status;
}

static td_status fill_strings(td_reading *reading, const blob *source, const td_shape *shape,
                              td_memory *memory, td_value *out_value) {
    td_decoder inner = {reading};
    td_status status = open_blob(source, &inner);
    status = status == TD_OK ? gather_strings(&inner, shape, memory, out_value) : status;
    td_decoder_deinit(&inner);
    return status;
}

/* A GPU's tensor took none of the host's memory when it was saved, so the limit is back in force.
 */
static void note_move(td_reading *reading, bool is_from_gpu) {
    reading->moved_tensors++;
    if (is_from_gpu) {
        reading->site->host->quota->limit = reading->memory_limit;
    }
}

/* What a GPU has no room for goes to the host. */
static td_status fill(td_reading *reading, const blob *source, const td_component *type,
                      td_memory *memory, td_value *out_value) {
    if (type->dtype == TD_STRING) {
        return fill_strings(reading, source, &type->shape, memory, out_value);
    }
    bool is_host = td_memory_is_host(memory);
    TD_TRY(td_value_init(out_value, is_host ? memory : reading->site->staging, type->dtype,
                         &type->shape));
    TD_TRY(load(reading, source, td_value_data(out_value)));
    if (is_host || td_value_move(out_value, memory, NULL) == TD_OK) {
        return td_memory_finish(memory, NULL, true);
    }
    note_move(reading, true);
    return td_value_move(out_value, reading->site->host, NULL);
}

static td_status decode_elements(td_decoder *decoder, const td_component *type, td_memory *memory,
                                 unsigned needs, td_value *out_value) {
    td_reading *reading = decoder->reading;
    blob source;
    TD_TRY(locate(decoder, &source));
    int64_t count = td_shape_count(&type->shape);
    bool is_strings = type->dtype == TD_STRING;
    if (!is_strings && source.size != (size_t)count * td_dtype_size(type->dtype)) {
        return td_damaged("%zu bytes are not %s %s", source.size, td_dtype_name(type->dtype),
                          td_shape_text(&type->shape).text);
    }
    if (needs & TD_NEEDS_OWN_BUFFER) {
        return fill(reading, &source, type, memory, out_value);
    }
    assert(source.file || source.bytes);
    td_contents_key key = {source.file
                               ? source.file->digest
                               : td_folder_witness(reading->folder, source.bytes, source.size),
                           source.size, memory, is_strings ? count : -1};
    td_buffer *original = td_originals_find(&reading->originals, &key);
    if (!original) {
        TD_TRY(fill(reading, &source, type, memory, out_value));
        return td_originals_add(&reading->originals, &key, out_value->buffer);
    }
    reading->moved_tensors += original->memory != memory;
    *out_value =
        (td_value){type->dtype, .buffer = td_buffer_retain(original), .shape = type->shape};
    return TD_OK;
}

static td_status decode_device(td_decoder *decoder, bool needs_host, td_memory **out_memory) {
    const td_snapshot_site *site = decoder->reading->site;
    char name[MAX_DEVICE_TEXT];
    TD_TRY(td_decode_text(decoder, name, sizeof name));
    bool is_gpu = strncmp(name, "GPU:", 4) == 0;
    if (!(is_gpu || strncmp(name, "CPU:", 4) == 0) || !name[4] ||
        name[4 + strspn(name + 4, "0123456789")]) {
        return td_damaged("\"%s\" is no device", name);
    }
    *out_memory = is_gpu && needs_host ? NULL : site->find_memory(site->context, name);
    if (!*out_memory) {
        *out_memory = site->host;
        note_move(decoder->reading, is_gpu);
    }
    return TD_OK;
}

td_status td_decode_tensor(td_decoder *decoder, const td_component *pattern, unsigned needs,
                           td_value *out_value) {
    *out_value = (td_value){0};
    td_component type;
    TD_TRY(td_decode_component(decoder, &type));
    if (!is_known(&type.shape) || (pattern && (type.dtype != pattern->dtype ||
                                               !td_shape_matches(&type.shape, &pattern->shape)))) {
        return td_damaged("a tensor cannot be %s %s here", td_dtype_name(type.dtype),
                          td_shape_text(&type.shape).text);
    }
    td_memory *memory;
    TD_TRY(decode_device(decoder, (needs & TD_NEEDS_HOST) || type.dtype == TD_STRING, &memory));
    memory = needs & TD_NEEDS_STAGING ? decoder->reading->site->staging : memory;
    td_status status = decode_elements(decoder, &type, memory, needs, out_value);
    if (status != TD_OK) {
        td_value_deinit(out_value);
    }
    return status;
}

td_status td_measure_tensors(td_decoder decoder, uint64_t *out_size) {
    size_t file_count = decoder.reading->files.count;
    for (*out_size = 0; bytes_left(&decoder) > 0 && *out_size < TD_MAX_COUNT;) {
        td_component type;
        td_string device;
        blob elements;
        TD_TRY(td_decode_component(&decoder, &type));
        TD_TRY(decode_string(&decoder, &device));
        TD_TRY(locate(&decoder, &elements));
        *out_size += elements.size;
    }
    decoder.reading->files.count = file_count; /* reading them will list them */
    return TD_OK;
}
